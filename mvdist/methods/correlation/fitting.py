"""The steps that the correlation methods share: one pass, tuning, and a central solve."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mvdist.corpus.base import Corpus
from mvdist.errors import InputError, warn
from mvdist.features.maps import Chain, Projection
from mvdist.features.nystroem import Nystroem
from mvdist.methods.complete_rows import report_complete_rows, require_complete_rows
from mvdist.methods.correlation.degeneracy import refuse_forced_correlations
from mvdist.methods.correlation.gather import gather
from mvdist.methods.parameters import number, one_of, per_view, positive_integer, seed_of
from mvdist.methods.shared_space import SharedSpace
from mvdist.reductions.moments import total
from mvdist.solvers.blas import threads_for
from mvdist.solvers.covariance import mean_pair_correlations
from mvdist.solvers.criteria import Criterion
from mvdist.solvers.ridge import RidgeProblem, Scale, Setting
from mvdist.solvers.tuning import Request, tune


class Chosen(NamedTuple):
    """What was used for each view, whether given or chosen."""

    shrinkage: dict[str, float]
    scale: dict[str, Scale]
    ranks: dict[str, int]


@dataclass(frozen=True)
class Objective:
    """What to solve. Rows are held out only if `validate`."""

    requests: Mapping[str, Request]
    criterion: Criterion
    n_components: int
    seed: int = 0
    validate: bool = False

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
    requests, criterion = objective.requests, objective.criterion
    count, validate = objective.n_components, objective.validate
    gathered = gather(corpus, features or {}, objective.seed if validate else None)
    moments = total(gathered.parts)
    require_complete_rows(moments.n_rows, corpus)
    covariance = moments.covariance(gathered.widths)
    for index, view in enumerate(requests):
        if not covariance.deviations(index).any():
            raise InputError(f"view {view!r} is constant, so nothing can correlate with it")

    with threads_for(max(gathered.widths)):
        if validate:
            settings, held_out = tune(
                gathered.validation(criterion, count), list(requests.values())
            )
        else:
            settings = tuple(
                Setting.fixed(own.scales[0], own.shrinkage or 0) for own in requests.values()
            )
        problem = RidgeProblem(covariance)
        solution = problem.solve(settings, criterion, count)
    refuse_forced_correlations(corpus, problem, settings, solution.ranks)

    found = len(solution.objective)
    report_complete_rows(moments.n_rows, corpus)
    if found < count:
        narrowest = list(requests)[solution.ranks.index(found)]
        warn(
            f"kept {found} of the {count} components asked for: view {narrowest!r} has rank {found}"
        )
    model.maps_ = {}
    for index, view in enumerate(requests):
        projection = Projection(moments.mean[covariance.span(index)], solution.weights[index])
        model.maps_[view] = features[view].then(projection) if features else Chain((projection,))
    model.n_components_, model.objective_ = found, solution.objective
    model.n_rows_, model.n_rows_left_out_ = moments.n_rows, corpus.n_rows - moments.n_rows
    model.correlations_ = mean_pair_correlations(covariance.of_scores(solution.weights))
    if validate:
        # A fold has fewer rows than the fit, so it may lack the last components.
        model.cv_correlations_ = np.append(held_out, np.full(found, np.nan))[:found]
    return Chosen(
        {view: setting.shrinkage for view, setting in zip(requests, settings, strict=True)},
        {view: setting.scale for view, setting in zip(requests, settings, strict=True)},
        dict(zip(requests, solution.ranks, strict=True)),
    )
