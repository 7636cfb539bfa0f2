"""Choosing settings on held-out rows: folds, cross-validation and searches."""
