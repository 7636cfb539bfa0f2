"""Rows in memory as the solvers need them: centred, in few columns, or under shuffles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.inference.exchange import Shuffles, orthonormal
from mvdist.linalg.confounds import EXPLAINED
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.linalg.decompositions import eigh
from mvdist.linalg.scaling import Scale, column_factors
from mvdist.linalg.whitening import RANK_TOLERANCE, spectrum
from mvdist.methods.sparse.penalised import Rows, Training, decompose, leading_directions


def squared_lengths(rows: Array) -> Array:
    return np.einsum("np,np->p", rows, rows)


def centred(rows: NDArray[Any]) -> Array:
    """In float64. A column that differs only in its last bits becomes exactly zero."""
    result = np.subtract(rows, rows[0], dtype=np.float64)
    result -= result.mean(axis=0)
    rounding = len(rows) * (4 * np.spacing(rows[0].astype(np.float64))) ** 2
    result[:, squared_lengths(result) <= rounding] = 0
    return result


def confound_basis(confounds: NDArray[Any]) -> Array:
    """An orthonormal basis of the constant and the confounds."""
    columns = centred(confounds)
    columns *= reciprocal(np.sqrt(squared_lengths(columns)))
    return np.hstack([np.full((len(columns), 1), len(columns) ** -0.5), orthonormal(columns)])


def without_rounding(residuals: Array, rows: Array) -> Array:
    """Zero the columns that were all confound."""
    return residuals * (squared_lengths(residuals) > EXPLAINED * squared_lengths(rows))


def scaling_of(rows: Array, scale: Scale) -> Array:
    return column_factors(np.sqrt(squared_lengths(rows) / (len(rows) - 1)), scale)


def principal_coordinates(rows: Array, factors: Array) -> Array:
    """Orthogonal columns, longest first, that give the products between the scaled rows."""
    if rows.shape[1] <= len(rows):
        return rows @ spectrum(rows.T @ rows, factors).axes
    scaled = rows * factors
    squares, vectors = eigh(scaled @ scaled.T)
    kept = np.flatnonzero(squares > RANK_TOLERANCE * squares[-1])[::-1]
    return vectors[:, kept] * np.sqrt(squares[kept])


@dataclass(frozen=True)
class ShuffledViews:
    """Centred views under `count` shuffles. A view without any stays as it is.

    To `penalised`, the rows {i} are the views under shuffle i.
    """

    views: Sequence[Array]
    shuffles: Mapping[int, Shuffles] = field(default_factory=dict)
    count: int = 1

    @property
    def widths(self) -> list[int]:
        return [own.shape[1] for own in self.views]

    def scores(self, view: int, weights: Array) -> Array:
        """(shuffles, rows), from (shuffles, width)."""
        scores = weights @ self.views[view].T
        return self.shuffles[view].apply(scores) if view in self.shuffles else scores

    def pull(self, view: int, scores: Array) -> Array:
        """The transpose of `scores`."""
        own = self.shuffles[view].undo(scores) if view in self.shuffles else scores
        return own @ self.views[view]

    def rows(self, view: int, shuffle: int) -> Array:
        own = self.views[view]
        return self.shuffles[view].of_rows(own, shuffle) if view in self.shuffles else own

    def deviations(self, rows: Rows, view: int) -> Array:
        return self._lengths[view]

    def products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows]
    ) -> dict[int, Array]:
        own, numbers = self, np.array([number for (number,) in rows])
        if len(rows) != self.count:
            repeated = {index: each[numbers] for index, each in self.shuffles.items()}
            own = ShuffledViews(self.views, repeated, len(rows))
        return {other: own.pull(view, own.scores(other, w)) for other, w in weights.items()}

    def sparse_components(
        self, bounds: Sequence[float], count: int, effort: tuple[int, int], stop: tuple[float, int]
    ) -> tuple[list[Array], Array]:
        """Weights (shuffles, components, width) within these L1 bounds, and what they reach."""
        unscaled = (False,) * len(self.views)
        trainings = [Training(frozenset([number]), unscaled) for number in range(self.count)]
        # Only the search for a penalty needs the rest of `Covariances`.
        products: Any = self
        starts = leading_directions(products, trainings, count, effort, 0)
        found = decompose(products, trainings, np.tile(bounds, (self.count, 1)), starts, stop)
        return found.weights, found.objective

    @cached_property
    def _lengths(self) -> list[Array]:
        return [np.sqrt(squared_lengths(own)) for own in self.views]
