"""Linear feature maps, and chains of maps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Array, Matrix, dense, namespace_of
from mvdist.records import storable

# Rows mapped at a time, which bounds what a wide step in the middle of a chain holds.
_SLICE_ROWS = 1024


class FeatureMap(Protocol):
    """A fitted function of one view's rows. It leaves its argument unchanged."""

    def __call__(self, rows: Matrix) -> Matrix: ...

    @property
    def width(self) -> int:
        """How many columns it gives."""


def _shifted(rows: Any, shift: Array) -> Array:
    """Return `rows - shift` in float64, on the arrays' own device."""
    xp = namespace_of(rows)
    shifted = xp.astype(rows, xp.float64)
    shifted -= shift
    return shifted


def apply(feature_map: FeatureMap, rows: Matrix) -> Array:
    """Return the features (rows, the map's width) in float64, made a few rows at a time."""
    features = np.empty((rows.shape[0], feature_map.width))
    for start in range(0, len(features), _SLICE_ROWS):
        window = slice(start, start + _SLICE_ROWS)
        features[window] = feature_map(rows[window])
    return features


@storable("chain")
@dataclass(frozen=True)
class Chain:
    """Maps that are applied one after another."""

    steps: tuple[FeatureMap, ...]

    def __call__(self, rows: Matrix) -> Matrix:
        for step in self.steps:
            rows = step(rows)
        return rows

    @property
    def width(self) -> int:
        return self.steps[-1].width


@storable("take_columns")
@dataclass(frozen=True)
class TakeColumns:
    """The columns at the positions `order`."""

    order: NDArray[np.intp]

    def __call__(self, rows: Matrix) -> Matrix:
        return rows[:, self.order]

    @property
    def width(self) -> int:
        return len(self.order)


@storable("rescale")
@dataclass(frozen=True)
class Rescale:
    """(rows - shift) * factors, in float64."""

    shift: Array
    factors: Array

    def __call__(self, rows: Matrix) -> Array:
        shifted = _shifted(dense(rows), self.shift)
        shifted *= self.factors
        return shifted

    @property
    def width(self) -> int:
        return len(self.factors)


@storable("scale_columns")
@dataclass(frozen=True)
class ScaleColumns:
    """rows * factors, in float64. Sparse rows stay sparse."""

    factors: Array

    def __call__(self, rows: Matrix) -> Matrix:
        if sparse.issparse(rows):
            return rows @ sparse.diags_array(self.factors)
        return rows * self.factors

    @property
    def width(self) -> int:
        return len(self.factors)


@storable("projection")
@dataclass(frozen=True)
class Projection:
    """(rows - mean) @ weights. Centring comes first, so that a large mean costs no digits."""

    mean: Array
    weights: Array

    def __call__(self, rows: Matrix) -> Array:
        if sparse.issparse(rows):
            return rows @ self.weights - self.mean @ self.weights
        return _shifted(rows, self.mean) @ self.weights

    @property
    def width(self) -> int:
        return self.weights.shape[1]


@storable("confounding")
@dataclass(frozen=True)
class Confounding:
    """Maps from the rows of the view `confounds` to their part in each other view.

    Attributes
    ----------
    maps : by view, to the part that is subtracted from its scores; or empty
    column_maps : by view, to the part that is subtracted from its columns first; or empty
    """

    confounds: str
    maps: Mapping[str, FeatureMap]
    column_maps: Mapping[str, FeatureMap] = field(default_factory=dict)
