"""Whether what a model finds is real: tests, intervals and held-out findings."""
