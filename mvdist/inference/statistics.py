"""The statistics of permutation tests, each computed for a batch of shuffles at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Protocol

import numpy as np

from mvdist.arrays import Array, reciprocal
from mvdist.fitting.declared import SparseSolver
from mvdist.inference.columns import squared_lengths
from mvdist.inference.exchange import Shuffles
from mvdist.linalg.decompositions import eigh, eigvalsh

ROUNDING = 1e-9
# A statistic need not converge to be valid, so long as every shuffle gets the same effort.
_LANCZOS_STEPS = 20
_SPARSE_START, _SPARSE_STOP = (1, 3), (0.0, 6)


@dataclass(frozen=True)
class ShuffledViews:
    """Centred views under `count` shuffles. A view without `shuffles` stays as it is.

    `widths`, `deviations` and `products` are what a sparse solver needs of covariances. To that
    solver, the set of rows {i} is the views under shuffle i.
    """

    views: Sequence[Array]
    shuffles: Mapping[int, Shuffles] = field(default_factory=dict)
    count: int = 1

    @property
    def widths(self) -> list[int]:
        return [view.shape[1] for view in self.views]

    def rows(self, view: int, shuffle: int) -> Array:
        """Return one view under one shuffle."""
        rows = self.views[view]
        return self.shuffles[view].of_rows(rows, shuffle) if view in self.shuffles else rows

    def scores(self, view: int, weights: Array) -> Array:
        """Return the scores (shuffles, rows) of weights (shuffles, width)."""
        scores = weights @ self.views[view].T
        return self.shuffles[view].apply(scores) if view in self.shuffles else scores

    def column_products(self, view: int, scores: Array) -> Array:
        """Return the products (shuffles, width) of the columns with scores (shuffles, rows)."""
        unshuffled = self.shuffles[view].undo(scores) if view in self.shuffles else scores
        return unshuffled @ self.views[view]

    def deviations(self, rows: frozenset[int], view: int) -> Array:
        return self._lengths[view]

    def products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[frozenset[int]]
    ) -> dict[int, Array]:
        batch, numbers = self, np.array([number for (number,) in rows])
        if len(rows) != self.count:
            repeated = {index: shuffles[numbers] for index, shuffles in self.shuffles.items()}
            batch = ShuffledViews(self.views, repeated, len(rows))
        return {v: batch.column_products(view, batch.scores(v, weights[v])) for v in weights}

    @cached_property
    def _lengths(self) -> list[Array]:
        return [np.sqrt(squared_lengths(view)) for view in self.views]


class Statistic(Protocol):
    """The strength of a `component` in views from which the earlier ones have been removed."""

    def values(self, views: ShuffledViews, component: int) -> Array:
        """Return it under each shuffle."""

    def partners(self, views: Sequence[Array], component: int) -> list[Array]:
        """Return, for each view, the sum of the other views' scores on that component."""


class ScoreProduct:
    """The product of two views' scores, where the views hold a column of scores a component."""

    def values(self, views: ShuffledViews, component: int) -> Array:
        columns = replace(views, views=[view[:, [component]] for view in views.views])
        ones = np.ones((views.count, 1))
        return np.vecdot(columns.scores(0, ones), columns.scores(1, ones))

    def partners(self, views: Sequence[Array], component: int) -> list[Array]:
        return [view[:, component] for view in reversed(views)]


@dataclass(frozen=True)
class LargestRoot:
    """The top eigenvalue of the products between whitened views, weighted by their `links`.

    For two views it is the objective of ridge CCA. If the views are `tall`, it pays to form the
    products. Otherwise Lanczos' iteration only multiplies by them.
    """

    links: Array
    tall: bool

    def values(self, views: ShuffledViews, component: int) -> Array:
        if not self.tall:
            return self._by_lanczos(views)
        indices = range(len(self.links))
        shuffled = ([views.rows(view, i) for view in indices] for i in range(views.count))
        return np.array([eigvalsh(self._lower_products(rows))[-1] for rows in shuffled])

    def partners(self, views: Sequence[Array], component: int) -> list[Array]:
        edges = np.cumsum([view.shape[1] for view in views[:-1]])
        directions = np.split(eigh(self._lower_products(views))[1][:, -1:], edges)
        return list(self.links @ np.hstack(list(map(np.matmul, views, directions))).T)

    def _lower_products(self, views: Sequence[Array]) -> Array:
        edges = np.cumsum([0, *(view.shape[1] for view in views)])
        joint = np.zeros((edges[-1], edges[-1]))
        for i, j in combinations(range(len(views)), 2):
            block = self.links[i, j] * (views[j].T @ views[i])
            joint[edges[j] : edges[j + 1], edges[i] : edges[i + 1]] = block
        return joint

    def _by_lanczos(self, views: ShuffledViews) -> Array:
        edges = np.cumsum(views.widths)
        start = np.random.default_rng(0).normal(size=edges[-1])
        current = np.tile(start / np.linalg.norm(start), (views.count, 1))
        size = min(_LANCZOS_STEPS, edges[-1])
        lower, previous = np.zeros((views.count, size + 1, size)), 0 * current
        for step in range(size):
            parts = enumerate(np.split(current, edges[:-1], axis=1))
            partners = np.tensordot(self.links, [views.scores(*part) for part in parts], 1)
            product = np.hstack([views.column_products(*part) for part in enumerate(partners)])
            lower[:, step, step] = along = np.vecdot(product, current)
            product -= along[:, None] * current + previous
            length = np.sqrt(np.vecdot(product, product))
            # The views are at most 1 long, so what is this short is rounding, and ends the space.
            lower[:, step + 1, step] = length = length * (length > ROUNDING)
            previous, current = length[:, None] * current, product * reciprocal(length)[:, None]
        return eigvalsh(lower[:, :size])[:, -1]


@dataclass(frozen=True)
class SparseRoot:
    """The objective of the first sparse component, within each view's L1 bound."""

    solver: SparseSolver
    bounds: Sequence[float]

    def values(self, views: ShuffledViews, component: int) -> Array:
        bounds = np.tile(self.bounds, (views.count, 1))
        return self.solver(views, bounds, 1, _SPARSE_START, _SPARSE_STOP)[1][:, 0]

    def partners(self, views: Sequence[Array], component: int) -> list[Array]:
        bounds = np.array([self.bounds])
        weights, _ = self.solver(ShuffledViews(views), bounds, 1, (10, 6), (1e-4, 100))
        scores = np.array([view @ w[0, 0] for view, w in zip(views, weights, strict=True)])
        return list(scores.sum(axis=0) - scores)
