"""The steps that the correlation methods share: one pass, tuning, and a central solve."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mvdist.corpus.base import Corpus
from mvdist.errors import InputError, warn
from mvdist.features.maps import Chain, Projection
from mvdist.features.nystroem import Nystroem
from mvdist.methods.complete_rows import report_complete_rows, require_complete_rows
from mvdist.methods.correlation.degeneracy import refuse_constant_views, refuse_forced_correlations
from mvdist.methods.correlation.gather import Gathered, gather
from mvdist.methods.parameters import number, one_of, per_view, positive_integer, seed_of
from mvdist.methods.shared_space import SharedSpace
from mvdist.reductions.moments import total
from mvdist.solvers.blas import threads_for
from mvdist.solvers.covariance import Array, Covariance, mean_pair_correlations
from mvdist.solvers.criteria import Criterion
from mvdist.solvers.ridge import RidgeProblem, Scale, Setting, Solution
from mvdist.solvers.tuning import Request, tune
from mvdist.solvers.validation import Settings, Validation


class Chosen(NamedTuple):
    """What was used for each view, whether given or chosen."""

    shrinkage: dict[str, float]
    scale: dict[str, Scale]
    ranks: dict[str, int]


@dataclass(frozen=True)
class Objective:
    """What to solve. Rows are held out only if `validate`, and `trial` may stand in for them."""

    requests: Mapping[str, Request]
    criterion: Criterion
    n_components: int
    seed: int = 0
    validate: bool = False
    trial: Criterion | None = None

    @classmethod
    def of(cls, model: Any, requests: Mapping[str, Request], criterion: Criterion) -> "Objective":
        count = positive_integer("n_components", model.n_components)
        seed = seed_of(getattr(model, "random_state", 0))
        return cls(requests, criterion, count, seed, any(own.is_open for own in requests.values()))


def linear_requests(views: Collection[str], shrinkage: Any, scale: Any) -> dict[str, Request]:
    share = number("from 0 to 1", lambda value: 0 <= value <= 1, auto=True)
    shrinkages = per_view("shrinkage", shrinkage, views, share)
    scales = per_view("scale", scale, views, one_of("auto", True, False, "view"))
    return {view: Request(scales[view], shrinkages[view]) for view in views}


def require_two_views(model: SharedSpace, corpus: Corpus) -> None:
    if len(corpus.views) != 2:
        raise InputError(
            f"{type(model).__name__} takes two views, but got {len(corpus.views)}; use GCCA"
        )


def fit_correlations(
    model: SharedSpace,
    corpus: Corpus,
    objective: Objective,
    features: Mapping[str, Nystroem] | None = None,
) -> Chosen:
    """Set the model's shared attributes."""
    gathered = gather(corpus, features or {}, objective.seed if objective.validate else None)
    return fit_gathered(model, corpus, objective, gathered, features)


def fit_gathered(
    model: SharedSpace,
    corpus: Corpus,
    objective: Objective,
    gathered: Gathered,
    features: Mapping[str, Nystroem] | None = None,
) -> Chosen:
    """The same, after the pass."""
    moments = total(gathered.parts)
    require_complete_rows(moments.n_rows, corpus)
    trial = objective.trial or objective.criterion
    solved = solve(
        moments.covariance(gathered.widths),
        objective,
        lambda: gathered.validation(trial, objective.n_components),
    )
    refuse_forced_correlations(corpus, solved.problem, solved.settings, solved.solution.ranks)
    report_complete_rows(moments.n_rows, corpus)
    model.n_rows_, model.n_rows_left_out_ = moments.n_rows, corpus.n_rows - moments.n_rows
    return adopt(model, objective, solved, moments.mean, features)


class Solved(NamedTuple):
    problem: RidgeProblem
    settings: Settings
    solution: Solution
    held_out: Array | None


def solve(
    covariance: Covariance, objective: Objective, validation: Callable[[], Validation]
) -> Solved:
    """Choose what is open on held-out rows, and solve with it on all rows."""
    requests = objective.requests
    refuse_constant_views(requests, [covariance.deviations(i) for i in range(len(requests))])
    with threads_for(max(covariance.widths)):
        if objective.validate:
            settings, held_out = tune(validation(), list(requests.values()))
        else:
            held_out = None
            settings = tuple(
                Setting.fixed(own.scales[0], own.shrinkage or 0) for own in requests.values()
            )
        problem = RidgeProblem(covariance)
        solution = problem.solve(settings, objective.criterion, objective.n_components)
    return Solved(problem, settings, solution, held_out)


def adopt(
    model: SharedSpace,
    objective: Objective,
    solved: Solved,
    mean: Array,
    features: Mapping[str, Nystroem] | None = None,
) -> Chosen:
    """Set the model's maps, objective and correlations."""
    requests, (problem, settings, solution, held_out) = objective.requests, solved
    found, covariance = len(solution.objective), problem.covariance
    report_components(found, objective.n_components, requests, solution.ranks)
    model.maps_ = {}
    for index, view in enumerate(requests):
        projection = Projection(mean[covariance.span(index)], solution.weights[index])
        model.maps_[view] = features[view].then(projection) if features else Chain((projection,))
    model.n_components_, model.objective_ = found, solution.objective
    model.correlations_ = mean_pair_correlations(covariance.of_scores(solution.weights))
    if held_out is not None:
        model.cv_correlations_ = padded(held_out, found)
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
