"""The one pass of a correlation method, and the folds that it leaves for validation."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import comb

import numpy as np

from mvdist.compute.precision import choose_precision, suffices
from mvdist.compute.shifted_rows import FLOAT64, Precision
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.passes import of_sample, reduce
from mvdist.engine.remembering import keep
from mvdist.features.maps import FeatureMap, dense
from mvdist.features.nystroem import Nystroem
from mvdist.linalg.confounds import Regression
from mvdist.linalg.covariance import Covariance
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
from mvdist.selection.validation import Validation

# Rows times squared width below which float64 costs no noticeable time.
_FLOAT32_WORK = 2e10
# The sample that chooses the precision has this many rows for each column of the widest view.
_SAMPLE_ROWS_PER_COLUMN, _FEWEST_SAMPLED = 6, 1000


@dataclass(frozen=True)
class Gathered:
    """Moments of disjoint sets of rows, of which the first `n_folds` can be held out.

    If `confounded`, the last view is regressed out of the others, and no covariance includes it.
    """

    folds: Folds
    n_folds: int
    widths: Sequence[int]
    confounded: bool = False

    @property
    def parts(self) -> Sequence[Moments]:
        return self.folds.parts

    @cached_property
    def moments(self) -> Moments:
        return total(self.parts)

    @property
    def first_fold_suffices(self) -> bool:
        """Whether the first fold has enough different rows to be scored alone, and none is wild."""
        first = self.parts[0]
        return (
            first.n_rows >= ENOUGH_HELD_OUT
            and len(self.folds.keys) == COUNTED_KEYS
            and 0 < spread(first) <= OUTLIER_SPREAD * spread(total(self.parts[1:]))
        )

    def covariance(self) -> Covariance:
        return self._adjusted(self.moments.covariance(self.widths))

    def validation(
        self, criterion: Criterion, n_components: int, enough: int = ENOUGH_HELD_OUT
    ) -> Validation:
        spreads = [spread(part) for part in self.parts[: self.n_folds]]
        folds = choose_folds(self.folds.sizes, spreads, self.folds.n_independent, enough=enough)

        def others(left_out: Collection[int]) -> Covariance:
            parts = [part for fold, part in enumerate(self.parts) if fold not in left_out]
            return total(parts).covariance(self.widths)

        held_out = {fold: self.parts[fold].covariance(self.widths) for fold in folds.sizes}
        if self.confounded:
            # Held-out rows lose what the other rows say that the confounds explain.
            for fold, covariance in held_out.items():
                held_out[fold] = Regression.on_last_view(others([fold])).residual(covariance)
        return Validation(
            folds,
            held_out,
            lambda left_out: self._adjusted(others(left_out)),
            criterion,
            min(n_components, max(self.widths[: len(self.widths) - self.confounded])),
        )

    def _adjusted(self, covariance: Covariance) -> Covariance:
        if not self.confounded:
            return covariance
        return Regression.on_last_view(covariance).residual(covariance)


def gather(
    corpus: Corpus,
    maps: Mapping[str, FeatureMap],
    fold_seed: int | None,
    confounds: str | None = None,
    most_folds: int = N_FOLDS,
    try_float32: bool = True,
) -> Gathered:
    """Moments of the complete rows after any maps, by fold if there is a seed for the folds."""
    joint = _joint({view: spec.width for view, spec in corpus.views.items()}, maps, confounds)
    n_folds = min(most_folds, require_room(joint.width, corpus.n_rows, fold_seed is not None))

    def one_pass(precision: Precision, n_folds: int) -> Gathered:
        by_fold = ByFold(replace(joint, precision=precision), fold_seed or 0, n_folds, confounds)
        parts = reduce(corpus, list(joint.widths), by_fold, "Covariances")
        # Only the pass can tell that many rows are few groups, and so need nested validation.
        _require_solve(joint.width, n_folds, len(parts.keys))
        return Gathered(parts, n_folds, list(joint.widths.values()), confounds is not None)

    precision = FLOAT64
    if try_float32:
        # Kept, because a change of precision would make a retrain read every row again.
        choose = partial(_sampled_precision, corpus, joint, confounds)
        precision = keep(corpus, "precision", joint, lambda: (choose(), None))
    # Each fold that is kept apart costs a summary for every block.
    gathered = one_pass(precision, 1 if n_folds > 1 and _one_fold_should_do(corpus) else n_folds)
    if not suffices(precision, gathered.moments, gathered.widths, gathered.confounded):
        return one_pass(FLOAT64, n_folds)
    if gathered.n_folds < n_folds and not gathered.first_fold_suffices:
        return one_pass(precision, n_folds)
    return gathered


def _one_fold_should_do(corpus: Corpus) -> bool:
    """Whether validation is likely to score only the first fold.

    A corpus that grows keeps every fold, as a wrong guess would read all its history again.
    """
    plenty = 1.2 * N_FOLDS * ENOUGH_HELD_OUT
    if corpus.grows or corpus.has_groups or corpus.n_rows < plenty:
        return False
    return corpus.first_rows(COUNTED_KEYS).is_complete().mean() * corpus.n_rows >= plenty


def _sampled_precision(corpus: Corpus, joint: JointMoments, confounds: str | None) -> Precision:
    """Float32 is for many dense rows whose values it can hold, if a sample shows it to be safe."""
    specs = [spec for view, spec in corpus.views.items() if view != confounds]
    n_sampled = max(_FEWEST_SAMPLED, _SAMPLE_ROWS_PER_COLUMN * max(joint.widths.values()))
    worthwhile = corpus.n_rows >= max(4 * n_sampled, _FLOAT32_WORK / joint.width**2)
    narrow = all(np.can_cast(spec.dtype, np.float32) for spec in specs)
    unmapped = [spec for view, spec in corpus.views.items() if view not in joint.maps]
    # The kernel has ways of its own for sparse rows, and for rows that are all 8-bit.
    has_own_way = any(spec.sparse for spec in unmapped) or (
        not joint.maps and all(np.dtype(spec.dtype).itemsize == 1 for spec in unmapped)
    )
    if has_own_way or not (worthwhile and narrow):
        return FLOAT64
    choose = partial(_precision_of, joint, confounds is not None, n_sampled)
    return of_sample(corpus, list(joint.widths), n_sampled, choose)


def _precision_of(joint: JointMoments, confounded: bool, n_wanted: int, rows: Block) -> Precision:
    if 2 * len(rows) < n_wanted:
        return FLOAT64
    return choose_precision(list(map(dense, joint.features(rows))), confounded)


def gather_features(
    features: Mapping[str, Nystroem], of_maps: Callable[[Mapping[str, FeatureMap]], Gathered]
) -> Gathered:
    """What `of_maps` gathers of the Nyström features, whitened afterwards where that is safe."""
    late = {view: own.in_two_steps() for view, own in features.items() if own.can_whiten_late}
    gathered = of_maps({**features, **{view: first for view, (first, _) in late.items()}})
    if not late:
        return gathered
    steps = [late[view][1] if view in late else own.width for view, own in features.items()]
    parts = tuple(projected(part, steps) for part in gathered.parts)
    return replace(gathered, folds=replace(gathered.folds, parts=parts))


def gather_sample(
    rows: Block, maps: Mapping[str, FeatureMap], fold_seed: int | None, confounds: str | None = None
) -> Gathered:
    """The same for rows that are already at hand."""
    moments = _joint({view: own.shape[1] for view, own in rows.values.items()}, maps, confounds)
    n_folds = N_FOLDS * (fold_seed is not None)
    parts = ByFold(moments, fold_seed or 0, n_folds, confounds).summarise(rows)
    return Gathered(parts, n_folds, list(moments.widths.values()), confounds is not None)


def _joint(
    widths: Mapping[str, int], maps: Mapping[str, FeatureMap], confounds: str | None
) -> JointMoments:
    order = sorted(widths, key=lambda view: view == confounds)
    return JointMoments({v: maps[v].width if v in maps else widths[v] for v in order}, maps)


def require_room(width: int, n_rows: int, validate: bool) -> int:
    """Refuse a width whose central solve would not fit, and return how many folds to keep."""
    n_folds = N_FOLDS if N_FOLDS * 8 * width**2 <= summary_budget() else 1
    n_folds *= validate
    _require_solve(width, n_folds, n_rows)
    return n_folds


def _require_solve(width: int, n_folds: int, n_independent: int) -> None:
    n_fits = 1 + n_folds + (comb(n_folds, 2) if n_independent < NESTED_BELOW_ROWS else 0)
    # The moments and LAPACK's workspace; a covariance and its axes for each fit.
    require_local_memory(8 * width**2 * (3 + 2 * n_folds + 3 * n_fits))
