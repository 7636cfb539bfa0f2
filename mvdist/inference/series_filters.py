"""Two linear maps that leave the rows of a series about uncorrelated.

Each is fitted to one view and applied to all, so it keeps the dimensions that the views share.
"""

import numpy as np
from scipy import fft, linalg, signal

from mvdist.arrays import Array
from mvdist.inference.columns import unit_length
from mvdist.inference.residuals import RowMap

_MOST_LAGS, _ROWS_PER_LAG = 3, 20


def frequencies(reference: Array) -> RowMap:
    """Return the cosine transform, weighted to flatten the spectrum of this view (rows, columns).

    The frequencies of any stationary series, and of a random walk, are about uncorrelated.
    """
    angles = np.pi * np.arange(len(reference)) / len(reference)
    gains = np.abs(signal.freqz(_whitening_filter(reference), worN=angles)[1])[:, None]
    return lambda rows: gains * fft.dct(rows, axis=0, norm="ortho")


def innovations(reference: Array) -> RowMap:
    """Return the map that takes from each row what the rows before it predict, as in this view."""
    taps = _whitening_filter(reference)
    return lambda rows: signal.lfilter(taps, 1, rows, axis=0)[len(taps) - 1 :]


def _whitening_filter(rows: Array) -> Array:
    """Return the taps of one autoregression for all the columns, by Yule and Walker's equations."""
    columns, n_lags = unit_length(rows), min(_MOST_LAGS, -(-(len(rows) - 1) // _ROWS_PER_LAG))
    if not (n_lags and columns.any()):
        return np.ones(1)
    products = [np.vdot(columns[lag:], columns[: len(rows) - lag]) for lag in range(n_lags + 1)]
    return np.r_[1, -linalg.solve_toeplitz(products[:-1], products[1:])]
