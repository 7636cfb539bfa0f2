"""The product kernel: centred cross-products of rows, which is where a fit spends its time.

Its dense float paths follow the array API standard, so they run wherever their arrays are.
"""

from collections.abc import Sequence
from functools import reduce
from math import ceil
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from mvdist.arrays import Array, namespace_of
from mvdist.buffers import LARGEST_RECYCLED
from mvdist.compute import byte_products, sparse_products
from mvdist.compute.gram import gram
from mvdist.compute.shifted_rows import (
    FLOAT64,
    Positions,
    Precision,
    has_rare_values,
    shifted_rows,
)
from mvdist.errors import InputError
from mvdist.linalg.covariance import TOO_EXTREME
from mvdist.linalg.moments import BlockMoments, Moments, Pair, add_outer, spans_of


def centred_products(
    parts: Sequence[Any],
    rows: Positions | None = None,
    *,
    weights: Array | None = None,
    groups: Positions | None = None,
    n_groups: int = 0,
    pairs: Sequence[Pair] | None = None,
    precision: Precision = FLOAT64,
) -> Any:
    """The `Moments` of some rows of several views side by side.

    Parameters
    ----------
    parts : for each view, (all rows, columns), dense or CSR, and finite in the rows that are used
    rows : the rising positions of the rows to use; by default, all
    weights : (all rows,), none of them negative; for dense parts
    groups, n_groups : (all rows,) keys below `n_groups`; for dense parts. Each row is then centred
        on its group's mean, and the groups' scatters are pooled.
    pairs : multiply only these pairs of views, without weights or groups, and give `BlockMoments`
    precision : for dense parts without weights, groups or pairs. Views that are all 8-bit are
        multiplied exactly, and float32 gives way to float64 where the squares leave its range.

    Raises
    ------
    InputError : if the squares leave the range of float64
    """
    rows = np.arange(parts[0].shape[0]) if rows is None else rows
    if not len(rows):
        return Moments() if pairs is None else BlockMoments()
    dense_width = sum(part.shape[1] for part in parts if not sparse.issparse(part))
    with np.errstate(all="ignore"):
        if pairs is not None:
            slices = _slices(rows, 8 * dense_width, 1)
            return reduce(add, (_some_blocks(parts, some, pairs) for some in slices))
        if any(map(sparse.issparse, parts)):
            width = sum(part.shape[1] for part in parts)
            slices = _slices(rows, 8 * width, width)
            return reduce(add, (_with_sparse_columns(parts, some) for some in slices))
        if weights is not None or groups is not None:
            slices = _slices(rows, 16 * dense_width, dense_width)
            return reduce(add, (_weighted(parts, s, weights, groups, n_groups) for s in slices))
        if all(map(byte_products.is_8_bit, parts)):
            slices = np.array_split(rows, ceil(len(rows) / byte_products.MOST_ROWS))
            return reduce(add, (byte_products.byte_moments(parts, some) for some in slices))
        slices = _slices(rows, np.dtype(precision.dtype).itemsize * dense_width, dense_width)
        return reduce(add, (_of_floats(parts, some, precision) for some in slices))


def scratch_bytes(width: int) -> int:
    """About the most memory that `centred_products` needs beside its result, for dense parts."""
    return max(2 * LARGEST_RECYCLED, 16 * width**2)


def _slices(rows: Positions, row_bytes: int, fewest_rows: int) -> list[Positions]:
    """Slices that fit a recycled buffer, but are tall enough that products outweigh merges."""
    height = max(fewest_rows, int(0.9 * LARGEST_RECYCLED) // (row_bytes + 8))
    return np.array_split(rows, ceil(len(rows) / height))


def _of_floats(parts: Sequence[Any], rows: Positions, precision: Precision) -> Moments:
    """The moments of dense rows, in `precision` wherever it is safe and otherwise in float64."""
    rare = has_rare_values(parts, rows, precision)
    if rare.any():
        exact = _of_floats(parts, rows[rare], FLOAT64)
        return exact if rare.all() else _of_floats(parts, rows[~rare], precision) + exact
    matrix, shift = shifted_rows(parts, rows, precision)
    products = gram(matrix)
    xp = namespace_of(products)
    widths = [part.shape[1] for part in parts]
    # A carried direction is in units of the columns' deviations. If it underflows it is null, as
    # the sum of a category's indicators is, and only rounding is lost.
    if not _in_range(matrix, xp.linalg.diagonal(products), may_underflow_from=sum(widths)):
        if precision.dtype == "float64":
            raise InputError(TOO_EXTREME)
        return _of_floats(parts, rows, FLOAT64)
    sums = xp.astype(products[-1:, :-1], xp.float64)
    scatter = _centred(products[:-1, :-1], sums, len(rows))
    moments = Moments(len(rows), shift + sums[0, :] / len(rows), scatter)
    if not precision.weak:
        return moments
    return _with_weak_directions(moments, widths, precision)


def _with_weak_directions(moments: Moments, widths: list[int], precision: Precision) -> Moments:
    """Moments of the views' own columns, from those that also have the carried coordinates t.

    With W the directions' weights and V their axes, r = t - xW would be zero but for rounding. The
    moments of x + rV' are therefore those of x, and along W they rest on t alone.
    """
    width, views = sum(widths), spans_of(widths)
    carried = spans_of(weak.weights.shape[1] for weak in precision.weak.values())
    axes = np.zeros((carried[-1].stop, width))
    to_residuals = np.hstack([axes, np.eye(len(axes))])
    for (view, weak), span in zip(precision.weak.items(), carried, strict=True):
        to_residuals[span, views[view]], axes[span, views[view]] = -weak.weights.T, weak.axes.T
    with_residuals = to_residuals @ moments.scatter
    half = with_residuals[:, :width] + (with_residuals @ to_residuals.T) @ axes / 2
    both = np.vstack([half, axes]), np.vstack([axes, half])
    scatter = add_outer([moments.scatter[:width, :width]], *both)
    mean = moments.mean[:width] + (to_residuals @ moments.mean) @ axes
    return Moments(moments.n_rows, mean, scatter)


def _weighted(
    parts: Sequence[Any],
    rows: Positions,
    weights: Array | None,
    groups: Positions | None,
    n_groups: int,
) -> Moments:
    """The moments of weighted rows in float64, centred within their groups if there are any."""
    matrix, shift = shifted_rows(parts, rows, FLOAT64)
    row_weights = np.ones(len(rows)) if weights is None else weights[rows]
    products = gram(matrix * np.sqrt(row_weights)[:, None])
    if not _in_range(matrix, np.diag(products)):
        raise InputError(TOO_EXTREME)
    keys = np.zeros(len(rows), np.intp) if groups is None else groups[rows]
    shape = (max(1, n_groups), len(rows))
    totals = sparse.csc_array((row_weights, keys, np.arange(len(rows) + 1)), shape) @ matrix
    sums, weight = totals[:, :-1], totals[:, -1].copy()
    divisors = np.where(weight > 0, weight, 1)[:, None]
    mean = (shift + sums / divisors) * (weight > 0)[:, None]
    scatter = _centred(products[:-1, :-1], sums[weight > 0], divisors[weight > 0])
    if groups is None:
        return Moments(len(rows), mean[0], scatter, float(weight[0]))
    return Moments(len(rows), mean, scatter, weight)


def _some_blocks(parts: Sequence[Any], rows: Positions, pairs: Sequence[Pair]) -> BlockMoments:
    columns, means, squares = zip(*(_columns(part, rows) for part in parts), strict=True)
    centred, means_left = list(columns), list(means)
    for view, part in enumerate(columns):
        if sparse.issparse(part):
            centred[view], means_left[view] = sparse_products.centre_full_columns(part, means[view])
    blocks = {}
    for i, j in pairs:
        blocks[i, j] = centred[i].T @ centred[j]
        # One centred side is enough to centre a product, but sparse rows are not centred.
        if sparse.issparse(blocks[i, j]):
            blocks[i, j] = blocks[i, j].toarray() - np.outer(
                len(rows) * means_left[i], means_left[j]
            )
    widths = tuple(map(len, means))
    return BlockMoments(len(rows), np.hstack(means), np.hstack(squares), None, blocks, widths)


def _columns(part: Any, rows: Positions) -> tuple[Any, Array, Array]:
    """The rows in float64, centred if they are dense, and their columns' means and squares."""
    if sparse.issparse(part):
        return sparse_products.column_moments(part[rows])
    matrix, shift = shifted_rows([part], rows, FLOAT64)
    centred = matrix[:, :-1]
    offset = centred.mean(axis=0)
    centred -= offset
    squares = np.einsum("nd,nd->d", centred, centred)
    if not _in_range(centred, squares):
        raise InputError(TOO_EXTREME)
    return centred, shift + offset, squares


def _with_sparse_columns(parts: Sequence[Any], rows: Positions) -> Moments:
    thin, full, order = sparse_products.split_columns([part[rows] for part in parts])
    pairs = [(0, 0), (0, 1), (1, 1)]
    moments = _some_blocks([thin, full], np.arange(len(rows)), pairs)
    within_thin, between, within_full = (moments.blocks[pair] for pair in pairs)
    scatter = np.block([[within_thin, between], [between.T, within_full]])
    return Moments(len(rows), moments.mean[order], scatter[np.ix_(order, order)])


def _centred(products: Any, sums: Any, weights: Any) -> Any:
    """The products about the means, from each group's sums (groups, columns) and weight."""
    root_sums = sums / weights**0.5
    return add_outer([products], -root_sums, root_sums)


def _in_range(matrix: Any, squares: Any, may_underflow_from: int | None = None) -> bool:
    """Whether no column's sum of squares has overflowed, or lost digits by underflow.

    The columns from the position `may_underflow_from` on are checked for overflow only.
    """
    xp = namespace_of(matrix)
    limits = xp.finfo(matrix.dtype)
    smallest = limits.smallest_normal / limits.eps * matrix.shape[0]
    if not xp.all(squares < limits.max * limits.eps):
        return False
    (faint,) = xp.nonzero(squares[:may_underflow_from] < smallest)
    if not faint.shape[0]:
        return True
    reach = xp.max(xp.abs(xp.take(matrix, faint, axis=1)), axis=0)
    return not xp.any((reach > 0) & (reach**2 < smallest))
