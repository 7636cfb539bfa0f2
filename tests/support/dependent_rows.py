"""Pairs of views that share nothing, but whose rows depend on each other."""

import numpy as np
from scipy.signal import lfilter


def series(rng, n_rows=150, width=6, rho=0.9):
    noise = rng.normal(size=(2, n_rows + 100, width))
    return list(lfilter([1], [1, -rho], noise, axis=1)[:, 100:])


def replicates(rng, subjects, width=20, noise=0.2):
    """`subjects` has the number of each row's subject."""
    truth = rng.normal(size=(2, subjects.max() + 1, width))[:, subjects]
    return list(truth + noise * rng.normal(size=truth.shape))


def without_batch_means(views, batches):
    indicators = np.eye(batches.max() + 1)[batches]
    return [view - indicators @ np.linalg.lstsq(indicators, view)[0] for view in views]


def corrected(rng, n_rows=48, width=30, n_batches=8):
    return without_batch_means(rng.normal(size=(2, n_rows, width)), np.arange(n_rows) % n_batches)
