"""Users' files as views. Each format is read by its own library."""
