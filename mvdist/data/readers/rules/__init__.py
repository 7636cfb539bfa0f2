"""Rules that all formats share: the columns' roles, ids, keys, empty cells and orientation."""
