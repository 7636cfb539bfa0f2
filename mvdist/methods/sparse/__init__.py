"""Canonical correlation analysis that selects columns."""
