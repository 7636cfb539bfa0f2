"""Choose the features, scales and shrinkage of a semi-paired method on held-out pairs.

Methods differ only in their `Terms`, the parts that they put in one eigenproblem. The "plain pairs"
are ridge CCA of the paired rows. `hidden` folds are those that a nested search must not use.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import log10

import numpy as np

from mvdist.arrays import Array
from mvdist.errors import InputError
from mvdist.fitting.correlation import for_any_count
from mvdist.fitting.ridge_choice import RidgeChoice, count_components, with_fold_fits
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.linalg.ridge import Setting
from mvdist.linalg.scaling import Scale, typical_variance
from mvdist.methods.semi_paired.eigenproblem import SemiPairedCandidate
from mvdist.methods.semi_paired.moments import PairMoments
from mvdist.methods.semi_paired.problem import Problem
from mvdist.methods.semi_paired.settings import Terms
from mvdist.selection.cross_validation import CrossValidator
from mvdist.selection.folds import (
    ENOUGH_HELD_OUT,
    NO_FOLDS,
    FoldSet,
    ScoredFolds,
    choose_folds,
    spread,
)
from mvdist.selection.search import best, climb
from mvdist.selection.validation import RidgeValidation

# Ridges are powers of √10, in units of the view's typical variance.
_STEPS = range(-12, 7)
_FIRST_STEP, _FIRST_PCA_STEP = -2, -4
_PLAIN_PAIRS = Terms("RidgeCCA")


class PairValidator(CrossValidator[SemiPairedCandidate]):
    """Scores the candidates of one problem by their correlations on held-out pairs."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(
            _folds_to_score(problem.moments),
            lambda candidate, left_out: problem.fit(candidate, left_out)[0],
            problem.moments.held_out_correlations,
        )
        self.problem = problem
        self.n_components = min(problem.settings.n_components, sorted(problem.ranks)[-2])

    def correlation(self, candidate: SemiPairedCandidate, hidden: FoldSet = NO_FOLDS) -> float:
        """Return the components' mean held-out correlation. One that is lacking counts as 0."""
        return self.total(candidate, hidden) / self.n_components

    def tuned(self, terms: Terms, hidden: FoldSet = NO_FOLDS) -> SemiPairedCandidate:
        """Return the method with the scales and shrinkage that correlate best."""
        return tune_terms(self.problem, terms, partial(self.correlation, hidden=hidden))


def plain_pairs_validation(moments: PairMoments, n_components: int) -> RidgeValidation:
    """Return what scores the settings of ridge CCA of the paired rows."""
    folds = _folds_to_score(moments)
    return RidgeValidation(
        folds,
        {fold: moments.held_out_covariance(fold) for fold in folds.sizes},
        lambda left_out: moments.pair_covariance(moments.training_folds(left_out), left_out),
        sum_of_covariances,
        n_components,
    )


def with_components(problems: Sequence[Problem]) -> Sequence[Problem]:
    """Under "auto", give the problems as many components as help the first one's plain pairs."""
    first = problems[0]
    if first.settings.finds_components:
        validations = for_any_count(partial(plain_pairs_validation, first.moments, 1))
        count = count_components(first.requests, [validations])
        for problem in problems:
            problem.settings = replace(problem.settings, n_components=count)
    return problems


def held_out_facts(problem: Problem, candidate: SemiPairedCandidate) -> RidgeChoice:
    """Return how the candidate should predict a view, and whether more components would hold.

    Ridge CCA of the pairs, with the candidate's settings, stands in for it.
    """
    settings = problem.settings
    choice = RidgeChoice(settings.n_components, candidate.settings)
    try:
        validation = plain_pairs_validation(problem.moments, settings.n_components)
    except InputError:
        # Too few pairs to hold some out, which a fit with every setting given does not ask for.
        return choice
    fits = validation.fold_fits(candidate.settings, settings.n_components + 1)
    return with_fold_fits(choice, fits, validation.folds, not settings.finds_components)


def select_candidate(
    validators: Sequence[PairValidator],
    search: Callable[[PairValidator, FoldSet], SemiPairedCandidate],
) -> tuple[PairValidator, SemiPairedCandidate, Array]:
    """Choose a set of features by its plain pairs, and then what `search` finds on it.

    Returns those two, and the held-out correlations that choosing in this way reaches.
    """

    def best_features(hidden: FoldSet) -> PairValidator:
        if len(validators) == 1:
            return validators[0]
        return best(validators, lambda v: v.correlation(v.tuned(_PLAIN_PAIRS, hidden), hidden))

    # Graphs for a second set of kernel features could take more passes, so that is not nested.
    if validators[0].problem.features.kernels:
        validators = [best_features(NO_FOLDS)]

    def choose(hidden: FoldSet) -> tuple[PairValidator, SemiPairedCandidate]:
        validator = best_features(hidden)
        return validator, search(validator, hidden)

    choice, cv_correlations = validators[0].folds.select(
        choose, lambda chosen, fold: chosen[0].on_fold(chosen[1], fold)
    )
    return *choice, cv_correlations


def tune_terms(
    problem: Problem, terms: Terms, score: Callable[[SemiPairedCandidate], float]
) -> SemiPairedCandidate:
    """Return the method with each view's best scale, and then one best strength of shrinkage."""
    first = _FIRST_PCA_STEP if terms.pca else _FIRST_STEP

    def score_at(scales: tuple[Scale, ...], step: int = first) -> float:
        return score(candidate_at(problem, terms, scales, step))

    def other_scales(scales: tuple[Scale, ...]) -> list[tuple[Scale, ...]]:
        return [
            (*scales[:view], scale, *scales[view + 1 :])
            for view, options in enumerate(problem.scales)
            for scale in options
        ]

    def other_steps(step: int) -> list[int]:
        return [other for other in (step + 1, step - 1) if other in _STEPS]

    starts = [tuple(options[end] for options in problem.scales) for end in (0, -1)]
    scales = climb(best(starts, score_at), other_scales, score_at)
    return candidate_at(
        problem, terms, scales, climb(first, other_steps, partial(score_at, scales))
    )


def candidate_at(
    problem: Problem, terms: Terms, scales: Sequence[Scale], step: int = 0
) -> SemiPairedCandidate:
    """Return the method with the shrinkage that the user gave, or a ridge of √10 to the step."""
    settings = []
    for view, (request, scale) in enumerate(zip(problem.requests, scales, strict=True)):
        unit = 1.0
        if scale is False and not (terms.pca or problem.features.kernels):
            variances = np.diag(problem.moments.covariances[view].matrix)
            unit = 10.0 ** round(log10(typical_variance(variances)))
        if request.shrinkage is None:
            settings.append(Setting.additive(scale, unit * 10 ** (step / 2)))
        else:
            settings.append(Setting.fixed(scale, request.shrinkage))
    return SemiPairedCandidate(terms, tuple(settings))


def _folds_to_score(moments: PairMoments) -> ScoredFolds:
    sizes = np.array([[link.n_rows for link in links] for links in moments.pairs.values()])
    spreads = np.array([list(map(spread, links)) for links in moments.pairs.values()])
    return choose_folds(
        sizes.max(axis=0).tolist(),
        spreads.max(axis=0).tolist(),
        moments.n_independent,
        # The link with the fewest pairs must have enough too.
        enough=ENOUGH_HELD_OUT * sizes.sum(axis=1).max() / sizes.sum(axis=1).min(),
        remedy="use a method such as I2SCCA with nothing left to choose, as in shrinkage=0.1, "
        "scale=True",
    )
