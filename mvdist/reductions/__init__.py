"""Summaries of blocks that merge."""
