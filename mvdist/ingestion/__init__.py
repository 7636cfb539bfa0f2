"""Write to a stored corpus: append rows, delete them, compact, and quarantine batches."""
