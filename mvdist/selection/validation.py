"""Held-out correlations of ridge settings, from the covariances of folds."""

from collections.abc import Callable, Mapping
from functools import cache

from mvdist.arrays import Array
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.criteria import Criterion
from mvdist.linalg.ridge import RidgeProblem, Setting
from mvdist.selection.cross_validation import CrossValidator
from mvdist.selection.folds import FoldSet, ScoredFolds

# Each view's scale and shrinkage.
Settings = tuple[Setting, ...]


class RidgeValidation(CrossValidator[Settings]):
    """Cross-validates the settings of a ridge problem, and decomposes no covariance twice.

    Parameters
    ----------
    folds : ScoredFolds
        The folds to hold out.
    held_out : mapping of int to Covariance
        The covariance of each of those folds.
    training : callable
        `training(left_out)` returns the covariance of all rows outside these folds.
    criterion : Criterion
        What the weights maximise.
    n_components : int
        How many components to fit. A fit has fewer if its rows lack the rank.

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
        held_out: Mapping[int, Covariance],
        training: Callable[[FoldSet], Covariance],
        criterion: Criterion,
        n_components: int,
    ) -> None:
        # Closures and not methods: a reference cycle would keep the decompositions in memory.
        problem = cache(lambda left_out: RidgeProblem(training(left_out)))

        def fit(settings: Settings, left_out: FoldSet) -> list[Array]:
            return problem(left_out).solve(settings, criterion, n_components).weights

        def score(weights: list[Array], fold: int) -> Array:
            return held_out[fold].correlations(weights)

        super().__init__(folds, fit, score)
        self.problem: Callable[[FoldSet], RidgeProblem] = problem
        self.n_components = n_components
        self.widths = next(iter(held_out.values())).widths
