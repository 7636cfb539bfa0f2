"""Users' data into a stored corpus."""
