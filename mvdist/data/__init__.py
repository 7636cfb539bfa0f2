"""Views of the same rows, in memory or stored, read block by block."""
