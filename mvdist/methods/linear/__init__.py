"""Linear canonical correlation analysis of two or more views."""
