"""Count, mean and centred cross-products of the rows that have every view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.buffers import recycled_empty
from mvdist.corpus.block import Block, Matrix
from mvdist.errors import InputError
from mvdist.features.maps import FeatureMap, Projection, apply
from mvdist.solvers.covariance import TOO_EXTREME, Array, Covariance
from mvdist.solvers.products import centred_products

_SLICE_BYTES = 64 * 2**20
_CELLS_IN_CACHE = 2**16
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
        scatter = recycled_empty(self.scatter.shape, np.float64)
        step = max(1, _CELLS_IN_CACHE // len(gap))
        for rows in (slice(start, start + step) for start in range(0, len(gap), step)):
            np.einsum("i,j->ij", weighted[rows], weighted, out=scatter[rows])
            scatter[rows] += self.scatter[rows]
            scatter[rows] += other.scatter[rows]
        return Moments(n_rows, self.mean + gap * (other.n_rows / n_rows), scatter)

    def projected(self, projections: Sequence[Projection | int]) -> "Moments":
        """Those of the rows after a projection of each view. A width leaves that view as it is."""
        if not self.n_rows:
            return self
        edges = np.cumsum([0, *(own if isinstance(own, int) else own.width for own in projections)])
        spans = [slice(*ends) for ends in pairwise(edges)]
        mean, scatter = self.mean.copy(), self.scatter.copy()
        for i, own in enumerate(projections):
            if isinstance(own, Projection):
                mean[spans[i]] = own(mean[spans[i]])
                # Only the blocks on and below the diagonal are kept up.
                row, column = (spans[i], slice(edges[i + 1])), (slice(edges[i], None), spans[i])
                scatter[row] = own.weights.T @ scatter[row]
                scatter[column] = scatter[column] @ own.weights
        for first, second in combinations(spans, 2):
            scatter[first, second] = scatter[second, first].T
        return Moments(self.n_rows, mean, scatter)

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
        return max(self.width, _SLICE_BYTES // (8 * self.width) // (4 if self.maps else 1))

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
    for precision in (dtype.__name__, "float64"):
        if found := centred_products(parts, precision):
            return Moments(len(parts[0]), *found)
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
