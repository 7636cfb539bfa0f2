"""Fitted functions that tasks apply to the blocks they read."""
