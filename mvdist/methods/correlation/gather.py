"""The one pass of a correlation method, and the folds that it leaves for validation."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb

import numpy as np

from mvdist.corpus.base import Corpus
from mvdist.corpus.block import Block
from mvdist.engine.memory import require_local_memory, summary_budget
from mvdist.engine.passes import reduce
from mvdist.engine.remembering import keep
from mvdist.errors import InputError
from mvdist.features.maps import FeatureMap
from mvdist.features.nystroem import Nystroem
from mvdist.reductions.folds import COUNTED_KEYS, N_FOLDS, ByFold, Folds
from mvdist.reductions.moments import JointMoments, Moments, total
from mvdist.solvers.confounds import Regression
from mvdist.solvers.covariance import Covariance
from mvdist.solvers.criteria import Criterion
from mvdist.solvers.validation import NESTED_BELOW_ROWS, Validation
from mvdist.solvers.whitening import condition_number

# Float32 products leave an error of about 1e-9 times this in the correlations.
_FLOAT32_CONDITION = 1e4
# Rows times squared width below which float64 costs no noticeable time.
_FLOAT32_WORK = 2e10
# With this many held-out rows, further folds would cost time and change no choice.
ENOUGH_HELD_OUT = 10_000
TOO_FEW_TO_HOLD_OUT = (
    "there are too few different rows or groups to hold some out; give a value for each parameter "
    "that is 'auto', as in shrinkage=0.1, scale=True, or try another random_state"
)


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

    def covariance(self) -> Covariance:
        return self._adjusted(self.moments.covariance(self.widths))

    def validation(
        self, criterion: Criterion, n_components: int, enough: int = ENOUGH_HELD_OUT
    ) -> Validation:
        n_rows, n_keys = sum(part.n_rows for part in self.parts), len(self.folds.keys)
        n_independent = n_keys if n_keys < COUNTED_KEYS else n_rows
        usable = [
            fold
            for fold, part in enumerate(self.parts[: self.n_folds])
            if part.scatter.any() and n_rows - part.n_rows > 2
        ]
        spreads = {f: np.trace(self.parts[f].scatter) / self.parts[f].n_rows for f in usable}
        folds: list[int] = []
        # Where only some folds are scored, one with a wild row is not among them.
        for fold in sorted(usable, key=lambda f: spreads[f] > 2 * np.median([*spreads.values()])):
            folds.append(fold)
            if sum(self.parts[own].n_rows for own in folds) >= enough and n_keys == COUNTED_KEYS:
                break
        if sum(self.parts[fold].n_rows - 1 for fold in folds) < 2:
            raise InputError(TOO_FEW_TO_HOLD_OUT)

        def others(left_out: Collection[int]) -> Covariance:
            omitted = {folds[index] for index in left_out}
            parts = [part for fold, part in enumerate(self.parts) if fold not in omitted]
            return total(parts).covariance(self.widths)

        held_out = [self.parts[fold].covariance(self.widths) for fold in folds]
        if self.confounded:
            # Held-out rows lose what the other rows say that the confounds explain.
            regressions = (Regression.on_last_view(others([f])) for f in range(len(folds)))
            held_out = list(map(Regression.residual, regressions, held_out))
        return Validation(
            held_out,
            lambda left_out: self._adjusted(others(left_out)),
            criterion,
            min(n_components, max(held_out[0].widths)),
            n_independent,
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
) -> Gathered:
    """Moments of the complete rows after any maps, by fold if there is a seed for the folds."""
    exact = _joint({view: spec.width for view, spec in corpus.views.items()}, maps, confounds)
    single = all(spec.dtype in ("float16", "float32") for spec in corpus.views.values())
    large = corpus.n_rows * exact.width**2 >= _FLOAT32_WORK
    n_folds = min(most_folds, require_room(exact.width, corpus.n_rows, fold_seed is not None))

    def one_pass(moments: JointMoments) -> Gathered:
        by_fold = ByFold(moments, fold_seed or 0, n_folds, confounds)
        parts = reduce(corpus, list(moments.widths), by_fold, "Covariances")
        # Only the pass can tell that many rows are few groups, and so need nested validation.
        _require_solve(moments.width, n_folds, len(parts.keys))
        return Gathered(parts, n_folds, list(moments.widths.values()), confounds is not None)

    # Kept, because a change of precision would make a retrain read every row again.
    if (
        single
        and not (maps or confounds)
        and keep(corpus, "float32 products", lambda: (large, None))
    ):
        fast = one_pass(replace(exact, dtype=np.float32))
        if _float32_suffices(fast):
            return fast
    return one_pass(exact)


def gather_features(
    features: Mapping[str, Nystroem], of_maps: Callable[[Mapping[str, FeatureMap]], Gathered]
) -> Gathered:
    """What `of_maps` gathers of the Nyström features, whitened afterwards where that is safe."""
    late = {view: own.in_two_steps() for view, own in features.items() if own.can_whiten_late}
    gathered = of_maps({**features, **{view: first for view, (first, _) in late.items()}})
    if not late:
        return gathered
    steps = [late[view][1] if view in late else own.width for view, own in features.items()]
    parts = tuple(part.projected(steps) for part in gathered.parts)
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


def _float32_suffices(gathered: Gathered) -> bool:
    # Judged without shrinkage, because the ranks and a search over shrinkage see every direction.
    if gathered.moments.n_rows < 2:
        return True
    covariance = gathered.covariance()
    return all(
        condition_number(covariance.block(view, view)) <= _FLOAT32_CONDITION
        for view in range(len(gathered.widths))
    )
