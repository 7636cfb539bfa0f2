"""Keeping a model fresh: the registry, retraining, and the gate for new rows and models."""
