"""Linear algebra on summaries: small arrays in, small arrays out."""
