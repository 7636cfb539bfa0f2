"""Soft thresholding: the direction nearest to a gradient, within a limit on its columns."""

from math import isqrt

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, Positions, reciprocal

# Duplicate columns differ by rounding, which must not decide between them.
_TIED = 1e-9
_CELLS_IN_CACHE = 1 << 16


def bounded_directions(gradients: Array, bounds: Array) -> Array:
    """For each row g, the w that maximises g'w subject to ‖w‖₂ ≤ 1 and ‖w‖₁ ≤ its bound.

    `gradients` and the result are (problems, width), and `bounds` is (problems,).
    """
    result = np.empty(gradients.shape)
    step = max(1, _CELLS_IN_CACHE // gradients.shape[1])
    for start in range(0, len(gradients), step):
        rows = slice(start, start + step)
        _bound(gradients[rows], bounds[rows], out=result[rows])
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


def _bound(gradients: Array, bounds: Array, out: Array) -> None:
    sizes, (n_rows, width) = np.abs(gradients, out=out), gradients.shape
    sizes *= reciprocal(sizes.max(axis=1, keepdims=True))
    # Measured down from the largest, close sizes cancel no digits.
    depths = np.subtract(1, sizes, out=sizes)
    # Entries of size 0, whose depth is 1, fill the last group.
    group_size = isqrt(width) + 1
    ordered = np.empty((n_rows, (width // group_size + 1) * group_size))
    ordered[:, :width], ordered[:, width:] = depths, 1
    ordered.sort(axis=1)
    # So many tie for the lead that the L1 bound is met before the L2 bound.
    enough = np.minimum(np.ceil(bounds**2).astype(np.intp) - 1, width)
    crowded = ordered[np.arange(n_rows), enough] <= _TIED
    tied = depths[crowded] <= _TIED
    threshold = _threshold_depth(ordered.reshape(n_rows, -1, group_size), bounds**2)
    kept = np.subtract(threshold[:, None], depths, out=out).clip(0, 1, out=out)
    kept *= reciprocal(np.sqrt(np.vecdot(kept, kept)))[:, None]
    if len(tied):
        kept[crowded] = tied * (bounds[crowded] / tied.sum(axis=1))[:, None]
    np.copysign(kept, gradients, out=out)
    # Adding zero turns -0.0 into 0.0.
    out += 0.0


def _threshold_depth(groups: Array, squared_bounds: Array) -> Array:
    """How far below the largest entry a soft threshold gives L1 / L2 = bound, at most 1.

    `groups` (problems, groups, entries) are the depths in rising order. Running sums are slow, so
    it finds the group in which the bound is passed, and only then the entry.
    """
    n_rows, n_groups, size = groups.shape
    rows, counts = np.arange(n_rows), size * np.arange(1.0, n_groups + 1)
    totals = np.zeros((2, n_rows, n_groups + 1))
    totals[0, :, 1:], totals[1, :, 1:] = groups @ np.ones(size), np.vecdot(groups, groups)
    totals = totals.cumsum(axis=2)
    group = _first_past_bound(groups[:, :, -1], counts, totals[:, :, 1:], squared_bounds)[0]

    depths, counts = groups[rows, group], size * group[:, None] + np.arange(1.0, size + 1)
    totals = totals[:, rows, group, None] + np.array([depths, depths**2]).cumsum(axis=2)
    entry, l1, l2_squared = _first_past_bound(depths, counts, totals, squared_bounds)

    # The threshold lies just above that entry, where it solves a quadratic.
    n_kept, l1, l2_squared = size * group + entry, l1[rows, entry], l2_squared[rows, entry]
    spread, slack = np.maximum(n_kept * l2_squared - l1**2, 0), n_kept - squared_bounds
    excess = (l1 - np.sqrt(squared_bounds * spread * reciprocal(slack))) / n_kept
    return depths[rows, entry] - np.maximum(excess, 0) * (slack > 0)


def _first_past_bound(
    depths: Array, counts: Array, totals: Array, squared_bounds: Array
) -> tuple[Positions, Array, Array]:
    """Of thresholds at these `depths` (problems, tried), the first past the bound, or the last.

    `counts` entries lie at or above each, and `totals` (2, problems, tried) are the sums of their
    depths and squared depths. Also returns the L1 and squared L2 norms that each threshold leaves.
    """
    l1 = counts * depths - totals[0]
    l2_squared = depths * (l1 - totals[0]) + totals[1]
    is_past_bound = l1**2 > squared_bounds[:, None] * l2_squared
    is_past_bound[:, -1] = True
    return is_past_bound.argmax(axis=1), l1, l2_squared
