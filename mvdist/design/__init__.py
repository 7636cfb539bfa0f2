"""How the rows of a study depend on each other: copies, series, and batches that were removed."""
