"""Held-out correlations of ridge settings, from the covariances of folds."""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import combinations

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.covariance import (
    Covariance,
    ViewPairs,
    mean_pair_correlations,
    pair_correlations,
)
from mvdist.linalg.criteria import Criterion
from mvdist.linalg.ridge import RidgeProblem, Setting
from mvdist.selection.cross_validation import CrossValidator
from mvdist.selection.folds import FoldSet, ScoredFolds
from mvdist.selection.held_out import HeldOutFold
from mvdist.selection.prediction_ridge import FoldFit

# Each view's scale and shrinkage.
Settings = tuple[Setting, ...]


class RidgeValidation(CrossValidator[Settings]):
    """Cross-validates the settings of a ridge problem, and decomposes no covariance twice.

    Parameters
    ----------
    folds : ScoredFolds
        The folds to hold out.
    held_out : mapping of int to Covariance or HeldOutFold
        The covariance of each of those folds.
    training : callable
        `training(left_out)` returns the covariance of all rows outside these folds, or its problem.
    criterion : Criterion
        What the weights maximise.
    n_components : int
        How many components to fit. A fit has fewer if its rows lack the rank.
    pairs : list of (int, int), optional
        The pairs of views whose correlations count. By default, all.

    Attributes
    ----------
    problem : callable
        `problem(left_out)` returns the `RidgeProblem` of all rows outside these folds.
    widths : tuple of int
        Each view's number of columns.
    """

    def __init__(
        self,
        folds: ScoredFolds,
        held_out: Mapping[int, Covariance | HeldOutFold],
        training: Callable[[FoldSet], Covariance | RidgeProblem],
        criterion: Criterion,
        n_components: int,
        pairs: ViewPairs = None,
    ) -> None:
        # Closures and not methods: a reference cycle would keep the decompositions in memory.
        @cache
        def problem(left_out: FoldSet) -> RidgeProblem:
            rows = training(left_out)
            return rows if isinstance(rows, RidgeProblem) else RidgeProblem(rows)

        scorers = {
            fold: rows if isinstance(rows, HeldOutFold) else HeldOutFold(rows)
            for fold, rows in held_out.items()
        }
        score_covariances: dict[tuple[Settings, FoldSet, int], Array] = {}

        def fit(settings: Settings, left_out: FoldSet) -> dict[int, Array]:
            trained = problem(left_out)
            weights = trained.solve_along_axes(settings, criterion, n_components).weights
            by_fold = {
                fold: scorers[fold].of_scores(trained, settings, weights)
                for fold in left_out & scorers.keys()
            }
            score_covariances.update({(settings, left_out, f): by_fold[f] for f in by_fold})
            return by_fold

        def score(by_fold: dict[int, Array], fold: int) -> Array:
            return mean_pair_correlations(by_fold[fold], pairs)

        super().__init__(folds, fit, score)
        self._held_out, self._score_covariances = scorers, score_covariances
        self.problem: Callable[[FoldSet], RidgeProblem] = problem
        self.n_components = n_components
        self.widths = next(iter(scorers.values())).covariance.widths
        self._criterion, self._pairs = criterion, pairs

    def with_components(self, count: int) -> "RidgeValidation":
        """Return the validation of another number of components. They share decompositions."""
        count = min(count, max(self.widths))
        if count == self.n_components:
            return self
        return RidgeValidation(
            self.folds, self._held_out, self.problem, self._criterion, count, self._pairs
        )

    def with_training(
        self, training: Callable[[FoldSet], Covariance | RidgeProblem]
    ) -> "RidgeValidation":
        """Return the validation on the same held-out rows of fits to another kind of covariance."""
        return RidgeValidation(
            self.folds, self._held_out, training, self._criterion, self.n_components, self._pairs
        )

    def fold_fits(self, settings: Settings, count: int) -> dict[int, FoldFit]:
        """Return, by fold, the fit of `count` components to the other folds."""
        fits = {}
        for fold in self.folds.sizes:
            problem = self.problem(frozenset([fold]))
            weights = problem.solve(settings, self._criterion, count).weights
            fits[fold] = FoldFit(problem.covariance, self._held_out[fold].covariance, weights)
        return fits

    def pairs_on_fold(self, settings: Settings, fold: int) -> Array:
        """Return the (pairs, components) correlations on a fold, of every pair of views.

        A pair that the fold's rows lack has NaN.
        """
        self.on_fold(settings, fold)
        by_pair = pair_correlations(self._score_covariances[settings, frozenset([fold]), fold])
        measured = self._held_out[fold].covariance.measured_pairs()
        by_pair[[pair not in measured for pair in combinations(range(len(self.widths)), 2)]] = (
            np.nan
        )
        return by_pair
