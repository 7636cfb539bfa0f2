"""Runs of rows with one mean, as rows that are sorted by class have."""

import numpy as np
from scipy import fft

from mvdist.arrays import Array, Codes
from mvdist.design.columns import means_by, some_columns
from mvdist.linalg.confounds import EXPLAINED
from mvdist.linalg.decompositions import eigh, largest_eigenpairs

_MOST_COLUMNS, _MOST_COMPONENTS = 200, 10
# What a fitted value must gain, where the noise has variance 1.
_PRICE = 3.0


def find_runs(columns: Array) -> Codes | None:
    """Return the number of each row's run, or None if a few steps do not describe the rows.

    Steps must describe them better than smooth curves do. And runs that are short for their number
    are subjects or days, whose rows depend on each other, and not classes.

    Parameters
    ----------
    columns : array (rows, columns)
        Standardised, with the rows in their order.
    """
    scores = _whitened_components(some_columns(columns, _MOST_COLUMNS).astype(float))
    n_rows, width = scores.shape
    if not width:
        return None
    # Laurent and Massart's bound on what the best of all borders gains on noise, as a chi-square.
    tail = np.log(n_rows)
    runs = _best_runs(scores, width + 2 * np.sqrt(width * tail) + tail)
    n_borders = runs[-1]
    if not 0 < n_borders < np.sqrt(2 * n_rows):
        return None
    gains = np.bincount(runs) @ means_by(runs, scores) ** 2 - _PRICE * n_borders
    of_steps = gains.clip(min=0).sum() - tail * n_borders
    of_curves = np.cumsum(fft.dct(scores, axis=0, norm="ortho")[1:] ** 2 - _PRICE, axis=0)
    # Noise is measured between consecutive rows, so the quickest curves would fit it for nothing.
    of_curves = of_curves[: n_rows // 4].max(axis=0).clip(min=0).sum()
    return runs if of_steps > of_curves else None


def _whitened_components(columns: Array) -> Array:
    """The first principal components, turned so that consecutive rows differ by white noise."""
    count = min(_MOST_COMPONENTS, columns.shape[1], len(columns) // 8)
    scores = columns @ largest_eigenpairs(columns.T @ columns, count)[1]
    steps = np.diff(scores, axis=0)
    variances, axes = eigh(steps.T @ steps / (2 * len(steps)))
    varies = variances > EXPLAINED * variances.max()
    return scores @ (axes[:, varies] / np.sqrt(variances[varies]))


def _best_runs(scores: Array, price: float) -> Codes:
    """The runs with the least squared error plus `price` for each, by optimal partitioning."""
    n_rows = len(scores)
    totals = np.vstack([np.zeros(scores.shape[1]), np.cumsum(scores, axis=0)])
    squares, lengths = np.vecdot(totals, totals), np.arange(n_rows, 0, -1)
    best, starts = np.zeros(n_rows + 1), np.zeros(n_rows + 1, np.intp)
    for end in range(1, n_rows + 1):
        sums = squares[:end] + squares[end] - 2 * (totals[:end] @ totals[end])
        gains = best[:end] + sums / lengths[-end:]
        starts[end] = gains.argmax()
        best[end] = gains[starts[end]] - price
    is_border, start = np.zeros(n_rows, bool), starts[n_rows]
    while start:
        is_border[start], start = True, starts[start]
    return np.cumsum(is_border)
