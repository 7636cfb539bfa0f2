"""Kernel CCA: choose each view's Nyström map on a sample, then solve ridge CCA of the features."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from mvdist.arrays import Codes
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.nystroem import Nystroem
from mvdist.fitting.correlation import fit_moments
from mvdist.fitting.fold_moments import feature_moments, fold_moments, fold_moments_of, require_room
from mvdist.fitting.kernel_confounds import ColumnAdjustment
from mvdist.fitting.kernel_maps import (
    DISTANCE_ROWS,
    SCALES,
    KernelRequest,
    for_kernels,
    gamma_of,
    kernel_requests,
    stays_sparse,
)
from mvdist.fitting.kernel_search import ROWS_PER_LANDMARK, TRIAL_ROWS, KernelChoice, search_kernels
from mvdist.fitting.objective import Objective
from mvdist.fitting.partial_rows import (
    partial_fold_moments,
    partial_fold_moments_of,
)
from mvdist.fitting.shared_columns import can_share, shared_weights
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.model.complete_rows import require_complete_rows
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import number, one_of, per_view, true_or_false
from mvdist.model.scores import Scorer
from mvdist.records import storable
from mvdist.reductions.samples import Purpose, SampleByPresence
from mvdist.reductions.usable_rows import UsableRows
from mvdist.selection.tuning import RidgeRequest, RidgeSearch

_HELD_OUT_IN_A_TRIAL = 900
_SAMPLE_BYTES = 2**28


@dataclass(frozen=True)
class KernelSettings:
    """The checked parameters of kernel CCA. With `kmeans`, the landmarks are k-means centres."""

    objective: Objective
    kernels: dict[str, KernelRequest]
    kmeans: bool
    partial_rows: bool


def kernel_settings(
    passes: PassRunner,
    *,
    n_components: Any,
    shrinkage: Any = "auto",
    landmarks: Any = "uniform",
    partial_rows: Any = False,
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
    kernels = kernel_requests(passes.views, allowed_scales=(*SCALES, "shared"), **kernel_parameters)
    if any(request.is_open for request in kernels.values()):
        objective = replace(objective, validate=True)
    width = sum(min(request.n_landmarks, passes.n_rows) for request in kernels.values())
    require_room(width, passes.n_rows, objective.validate)
    partial_rows = true_or_false("partial_rows", partial_rows)
    return KernelSettings(objective, kernels, kmeans, partial_rows)


def fit_kernel_correlations(passes: PassRunner, settings: KernelSettings) -> Embedding:
    """Fit kernel CCA in two passes, for a sample and for the moments, with any confounds removed.

    The details are each view's `shrinkage`, `scale`, `gamma`, `n_landmarks` and `ranks`.
    """
    objective, confounds, adjustment = settings.objective, passes.confounds, None
    sample = cache(partial(_sample, replace(passes, take_notes=None), settings))
    key = (settings.kernels, settings.kmeans, objective.seed, settings.partial_rows)
    if confounds:
        adjustment = passes.remember(
            "column_adjustment",
            (key, confounds),
            lambda _: (ColumnAdjustment.fit(sample(), confounds), None),
        )
    maps, scales = passes.remember(
        "landmarks",
        (key, adjustment),
        lambda _: _choose_maps(passes, settings, sample(), adjustment),
    )
    if adjustment:
        passes = passes.changed(adjustment, adjustment.specs(passes.all_views))
    if settings.partial_rows:
        moments: Any = partial_fold_moments(passes, objective.fold_seed, maps)
    else:
        # A kernel's spectrum falls too far for float32, so trying it would only cost time.
        of_maps = partial(fold_moments, passes, objective.fold_seed, try_float32=False)
        moments = feature_moments(maps, of_maps)
    embedding = fit_moments(passes, objective, moments, maps).with_details(
        scale=scales,
        n_landmarks={view: maps[view].width for view in maps},
        gamma={view: gamma_of(maps[view].columns.kernel) for view in maps},
    )
    if adjustment and embedding.confounding:
        confounding = adjustment.confounding(embedding.confounding.maps)
        embedding = replace(embedding, confounding=confounding)
    return _with_overlap_covariances(embedding, sample()) if settings.partial_rows else embedding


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
    row_bytes = passes.corpus.row_bytes + 8 * dense_width
    for_trials = int(np.clip(_SAMPLE_BYTES // row_bytes, DISTANCE_ROWS, TRIAL_ROWS))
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
    return replace(rows, values={view: rows.values[view] for view in passes.all_widths})


def _choose_maps(
    passes: PassRunner, settings: KernelSettings, sample: Block, adjustment: ColumnAdjustment | None
) -> tuple[KernelChoice, Block]:
    """Return each view's map and scale, and the sampled rows that the landmarks reveal."""
    objective, kernels = settings.objective, settings.kernels
    # Other folds than the fit's, so that the choice flatters its held-out rows less.
    seed = objective.seed + 1

    def held_out_correlation(rows: Block, maps: dict[str, Nystroem]) -> float:
        of_rows = partial_fold_moments_of if settings.partial_rows else fold_moments_of
        moments = of_rows(rows, seed, maps=maps, confounds=passes.confounds)
        validation = objective.validation(moments, _HELD_OUT_IN_A_TRIAL)
        search = RidgeSearch(validation, list(objective.requests.values()))
        return search.score(search.common_point())

    rows, weights = adjustment(sample) if adjustment else sample, None
    if can_share(passes.views.values(), kernels):
        weights = shared_weights(rows.complete().take(slice(TRIAL_ROWS)), kernels, objective.seed)
    choice, revealed = search_kernels(rows, kernels, held_out_correlation, settings.kmeans, weights)
    return choice, sample.take(revealed)
