"""Count, mean and centred cross-products of the rows that have every view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.corpus.block import Block, Matrix
from mvdist.errors import InputError
from mvdist.features.maps import FeatureMap, apply
from mvdist.solvers.covariance import TOO_EXTREME, Array, Covariance

_SLICE_BYTES = 64 * 2**20
_SHIFT_ROWS = 64
# A sparse column with a larger share of its cells set multiplies faster as a dense one.
_FULL = 1 / 16


@dataclass(frozen=True)
class Moments:
    """Always float64. Those of no rows have empty arrays."""

    n_rows: int = 0
    mean: Array = field(default_factory=lambda: np.zeros(0))
    scatter: Array = field(default_factory=lambda: np.zeros((0, 0)))

    def __add__(self, other: "Moments") -> "Moments":
        """Chan's merge, which never subtracts large sums."""
        if not (self.n_rows and other.n_rows):
            return self if self.n_rows else other
        n_rows = self.n_rows + other.n_rows
        gap = other.mean - self.mean
        weighted = gap * np.sqrt(self.n_rows * other.n_rows / n_rows)
        scatter = np.outer(weighted, weighted)
        scatter += self.scatter
        scatter += other.scatter
        return Moments(n_rows, self.mean + gap * (other.n_rows / n_rows), scatter)

    def covariance(self, widths: Sequence[int]) -> Covariance:
        if self.n_rows < 2:
            return Covariance(self.n_rows, np.zeros((sum(widths), sum(widths))), tuple(widths))
        matrix = self.scatter / (self.n_rows - 1)
        # A column that differs only in its last bits, such as 0.1 + 0.2 and 0.3, is constant.
        constant = np.diag(matrix) <= (4 * np.spacing(self.mean)) ** 2
        matrix[constant] = 0
        matrix[:, constant] = 0
        return Covariance(self.n_rows, matrix, tuple(widths))


def total(moments: Sequence[Moments]) -> Moments:
    return sum(moments, Moments())


@dataclass(frozen=True)
class JointMoments:
    """The `Moments` of the views side by side, each after its feature map if it has one.

    `dtype` is the precision of each block's product; blocks always add up in float64.
    """

    widths: Mapping[str, int]
    maps: Mapping[str, FeatureMap] = field(default_factory=dict)
    dtype: type[np.floating] = np.float64

    @classmethod
    def of_maps(cls, maps: Mapping[str, FeatureMap]) -> "JointMoments":
        return cls({view: feature_map.width for view, feature_map in maps.items()}, maps)

    @property
    def width(self) -> int:
        return sum(self.widths.values())

    @property
    def summary_bytes(self) -> int:
        return 8 * self.width**2

    @property
    def scratch_bytes(self) -> int:
        return 2 * 8 * self._slice_rows * self.width

    @property
    def _slice_rows(self) -> int:
        # Enough rows that the product outweighs the merge, also for very wide features.
        return max(self.width // 2, _SLICE_BYTES // (8 * self.width) // (4 if self.maps else 1))

    def summarise(self, block: Block) -> Moments:
        slices = block.complete().slices(self._slice_rows)
        return reduce(self.merge, map(self._of_slice, slices), Moments())

    def merge(self, first: Moments, second: Moments) -> Moments:
        return first + second

    def _of_slice(self, block: Block) -> Moments:
        parts = [
            apply(self.maps[view], block.values[view]) if view in self.maps else block.values[view]
            for view in self.widths
        ]
        if any(map(sparse.issparse, parts)):
            return _with_sparse_columns(parts)
        return _of_dense(parts, self.dtype)


def _of_dense(parts: Sequence[NDArray[Any]], dtype: type[np.floating]) -> Moments:
    for precision in (dtype, np.float64):
        moments = _centred_product(parts, precision)
        if moments is not None:
            return moments
    raise InputError(TOO_EXTREME)


def _with_sparse_columns(parts: Sequence[Matrix]) -> Moments:
    """Columns that are mostly zero stay sparse, and their products are centred afterwards.

    Their means are too small to cancel digits. The few full columns are handled as dense ones.
    """
    n_rows, full, thin, is_full = parts[0].shape[0], [], [], []
    for part in parts:
        is_full.append(np.ones(part.shape[1], bool))
        if sparse.issparse(part):
            part = part.astype(np.float64)
            is_full[-1] = np.bincount(part.indices, minlength=part.shape[1]) > _FULL * n_rows
            # The dense product says why such values cannot be used.
            sizes = np.abs(part.data)
            is_full[-1][part.indices[(sizes > 1e100) | ((sizes < 1e-100) & (sizes > 0))]] = True
            thin.append(part[:, ~is_full[-1]])
            part = part[:, is_full[-1]].toarray()
        full.append(part)
    dense_rows, sparse_rows = np.hstack(full), sparse.hstack(thin, format="csr")
    of_dense, mean = _of_dense([dense_rows], np.float64), sparse_rows.sum(axis=0) / n_rows
    within = (sparse_rows.T @ sparse_rows).toarray() - np.outer(n_rows * mean, mean)
    between = sparse_rows.T @ (dense_rows - of_dense.mean)
    scatter = np.block([[within, between], [between.T, of_dense.scatter]])
    order = np.argsort(np.argsort(np.concatenate(is_full), kind="stable"))
    return Moments(n_rows, np.r_[mean, of_dense.mean][order], scatter[np.ix_(order, order)])


def _centred_product(parts: Sequence[NDArray[Any]], dtype: type[np.floating]) -> Moments | None:
    """None if the squares leave the range of this dtype."""
    n_rows, limits = len(parts[0]), np.finfo(dtype)
    edges = np.cumsum([0, *(part.shape[1] for part in parts)])
    spans = [slice(start, stop) for start, stop in pairwise(edges)]
    with np.errstate(all="ignore"):
        shifts, shifted = zip(*(_near_zero(part, dtype) for part in parts), strict=True)
        sums = np.concatenate([np.ones(n_rows, dtype) @ own for own in shifted], dtype=np.float64)
        scatter = np.outer(sums / -np.sqrt(n_rows), sums / np.sqrt(n_rows))
        for i, own in enumerate(shifted):
            # NumPy's product of an array with its own transpose is a syrk that releases the GIL.
            product = own.T @ own
            squares = np.diag(product)
            faint = squares < limits.tiny / limits.eps * n_rows
            if not (squares < limits.max * limits.eps).all() or own[:, faint].any():
                return None
            scatter[spans[i], spans[i]] += product
            for j, other in enumerate(shifted[:i]):
                scatter[spans[i], spans[j]] += own.T @ other
                scatter[spans[j], spans[i]] = scatter[spans[i], spans[j]].T
    return Moments(n_rows, np.concatenate(shifts) + sums / n_rows, scatter)


def _near_zero(rows: NDArray[Any], dtype: type[np.floating]) -> tuple[Array, NDArray[Any]]:
    """A shift, and the rows less it, whose mean is too small to cancel digits of their scatter.

    A constant column becomes exactly zero. Rows that are about centred already are not copied.
    """
    spread = rows[:: max(1, len(rows) // _SHIFT_ROWS)].astype(np.float64)
    mean = spread[0] + (spread - spread[0]).mean(axis=0)
    usable = rows.dtype == dtype and rows.flags.forc and rows.flags.aligned
    if usable and (np.abs(mean) <= np.abs(spread - mean).mean(axis=0)).all():
        return np.zeros_like(mean), rows
    shift = mean.astype(dtype)
    return shift.astype(np.float64), np.subtract(rows, shift, dtype=dtype)
