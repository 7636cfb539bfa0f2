"""What to know of a fitted shared space before trusting its correlations."""
