"""Runs of rows with one mean, as rows that are sorted by class have."""

import numpy as np
from scipy import fft

from mvdist.arrays import Array, Codes
from mvdist.design.columns import means_by, some_columns, standardised, tamed
from mvdist.linalg.confounds import EXPLAINED
from mvdist.linalg.decompositions import eigh, largest_eigenpairs

_MOST_COLUMNS, _MOST_COMPONENTS = 200, 10
# What a fitted value must gain, where the noise has variance 1.
_PRICE = 3.0
# So many runs count as classes even in few rows. In many rows, the square root of half of them do.
_USUAL_CLASSES = 10
# A border must gain this share of what each of the most classes would explain.
_SMALL_STEP = 1 / 3
# More curves would also fit whatever dependence there is within the classes.
_CURVES_PER_BORDER = 2


def find_classes(columns: Array) -> Codes | None:
    """Return the number of each row's class, or None if a few steps do not describe the rows.

    Steps must describe them better than smooth curves do. Runs that are short for their number are
    subjects or days, and not classes. Steps that are small beside the others are no borders: the
    writers of sorted digits leave such steps.

    Parameters
    ----------
    columns : array (rows, columns)
        Standardised, with the rows in their order.
    """
    if not columns.size:
        return None
    scores = _whitened_components(some_columns(columns, _MOST_COLUMNS).astype(float))
    n_rows, width = scores.shape
    most_classes = np.clip(_USUAL_CLASSES, np.sqrt(n_rows / 2), np.sqrt(2 * n_rows))
    # Laurent and Massart's bound on what the best of all borders gains on noise, as a chi-square.
    of_noise = width + 2 * np.sqrt(width * np.log(n_rows)) + np.log(n_rows)
    of_a_class = (np.sum(scores**2) - scores.size) / most_classes
    runs = _best_runs(scores, max(of_noise, _SMALL_STEP * of_a_class))
    # The number of equal runs that these amount to, to which a few odd rows add little.
    n_runs = round(n_rows / np.mean(np.bincount(runs)[runs]))
    are_classes = runs[-1] and n_runs <= most_classes and _steps_beat_curves(scores, runs)
    return runs if are_classes else None


def _steps_beat_curves(scores: Array, runs: Codes) -> bool:
    """Whether the runs' means explain more than cosines do, after the price of each."""
    n_rows, n_borders = len(scores), runs[-1]
    gains = np.bincount(runs) @ means_by(runs, scores) ** 2 - _PRICE * n_borders
    of_steps = gains.clip(min=0).sum() - np.log(n_rows) * n_borders
    of_curves = np.cumsum(fft.dct(scores, axis=0, norm="ortho")[1:] ** 2 - _PRICE, axis=0)
    # Noise is measured between consecutive rows, so the quickest curves would fit it for nothing.
    n_curves = min(n_rows // 4, _CURVES_PER_BORDER * n_borders)
    return bool(of_steps > of_curves[:n_curves].max(axis=0).clip(min=0).sum())


def _whitened_components(columns: Array) -> Array:
    """The first principal components, turned so that consecutive rows differ by white noise."""
    count = min(_MOST_COMPONENTS, columns.shape[1], len(columns) // 8)
    scores = tamed(standardised(columns @ largest_eigenpairs(columns.T @ columns, count)[1]))
    steps = np.diff(scores, axis=0)
    variances, axes = eigh(steps.T @ steps / (2 * len(steps)))
    varies = variances > EXPLAINED * variances.max()
    return scores @ (axes[:, varies] / np.sqrt(variances[varies]))


def _best_runs(scores: Array, price: float) -> Codes:
    """The runs with the least squared error plus `price` for each, by optimal partitioning."""
    n_rows, width = scores.shape
    totals = np.vstack([np.zeros(width), np.cumsum(scores, axis=0)])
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
