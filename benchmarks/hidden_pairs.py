"""Paired data with most of its pairings hidden."""

import os
from pathlib import Path

import numpy as np


def data_folder() -> Path:
    return Path(os.environ["MVDIST_SHARED"], "data")


def semi_paired(x: np.ndarray, y: np.ndarray, n_pairs: int) -> list[np.ndarray]:
    """The first rows of x and y are pairs. Every other row of either stands alone."""
    return [
        np.vstack([x, np.full((len(y) - n_pairs, x.shape[1]), np.nan)]),
        np.vstack([y[:n_pairs], np.full((len(x) - n_pairs, y.shape[1]), np.nan), y[n_pairs:]]),
    ]
