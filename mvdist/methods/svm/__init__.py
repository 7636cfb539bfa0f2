"""Classifiers on kernel values with landmarks: SVMs, kernel weighting and discriminants."""
