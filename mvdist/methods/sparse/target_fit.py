"""The fit that PLS and DIABLO share: read the covariances, choose on held-out folds, and solve."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.fitting.correlation import report_components, with_validated
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.linalg.blas import threads_for
from mvdist.linalg.convergence import warn_unconverged
from mvdist.methods.sparse.embedding import sparse_embedding
from mvdist.methods.sparse.fold_covariances import FoldCovariances
from mvdist.methods.sparse.keep import TO_CHOOSE, kept_counts, n_listed
from mvdist.methods.sparse.keep_search import KeepChoice, KeepSearch
from mvdist.methods.sparse.pairwise import PairwiseCovariances
from mvdist.methods.sparse.problems import Training
from mvdist.methods.sparse.routes import SparseRoute
from mvdist.methods.sparse.targets import TargetSolver
from mvdist.methods.sparse.view_groups import GroupCovariances, ViewGroups
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import count_or_auto, seed_of, stopping_rule
from mvdist.selection.folds import NO_FOLDS, FoldSet, choose_folds
from mvdist.selection.tuning import Validated

MOST_COMPONENTS = 100
# The memory of a search for their number is estimated for so many components.
_PLANNED_COMPONENTS = 8
_DIRECTIONS, _TRIAL_DIRECTIONS = 64, 8
_TRIAL_STOP, _FOLD_STOP = (1e-3, 5), (1e-4, 30)
_REMEDY = "give values for n_components and keep, as in n_components=2, keep=10"


@dataclass(frozen=True)
class TargetSettings:
    """What to fit.

    Attributes
    ----------
    n_components : None leaves it to held-out rows
    keep : for each view, each component's count of columns or `TO_CHOOSE`; None keeps them all
    scales : whether each view's columns are standardised
    n_classes : the target's width, if its columns are the indicators of classes
    """

    method: str
    n_components: int | None
    keep: Mapping[str, tuple[int, ...] | None]
    scales: tuple[bool, ...]
    solver: TargetSolver
    n_classes: int | None = None

    @classmethod
    def checked(
        cls,
        model: Any,
        widths: Mapping[str, int],
        keep: Any,
        scales: Mapping[str, bool],
        target: str,
        links: Array | None,
    ) -> "TargetSettings":
        """Check an estimator's `n_components`, `tol`, `max_iter` and `random_state`, and `keep`.

        `links` (views, views) weigh the views' covariances. With None, all but the target are
        joined into one predictor.
        """
        count = count_or_auto("n_components", model.n_components) or n_listed(keep)
        counts = kept_counts(keep, widths, count or MOST_COMPONENTS, auto=True)
        stop, seed = stopping_rule(model), seed_of(model.random_state)
        at, views = list(widths).index(target), range(len(widths))
        members: tuple[tuple[int, ...], ...] = tuple((view,) for view in views)
        if links is None:
            members, links = (tuple(view for view in views if view != at), (at,)), 1 - np.eye(2)
        groups = ViewGroups(members, tuple(widths.values()))
        solver = TargetSolver(groups, members.index((at,)), links, stop, _DIRECTIONS, seed)
        return cls(
            type(model).__name__, count, counts, tuple(scales[view] for view in widths), solver
        )

    @property
    def is_open(self) -> bool:
        """Whether anything is left to held-out rows."""
        chooses_keep = any(TO_CHOOSE in (counts or ()) for counts in self.keep.values())
        return self.n_components is None or chooses_keep

    def route(
        self, passes: PassRunner, validate: bool, partial_rows: bool
    ) -> tuple[SparseRoute, int]:
        """Return the route and how many trials make a batch, or raise if memory is short."""
        route = SparseRoute.choose(passes, validate, partial_rows and len(self.scales) > 2)
        return route, route.trials_at_once(
            passes, self.n_components or _PLANNED_COMPONENTS, validate
        )


class TargetFit(NamedTuple):
    """The `embedding` of all rows, and for each fold that was held out the fit without it.

    `fold_weights` has each view's (components, width), which a search without that fold chose.
    """

    embedding: Embedding
    covariances: FoldCovariances | PairwiseCovariances
    fold_weights: dict[int, list[Array]]


def fit_target(
    passes: PassRunner, settings: TargetSettings, validate: bool, partial_rows: bool = False
) -> TargetFit:
    """Fit the views to the target. It must `validate` if the settings are open.

    If they are not, and the rows are too few to hold some out, it does without.

    The embedding's details are `selected`, `keep` and `route`, and `cv_r2` if rows were held out.
    """
    views, solver = list(passes.views), settings.solver
    route, batch = settings.route(passes, validate, partial_rows)
    covariances, folds = route.read(passes, solver.seed if validate else None)
    n_rows, all_rows = sum(folds.sizes), covariances.all_rows
    deviations = [covariances.deviations(all_rows, view) for view in range(len(views))]
    refuse_constant_views(views, deviations, passes.confounds)
    of_groups = GroupCovariances(covariances, solver.groups, settings.scales)
    widths = [int(np.count_nonzero(of_groups.deviations(all_rows, g))) for g in solver.predictors]
    ranks = [min(width, n_rows - 1) for width in widths]
    most = min(settings.n_components or MOST_COMPONENTS, max(ranks))
    counts = np.transpose(
        [(settings.keep[view] or [width] * most)[:most] for view, width in passes.widths.items()]
    )
    scored = None
    with suppress(*[] if settings.is_open else [InputError]):
        if validate:
            spreads = [covariances.spread(fold) for fold in sorted(all_rows)]
            scored = choose_folds(
                folds.sizes, spreads, folds.n_independent, fewest=3, remedy=_REMEDY
            )
    with threads_for(max(covariances.widths)):
        if scored:
            trials = replace(solver, stop=_TRIAL_STOP, n_directions=_TRIAL_DIRECTIONS)
            search = KeepSearch(
                of_groups, all_rows, scored, trials, of_groups.scales, batch, settings.n_classes
            )
            choices = search.run(counts, stops_early=settings.n_components is None)
            counts = choices[NO_FOLDS].counts[: choices[NO_FOLDS].n_components]
        found = solver.decompose(of_groups, [Training(all_rows, of_groups.scales)], counts[None])
    by_view = solver.groups.by_view
    found = found._replace(weights=by_view(found.weights), selection=by_view(found.selection))
    if not found.converged:
        warn_unconverged(settings.method, solver.stop[1])
    embedding = sparse_embedding(passes, covariances, found, n_rows)
    trained = embedding.pair_correlations()
    by_pair = np.array([trained[pair] for pair in combinations(views, 2)])
    embedding = replace(embedding, correlations=_mean_with_target(by_pair, solver))
    count, members = embedding.n_components, solver.groups.members
    predictors = [" + ".join(views[view] for view in members[group]) for group in solver.predictors]
    report_components(count, settings.n_components or count, predictors, ranks)
    keep = {
        view: settings.keep[view] and counts[:count, v].tolist() for v, view in enumerate(views)
    }
    embedding = embedding.with_details(keep=keep, route=route.name)
    fit = TargetFit(embedding, covariances, {})
    return _with_fold_fits(fit, search, choices) if scored else fit


def _mean_with_target(by_pair: Array, solver: TargetSolver) -> Array:
    """Views may well correlate with each other, which says nothing of the target."""
    (target,), views = solver.groups.members[solver.target], range(len(solver.groups.widths))
    has_target = [target in pair for pair in combinations(views, 2)]
    return np.nan_to_num(by_pair[has_target]).mean(axis=0)


def _with_fold_fits(
    fit: TargetFit, search: KeepSearch, choices: Mapping[FoldSet, KeepChoice]
) -> TargetFit:
    """Fit without each fold, as a search that never saw that fold chose, and score the fold."""
    folds, count = search.folds, fit.embedding.n_components
    chosen = [choices[folds.hidden_for(fold)] for fold in folds.sizes]
    held_out = [frozenset([fold]) for fold in folds.sizes]
    trainings = [Training(search.all_rows - fold, search.scales) for fold in held_out]
    n_needed = max(count, *(choice.n_components for choice in chosen))
    counts = np.array([choice.counts[:n_needed] for choice in chosen])
    solver = replace(search.solver, stop=_FOLD_STOP)
    by_group = solver.decompose(search.covariances, trainings, counts).weights
    weights = solver.groups.by_view(by_group)
    by_pair = fit.covariances.correlations(
        weights, [rows for rows, _ in trainings], held_out
    ).by_pair
    by_fold = dict(zip(folds.sizes, by_pair[..., :count], strict=True))
    of_pairs = folds.combine_pairs(by_fold)
    correlations = _mean_with_target(of_pairs, solver)
    embedding = with_validated(fit.embedding, Validated(correlations, of_pairs))
    fold_weights = {
        fold: [of_view[at, : choice.n_components] for of_view in weights]
        for at, (fold, choice) in enumerate(zip(folds.sizes, chosen, strict=True))
    }
    return TargetFit(
        embedding.with_details(cv_r2=search.r2(by_group)[:count]), fit.covariances, fold_weights
    )
