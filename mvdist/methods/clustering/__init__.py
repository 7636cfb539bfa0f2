"""Methods that are given classes, or find them."""
