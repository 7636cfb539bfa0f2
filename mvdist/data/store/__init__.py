"""A stored corpus: its manifest, its segments and their chunks."""
