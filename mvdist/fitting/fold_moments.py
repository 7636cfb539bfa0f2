"""The one pass of a correlation method: the joint moments of the views, kept apart by fold."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import comb

import numpy as np

from mvdist.arrays import Array, dense
from mvdist.compute.precision import choose_precision, suffices
from mvdist.compute.shifted_rows import FLOAT64, Precision
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.runner import PassRunner
from mvdist.features.maps import Confounding, FeatureMap, Projection
from mvdist.features.nystroem import Nystroem
from mvdist.linalg.confounds import Regression, held_out_residual
from mvdist.linalg.covariance import Covariance, ViewPairs
from mvdist.linalg.criteria import Criterion
from mvdist.linalg.moments import Moments, total
from mvdist.reductions.folds import COUNTED_KEYS, N_FOLDS, ByFold, Folds
from mvdist.reductions.moments import JointMoments, projected
from mvdist.selection.folds import (
    ENOUGH_HELD_OUT,
    NESTED_BELOW_ROWS,
    OUTLIER_SPREAD,
    choose_folds,
    spread,
)
from mvdist.selection.validation import RidgeValidation

# Rows times squared width below which float64 costs no noticeable time.
_FLOAT32_WORK = 2e10
# The sample that chooses the precision has this many rows for each column of the widest view.
_SAMPLE_ROWS_PER_COLUMN, _FEWEST_SAMPLED = 6, 1000


@dataclass(frozen=True)
class FoldMoments:
    """The joint moments of the views in each fold, from which any covariance of a fit follows.

    Attributes
    ----------
    folds : the `Moments` of each fold that can be held out, and then of any other rows
    widths : the number of columns or features of each view
    confounded : whether the last view holds confounds. They are then regressed out of every
        covariance, and no covariance includes them.
    """

    folds: Folds
    widths: Sequence[int]
    confounded: bool = False

    @cached_property
    def moments(self) -> Moments:
        """Of all the rows."""
        return total(self.folds.parts)

    def covariance(self) -> Covariance:
        """Return the covariance of all the rows."""
        return self._whole_covariance

    @cached_property
    def _whole_covariance(self) -> Covariance:
        return self._covariance(self.moments)

    def validation(
        self,
        criterion: Criterion,
        n_components: int,
        enough: int = ENOUGH_HELD_OUT,
        pairs: ViewPairs = None,
    ) -> RidgeValidation:
        """Return what scores ridge settings, on as many folds as hold `enough` rows."""
        parts = self.folds.parts
        spreads = [spread(part) for part in parts[: self.folds.n_apart]]
        folds = choose_folds(self.folds.sizes, spreads, self.folds.n_independent, enough=enough)

        def without(left_out: Collection[int]) -> Moments:
            return total([part for fold, part in enumerate(parts) if fold not in left_out])

        held_out = {
            fold: self._covariance(parts[fold], without([fold]) if self.confounded else None)
            for fold in folds.sizes
        }
        return RidgeValidation(
            folds,
            held_out,
            lambda left_out: self._covariance(without(left_out)),
            criterion,
            min(n_components, max(self.widths[: len(self.widths) - self.confounded])),
            pairs,
        )

    def score_covariance(self, weights: Sequence[Array]) -> Array:
        """Return the covariance of all the views' scores under these weights, side by side."""
        return self.covariance().of_all_scores(weights)

    def confounding(
        self, confounds: str | None, weights: Mapping[str, Array]
    ) -> Confounding | None:
        """Return what takes the view `confounds` out of the scores that these weights give."""
        if confounds is None:
            return None
        parts = zip(weights, self.confound_parts[0], strict=True)
        maps = {view: Projection(part.mean, part.weights @ weights[view]) for view, part in parts}
        return Confounding(confounds, maps)

    @cached_property
    def confound_parts(self) -> tuple[list[Projection], int]:
        """Each view's map from the confounds to their part in it, and their rank."""
        covariance = self.moments.covariance(self.widths)
        slopes, rank = Regression.on_last_view(covariance)
        mean, views = self.moments.mean[-len(slopes) :], range(len(self.widths) - 1)
        return [Projection(mean, slopes[:, covariance.span(view)]) for view in views], rank

    def _covariance(self, rows: Moments, training: Moments | None = None) -> Covariance:
        """Of `rows`, less the confounds' part in them. Held-out rows come with their `training`."""
        covariance = rows.covariance(self.widths)
        if not self.confounded:
            return covariance
        if training is None:
            return Regression.on_last_view(covariance).residual(covariance)
        return held_out_residual(training.covariance(self.widths), covariance)


def fold_moments(
    passes: PassRunner,
    fold_seed: int | None,
    maps: Mapping[str, FeatureMap] = {},
    *,
    most_folds: int = N_FOLDS,
    try_float32: bool = True,
) -> FoldMoments:
    """Summarise the rows that have every view, in one pass unless a quicker form of it fails.

    Parameters
    ----------
    passes : PassRunner
        The training rows, with any confounds.
    fold_seed : int or None
        Seeds the folds. With None the rows are not kept apart, and none can be held out.
    maps : dict of FeatureMap
        For any of the views, the map whose features stand in for its columns.
    most_folds : int
        How many folds may be kept apart.
    try_float32 : bool
        Whether to multiply in float32 where a sample shows that to be safe.
    """
    confounds = passes.confounds
    joint = _joint(passes.all_widths, maps, confounds)
    n_folds = min(most_folds, require_room(joint.width, passes.n_rows, fold_seed is not None))

    def one_pass(precision: Precision, n_folds: int, again: bool = False) -> FoldMoments:
        by_fold = ByFold(replace(joint, precision=precision), fold_seed or 0, n_folds, confounds)
        folds = passes.run(by_fold, "Covariances", list(joint.widths), replaces_last=again)
        # Only the pass can tell that many rows are few groups, and so need nested validation.
        _require_solve(joint.width, n_folds, len(folds.keys))
        return FoldMoments(folds, list(joint.widths.values()), confounds is not None)

    precision = FLOAT64
    if try_float32:
        # Remembered, because a change of precision would make a retrain read every row again.
        precision = passes.remember(
            "precision", joint, lambda rows: (_sampled_precision(rows, joint), None)
        )
    # Each fold that is kept apart costs a summary for every block.
    one_fold = n_folds > 1 and _one_fold_should_do(passes)
    found = one_pass(precision, 1 if one_fold else n_folds)
    if not suffices(precision, found.moments, found.widths, found.confounded):
        return one_pass(FLOAT64, n_folds, again=True)
    if one_fold and not _first_fold_suffices(found.folds):
        return one_pass(precision, n_folds, again=True)
    return found


def feature_moments(
    features: Mapping[str, Nystroem], of_maps: Callable[[Mapping[str, FeatureMap]], FoldMoments]
) -> FoldMoments:
    """Return `of_maps(features)`, but whiten the moments instead of the rows where that is safe."""
    late = {view: f.in_two_steps() for view, f in features.items() if f.can_whiten_late}
    found = of_maps({**features, **{view: first for view, (first, _) in late.items()}})
    if not late:
        return found
    steps = [late[view][1] if view in late else features[view].width for view in features]
    steps += found.widths[len(features) :]
    parts = tuple(projected(part, steps) for part in found.folds.parts)
    return replace(found, folds=replace(found.folds, parts=parts))


def fold_moments_of(
    rows: Block,
    fold_seed: int | None,
    maps: Mapping[str, FeatureMap] = {},
    confounds: str | None = None,
) -> FoldMoments:
    """Return what `fold_moments` would for rows that are already in memory."""
    joint = _joint({view: values.shape[1] for view, values in rows.values.items()}, maps, confounds)
    by_fold = ByFold(joint, fold_seed or 0, N_FOLDS * (fold_seed is not None), confounds)
    return FoldMoments(by_fold.summarise(rows), list(joint.widths.values()), confounds is not None)


def has_room_for_folds(width: int) -> bool:
    """Whether the joint moments of every fold fit the budget for summaries."""
    return N_FOLDS * 8 * width**2 <= summary_budget()


def require_room(width: int, n_rows: int, validate: bool) -> int:
    """Refuse a width whose central solve would not fit, and return how many folds to keep."""
    n_folds = N_FOLDS if has_room_for_folds(width) else 1
    n_folds *= validate
    _require_solve(width, n_folds, n_rows)
    return n_folds


def _require_solve(width: int, n_folds: int, n_independent: int) -> None:
    n_fits = 1 + n_folds + (comb(n_folds, 2) if n_independent < NESTED_BELOW_ROWS else 0)
    # The moments and LAPACK's workspace; a covariance and its axes for each fit.
    require_local_memory(8 * width**2 * (3 + 2 * n_folds + 3 * n_fits))


def _joint(
    widths: Mapping[str, int], maps: Mapping[str, FeatureMap], confounds: str | None
) -> JointMoments:
    order = sorted(widths, key=lambda view: view == confounds)
    return JointMoments({v: maps[v].width if v in maps else widths[v] for v in order}, maps)


def _one_fold_should_do(passes: PassRunner) -> bool:
    """Whether validation is likely to score only the first fold.

    A corpus that grows keeps every fold, as a wrong guess would read all its history again.
    """
    plenty = 1.2 * N_FOLDS * ENOUGH_HELD_OUT
    if passes.grows or passes.corpus.has_groups or passes.n_rows < plenty:
        return False
    return passes.first_rows(COUNTED_KEYS).is_complete().mean() * passes.n_rows >= plenty


def _first_fold_suffices(folds: Folds) -> bool:
    """Whether the first fold has enough different rows to be scored alone, and no outlier."""
    first, *others = folds.parts
    return (
        first.n_rows >= ENOUGH_HELD_OUT
        and len(folds.keys) == COUNTED_KEYS
        and 0 < spread(first) <= OUTLIER_SPREAD * spread(total(others))
    )


def _sampled_precision(passes: PassRunner, joint: JointMoments) -> Precision:
    """Float32 is for many dense rows whose values it can hold, if a sample shows it to be safe."""
    n_sampled = max(_FEWEST_SAMPLED, _SAMPLE_ROWS_PER_COLUMN * max(joint.widths.values()))
    worthwhile = passes.n_rows >= max(4 * n_sampled, _FLOAT32_WORK / joint.width**2)
    narrow = all(np.can_cast(spec.dtype, np.float32) for spec in passes.views.values())
    unmapped = [spec for view, spec in passes.all_views.items() if view not in joint.maps]
    # The kernel has ways of its own for sparse rows, and for rows that are all 8-bit.
    has_own_way = any(spec.sparse for spec in unmapped) or (
        not joint.maps and all(np.dtype(spec.dtype).itemsize == 1 for spec in unmapped)
    )
    if has_own_way or not (worthwhile and narrow):
        return FLOAT64
    confounded = passes.confounds is not None
    return passes.of_sample(n_sampled, partial(_precision_of, joint, confounded, n_sampled))


def _precision_of(joint: JointMoments, confounded: bool, n_wanted: int, rows: Block) -> Precision:
    rows = rows.complete()
    if 2 * len(rows) < n_wanted:
        return FLOAT64
    return choose_precision(list(map(dense, joint.features(rows))), confounded)
