"""Soft thresholding: the direction nearest to a gradient, within a limit on its columns."""

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, reciprocal

# Duplicate columns differ by rounding, which must not decide between them.
_TIED = 1e-9
_PROBES = np.arange(1, 17)
_CELLS_IN_CACHE = 1 << 16


def bounded_directions(gradients: Array, bounds: Array) -> Array:
    """For each row g, the w that maximises g'w subject to ‖w‖₂ ≤ 1 and ‖w‖₁ ≤ its bound.

    `gradients` and the result are (problems, width), and `bounds` is (problems,).
    """
    result = np.empty_like(gradients)
    step = max(1, _CELLS_IN_CACHE // gradients.shape[1])
    for start in range(0, len(gradients), step):
        rows = slice(start, start + step)
        result[rows] = _bounded(gradients[rows], bounds[rows])
    return result


def kept_directions(gradients: Array, counts: NDArray[np.intp]) -> Array:
    """For each row, the unit vector that is left by a soft threshold at its next largest entry.

    So `counts` (problems,) entries are left, and any that tie with the last of those.
    `gradients` and the result are (problems, width).
    """
    sizes = np.abs(gradients)
    if (counts < sizes.shape[1]).any():
        last = np.sort(sizes, axis=1)[np.arange(len(sizes)), -np.minimum(counts, sizes.shape[1])]
        dropped = sizes * (sizes < last[:, None] * (1 - _TIED))
        sizes = np.maximum(sizes - dropped.max(axis=1, keepdims=True), 0)
    sizes *= reciprocal(np.sqrt(np.vecdot(sizes, sizes)))[:, None]
    return np.copysign(sizes, gradients, out=sizes) + 0.0


def _bounded(gradients: Array, bounds: Array) -> Array:
    sizes = np.abs(gradients)
    sizes *= reciprocal(sizes.max(axis=1, keepdims=True))
    # Measured down from the largest, close sizes cancel no digits.
    depths = np.subtract(1, sizes, out=sizes)
    tied = depths <= _TIED
    n_tied = np.count_nonzero(tied, axis=1)
    crowded = n_tied >= bounds**2
    kept = np.maximum(_threshold_depth(depths, bounds**2, n_tied)[:, None] - depths, 0)
    kept *= reciprocal(np.sqrt(np.einsum("md,md->m", kept, kept)))[:, None]
    # So many tie for the lead that the L1 bound is met before the L2 bound.
    kept[crowded] = tied[crowded] * (bounds / np.maximum(n_tied, 1))[crowded, None]
    return np.copysign(kept, gradients, out=kept) + 0.0


def _threshold_depth(depths: Array, squared_bounds: Array, n_tied: NDArray[np.intp]) -> Array:
    """How far below the largest entry a soft threshold gives L1 / L2 = bound, at most 1."""
    n_rows, width = depths.shape
    ordered = np.sort(depths, axis=1)
    sums, squares = np.cumsum(ordered, axis=1), np.cumsum(ordered**2, axis=1)
    rows = np.arange(n_rows)
    # The ratio grows with the number of entries kept, so probes close in on that number.
    low, span, each = np.clip(n_tied, 1, width), width, rows[:, None]
    while span > 1:
        span = -(-span // len(_PROBES))
        count = np.minimum(low[:, None] + span * _PROBES - 1, width)
        edge = ordered[each, np.minimum(count, width - 1)]
        total, square = sums[each, count - 1], squares[each, count - 1]
        l1, l2_squared = count * edge - total, count * edge**2 - 2 * edge * total + square
        too_few = (l1**2 < squared_bounds[:, None] * l2_squared) & (count < width)
        low = low + span * too_few.sum(axis=1)
    mean = sums[rows, low - 1] / low
    variance = np.maximum(squares[rows, low - 1] / low - mean**2, 0)
    slack = low - squared_bounds
    cut = mean + np.sqrt(squared_bounds * variance * reciprocal(slack))
    ceiling = np.where(low < width, ordered[rows, np.minimum(low, width - 1)], 1)
    return np.where(slack > 0, np.minimum(cut, ceiling), ceiling)
