"""Soft thresholding: the direction nearest to a gradient, within a limit on its columns."""

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, reciprocal

# Duplicate columns differ by rounding, which must not decide between them.
_TIED = 1e-9
_CELLS_IN_CACHE = 1 << 14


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
    kept = np.maximum(_threshold_depth(depths, bounds**2)[:, None] - depths, 0)
    kept *= reciprocal(np.sqrt(np.vecdot(kept, kept)))[:, None]
    tied = depths <= _TIED
    n_tied = tied.sum(axis=1)
    # So many tie for the lead that the L1 bound is met before the L2 bound.
    if (crowded := n_tied >= bounds**2).any():
        kept[crowded] = tied[crowded] * (bounds[crowded] / n_tied[crowded])[:, None]
    return np.copysign(kept, gradients, out=kept) + 0.0


def _threshold_depth(depths: Array, squared_bounds: Array) -> Array:
    """How far below the largest entry a soft threshold gives L1 / L2 = bound, at most 1."""
    n_rows, width = depths.shape
    edges = np.concatenate([np.sort(depths, axis=1), np.ones((n_rows, 1))], axis=1)
    gaps = edges[:, 1:] - edges[:, :-1]
    # As the threshold sinks through the k-th gap, k entries grow by its width.
    gains = gaps * np.arange(1.0, width + 1)
    l1 = gains.cumsum(axis=1)
    l2_squared = (gaps * (2 * l1 - gains)).cumsum(axis=1)
    is_past_bound = l1**2 > squared_bounds[:, None] * l2_squared
    is_past_bound[:, -1] = True
    # The threshold lies in the first gap that passes the bound, where it solves a quadratic.
    gap = np.arange(n_rows), is_past_bound.argmax(axis=1)
    n_kept, l1, l2_squared = gap[1] + 1, l1[gap], l2_squared[gap]
    spread, slack = np.maximum(n_kept * l2_squared - l1**2, 0), n_kept - squared_bounds
    excess = (l1 - np.sqrt(squared_bounds * spread * reciprocal(slack))) / n_kept
    return edges[:, 1:][gap] - np.maximum(excess, 0) * (slack > 0)
