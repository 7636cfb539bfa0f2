"""Kernel CCA: choose each view's Nyström map on a sample, then solve ridge CCA of the features."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.data.similarities import similarity_views
from mvdist.engine.runner import PassRunner
from mvdist.features.nystroem import Nystroem
from mvdist.fitting import kernel_metric
from mvdist.fitting.correlation import fit_moments, with_validated
from mvdist.fitting.fold_moments import (
    FoldMoments,
    feature_moments,
    fold_moments,
    fold_moments_of,
)
from mvdist.fitting.kernel_confounds import ColumnAdjustment
from mvdist.fitting.kernel_maps import (
    gamma_of,
)
from mvdist.fitting.kernel_sample import draw_sample
from mvdist.fitting.kernel_search import whitened
from mvdist.fitting.kernel_selection import KernelSelection
from mvdist.fitting.kernel_settings import KernelSettings, tries_metric
from mvdist.fitting.kernel_subspaces import fit_in_subspaces
from mvdist.fitting.partial_rows import (
    partial_fold_moments,
    partial_fold_moments_of,
)
from mvdist.fitting.shared_columns import can_share
from mvdist.model.embedding import Embedding
from mvdist.model.scores import Scorer
from mvdist.reductions.folds import N_FOLDS
from mvdist.selection.tuning import Validated


def fit_kernel_correlations(passes: PassRunner, settings: KernelSettings) -> Embedding:
    """Fit kernel CCA, with any confounds removed. The first pass is for a sample.

    The details are the `route`, `learned_metric`, and each view's `shrinkage`, `scale`, `gamma`,
    `n_landmarks` and `ranks`.
    """
    objective, confounds, adjustment = settings.objective, passes.confounds, None
    sample = cache(partial(draw_sample, replace(passes, take_notes=None), settings))
    key = _landmarks_key(settings)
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


def _landmarks_key(settings: KernelSettings) -> tuple[Any, ...]:
    """Return the settings whose change makes a retrain choose new landmarks."""
    key = (settings.kernels, settings.kmeans, settings.objective.seed, settings.partial_rows)
    # Stored registries know the default's landmarks by the shorter key.
    return key if settings.learn_metric else (*key, "no learned metric")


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
        tries_metric(passes, settings),
    )
