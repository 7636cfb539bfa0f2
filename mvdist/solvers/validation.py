"""Held-out correlations of ridge settings, from the covariances of folds."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from mvdist.solvers.covariance import Array, Covariance, mean_pair_correlations, reciprocal
from mvdist.solvers.criteria import Criterion
from mvdist.solvers.ridge import RidgeProblem, Setting

Settings = tuple[Setting, ...]


class Validation:
    """Fits without some folds and scores on them. No fit or decomposition is made twice.

    `held_out[f]` is the covariance of fold f, and `without(folds)` that of all other rows.
    """

    def __init__(
        self,
        held_out: Sequence[Covariance],
        without: Callable[[Collection[int]], Covariance],
        criterion: Criterion,
        n_components: int,
    ) -> None:
        self.held_out = held_out
        self.n_components = n_components
        self._without = without
        self._criterion = criterion
        self._problems: dict[frozenset[int], RidgeProblem] = {}
        self._scatters: dict[tuple[frozenset[int], Settings], dict[int, Array]] = {}

    def problem(self, *left_out: int) -> RidgeProblem:
        key = frozenset(left_out)
        if key not in self._problems:
            self._problems[key] = RidgeProblem(self._without(key))
        return self._problems[key]

    def scatter(self, settings: Settings, fold: int, *also_left_out: int) -> Array:
        """Of one fold's centred scores, in units of their training deviation: (k, views, views)."""
        left_out = frozenset((fold, *also_left_out))
        if (left_out, settings) not in self._scatters:
            problem = self.problem(*left_out)
            weights = problem.solve(settings, self._criterion, self.n_components).weights
            for view, own in enumerate(weights):
                variances = np.sum(own * (problem.covariance.block(view, view) @ own), axis=0)
                own *= reciprocal(np.sqrt(variances.clip(min=0)))
            self._scatters[left_out, settings] = {
                own: self.held_out[own].of_scores(weights) * (self.held_out[own].n_rows - 1)
                for own in left_out
            }
        return self._scatters[left_out, settings][fold]


def pooled_correlations(scatters: Sequence[Array]) -> Array:
    """Folds are pooled, because one of a few rows has no stable correlation to average."""
    pooled = np.zeros((max(map(len, scatters)), *scatters[0].shape[1:]))
    for scatter in scatters:
        pooled[: len(scatter)] += scatter
    return mean_pair_correlations(pooled)
