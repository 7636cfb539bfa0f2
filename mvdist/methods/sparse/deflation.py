"""Ways to take the components found so far out of the views, before the next one is sought.

Each corrects the products with the covariances by a term of low rank, so no row is changed. All
weights and products are (problems, scores, width), on the scaled columns.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from mvdist.arrays import Array, Positions, reciprocal
from mvdist.methods.sparse.problems import Problems

# A covariance of which deflation leaves less than this share is rounding.
_CANCELLED = 1e-10


class Deflation(ABC):
    """What is left of the views of some `problems`.

    Attributes
    ----------
    found : for each view, the weights that give the components so far from the views as they were
    """

    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self.found = [factors[:, :0] for factors in problems.factors]

    @abstractmethod
    def products(self, view: int, weights: Mapping[int, Array]) -> dict[int, Array]:
        """Return what `Problems.products` would for the deflated views."""

    @abstractmethod
    def remove(self, weights: Sequence[Array], covariances: Array) -> None:
        """Take out a component, whose scores have these covariances (problems, views, views)."""

    def restored(self, view: int, weights: Array) -> Array:
        """Return the weights that give the same scores from the view as it was at first."""
        return weights

    def unscaled(self, view: int, weights: Array) -> Array:
        """Return the components so far and the one of these weights, for the unscaled columns."""
        scaled = np.hstack([self.found[view], self.restored(view, weights)])
        return scaled * self.problems.factors[view]


class SubtractFit(Deflation):
    """PMA's: C_uv loses d w_u w_v', where d is the covariance that the component reached."""

    def __init__(self, problems: Problems) -> None:
        super().__init__(problems)
        n_views = len(problems.views)
        self._reached = np.zeros((len(problems.factors[0]), 0, n_views, n_views))

    def products(self, view: int, weights: Mapping[int, Array]) -> dict[int, Array]:
        products = self.problems.products(view, weights)
        for other, product in products.items() if self._reached.size else ():
            overlaps = weights[other] @ self.found[other].mT
            product -= (overlaps * self._reached[:, None, :, view, other]) @ self.found[view]
        return products

    def remove(self, weights: Sequence[Array], covariances: Array) -> None:
        self.found = [np.hstack(pair) for pair in zip(self.found, weights, strict=True)]
        self._reached = np.hstack([self._reached, covariances[:, None]])


class RegressOnScores(Deflation):
    """Each view is replaced by its residuals on its own score, so its scores are uncorrelated."""

    def __init__(self, problems: Problems) -> None:
        super().__init__(problems)
        # For each view, the slopes of its columns on the scores that `found` gives.
        self._slopes = list(self.found)

    def products(self, view: int, weights: Mapping[int, Array]) -> dict[int, Array]:
        restored = {other: self.restored(other, weights[other]) for other in weights}
        products = self._with_columns(view, restored)
        if not self.found[view].size:
            return products
        return {
            other: _difference(product, (product @ self.found[view].mT) @ self._slopes[view])
            for other, product in products.items()
        }

    def remove(self, weights: Sequence[Array], covariances: Array) -> None:
        for view, of_view in enumerate(weights):
            restored = self.restored(view, of_view)
            self._regress(view, restored, self.problems.products(view, {view: restored})[view])

    def restored(self, view: int, weights: Array) -> Array:
        if not self.found[view].size:
            return weights
        return weights - (weights @ self._slopes[view].mT) @ self.found[view]

    def _with_columns(self, view: int, weights: Mapping[int, Array]) -> dict[int, Array]:
        """The covariances of the scores of restored weights with a view before its regressions."""
        return self.problems.products(view, weights)

    def _regress(self, view: int, weights: Array, with_columns: Array) -> Array:
        """Add a score to those that a view is regressed on. Return 1 over its variance."""
        precision = reciprocal(np.vecdot(weights, with_columns))[..., None]
        self.found[view] = np.hstack([self.found[view], weights])
        self._slopes[view] = np.hstack([self._slopes[view], with_columns * precision])
        return precision


class RegressTarget(RegressOnScores):
    """The `target` view becomes the mean of its residuals on the other views' scores, as in DIABLO.

    Each of the others is regressed on its own score.
    """

    def __init__(self, problems: Problems, target: int) -> None:
        super().__init__(problems)
        self._target = target
        # For all the others' scores so far: their covariances with each of those views' columns
        # and, in the target's place, the multiples of them that its columns have lost.
        self._of_scores = list(self.found)

    def take(self, positions: Positions) -> "RegressTarget":
        """Return what is left of these of the problems, which may repeat."""
        taken = RegressTarget(self.problems.take(positions), self._target)
        taken.found, taken._slopes, taken._of_scores = (
            [of_view[positions] for of_view in arrays]
            for arrays in (self.found, self._slopes, self._of_scores)
        )
        return taken

    def remove(self, weights: Sequence[Array], covariances: Array) -> None:
        target = self._target
        restored = {v: self.restored(v, weights[v]) for v in self.problems.views if v != target}
        products = [self._with_columns(view, restored) for view in self.problems.views]
        for view, of_view in restored.items():
            products[target][view] *= self._regress(view, of_view, products[view][view])
            products[target][view] /= len(restored)
        self._regress(target, weights[target], np.zeros_like(weights[target]))
        self._of_scores = [
            np.hstack([earlier, *latest.values()])
            for earlier, latest in zip(self._of_scores, products, strict=True)
        ]

    def _with_columns(self, view: int, weights: Mapping[int, Array]) -> dict[int, Array]:
        products = super()._with_columns(view, weights)
        for other in weights if self._of_scores[view].size else ():
            if self._target in (view, other):
                lost = (weights[other] @ self._of_scores[other].mT) @ self._of_scores[view]
                products[other] = _difference(products[other], lost)
        return products


def _difference(first: Array, second: Array) -> Array:
    """A column that earlier scores explain wholly must get no weight from rounding."""
    difference = first - second
    difference *= np.abs(difference) > _CANCELLED * np.abs(first)
    return difference
