"""From the moments of folds to an `Embedding`: tune the ridge, solve, check and describe."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from mvdist.arrays import Array
from mvdist.engine.runner import PassRunner
from mvdist.errors import warn
from mvdist.features.maps import Chain, Projection
from mvdist.fitting.degeneracy import check_perfect_correlations, refuse_constant_views
from mvdist.fitting.fold_moments import FoldMoments
from mvdist.fitting.objective import Objective
from mvdist.fitting.ridge_choice import RidgeChoice, Validations, choose_ridge
from mvdist.linalg.blas import threads_for
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.ridge import RidgeProblem, Solution
from mvdist.linalg.structure import structure_of
from mvdist.model.complete_rows import report_complete_rows, require_complete_rows
from mvdist.model.embedding import Embedding
from mvdist.selection.prediction_ridge import coefficient_penalty
from mvdist.selection.tuning import Validated
from mvdist.selection.validation import RidgeValidation, Settings

AnyEmbedding = TypeVar("AnyEmbedding", bound=Embedding)


class FittedFeatures(Protocol):
    """Features that stand in for a view's columns, such as a Nyström map."""

    def then(self, projection: Projection) -> Chain:
        """Return the map from a view's rows to this projection of their features."""


class RidgeFit(NamedTuple):
    """A solution on all rows, with what was given or chosen for it."""

    problem: RidgeProblem
    choice: RidgeChoice
    solution: Solution

    @property
    def settings(self) -> Settings:
        """Each view's scale and shrinkage."""
        return self.choice.settings


def fit_moments(
    passes: PassRunner,
    objective: Objective,
    moments: FoldMoments,
    features: Mapping[str, FittedFeatures] = {},
) -> Embedding:
    """Tune and solve the objective on these moments of the views, or of their `features`."""
    require_complete_rows(moments.moments.n_rows, passes)
    validation = partial(objective.validation, moments)
    fit = tune_and_solve(moments.covariance(), objective, validation, passes.confounds)
    return checked_embedding(passes, objective, moments, fit, features)


def tune_and_solve(
    covariance: Covariance,
    objective: Objective,
    validation: Callable[[], RidgeValidation],
    confounds: str | None = None,
) -> RidgeFit:
    """Choose on held-out rows what the objective leaves open, and solve with it on all rows."""
    deviations = map(covariance.deviations, range(len(objective.requests)))
    refuse_constant_views(objective.requests, deviations, confounds)
    return solve(covariance, objective, choose_ridge(objective, [for_any_count(validation)]))


def for_any_count(validation: Callable[[], RidgeValidation]) -> Validations:
    """Return the validations of any number of components, which share the one's decompositions."""
    first = cache(validation)
    return cache(lambda count: first().with_components(count))


def solve(covariance: Covariance, objective: Objective, choice: RidgeChoice) -> RidgeFit:
    """Solve the objective's criterion with the chosen settings and number of components."""
    problem = RidgeProblem(covariance)
    with threads_for(max(covariance.widths)):
        solution = problem.solve_once(choice.settings, objective.criterion, choice.n_components)
    return RidgeFit(problem, choice, solution)


def checked_embedding(
    passes: PassRunner,
    objective: Objective,
    moments: FoldMoments,
    fit: RidgeFit,
    features: Mapping[str, FittedFeatures] = {},
) -> Embedding:
    """Refuse a degenerate fit, and else return its embedding, which removes any confounds."""
    views, weights, n_rows = list(objective.requests), fit.solution.weights, moments.moments.n_rows
    confounding = moments.confounding(passes.confounds, dict(zip(views, weights, strict=True)))
    n_confounds = moments.confound_parts[1] if passes.confounds else 0
    ranks = dict(zip(views, fit.solution.ranks, strict=True))
    check_perfect_correlations(passes, fit.problem, fit.settings, ranks, n_confounds)
    report_complete_rows(n_rows, passes)
    embedding = build_embedding(objective, fit, moments.moments.mean, n_rows, features)
    return replace(embedding, confounding=confounding)


def build_embedding(
    objective: Objective,
    fit: RidgeFit,
    mean: Array,
    n_rows: int,
    features: Mapping[str, FittedFeatures] = {},
) -> Embedding:
    """Return the embedding of a fit to `n_rows` rows whose joined columns have this `mean`.

    Its details are each view's `shrinkage`, `scale` and `ranks`. It reads no row, and describes no
    columns: `with_column_covariances` adds that.
    """
    views, covariance, solution = list(objective.requests), fit.problem.covariance, fit.solution
    choice, paths = fit.choice, fit.choice.paths
    report_components(len(solution.objective), choice.n_components, views, solution.ranks)
    maps = {}
    for index, view in enumerate(views):
        projection = Projection(mean[covariance.span(index)], solution.weights[index])
        maps[view] = features[view].then(projection) if view in features else Chain((projection,))
    settings = dict(zip(views, fit.settings, strict=True))
    embedding = Embedding(
        maps=maps,
        objective=solution.objective,
        correlations=covariance.correlations(solution.weights, objective.pairs),
        shrinkage_path={v: paths[i] for i, v in enumerate(views) if i in paths} or None,
        n_rows=n_rows,
        details={
            "shrinkage": {view: setting.shrinkage for view, setting in settings.items()},
            "scale": {view: setting.scale for view, setting in settings.items()},
            "ranks": dict(zip(views, solution.ranks, strict=True)),
        },
    )
    embedding = with_choice_facts(embedding, choice, solution.weights, covariance)
    return with_validated(embedding, choice.validated) if choice.validated else embedding


def with_choice_facts(
    embedding: AnyEmbedding, choice: RidgeChoice, weights: Sequence[Array], covariance: Covariance
) -> AnyEmbedding:
    """Add the ridges of `predict`, and whether more components would hold, if they are known.

    `weights` give each view's scores from the features that have this `covariance`.
    """
    if choice.more_would_hold is not None:
        embedding = embedding.with_details(more_would_hold=choice.more_would_hold)
    if not (choice.prediction_ridges and any(choice.prediction_ridges)):
        return embedding
    penalties = {
        view: coefficient_penalty(weights[index], covariance.deviations(index), setting.scale)
        for index, (view, setting) in enumerate(zip(embedding.maps, choice.settings, strict=True))
    }
    ridges = dict(zip(embedding.maps, choice.prediction_ridges, strict=True))
    return replace(embedding, prediction_ridge=ridges, score_penalties=penalties)


def with_validated(embedding: Embedding, validated: Validated) -> Embedding:
    """Return the embedding with these held-out correlations, and each pair's if it has several."""
    count = embedding.n_components
    by_pair = np.array([padded_with_nan(of_pair, count) for of_pair in validated.by_pair])
    embedding = replace(embedding, cv_correlations=padded_with_nan(validated.correlations, count))
    return embedding.with_details(cv_pair_correlations=by_pair) if len(by_pair) > 1 else embedding


def with_column_covariances(embedding: Embedding, covariance: Covariance) -> Embedding:
    """Return a linear embedding with what `predict` and `loadings` need, from this covariance."""
    weights = embedding.linear_weights()
    return replace(
        embedding,
        score_covariance=covariance.of_all_scores(list(weights.values())),
        column_covariances={
            view: covariance.block(index, index) @ weights[view]
            for index, view in enumerate(weights)
        },
        structure=structure_of(covariance, weights),
    )


def padded_with_nan(cv_correlations: Array, n_components: int) -> Array:
    """Return them with NaN for the last components, which a fold may have too few rows for."""
    return np.append(cv_correlations, np.full(n_components, np.nan))[:n_components]


def report_components(found: int, asked: int, views: Collection[str], ranks: Sequence[int]) -> None:
    """Warn, with the reason, if fewer components were found than were asked for."""
    if found < asked:
        narrowest = [view for view, rank in zip(views, ranks, strict=True) if rank == found]
        reason = (
            f"view {narrowest[0]!r} has rank {found}" if narrowest else "the views share no more"
        )
        warn(f"kept {found} of the {asked} components asked for: {reason}")
