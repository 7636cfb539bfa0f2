"""Batches that show as sets of rows whose sum is zero in every column, once centred.

That needs no more columns than rows. Runs of consecutive rows and every k-th row are simply tried.
Any other batch is a sparse solution, in zeros and ones, of a linear system. A thresholding
iteration finds it if the batch is small or the columns are many.
"""

from collections.abc import Iterator, Sequence
from math import isqrt

import numpy as np
from scipy import sparse
from scipy.special import comb, gammainc

from mvdist.arrays import Array, Codes, Mask, Positions
from mvdist.design.columns import some_columns
from mvdist.linalg.decompositions import eigh

# Directions with less variance than this, in standardised columns, may be only rounding.
WEAKEST = 1e-2
# Whitening costs about rows x columns², which this bounds.
_MOST_WORK = 2**25
# A squared sum counts as zero below this share of what is expected, if chance gives that so seldom.
_ROUNDING, _CHANCE = 1e-4, 1e-6
# An attempt starts from several rows at once, each with a weight for every row.
_MOST_STARTS, _MOST_WEIGHTS = 32, 2**13
# Once one batch has been found, others are worth more than one attempt.
_LATER_ATTEMPTS = 16
_STEPS, _STEPS_PER_GUESS = 50, 10
# A step takes the price from the weight of a row of average length, and multiplies what is left.
_PRICE, _GROWTH = 0.3, 1.5
# The iteration's step is stable while about this many rows for each column have a weight.
_ROWS_PER_COLUMN = 6


def zero_sum_batches(views: Sequence[Array]) -> Codes | None:
    """Return the number of each row's batch, or None if no batches add up to zero.

    Parameters
    ----------
    views : list of arrays (rows, columns)
        Standardised, with all the rows in their order.
    """
    if not all(view.size for view in views):
        return None
    columns = some_columns(np.hstack(views), isqrt(_MOST_WORK // len(views[0])))
    points = _whitened(np.asarray(columns, np.float64))
    for search in (_consecutive_batches, _batches_in_turn, _shuffled_batches):
        if (batches := search(points)) is not None:
            return batches
    return None


def _whitened(columns: Array) -> Array:
    """Columns that are nearly the same would otherwise all add up to zero by one accident."""
    n_rows, width = columns.shape
    if n_rows < width:
        variances, scores = eigh(columns @ columns.T / n_rows)
        return scores[:, variances > WEAKEST] * np.sqrt(n_rows)
    variances, axes = eigh(columns.T @ columns / n_rows)
    return columns @ (axes[:, variances > WEAKEST] / np.sqrt(variances[variances > WEAKEST]))


def _consecutive_batches(points: Array) -> Codes | None:
    n_rows = len(points)
    is_border = _is_zero(np.cumsum(points[:-1], axis=0), np.arange(1, n_rows), n_rows, n_rows)
    return np.r_[0, np.cumsum(is_border)] if is_border.any() else None


def _batches_in_turn(points: Array) -> Codes | None:
    n_rows = len(points)
    counts = np.arange(n_rows // 3, 1, -1)
    # For each number of batches, the batch of the first row.
    members = [np.arange(0, n_rows, count) for count in counts.tolist()]
    rows, ends = np.concatenate(members), np.cumsum([0, *map(len, members)])
    sums = sparse.csr_array((np.ones(len(rows)), rows, ends), (len(counts), n_rows)) @ points
    for count in counts[_is_zero(sums, n_rows / counts, n_rows, n_rows)]:
        sums = np.array([points[first::count].sum(axis=0) for first in range(count)])
        if _is_zero(sums, n_rows / count, n_rows, n_rows).all():
            return np.arange(n_rows) % count
    return None


def _shuffled_batches(points: Array) -> Codes | None:
    """Split the rows into sets that add up to zero, and those again until none will split."""
    unsplit = _split(points, np.arange(len(points)), points, n_attempts=1)
    if not unsplit:
        return None
    batches = np.zeros(len(points), np.intp)
    while unsplit:
        rows = unsplit.pop()
        batches[rows] = batches.max() + 1
        unsplit += _split(points, rows, _whitened(points[rows]), _LATER_ATTEMPTS)
    return np.unique(batches, return_inverse=True)[1]


def _split(points: Array, rows: Positions, whitened: Array, n_attempts: int) -> list[Positions]:
    """Return two or more sets into which these rows fall, each with a sum of zero, or no sets.

    The `rows` of `points` add up to zero, and `whitened` is those rows whitened among themselves.
    """
    # With one constraint on the rows, only all of them together add up to zero.
    if not 0 < whitened.shape[1] < len(rows) - 1:
        return []
    # A long row says most about the rows that balance it. Very short ones add up to little anyway.
    starts = np.argsort(-np.vecdot(whitened, whitened))
    n_starts = max(1, min(_MOST_STARTS, _MOST_WEIGHTS // len(rows), len(rows) // 4))
    for first in range(0, len(rows), n_starts)[:n_attempts]:
        for guesses in _guess_batches(whitened, starts[first : first + n_starts]):
            sizes = guesses.sum(axis=1)
            sums = np.array([points[rows[is_member]].sum(axis=0) for is_member in guesses])
            is_batch = _is_zero(sums, sizes, len(points), comb(len(rows), sizes))
            if (batches := guesses[is_batch & (sizes < len(rows))]).size:
                return [rows[is_member] for is_member in _partition(batches)]
    return []


def _partition(sets: Mask) -> list[Mask]:
    """Return those of the sets (sets, rows) that overlap no smaller one, and any rows left."""
    parts, is_left = [], np.ones(sets.shape[1], bool)
    for is_member in sorted(sets, key=np.count_nonzero):
        if is_left[is_member].all():
            parts.append(is_member)
            is_left &= ~is_member
    return [*parts, is_left] if is_left.any() else parts


def _guess_batches(points: Array, starts: Positions) -> Iterator[Mask]:
    """Yield ever better guesses (starts, rows) at a small set with each start that adds up to zero.

    This is a primal-dual iteration for the least weights from 0 to 1 that give the whitened
    `points` a sum of zero, with a weight of 1 on the start. `_GROWTH` drives them to 0 or 1.
    """
    n_rows, width = points.shape
    points = np.asarray(points, np.float32, order="C")
    lengths = np.sqrt(np.vecdot(points, points))
    prices = _PRICE * lengths / lengths.mean()
    step = 1 / min(n_rows, _ROWS_PER_COLUMN * width)
    own_weights = np.arange(len(starts)), starts
    weights = np.zeros((len(starts), n_rows), np.float32)
    weights[own_weights] = 1
    multipliers, last_sums = np.zeros((2, len(starts), width), np.float32)
    for n_steps in range(1, _STEPS + 1):
        sums = weights @ points
        multipliers += step * (2 * sums - last_sums)
        last_sums[:] = sums
        weights -= (points @ multipliers.T).T + prices
        np.clip(_GROWTH * weights, 0, 1, out=weights)
        weights[own_weights] = 1
        if n_steps % _STEPS_PER_GUESS == 0:
            yield weights > 0.5


def _is_zero(
    sums: Array, sizes: Positions | Array | float, n_rows: int, n_sets: Array | float
) -> Mask:
    """Whether sums (..., columns) of whitened rows are smaller than any of `n_sets` by chance."""
    width = sums.shape[-1]
    squares = np.vecdot(sums, sums) * n_rows / np.maximum(sizes * (n_rows - sizes), 1)
    return (squares < _ROUNDING * width) & (gammainc(width / 2, squares / 2) <= _CHANCE / n_sets)
