"""The steps that the correlation methods share: one pass, tuning, and a central solve."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from mvdist.data.base import Corpus
from mvdist.errors import warn
from mvdist.features.maps import Chain, Confounding, Projection
from mvdist.fitting.degeneracy import refuse_constant_views, refuse_forced_correlations
from mvdist.fitting.fold_moments import Gathered, gather
from mvdist.fitting.objective import Objective
from mvdist.linalg.blas import threads_for
from mvdist.linalg.confounds import Regression
from mvdist.linalg.covariance import Array, Covariance, mean_pair_correlations
from mvdist.linalg.ridge import RidgeProblem, Solution
from mvdist.linalg.scaling import Scale
from mvdist.linalg.structure import structure_of
from mvdist.methods.linear.base import LinearSpace
from mvdist.model.complete_rows import report_complete_rows, require_complete_rows
from mvdist.model.shared_space import SharedSpace
from mvdist.selection.tuning import Path, shrinkage_paths, tune
from mvdist.selection.validation import Settings, Validation


class Chosen(NamedTuple):
    """What was used for each view, whether given or chosen."""

    shrinkage: dict[str, float]
    scale: dict[str, Scale]
    ranks: dict[str, int]


class Features(Protocol):
    def then(self, projection: Projection) -> Chain:
        """From a view's rows to the scores that this projection of its features gives."""


class Solved(NamedTuple):
    problem: RidgeProblem
    settings: Settings
    solution: Solution
    held_out: Array | None
    paths: Mapping[int, Path]


def fit_correlations(model: SharedSpace, corpus: Corpus, objective: Objective) -> Chosen:
    """Set the model's shared attributes."""
    gathered = gather(corpus, {}, objective.fold_seed, objective.confounds)
    return fit_gathered(model, corpus, objective, gathered)


def fit_gathered(
    model: SharedSpace,
    corpus: Corpus,
    objective: Objective,
    gathered: Gathered,
    features: Mapping[str, Features] | None = None,
) -> Chosen:
    """The same, after the pass."""
    require_complete_rows(gathered.moments.n_rows, corpus)
    solved = solve(gathered.covariance(), objective, partial(objective.validation, gathered))
    return conclude(model, corpus, objective, gathered, solved, features or {})


def solve(
    covariance: Covariance, objective: Objective, validation: Callable[[], Validation]
) -> Solved:
    """Choose what is open on held-out rows, and solve with it on all rows."""
    requests = objective.requests
    spreads = [covariance.deviations(index) for index in range(len(requests))]
    refuse_constant_views(requests, spreads, objective.confounds)
    if not objective.validate:
        return solve_with(covariance, objective, objective.fixed_settings(), None)
    with threads_for(max(covariance.widths)):
        folds = validation()
        settings, held_out = tune(folds, list(requests.values()))
        paths = shrinkage_paths(folds, list(requests.values()))
        # Its decompositions must not outlast it into the last solve.
        del folds
    return solve_with(covariance, objective, settings, held_out, paths)


def solve_with(
    covariance: Covariance,
    objective: Objective,
    settings: Settings,
    held_out: Array | None,
    paths: Mapping[int, Path] = {},
) -> Solved:
    problem = RidgeProblem(covariance)
    with threads_for(max(covariance.widths)):
        solution = problem.solve_once(settings, objective.criterion, objective.n_components)
    return Solved(problem, settings, solution, held_out, paths)


def conclude(
    model: Any,
    corpus: Corpus,
    objective: Objective,
    gathered: Gathered,
    solved: Solved,
    features: Mapping[str, Features],
) -> Chosen:
    """Check the solution, and set all of the model's shared attributes."""
    moments, covariance = gathered.moments, solved.problem.covariance
    views, weights, n_spent = list(objective.requests), solved.solution.weights, 0
    if objective.confounds:
        slopes, n_spent = Regression.on_last_view(moments.covariance(gathered.widths))
        maps = {
            view: Projection(
                moments.mean[-len(slopes) :], slopes[:, covariance.span(i)] @ weights[i]
            )
            for i, view in enumerate(views)
        }
        model.confounding_ = Confounding(objective.confounds, maps)
    ranks = dict(zip(views, solved.solution.ranks, strict=True))
    refuse_forced_correlations(corpus, solved.problem, solved.settings, ranks, n_spent)
    report_complete_rows(moments.n_rows, corpus)
    model.n_rows_, model.n_rows_left_out_ = moments.n_rows, corpus.n_rows - moments.n_rows
    if isinstance(model, LinearSpace):
        places = range(len(views))
        products = [[covariance.block(i, j) @ weights[j] for j in places] for i in places]
        model.score_covariance_ = np.vstack([weights[i].T @ np.hstack(products[i]) for i in places])
        model.column_covariances_ = {view: products[i][i] for i, view in enumerate(views)}
        if not features:
            model.structure_ = structure_of(covariance, dict(zip(views, weights, strict=True)))
    return adopt(model, objective, solved, moments.mean, features)


def adopt(
    model: SharedSpace,
    objective: Objective,
    solved: Solved,
    mean: Array,
    features: Mapping[str, Features],
) -> Chosen:
    """Set the model's maps, objective and correlations."""
    requests, (problem, settings, solution, held_out, paths) = objective.requests, solved
    found, covariance = len(solution.objective), problem.covariance
    report_components(found, objective.n_components, requests, solution.ranks)
    model.maps_ = {}
    for index, view in enumerate(requests):
        own = Projection(mean[covariance.span(index)], solution.weights[index])
        model.maps_[view] = features[view].then(own) if view in features else Chain((own,))
    model.n_components_, model.objective_ = found, solution.objective
    model.correlations_ = mean_pair_correlations(covariance.of_scores(solution.weights))
    if held_out is not None:
        model.cv_correlations_ = padded(held_out, found)
    if paths:
        model.shrinkage_path_ = {view: paths[i] for i, view in enumerate(requests) if i in paths}
    return Chosen(
        {view: setting.shrinkage for view, setting in zip(requests, settings, strict=True)},
        {view: setting.scale for view, setting in zip(requests, settings, strict=True)},
        dict(zip(requests, solution.ranks, strict=True)),
    )


def padded(held_out: Array, n_components: int) -> Array:
    """A fold has fewer rows than the fit, so it may lack the last components."""
    return np.append(held_out, np.full(n_components, np.nan))[:n_components]


def report_components(found: int, asked: int, views: Collection[str], ranks: Sequence[int]) -> None:
    if found < asked:
        narrowest = [view for view, rank in zip(views, ranks, strict=True) if rank == found]
        reason = (
            f"view {narrowest[0]!r} has rank {found}" if narrowest else "the views share no more"
        )
        warn(f"kept {found} of the {asked} components asked for: {reason}")
