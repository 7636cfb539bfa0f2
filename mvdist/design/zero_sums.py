"""Batches that show as sets of rows whose sum is zero in every column, once centred.

That needs no more columns than rows. Runs of consecutive rows and every k-th row are simply tried.
Any other batch is a sparse, non-negative solution of a linear system, which basis pursuit finds if
the batch is small or the columns are many.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import isqrt

import numpy as np
from scipy.optimize import nnls
from scipy.special import comb, gammainc

from mvdist.arrays import Array, Codes, Mask, Positions
from mvdist.design.columns import some_columns
from mvdist.linalg.decompositions import eigh

# A step of the pursuit costs about rows x columns², which this bounds.
_MOST_WORK = 2**25
# Until a batch is found, the steps together look at no more cells than this, or just one step.
_SEARCHED_CELLS, _MOST_STEPS, _STEPS_PER_ROW = 2**17, 18, 3
# Directions with less variance than this, in standardised columns, may be only rounding.
_WEAKEST = 1e-2
# A squared sum counts as zero below this share of what is expected, if chance gives that so seldom.
_ROUNDING, _CHANCE = 1e-4, 1e-6
# The price of a row's weight, beside that of a sum that is not zero.
_PRICE = 0.02


def zero_sum_batches(views: Sequence[Array]) -> Codes | None:
    """Return the number of each row's batch, or None if no batches add up to zero.

    Parameters
    ----------
    views : list of arrays (rows, columns)
        Standardised, with all the rows in their order.
    """
    if not all(view.size for view in views):
        return None
    points = _whitened(views)
    for search in (_consecutive_batches, _batches_in_turn, _shuffled_batches):
        if (batches := search(points)) is not None:
            return batches
    return None


def _whitened(views: Sequence[Array]) -> Array:
    """Columns that are nearly the same would otherwise all add up to zero by one accident."""
    count = isqrt(_MOST_WORK // len(views[0]))
    columns = np.asarray(some_columns(np.hstack(views), count), np.float64)
    variances, axes = eigh(columns.T @ columns / len(columns))
    axes = axes[:, variances > _WEAKEST]
    axes /= np.sqrt(variances[variances > _WEAKEST])
    return columns @ axes


def _consecutive_batches(points: Array) -> Codes | None:
    n_rows = len(points)
    is_border = _is_zero(np.cumsum(points[:-1], axis=0), np.arange(1, n_rows), n_rows, n_rows)
    return np.r_[0, np.cumsum(is_border)] if is_border.any() else None


def _batches_in_turn(points: Array) -> Codes | None:
    n_rows = len(points)
    counts = np.arange(n_rows // 3, 1, -1)
    sums = np.array([points[::count].sum(axis=0) for count in counts])
    for count in counts[_is_zero(sums, n_rows / counts, n_rows, n_rows)]:
        sums = np.array([points[first::count].sum(axis=0) for first in range(count)])
        if _is_zero(sums, n_rows / count, n_rows, n_rows).all():
            return np.arange(n_rows) % count
    return None


def _shuffled_batches(points: Array) -> Codes | None:
    """Find one batch after another. The rows that are left add up to zero too, and are batch 0."""
    batches = np.zeros(len(points), np.intp)
    n_steps_left = int(np.clip(_SEARCHED_CELLS // points.size, 1, _MOST_STEPS))
    # A long row says most about the rows that balance it.
    for row in np.argsort(-np.vecdot(points, points)):
        if batches[row]:
            continue
        left = np.flatnonzero(batches == 0)
        for is_member in islice(_pursuit(points[left], left == row), _STEPS_PER_ROW):
            size, total = is_member.sum(), points[left[is_member]].sum(axis=0)
            if size < len(left) and _is_zero(total, size, len(points), comb(len(left), size)):
                batches[left[is_member]] = batches.max() + 1
                n_steps_left += _MOST_STEPS
                break
            if not (n_steps_left := n_steps_left - 1):
                return batches if batches.any() else None
    return batches if batches.any() else None


def _pursuit(points: Array, start: Mask) -> Iterator[Mask]:
    """Yield ever better guesses at a small set of rows that adds up to zero.

    Each step finds the least non-negative weights that make the sum zero and that average 1 over
    the last step's heaviest rows.
    """
    prices, focus = _PRICE * np.linalg.norm(points, axis=1), start.astype(float)
    target = np.r_[np.zeros(points.shape[1] + 1), len(points)]
    system = np.vstack([points.T, prices, focus])
    # The system has its own copy of them.
    del points
    while True:
        system[-1] = focus * len(focus) / focus.sum()
        weights = nnls(system, target, maxiter=30 * len(focus))[0]
        yield weights > weights.max() / 2
        focus = weights.clip(max=np.sort(weights[weights > 0])[-3:][0]) ** 2


def _is_zero(sums: Array, sizes: Positions | Array | float, n_rows: int, n_sets: float) -> Mask:
    """Whether sums (..., columns) of whitened rows are smaller than any of `n_sets` by chance."""
    width = sums.shape[-1]
    squares = np.vecdot(sums, sums) * n_rows / np.maximum(sizes * (n_rows - sizes), 1)
    return (squares < _ROUNDING * width) & (gammainc(width / 2, squares / 2) <= _CHANCE / n_sets)
