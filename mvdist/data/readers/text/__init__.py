"""Rows of text cells as a `Table`: where the table starts, its header, and its numbers."""
