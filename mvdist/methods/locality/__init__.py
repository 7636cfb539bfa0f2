"""CCA of the differences between neighbouring rows."""
