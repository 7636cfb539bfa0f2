"""The rows of a view in the form in which they are inspected: few, dense, standardised columns."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Array, Codes, Matrix, dense, reciprocal, widened
from mvdist.linalg.confounds import EXPLAINED
from mvdist.linalg.decompositions import svd

_ROWS_FOR_ZEROS = 32
# In standard deviations. A few wild rows must neither make nor hide a series.
_CLIPPED_AT = 3


def some_columns(values: Matrix, count: int) -> NDArray[np.number]:
    """Return at most `count` dense columns that stand for a view's, as (rows, columns).

    They are picked evenly. Columns that are mostly zeros say too little, and are added up instead.
    A missing cell gets its column's mean.
    """
    width = values.shape[1]
    if width > count and is_mostly_zeros(values):
        # Signs keep the sums from all following the row's total.
        signs, columns = np.random.default_rng(0).choice([-1.0, 1.0], width), np.arange(width)
        values = widened(values) @ sparse.csr_array((signs, (columns, columns % count)))
    elif width > count:
        values = values[:, np.arange(count) * width // count]
    values = dense(values)
    if (is_missing := np.isnan(values)).any():
        totals = np.nansum(values, axis=0, dtype=np.float64)
        return np.where(is_missing, totals * reciprocal(np.sum(~is_missing, 0, float)), values)
    return values


def is_mostly_zeros(values: Matrix) -> bool:
    """Return whether a view is like word counts, whether or not it is stored as sparse."""
    rows = values[:: 1 + values.shape[0] // _ROWS_FOR_ZEROS]
    return bool(2 * (rows != 0).sum() < np.prod(rows.shape))


def standardised(values: NDArray[np.number], known: Array | None = None) -> Array:
    """Return the columns that vary, with mean 0 and variance 1.

    With `known`, which is an orthonormal basis (rows, rank), its part is taken out first.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        # Less a row first, so that a constant column is exactly zero.
        centred = np.subtract(values, values[0], dtype=np.float64)
        centred -= centred.mean(axis=0)
        squares = before = np.einsum("ij,ij->j", centred, centred)
        if known is not None and known.size:
            centred -= known @ (known.T @ centred)
            squares = np.einsum("ij,ij->j", centred, centred)
    varies = (squares > EXPLAINED * before) & np.isfinite(squares)
    centred = centred if varies.all() else centred[:, varies]
    centred *= np.sqrt(len(values)) * reciprocal(np.sqrt(squares[varies]))
    return centred


def tamed(columns: Array) -> Array:
    """Return standardised columns with their wildest values clipped, and standardised again."""
    return standardised(columns.clip(-_CLIPPED_AT, _CLIPPED_AT))


def basis_of(values: NDArray[np.number]) -> Array:
    """Return an orthonormal basis (rows, rank) of the centred columns."""
    columns = standardised(values)
    if not columns.size:
        return columns
    left, strengths, _ = svd(columns)
    return left[:, strengths**2 > EXPLAINED * strengths[0] ** 2]


def means_by(codes: Codes, values: Array) -> Array:
    """Return the mean (codes, columns) of the rows with each code. No code from 0 up is unused."""
    weights = 1 / np.bincount(codes)[codes]
    return sparse.csr_array((weights, (codes, np.arange(len(codes))))) @ values


def less_means(views: Sequence[Array], classes: Codes) -> list[Array]:
    """Return each view less the means of the rows' `classes` (rows,), and standardised again."""
    codes = np.unique(classes, return_inverse=True)[1]
    return [standardised(view - means_by(codes, view)[codes]) for view in views]
