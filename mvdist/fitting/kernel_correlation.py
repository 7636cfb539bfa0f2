"""Kernel CCA: choose each view's Nyström map on a sample, then solve ridge CCA of the features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from mvdist.arrays import Array, Codes
from mvdist.data.block import Block
from mvdist.data.similarities import rows_as_given, similarity_views
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.nystroem import Nystroem
from mvdist.fitting import kernel_metric
from mvdist.fitting.correlation import fit_moments, with_validated
from mvdist.fitting.fold_moments import (
    FoldMoments,
    feature_moments,
    fold_moments,
    fold_moments_of,
    has_room_for_folds,
    require_room,
)
from mvdist.fitting.kernel_confounds import ColumnAdjustment
from mvdist.fitting.kernel_maps import (
    DISTANCE_ROWS,
    KernelRequest,
    for_kernels,
    gamma_of,
    kernel_requests,
    stays_sparse,
)
from mvdist.fitting.kernel_search import ROWS_PER_LANDMARK, TRIAL_ROWS, whitened
from mvdist.fitting.kernel_selection import KernelSelection
from mvdist.fitting.kernel_subspaces import fit_in_subspaces, require_room_for_subspaces
from mvdist.fitting.objective import Objective
from mvdist.fitting.partial_rows import (
    partial_fold_moments,
    partial_fold_moments_of,
)
from mvdist.fitting.shared_columns import can_share
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.model.complete_rows import require_complete_rows
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import number, one_of, per_view, true_or_false
from mvdist.model.scores import Scorer
from mvdist.records import storable
from mvdist.reductions.folds import N_FOLDS
from mvdist.reductions.samples import Purpose, SampleByPresence
from mvdist.reductions.usable_rows import UsableRows
from mvdist.selection.tuning import RidgeRequest, Validated

_SAMPLE_BYTES = 2**28


@dataclass(frozen=True)
class KernelSettings:
    """The checked parameters of kernel CCA.

    Attributes
    ----------
    objective : what to solve, with the route that was given or that suits the landmarks
    kernels : what the user asked of each view's kernel
    kmeans : whether the landmarks are k-means centres
    partial_rows : whether to learn also from rows that lack a view
    learn_metric : whether the user allows a learned metric
    """

    objective: Objective
    kernels: dict[str, KernelRequest]
    kmeans: bool
    partial_rows: bool
    learn_metric: bool = False

    @property
    def depends_on_pairing(self) -> bool:
        """Whether anything about the kernels is chosen by how the views go together."""
        return any(kernel.is_open or kernel.scale == "shared" for kernel in self.kernels.values())


def kernel_settings(
    passes: PassRunner,
    *,
    n_components: Any,
    shrinkage: Any = "auto",
    landmarks: Any = "uniform",
    partial_rows: bool = False,
    learn_metric: Any = True,
    route: Any = "auto",
    random_state: Any = 0,
    **kernel_parameters: Any,
) -> KernelSettings:
    """Check the parameters of `KernelCCA`. Those of the kernel go to `kernel_requests`."""
    kmeans = one_of("uniform", "kmeans")("landmarks", landmarks) == "kmeans"
    if kmeans and any(map(stays_sparse, passes.views.values())):
        raise InputError("k-means centres of wide sparse rows are dense; use landmarks='uniform'")
    # An unshrunk kernel is rich enough to give a correlation of 1 on any data.
    share = number("above 0 and at most 1", lambda value: 0 < value <= 1, auto=True)
    shrinkages = per_view("shrinkage", shrinkage, passes.views, share)
    requests = {view: RidgeRequest(False, shrinkages[view], smooth=True) for view in shrinkages}
    objective = Objective.checked(requests, sum_of_covariances, n_components, random_state)
    kernels = kernel_requests(passes.views, **kernel_parameters)
    if kmeans and similarity_views(passes.views):
        raise InputError("a precomputed kernel has no k-means centres; use landmarks='uniform'")
    if any(request.is_open for request in kernels.values()):
        objective = replace(objective, validate=True)
    widths = [min(request.n_landmarks, passes.n_rows) for request in kernels.values()]
    objective = replace(objective, route=_route(route, passes, sum(widths), partial_rows))
    if objective.route == "subspace":
        require_room_for_subspaces(widths, objective.n_components)
    else:
        require_room(sum(widths), passes.n_rows, objective.validate)
    learn_metric = true_or_false("learn_metric", learn_metric)
    return KernelSettings(objective, kernels, kmeans, partial_rows, learn_metric)


def _route(given: Any, passes: PassRunner, width: int, partial_rows: bool) -> str:
    """Return the route that was given, or else subspaces where the covariances are too large."""
    asked = one_of("auto", "covariance", "subspace")("route", given)
    obstacles = {
        "retraining, which reads only new rows": passes.grows,
        "rows that lack a view": partial_rows,
        "a precomputed kernel, which may be indefinite": similarity_views(passes.views),
    }
    obstacle = next((name for name, applies in obstacles.items() if applies), None)
    if asked == "subspace" and obstacle:
        raise InputError(f"route='subspace' is not for {obstacle}; use route='covariance'")
    return asked or ("covariance" if obstacle or has_room_for_folds(width) else "subspace")


def _tries_metric(passes: PassRunner, settings: KernelSettings) -> bool:
    """A metric is for many complete rows, under RBF kernels whose scale and gamma are left open."""
    requests = settings.kernels.values()
    return (
        settings.learn_metric
        and not settings.partial_rows
        and passes.n_rows >= kernel_metric.FEWEST_ROWS
        and all(r.kernel.name == "rbf" and r.scale is None and r.finds_gamma for r in requests)
        and can_share(passes.views.values(), settings.kernels)
    )


def fit_kernel_correlations(passes: PassRunner, settings: KernelSettings) -> Embedding:
    """Fit kernel CCA, with any confounds removed. The first pass is for a sample.

    The details are the `route`, `learned_metric`, and each view's `shrinkage`, `scale`, `gamma`,
    `n_landmarks` and `ranks`.
    """
    objective, confounds, adjustment = settings.objective, passes.confounds, None
    sample = cache(partial(_sample, replace(passes, take_notes=None), settings))
    key: tuple[Any, ...] = (
        settings.kernels,
        settings.kmeans,
        objective.seed,
        settings.partial_rows,
    )
    # Registries know their landmarks by the shorter key.
    key = key if settings.learn_metric else (*key, "no learned metric")
    if confounds:
        # Features are linear in a precomputed kernel's columns, so adjusting them is enough.
        as_given = similarity_views(passes.corpus.views)
        adjustment = passes.remember(
            "column_adjustment",
            (key, confounds),
            lambda _: (ColumnAdjustment.fit(sample(), confounds, as_given), None),
        )
    selection = cache(partial(_selection, passes, settings, sample, adjustment))

    in_subspaces = objective.route == "subspace"

    def choose_maps(_: PassRunner) -> tuple[tuple[Any, Any], Block]:
        (maps, scales), revealed = selection().choose()
        return (maps if in_subspaces else whitened(maps), scales), sample().take(revealed)

    maps, scales = passes.remember("landmarks", (key, adjustment), choose_maps)
    if adjustment:
        passes = passes.changed(adjustment, adjustment.specs(passes.all_views))
    objective = objective.for_prediction(passes, (one.columns.width for one in maps.values()))
    if in_subspaces:
        embedding, moments = fit_in_subspaces(passes, objective, maps, selection().rows)
    else:
        moments = _feature_moments(passes, objective.fold_seed, maps, settings.partial_rows)
        embedding = fit_moments(passes, objective, moments, maps)
    embedding = embedding.with_details(
        route=objective.route,
        learned_metric=any(map(kernel_metric.is_learned, maps.values())),
        scale=scales,
        n_landmarks={view: chain.steps[1].width for view, chain in embedding.maps.items()},
        gamma={view: gamma_of(maps[view].columns.kernel) for view in maps},
    )
    if objective.validate and settings.depends_on_pairing:
        embedding = _with_nested_kernels(passes, settings, embedding, moments, selection)
    if adjustment and embedding.confounding:
        confounding = adjustment.confounding(embedding.confounding.maps)
        embedding = replace(embedding, confounding=confounding)
    return _with_overlap_covariances(embedding, sample()) if settings.partial_rows else embedding


def _feature_moments(
    passes: PassRunner, fold_seed: int | None, maps: dict[str, Nystroem], partial_rows: bool
) -> FoldMoments:
    if partial_rows:
        return partial_fold_moments(passes, fold_seed, maps)
    has_seen_pairs = any(map(kernel_metric.is_learned, maps.values()))
    most_folds = kernel_metric.UNSEEN_FOLDS if has_seen_pairs else N_FOLDS
    # A kernel's spectrum falls too far for float32, so trying it would only cost time.
    of_maps = partial(fold_moments, passes, fold_seed, most_folds=most_folds, try_float32=False)
    return feature_moments(maps, of_maps)


def _with_nested_kernels(
    passes: PassRunner,
    settings: KernelSettings,
    embedding: Embedding,
    moments: FoldMoments,
    selection: Callable[[], KernelSelection],
) -> Embedding:
    """Take out of the held-out correlations what the choice of kernels gained on the same rows.

    A retrain keeps the kernels, and so that gain. Rows that came later had no part in the choice.
    """
    objective, count = settings.objective, embedding.n_components
    flattered = _held_out_table(embedding)

    def measure(_: PassRunner) -> tuple[tuple[Array, int], None]:
        nested = flattered
        if objective.validation(moments).folds.is_nested:
            nested = _held_out_table(with_validated(embedding, selection().nested(count)))
        return (np.nan_to_num(flattered - nested), embedding.n_rows), None

    shrinkages = [request.shrinkage for request in objective.requests.values()]
    gammas = embedding.details["gamma"]
    fit = (settings.kernels, gammas, shrinkages, count, objective.seed)
    optimism, n_rows_then = passes.remember("kernel_optimism", fit, measure)
    share = min(1, n_rows_then / embedding.n_rows)
    table = np.clip(flattered - share * optimism, -1, 1)
    return with_validated(embedding, Validated(table[0], table[1:]))


def _held_out_table(embedding: Embedding) -> Array:
    """Return the held-out correlations as a first row, above those of any pairs of views."""
    assert embedding.cv_correlations is not None
    return np.vstack(
        [embedding.cv_correlations, *embedding.details.get("cv_pair_correlations", ())]
    )


def _with_overlap_covariances(embedding: Embedding, sample: Block) -> Embedding:
    """Add what `predict` needs, which otherwise comes from complete rows alone."""
    scored = Scorer(embedding.maps, embedding.confounding).scored(sample)
    identities = [np.eye(embedding.n_components)] * len(embedding.maps)
    by_view = {}
    for view, present in scored.present.items():
        scores = scored.values[view][present]
        centred = (scores - scores.mean(axis=0)) / (len(scores) - 1)
        by_view[view] = sample.values[view][present].T @ centred
    between_scores = partial_fold_moments_of(scored, None).score_covariance(identities)
    return replace(embedding, score_covariance=between_scores, column_covariances=by_view)


@storable("landmark_sample")
@dataclass(frozen=True)
class LandmarkSample(SampleByPresence):
    """`size` of the usable rows, shared equally among the combinations of views that they have."""

    usable: UsableRows
    seed: int
    purpose = Purpose.ROWS

    def classify(self, block: Block) -> tuple[Codes, float]:
        groups, cost = super().classify(replace(block, labels=None))
        return np.where(self.usable.mask(block), groups, -1), cost


def _sample(passes: PassRunner, settings: KernelSettings) -> Block:
    """Draw enough rows for the landmarks and the trials. Any confounds are the last view."""
    specs, kernels = passes.all_views, settings.kernels
    dense_width = sum(spec.width for spec in specs.values() if not stays_sparse(spec))
    row_bytes = passes.row_bytes + 8 * dense_width
    wanted = kernel_metric.SAMPLE_ROWS if _tries_metric(passes, settings) else TRIAL_ROWS
    for_trials = int(np.clip(_SAMPLE_BYTES // row_bytes, DISTANCE_ROWS, wanted))
    most = max(request.n_landmarks for request in kernels.values())
    size = max(for_trials, most * (ROWS_PER_LANDMARK if settings.kmeans else len(kernels)))
    # A pass that depended on the number of rows could not be cached.
    size = size if passes.grows and settings.partial_rows else min(size, passes.n_rows)
    usable = UsableRows(2 if settings.partial_rows else len(kernels), passes.confounds)
    sampler = LandmarkSample(size, int(row_bytes // 8), usable, settings.objective.seed)
    require_local_memory(4 * sampler.summary_bytes)
    rows = for_kernels(passes.run(sampler, "Sampling").rows, specs)
    if not settings.partial_rows:
        require_complete_rows(len(rows), passes)
    for view in kernels:
        if rows.present[view].sum() < 2:
            raise InputError(
                f"fewer than 2 usable rows have view {view!r} and another; check that the views "
                "share their ids"
            )
    values = {view: rows.values[view] for view in passes.all_widths}
    if passes.design.short_stretches:
        # A series may have lost its trends, but a landmark is known by its given values.
        given = similarity_views(passes.corpus.views)
        values |= {view: rows_as_given(passes.corpus, view, rows.ids) for view in given}
    return replace(rows, values=values)


def _selection(
    passes: PassRunner,
    settings: KernelSettings,
    sample: Callable[[], Block],
    adjustment: ColumnAdjustment | None,
) -> KernelSelection:
    moments_of = partial_fold_moments_of if settings.partial_rows else fold_moments_of
    return KernelSelection(
        adjustment(sample()) if adjustment else sample(),
        settings.objective,
        settings.kernels,
        settings.kmeans,
        can_share(passes.views.values(), settings.kernels),
        partial(moments_of, confounds=passes.confounds),
        passes.confounds,
        _tries_metric(passes, settings),
    )
