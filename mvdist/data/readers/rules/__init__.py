"""What holds for every format: columns' roles, ids, keys, empty cells and orientation."""
