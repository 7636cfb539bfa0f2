"""Small arrays in, small arrays out."""
