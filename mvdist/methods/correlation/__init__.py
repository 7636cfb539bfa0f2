"""Canonical correlation analysis and its relatives."""
