"""The centred cross-products of one block, which is where a fit spends its time.

They are written against the array API standard, so they run wherever their arrays are.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from mvdist.buffers import recycled_empty
from mvdist.solvers.namespaces import namespace_of

_SHIFT_ROWS = 64
_PADDING = 16
_CELLS_AT_A_TIME = 2**18


def centred_products(parts: Sequence[Any], precision: str) -> tuple[Any, Any] | None:
    """The float64 mean and scatter of the parts side by side, from products in this precision.

    None if the squares leave its range.
    """
    xp, place = namespace_of(parts[0]), parts[0].device
    n_rows, dtype = parts[0].shape[0], getattr(xp, precision)
    edges = accumulate((part.shape[1] for part in parts), initial=0)
    spans = [slice(start, stop) for start, stop in pairwise(edges)]
    with np.errstate(all="ignore"):
        shifts, shifted = zip(*(_near_zero(xp, part, dtype) for part in parts), strict=True)
        ones = xp.ones(n_rows, dtype=dtype, device=place)
        sums = [ones @ own for own in shifted]
        halves = [own / n_rows**0.5 for own in sums]
        empty = recycled_empty if xp is np else partial(xp.empty, device=place)
        scatter = empty((spans[-1].stop,) * 2, dtype=xp.float64)
        for i, j in combinations_with_replacement(range(len(parts)), 2):
            product = _cross_products(xp, shifted[i], shifted[j])
            if i == j and not _in_range(xp, shifted[i], xp.linalg.diagonal(product)):
                return None
            step = max(1, _CELLS_AT_A_TIME // max(1, product.shape[1]))
            for start in range(0, product.shape[0], step):
                rows = slice(start, min(start + step, product.shape[0]))
                product[rows, :] -= halves[i][rows, None] * halves[j]
            scatter[spans[i], spans[j]] = product
            if i != j:
                scatter[spans[j], spans[i]] = product.T
    return xp.concat(shifts) + xp.astype(xp.concat(sums), xp.float64) / n_rows, scatter


def _cross_products(xp: Any, left: Any, right: Any) -> Any:
    if xp is not np:
        return left.T @ right
    # With rows a power of two apart, mirroring a triangle would miss the cache at every cell.
    padded = np.empty((left.shape[1], right.shape[1] | _PADDING), left.dtype)
    # NumPy's product of an array with its own transpose is a syrk that releases the GIL.
    return np.matmul(left.T, right, out=padded[:, : right.shape[1]])


def _in_range(xp: Any, rows: Any, squares: Any) -> bool:
    limits = xp.finfo(rows.dtype)
    if not xp.all(squares < limits.max * limits.eps):
        return False
    (faint,) = xp.nonzero(squares < limits.smallest_normal / limits.eps * rows.shape[0])
    return not (faint.shape[0] and xp.any(xp.take(rows, faint, axis=1) != 0))


def _near_zero(xp: Any, rows: Any, dtype: Any) -> tuple[Any, Any]:
    """A shift, and the rows less it, whose mean is too small to cancel digits of their scatter.

    A constant column becomes exactly zero. Rows that are about centred already are not copied.
    """
    spread = xp.astype(rows[:: max(1, rows.shape[0] // _SHIFT_ROWS), :], xp.float64)
    mean = spread[0, :] + xp.mean(spread - spread[0, :], axis=0)
    centred = xp.all(xp.abs(mean) <= xp.mean(xp.abs(spread - mean), axis=0))
    if centred and rows.dtype == dtype and _suits_blas(rows):
        return xp.zeros_like(mean), rows
    shift = xp.astype(mean, dtype)
    return xp.astype(shift, xp.float64), _less(xp, rows, shift)


def _less(xp: Any, rows: Any, shift: Any) -> Any:
    """In the precision of the shift."""
    if xp is np and rows.flags.c_contiguous:
        out = recycled_empty(rows.shape, shift.dtype)
        return np.subtract(rows, shift, out=out, dtype=shift.dtype)
    shifted = xp.astype(rows, shift.dtype)
    shifted -= shift
    return shifted


def _suits_blas(rows: Any) -> bool:
    return not isinstance(rows, np.ndarray) or (rows.flags.forc and rows.flags.aligned)
