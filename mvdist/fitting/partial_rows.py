"""The pass of a correlation method that also learns from rows with only some of the views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.maps import FeatureMap, Projection
from mvdist.fitting.connections import unlinked
from mvdist.fitting.fold_moments import FoldMoments, require_room
from mvdist.linalg.confounds import EXPLAINED, Regression
from mvdist.linalg.covariance import Array, Covariance, reciprocal
from mvdist.linalg.decompositions import eigh
from mvdist.linalg.moments import Moments, total
from mvdist.linalg.overlaps import overlap_counts
from mvdist.records import storable
from mvdist.reductions.combined import After
from mvdist.reductions.folds import N_FOLDS, Folds
from mvdist.reductions.mapped import mapped
from mvdist.reductions.presence import ByPattern, ByPresence, FilledMoments, PartialRowsByFold


@dataclass(frozen=True)
class PartialFoldMoments(FoldMoments):
    """`FoldMoments` of rows with two or more views, in which an absent view counts as its mean."""

    def score_covariance(self, weights: Sequence[Array]) -> Array:
        """Each pair of views' entries are from the rows that have both."""
        counts = self._counts()
        # The covariance counts an absent view as its mean, which shrinks it by these factors.
        factors = (self.moments.n_rows - 1) * reciprocal(counts - 1)
        scores = super().score_covariance(weights)
        scores *= np.kron(factors, np.ones((weights[0].shape[1],) * 2))
        if len(_patterns(self.moments)) == 1:
            return scores
        # Entries from different rows need not agree, so no direction may vary less than they err.
        scales = np.sqrt(np.diag(scores))
        variances, axes = eigh(scores * np.outer(reciprocal(scales), reciprocal(scales)))
        variances = np.maximum(variances, 1 / np.sqrt(np.median(counts[counts > 1])))
        return (axes * variances) @ axes.T * np.outer(scales, scales)

    def column_covariances(self, weights: Sequence[Array]) -> list[Array]:
        """Return each view's covariances of columns with scores, on the rows that have it."""
        covariance, counts = self.covariance(), self._counts().diagonal()
        factors = (covariance.n_rows - 1) / (counts - 1)
        return [covariance.block(v, v) @ weights[v] * factors[v] for v in range(len(weights))]

    def _counts(self) -> Array:
        n_views = len(self.widths) - self.confounded
        return overlap_counts(_patterns(self.moments), len(self.widths))[:n_views, :n_views]

    def confound_parts(self) -> tuple[list[Projection], int]:
        return confound_parts(_patterns(self.moments), self.widths)

    def _covariance(self, rows: Moments, training: Moments | None = None) -> Covariance:
        if not self.confounded:
            return rows.covariance(self.widths)
        parts, _ = confound_parts(_patterns(training or rows), self.widths)
        residuals = residual_patterns(_patterns(rows), parts)
        return FilledMoments.of(residuals, self.widths[:-1]).covariance(self.widths[:-1])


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
    names = sorted(passes.all_views, key=lambda view: view == passes.confounds)
    widths = {view: (maps.get(view) or passes.all_views[view]).width for view in names}
    n_folds = require_room(sum(widths.values()), passes.n_rows, fold_seed is not None)
    by_fold: Any = _by_fold(widths, fold_seed, min(n_folds, most_folds), passes.confounds)
    require_local_memory(4 * by_fold.summary_bytes)
    if maps:
        by_fold = After(by_fold, _WithFeatures(maps))
    return _filled(passes.run(by_fold, "Covariances"), widths, passes.confounds)


def partial_fold_moments_of(
    rows: Block, fold_seed: int | None, confounds: str | None = None
) -> PartialFoldMoments:
    """Return what `partial_fold_moments` would for rows in memory, whose confounds come last."""
    widths = {view: values.shape[1] for view, values in rows.values.items()}
    by_fold = _by_fold(widths, fold_seed, N_FOLDS * (fold_seed is not None), confounds)
    return _filled(by_fold.summarise(rows), widths, confounds)


def confound_parts(patterns: ByPattern, widths: Sequence[int]) -> tuple[list[Projection], int]:
    """Regress each view on the confounds, which every pattern has as its last view.

    Returns, for each other view, the map from the confounds to their part in its columns; and the
    highest rank that the confounds have on any view's rows.
    """
    last, parts, rank = len(widths) - 1, [], 0
    for view in range(last):
        pair = (view, last)
        both = [_only(pair, p, patterns[p], widths) for p in patterns if view in p]
        if sum(moments.n_rows for moments in both) < 2:
            parts.append(Projection(np.zeros(widths[last]), np.zeros((widths[last], widths[view]))))
            continue
        moments = total(both)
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
        scatter = moments.scatter
        half = slopes.T @ (scatter[edge:, :edge] - scatter[edge:, edge:] @ slopes / 2)
        left = scatter[:edge, :edge] - half - half.T
        # Only rounding is left of a column that is all confound.
        varies = np.diag(left) > EXPLAINED * np.diag(scatter)[:edge]
        residuals[tuple(views)] = Moments(moments.n_rows, mean, left * np.outer(varies, varies))
    return residuals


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


def _filled(folds: Folds, widths: Mapping[str, int], confounds: str | None) -> PartialFoldMoments:
    parts, sizes = folds.parts, list(widths.values())
    if confounds:
        parts = tuple({p: part[p] for p in part if len(sizes) - 1 in p} for part in parts)
    views = [view for view in widths if view != confounds]
    counts = sum(overlap_counts(part, len(sizes))[: len(views), : len(views)] for part in parts)
    if apart := unlinked(counts >= 2, views):
        raise InputError(f"the rows leave {apart}; check that the views share their ids")
    filled = tuple(FilledMoments.of(part, sizes) for part in parts)
    return PartialFoldMoments(replace(folds, parts=filled), sizes, confounds is not None)


def _only(
    views: Sequence[int], pattern: Sequence[int], moments: Moments, widths: Sequence[int]
) -> Moments:
    """Return the moments of some of a pattern's views."""
    kept = np.repeat(np.isin(pattern, views), [widths[view] for view in pattern])
    return Moments(moments.n_rows, moments.mean[kept], moments.scatter[np.ix_(kept, kept)])


def _patterns(moments: Moments) -> ByPattern:
    assert isinstance(moments, FilledMoments)
    return moments.patterns
