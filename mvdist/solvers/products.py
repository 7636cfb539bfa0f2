"""The centred cross-products of one block, which is where a fit spends its time.

They are written against the array API standard, so they run wherever their arrays are.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

_SHIFT_ROWS = 64


def centred_products(parts: Sequence[Any], precision: str) -> tuple[Any, Any] | None:
    """The float64 mean and scatter of the parts side by side, from products in this precision.

    None if the squares leave its range.
    """
    xp, place = array_namespace(*parts), device(parts[0])
    n_rows, dtype = parts[0].shape[0], getattr(xp, precision)
    limits = xp.finfo(dtype)
    edges = accumulate((part.shape[1] for part in parts), initial=0)
    spans = [slice(start, stop) for start, stop in pairwise(edges)]
    with np.errstate(all="ignore"):
        shifts, shifted = zip(*(_near_zero(xp, part, dtype) for part in parts), strict=True)
        ones = xp.ones(n_rows, dtype=dtype, device=place)
        sums = xp.astype(xp.concat([ones @ own for own in shifted]), xp.float64)
        halves = sums / n_rows**0.5
        scatter = -halves[:, None] * halves
        for i, own in enumerate(shifted):
            # NumPy's product of an array with its own transpose is a syrk that releases the GIL.
            product = own.T @ own
            squares = xp.linalg.diagonal(product)
            (faint,) = xp.nonzero(squares < limits.smallest_normal / limits.eps * n_rows)
            too_large = not xp.all(squares < limits.max * limits.eps)
            if too_large or xp.any(xp.take(own, faint, axis=1) != 0):
                return None
            scatter[spans[i], spans[i]] += product
            for j, other in enumerate(shifted[:i]):
                between = own.T @ other
                scatter[spans[i], spans[j]] += between
                scatter[spans[j], spans[i]] += between.T
    return xp.concat(shifts) + sums / n_rows, scatter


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
    if rows.dtype == dtype:
        return xp.astype(shift, xp.float64), rows - shift
    shifted = xp.astype(rows, dtype)
    shifted -= shift
    return xp.astype(shift, xp.float64), shifted


def _suits_blas(rows: Any) -> bool:
    return not isinstance(rows, np.ndarray) or (rows.flags.forc and rows.flags.aligned)
