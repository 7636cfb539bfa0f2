"""The pass of a correlation method that also learns from rows with only some of the views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.runner import PassRunner
from mvdist.features.maps import FeatureMap, Projection
from mvdist.fitting.connections import require_shared_rows
from mvdist.fitting.fold_moments import FoldMoments, require_room
from mvdist.linalg.confounds import Regression, held_out_regression
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.moments import Moments
from mvdist.linalg.overlaps import (
    OverlapCovariance,
    columns_of,
    marginal,
    mean_filled,
    overlap_counts,
)
from mvdist.linalg.structure import Structure, structure_of
from mvdist.records import storable
from mvdist.reductions.combined import After
from mvdist.reductions.folds import N_FOLDS, Folds
from mvdist.reductions.mapped import mapped
from mvdist.reductions.presence import ByPattern, ByPresence, FilledMoments, PartialRowsByFold

_MOST_EM_STEPS, _EM_TOLERANCE = 100, 1e-4


@dataclass(frozen=True)
class PartialFoldMoments(FoldMoments):
    """`FoldMoments` of rows with two or more views, in which an absent view counts as its mean."""

    def score_covariance(self, weights: Sequence[Array]) -> Array:
        """By maximum likelihood, since covariances from different rows need not fit together."""
        covariance, scores = self.covariance(), {}
        assert isinstance(covariance, OverlapCovariance)
        for pattern, moments in covariance.groups.items():
            scores[pattern] = moments.times(block_diag(*(weights[view] for view in pattern)))
        return likeliest_covariance(scores, [weights[0].shape[1]] * len(weights))

    def column_covariances(self, weights: Sequence[Array]) -> list[Array]:
        """Return each view's covariances of columns with scores, on the rows that have it."""
        covariance = self.covariance()
        counts = overlap_counts(_patterns(self.moments), len(self.widths)).diagonal()
        factors = (covariance.n_rows - 1) / (counts - 1)
        return [covariance.block(v, v) @ weights[v] * factors[v] for v in range(len(weights))]

    def structure(self, weights: Mapping[str, Array]) -> Structure:
        """Correlate each view's columns with each view's scores, on the rows that have both."""
        covariance, views = self.covariance(), list(weights)
        assert isinstance(covariance, OverlapCovariance)
        structure: Structure = {view: {} for view in views}
        # A view with itself comes last, so that it is measured on all of its rows.
        for some in (*covariance.measured_pairs(), *combinations(range(len(views)), 1)):
            moments = marginal(covariance.groups, covariance.widths, some)
            shared = moments.covariance([covariance.widths[view] for view in some])
            found = structure_of(shared, {views[view]: weights[views[view]] for view in some})
            for view, by_scores in found.items():
                structure[view] |= by_scores
        return structure

    @cached_property
    def confound_parts(self) -> tuple[list[Projection], int]:
        return confound_parts(_patterns(self.moments), self.widths)

    def _covariance(self, rows: Moments, training: Moments | None = None) -> Covariance:
        if not self.confounded:
            return rows.covariance(self.widths)
        parts, _ = confound_parts(_patterns(training or rows), self.widths)
        if training is not None:
            parts = [self._for_held_out(part, v, training, rows) for v, part in enumerate(parts)]
        residuals = residual_patterns(_patterns(rows), parts)
        return FilledMoments.of(residuals, self.widths[:-1]).covariance(self.widths[:-1])

    def _for_held_out(
        self, part: Projection, view: int, training: Moments, held_out: Moments
    ) -> Projection:
        """Return a view's confound `part` with the slopes that held-out rows supply."""
        pair = (view, len(self.widths) - 1)
        both = [marginal(_patterns(rows), self.widths, pair) for rows in (training, held_out)]
        if min(moments.n_rows for moments in both) < 2:
            return part
        trained, scored = (moments.covariance([self.widths[v] for v in pair]) for moments in both)
        return Projection(part.mean, held_out_regression(trained, scored).slopes)


def partial_fold_moments(
    passes: PassRunner,
    fold_seed: int | None,
    maps: Mapping[str, FeatureMap] = {},
    *,
    most_folds: int = N_FOLDS,
) -> PartialFoldMoments:
    """Summarise, in one pass, the rows that have two or more views and any confounds.

    The arguments are those of `fold_moments`.
    """
    widths = passes.all_widths | {view: maps[view].width for view in maps}
    n_folds = require_room(sum(widths.values()), passes.n_rows, fold_seed is not None)
    by_fold: Any = _by_fold(widths, fold_seed, min(n_folds, most_folds), passes.confounds)
    require_local_memory(4 * by_fold.summary_bytes)
    if maps:
        by_fold = After(by_fold, _WithFeatures(maps))
    return filled_fold_moments(passes.run(by_fold, "Covariances"), widths, passes.confounds)


def partial_fold_moments_of(
    rows: Block,
    fold_seed: int | None,
    confounds: str | None = None,
    maps: Mapping[str, FeatureMap] = {},
) -> PartialFoldMoments:
    """Return what `partial_fold_moments` would for rows in memory, whose confounds come last."""
    rows = _WithFeatures(maps)(rows) if maps else rows
    widths = {view: values.shape[1] for view, values in rows.values.items()}
    by_fold = _by_fold(widths, fold_seed, N_FOLDS * (fold_seed is not None), confounds)
    return filled_fold_moments(by_fold.summarise(rows), widths, confounds)


def confound_parts(patterns: ByPattern, widths: Sequence[int]) -> tuple[list[Projection], int]:
    """Regress each view on the confounds, which every pattern has as its last view.

    Returns, for each other view, the map from the confounds to their part in its columns; and the
    highest rank that the confounds have on any view's rows.
    """
    last, parts, rank = len(widths) - 1, [], 0
    for view in range(last):
        moments = marginal(patterns, widths, (view, last))
        if moments.n_rows < 2:
            parts.append(Projection(np.zeros(widths[last]), np.zeros((widths[last], widths[view]))))
            continue
        regression = Regression.on_last_view(moments.covariance([widths[view], widths[last]]))
        parts.append(Projection(moments.mean[widths[view] :], regression.slopes))
        rank = max(rank, regression.rank)
    return parts, rank


def residual_patterns(patterns: ByPattern, parts: Sequence[Projection]) -> ByPattern:
    """Return the moments of each pattern's views less the confounds' `parts`, and without them."""
    residuals = {}
    for (*views, _), moments in patterns.items():
        slopes = np.hstack([parts[view].weights for view in views])
        edge = slopes.shape[1]
        of_confounds = moments.mean[None, edge:]
        mean = moments.mean[:edge] - np.hstack([parts[view](of_confounds) for view in views])[0]
        scatter = Covariance(moments.n_rows, moments.scatter, (edge, len(slopes)))
        left = Regression(slopes, 0).residual(scatter).matrix
        residuals[tuple(views)] = Moments(moments.n_rows, mean, left)
    return residuals


def likeliest_covariance(patterns: ByPattern, widths: Sequence[int]) -> Array:
    """Return the covariance of all the views under a normal model, by EM."""
    start = mean_filled(patterns, widths)
    covariance = start.scatter / start.n_rows
    # Lets scores that correlate perfectly be solved for.
    ridge = np.diag(1e-10 * np.diag(covariance) + np.finfo(float).tiny)
    for _ in range(_MOST_EM_STEPS):
        scatter = np.zeros_like(covariance)
        for pattern, moments in patterns.items():
            known = columns_of(pattern, widths)
            gap = moments.mean - start.mean[known]
            observed = moments.scatter + moments.n_rows * np.outer(gap, gap)
            slopes = np.linalg.solve((covariance + ridge)[np.ix_(known, known)], covariance[known])
            unexplained = covariance - slopes.T @ covariance[known]
            scatter += slopes.T @ observed @ slopes + moments.n_rows * unexplained
        before, covariance = covariance, (scatter + scatter.T) / (2 * start.n_rows)
        deviations = np.sqrt(np.diag(covariance))
        if (np.abs(covariance - before) <= _EM_TOLERANCE * np.outer(deviations, deviations)).all():
            break
    return covariance * start.n_rows / (start.n_rows - 1)


@storable("with_features")
@dataclass(frozen=True)
class _WithFeatures:
    """Puts features in place of some views of a block. Rows keep their folds."""

    maps: Mapping[str, FeatureMap]

    def __call__(self, block: Block) -> Block:
        return replace(block.with_digests(), values=block.values | mapped(block, self.maps).values)


def _by_fold(
    widths: Mapping[str, int], fold_seed: int | None, n_folds: int, confounds: str | None
) -> PartialRowsByFold:
    fewest = 2 + (confounds is not None)
    by_presence = ByPresence(widths, fewest, summary_budget())
    return PartialRowsByFold(by_presence, fold_seed or 0, n_folds, confounds, fewest=fewest)


def filled_fold_moments(
    folds: Folds, widths: Mapping[str, int], confounds: str | None
) -> PartialFoldMoments:
    """Return the moments of `folds` whose parts are by pattern. Any confounds come last."""
    parts, sizes = folds.parts, list(widths.values())
    if confounds:
        parts = tuple({p: part[p] for p in part if len(sizes) - 1 in p} for part in parts)
    views = [view for view in widths if view != confounds]
    counts = sum(overlap_counts(part, len(sizes))[: len(views), : len(views)] for part in parts)
    require_shared_rows(counts >= 2, views)
    parts = tuple(FilledMoments.of(part, sizes) for part in parts)
    return PartialFoldMoments(replace(folds, parts=parts), sizes, confounds is not None)


def _patterns(moments: Moments) -> ByPattern:
    assert isinstance(moments, FilledMoments)
    return moments.patterns
