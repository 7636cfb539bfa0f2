"""Fitted models: their scores, their files and the registry of versions."""
