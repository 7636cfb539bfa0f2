"""Sums of features times scores: the part of a joint covariance that lies along some directions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.moments import Moments, spans_of

Products = tuple[tuple[Array, ...], ...]


@dataclass(frozen=True)
class ScoreSums:
    """Sums over some rows, for features whose means are near zero. `+` joins two sets of rows.

    Each view has some directions, and its scores are its features times those.

    Attributes
    ----------
    n_rows : how many rows there are
    totals : for each view, (features,), the sum of its features
    products : `products[i][j]` is (i's features, j's directions), the sum of features times scores
    """

    n_rows: int
    totals: tuple[Array, ...]
    products: Products

    def __add__(self, other: Self) -> "ScoreSums":
        totals = tuple(map(np.add, self.totals, other.totals))
        return ScoreSums(self.n_rows + other.n_rows, totals, self._paired_with(other, np.add))

    def beside(self, other: Self) -> "ScoreSums":
        """Return the sums for these directions and then the other's, of the same rows."""
        products = self._paired_with(other, lambda *both: np.hstack(both))
        return ScoreSums(self.n_rows, self.totals, products)

    def of_features(self, maps: Sequence[Callable[[Array], Array]]) -> "ScoreSums":
        """Return the sums for the same scores, after a linear map of each view's features."""
        totals = tuple(to(total) for to, total in zip(maps, self.totals, strict=True))
        products = tuple(tuple(map(to, row)) for to, row in zip(maps, self.products, strict=True))
        return ScoreSums(self.n_rows, totals, products)

    def of_mixtures(self, mixtures: Sequence[Array]) -> "ScoreSums":
        """Return the sums for each view's directions times its (directions, new directions)."""
        products = tuple(tuple(map(np.matmul, row, mixtures)) for row in self.products)
        return ScoreSums(self.n_rows, self.totals, products)

    def moments(self, directions: Sequence[Array]) -> Moments:
        """Return the moments of all the views' scores, given the directions that gave them."""
        if not self.n_rows:
            return Moments()
        total = self._score_totals(directions)
        spans = spans_of(of_view.shape[1] for of_view in directions)
        squares = np.zeros((len(total), len(total)))
        for i, j in combinations_with_replacement(range(len(spans)), 2):
            squares[spans[j], spans[i]] = directions[j].T @ self.products[j][i] / (1 + (i == j))
        scatter = squares + squares.T - np.outer(total, total / self.n_rows)
        return Moments(self.n_rows, total / self.n_rows, scatter)

    def rounding(self, view: int, directions: Array) -> Array:
        """Return an estimate (directions, directions) of the errors in a view's scores' covariance.

        Each covariance is summed twice, once for each of its scores, and only rounding parts them.
        """
        squares = directions.T @ self.products[view][view]
        return (squares - squares.T) / (2 * self.n_rows)

    def scatter_with(self, view: int, directions: Sequence[Array], weights: Array) -> Array:
        """Return the centred products (features, count) of a view's features with some variables.

        The variables are all the views' scores times `weights`, (all directions, count).
        """
        edges = np.cumsum([of_view.shape[1] for of_view in directions])[:-1]
        products = sum(map(np.matmul, self.products[view], np.split(weights, edges)))
        means = self._score_totals(directions) @ weights / self.n_rows
        return products - np.outer(self.totals[view], means)

    def _score_totals(self, directions: Sequence[Array]) -> Array:
        return np.concatenate(list(map(np.matmul, self.totals, directions)))

    def _paired_with(self, other: Self, join: Callable[[Array, Array], Array]) -> Products:
        rows = zip(self.products, other.products, strict=True)
        return tuple(tuple(map(join, mine, theirs)) for mine, theirs in rows)
