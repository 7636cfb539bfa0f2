"""Held-out correlations of ridge settings, from the covariances of folds."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

import numpy as np

from mvdist.linalg.covariance import Array, Covariance, mean_pair_correlations
from mvdist.linalg.criteria import Criterion
from mvdist.linalg.ridge import RidgeProblem, Setting

Settings = tuple[Setting, ...]
Choice = TypeVar("Choice")

# The best of many settings flatters its own folds, by about 1 / sqrt(rows) on noise. Below this
# many different rows or groups, each fold is scored with a setting that was chosen without it.
NESTED_BELOW_ROWS = 1000
_STANDARD_ERRORS = 2.5


class Validation:
    """Fits without some folds and scores on them. No fit or decomposition is made twice.

    `held_out[f]` is the covariance of fold f, and `without(folds)` that of all other rows.
    `n_independent` counts the different rows or groups.
    """

    def __init__(
        self,
        held_out: Sequence[Covariance],
        without: Callable[[Collection[int]], Covariance],
        criterion: Criterion,
        n_components: int,
        n_independent: int,
    ) -> None:
        self.n_independent = n_independent
        self.held_out = held_out
        self.n_components = n_components
        self._without = without
        self._criterion = criterion
        self._problems: dict[frozenset[int], RidgeProblem] = {}
        self._correlations: dict[tuple[frozenset[int], Settings], dict[int, Array]] = {}

    def problem(self, *left_out: int) -> RidgeProblem:
        key = frozenset(left_out)
        if key not in self._problems:
            self._problems[key] = RidgeProblem(self._without(key))
        return self._problems[key]

    def correlations(self, settings: Settings, fold: int, *also_left_out: int) -> Array:
        """On one fold, of a fit without it. There are fewer if the other rows lack the rank."""
        left_out = frozenset((fold, *also_left_out))
        if (left_out, settings) not in self._correlations:
            solution = self.problem(*left_out).solve(settings, self._criterion, self.n_components)
            self._correlations[left_out, settings] = {
                own: mean_pair_correlations(self.held_out[own].of_scores(solution.weights))
                for own in left_out
            }
        return self._correlations[left_out, settings][fold]

    def combined(self, by_fold: Mapping[int, Array]) -> Array:
        return combine_folds(by_fold, [fold.n_rows for fold in self.held_out], self.n_independent)


def decide(
    validation: Validation,
    choose: Callable[[frozenset[int]], Choice],
    correlations: Callable[[Choice, int], Array],
) -> tuple[Choice, Array]:
    """What `choose` gives with no fold hidden, and the held-out correlations of choosing so."""
    winner, folds = choose(frozenset()), range(len(validation.held_out))
    nested = validation.n_independent < NESTED_BELOW_ROWS and len(folds) > 2
    chosen = {fold: choose(frozenset([fold])) if nested else winner for fold in folds}
    return winner, validation.combined({f: correlations(own, f) for f, own in chosen.items()})


def combine_folds(by_fold: Mapping[int, Array], n_rows: Sequence[int], n_independent: int) -> Array:
    """The folds' mean, weighted by their rows, with each kept within reach of their median.

    One wild row gives its fold a correlation near 1 or -1, whatever the other rows do.
    """
    if not any(map(len, by_fold.values())):
        return np.zeros(0)
    values = np.full((len(by_fold), max(map(len, by_fold.values()))), np.nan)
    for row, own in zip(values, by_fold.values(), strict=True):
        row[: len(own)] = own
    weights = np.array([[n_rows[fold] - 1] for fold in by_fold])
    # Repeated rows make a fold no surer.
    weights = weights * min(1, n_independent / sum(n_rows))
    # NumPy's median of an array with NaN takes ten times as long.
    median = (np.nanmedian if np.isnan(values).any() else np.median)(values, axis=0)
    reach = _STANDARD_ERRORS / np.sqrt(weights)
    values = np.clip(values, median - reach, median + reach)
    return np.nansum(values * weights, axis=0) / np.sum(~np.isnan(values) * weights, axis=0)
