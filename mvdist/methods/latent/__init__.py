"""Models in which the views are noisy images of one hidden vector."""
