"""Count, mean and centred cross-products of the rows that have every view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.corpus.block import Block
from mvdist.errors import InputError
from mvdist.features.maps import FeatureMap, apply, dense
from mvdist.solvers.covariance import Array, Covariance

_SLICE_BYTES = 64 * 2**20
_SHIFT_ROWS = 64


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
            apply(self.maps[view], block.values[view])
            if view in self.maps
            else dense(block.values[view])
            for view in self.widths
        ]
        for dtype in (self.dtype, np.float64):
            moments = _centred_product(parts, dtype)
            if moments is not None:
                return moments
        raise InputError(
            "some values are too large or too small to square in float64 (beyond about 1e140 or "
            "1e-140); rescale their columns"
        )


def _centred_product(parts: Sequence[NDArray[Any]], dtype: type[np.floating]) -> Moments | None:
    """None if the squares leave the range of this dtype."""
    n_rows = len(parts[0])
    shift = np.concatenate([_rough_mean(part) for part in parts]).astype(dtype)
    shifted = np.empty((n_rows, len(shift)), dtype)
    with np.errstate(all="ignore"):
        start = 0
        for part in parts:
            columns = slice(start, start + part.shape[1])
            np.subtract(part, shift[columns], out=shifted[:, columns], dtype=dtype)
            start = columns.stop
        # NumPy's product of an array with its own transpose is a syrk that releases the GIL.
        product = shifted.T @ shifted
        residual = (np.ones(n_rows, dtype) @ shifted).astype(np.float64) / n_rows
    squares, limits = np.diag(product), np.finfo(dtype)
    faint = squares < limits.tiny / limits.eps * n_rows
    if not (squares < limits.max * limits.eps).all() or shifted[:, faint].any():
        return None
    weighted = residual * np.sqrt(n_rows)
    scatter = np.outer(-weighted, weighted)
    scatter += product
    return Moments(n_rows, shift + residual, scatter)


def _rough_mean(rows: NDArray[Any]) -> Array:
    """Near enough to the mean that little cancels later, and exact for a constant column."""
    spread = rows[:: max(1, len(rows) // _SHIFT_ROWS)].astype(np.float64)
    return spread[0] + (spread - spread[0]).mean(axis=0)
