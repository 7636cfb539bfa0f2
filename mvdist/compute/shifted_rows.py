"""Chosen rows of several views as the one matrix that the product kernel multiplies.

Picking, converting and shifting happen a few rows at a time, so they take one trip through memory.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, namespace_of, widened
from mvdist.buffers import recycled_empty
from mvdist.linalg.moments import spans_of
from mvdist.records import storable

Positions = NDArray[np.intp]

_CELLS_IN_CACHE = 2**17
# The median of so many rows is near enough to the mean that centring cancels no digits.
_MEDIAN_ROWS = 15


@storable("directions")
@dataclass(frozen=True)
class Directions:
    """Mixtures of one view's columns.

    `rows @ weights` are the rows' coordinates, and `coordinates @ axes.T` is the part of the rows
    that lies along the directions. Both arrays are (columns, directions).
    """

    weights: Array
    axes: Array


@storable("precision")
@dataclass(frozen=True)
class Precision:
    """How the product kernel is to multiply views. Both mappings go by the views' positions.

    Attributes
    ----------
    dtype : "float64", or "float32" with the two exceptions below
    weak : directions that are computed in float64 and multiplied as columns of their own
    rare : columns that nearly always hold one value. A row that has another value in any of them is
        multiplied in float64, so all products with these columns are.
    """

    dtype: str = "float64"
    weak: Mapping[int, Directions] = field(default_factory=dict)
    rare: Mapping[int, Any] = field(default_factory=dict)


FLOAT64 = Precision()


def shifted_rows(
    parts: Sequence[Any], rows: Positions, precision: Precision, shifts: Sequence[Any] = ()
) -> tuple[Any, Any]:
    """The rows less a shift that brings them near zero, and makes a constant column exactly zero.

    `shifts`, a vector for each view, take the place of that shift.

    Returns
    -------
    matrix : (rows, columns + 1) in the precision's dtype: the views side by side, then the
        coordinates along any weak directions, then a column of ones
    shift : (columns,) in float64
    """
    xp, device = namespace_of(parts[0]), parts[0].device
    dtype = getattr(xp, precision.dtype)

    def pieces(positions: Positions) -> list[Any]:
        views = [widened(picked(part, positions)) for part in parts]
        return views + [views[view] @ weak.weights for view, weak in precision.weak.items()]

    shifts = shifts or list(map(_median, pieces(_spread(rows))))
    spans = spans_of(shift.shape[0] for shift in shifts)
    shape = (len(rows), spans[-1].stop + 1)
    matrix = (
        recycled_empty(shape, dtype) if xp is np else xp.empty(shape, dtype=dtype, device=device)
    )
    step = max(1, _CELLS_IN_CACHE // shape[1])
    for start in range(0, len(rows), step):
        window = slice(start, min(start + step, len(rows)))
        for piece, shift, span in zip(pieces(rows[window]), shifts, spans, strict=True):
            _subtract(piece, shift, matrix, (window, span))
        matrix[window, -1] = 1
    return matrix, xp.concat([xp.astype(shift, xp.float64) for shift in shifts])


def has_rare_values(parts: Sequence[Any], rows: Positions, precision: Precision) -> Any:
    """For each of the rows, whether it differs from the median in one of the rare columns."""
    found = np.zeros(len(rows), bool)
    for view, columns in precision.rare.items():
        usual = _median(parts[view][np.ix_(_spread(rows), columns)])
        found |= (parts[view][np.ix_(rows, columns)] != usual).any(axis=1)
    return found


def _spread(rows: Positions) -> Positions:
    return rows[:: -(-len(rows) // _MEDIAN_ROWS)]


def _median(rows: Any) -> Any:
    """Each column's median, as a value that occurs, so that its copies shift to exact zeros."""
    return namespace_of(rows).sort(rows, axis=0)[rows.shape[0] // 2, :]


def picked(part: Any, positions: Positions) -> Any:
    """The rows at these rising positions, without a copy if they are one run."""
    first, last = int(positions[0]), int(positions[-1])
    if last - first == len(positions) - 1:
        return part[first : last + 1, :]
    if isinstance(part, np.ndarray):
        return part[positions]
    xp = namespace_of(part)
    return xp.take(part, xp.asarray(positions, device=part.device), axis=0)


def _subtract(piece: Any, shift: Any, matrix: Any, place: tuple[slice, slice]) -> None:
    """Write `piece - shift` into the matrix. A wider type is rounded only after the shift."""
    if isinstance(piece, np.ndarray):
        np.subtract(piece, shift, out=matrix[place], dtype=np.result_type(piece, matrix))
    else:
        xp = namespace_of(piece)
        wide = xp.result_type(piece, matrix)
        matrix[place] = xp.astype(xp.astype(piece, wide) - xp.astype(shift, wide), matrix.dtype)
