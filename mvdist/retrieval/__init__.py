"""Finding the most similar rows across views."""
