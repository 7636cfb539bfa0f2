"""Held-out correlations for a fit that held out no rows: the method is fitted again on folds."""

from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from mvdist.arrays import Array, dense
from mvdist.compute.products import centred_products
from mvdist.design.study import StudyDesign
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError, quietly
from mvdist.linalg.confounds import Regression
from mvdist.model.agreement import compared_scores
from mvdist.model.embedding import Embedding
from mvdist.model.review.held_out import HeldOut
from mvdist.model.review.pairs import Pair
from mvdist.reductions.folds import N_FOLDS, fold_numbers
from mvdist.selection.folds import ScoredFolds

if TYPE_CHECKING:
    from mvdist.model.shared_space import SharedSpace

# No further fold is refitted once this many different rows or groups have been held out.
_ENOUGH_HELD_OUT = 1000
_FEWEST_ROWS = 3


class Refits:
    """Cross-validation that waits until its result is asked for, so that a fit does not pay for it.

    Until then it holds the rows. It is pickled as its result, so that no pickle holds them.

    Parameters
    ----------
    model : estimator
        The fitted model, whose parameters the refits get.
    rows : RowsInMemory
        Its training rows, or a uniform sample of them.
    """

    def __init__(self, model: "SharedSpace", rows: RowsInMemory) -> None:
        estimator = clone(model)
        if model.tags.finds_components:
            estimator.set_params(n_components=model.n_components_)
        self._arguments: Any = (estimator, model.fitted_, model.linked_pairs_, rows)
        self._result: HeldOut | None = None

    def result(self) -> HeldOut:
        """Return the held-out correlations. The first call fits the method up to five times."""
        if arguments := self._arguments:
            self._result, self._arguments = _cross_validate(*arguments), None
        assert self._result
        return self._result

    def __reduce__(self) -> tuple[Any, ...]:
        result = self.result()
        return HeldOut, (result.basis, result.correlations, result.by_pair)


def _cross_validate(
    estimator: "SharedSpace", fitted: Embedding, linked: list[Pair], rows: RowsInMemory
) -> HeldOut:
    keys = rows.block.fold_keys(getattr(estimator, "confounds", None))
    fold_of_row, by_fold, sizes = fold_numbers(keys, 0), {}, {}
    design = rows.design or StudyDesign()
    is_border = (
        design.short_stretches.is_border(rows.block.ids) if design.short_stretches else False
    )
    reason = "there are too few different rows or groups to hold some out"
    for fold in range(N_FOLDS):
        is_held = (fold_of_row == fold) & np.logical_not(is_border)
        training = rows.take(fold_of_row != fold)
        training.design = replace(design, batches=None, separates=True)
        training.for_scores = training.is_judged_elsewhere = True
        if min(is_held.sum(), len(training)) < _FEWEST_ROWS:
            continue
        try:
            with quietly():
                refit = clone(estimator).fit(training)
                by_pair = _pair_correlations(refit, rows.take(is_held), design, fitted)
        except InputError as error:
            reason = f"without a fifth of the rows, {error}"
            continue
        if np.isfinite(by_pair).any():
            by_fold[fold], sizes[fold] = by_pair, int(is_held.sum())
        if len(np.unique(keys[np.isin(fold_of_row, list(sizes))])) >= _ENOUGH_HELD_OUT:
            break
    if not by_fold:
        return HeldOut.lacking(reason)
    by_pair = ScoredFolds(sizes, len(np.unique(keys))).combine_pairs(by_fold)
    is_linked = [pair in linked for pair in combinations(refit.maps_, 2)]
    return HeldOut.of_pairs(_basis(len(sizes), rows), by_pair, is_linked)


def _basis(n_folds: int, rows: RowsInMemory) -> str:
    times = "once" if n_folds == 1 else f"{n_folds} times"
    basis = f"For the held-out correlations, the method was fitted again {times} to four fifths of"
    if rows.n_sampled_from is None:
        return f"{basis} the rows, and judged on the others."
    return (
        f"{basis} a sample of {len(rows):,} of the {rows.n_sampled_from:,} rows, and judged on the "
        "others. With fewer rows than the model had, that tends to understate it."
    )


def _pair_correlations(
    model: "SharedSpace", rows: RowsInMemory, design: StudyDesign, original: Embedding
) -> Array:
    """Return (pairs, the original's components), with NaN for a pair that too few rows have."""
    pairs = list(combinations(model.maps_, 2))
    # A component that the refit lacks has no correlation on new rows.
    by_pair = np.zeros((len(pairs), original.n_components))
    if not model.n_components_:
        return by_pair
    counterparts = model.fitted_.counterparts(original)
    scored, confounds = model.fitted_.scorer(rows).scored(rows.block), model.fitted_.confounds
    removed = [dense(rows.block.values[confounds])] if confounds else []
    removed += [design.batches.columns(rows.block.ids)] if design.batches else []
    if design.short_stretches:
        removed.append(design.short_stretches.times(rows.block.ids)[:, None])
    for correlations, pair in zip(by_pair, pairs, strict=True):
        order = counterparts[pair[0]] * counterparts[pair[1]]
        if model.tags.needs_labels or model.fitted_.is_by_cluster:
            # Such a method has its own idea of which rows go together.
            views = {view: rows.views[view] for view in (*pair, confounds) if view}
            correlations[:] = (
                np.nan_to_num(model.correlations(RowsInMemory(rows.block, views))) @ order
            )
            continue
        both = np.flatnonzero(scored.present[pair[0]] & scored.present[pair[1]])
        parts = list(compared_scores(scored.values, pair, (both, both), original.is_joint))
        parts += [np.hstack(removed)[both]] if removed else []
        if (found := _partial_correlations(parts)) is None:
            correlations[:] = np.nan
        else:
            correlations[:] = np.nan_to_num(found) @ order
    return by_pair


def _partial_correlations(parts: list[Array]) -> Array | None:
    """Correlate two views' scores, less any third part: a batch may be new to the refit."""
    if (n_rows := len(parts[0])) < _FEWEST_ROWS:
        return None
    covariance = centred_products(parts).covariance([part.shape[1] for part in parts])
    if len(parts) > 2:
        regression = Regression.on_last_view(covariance)
        if n_rows - regression.rank < _FEWEST_ROWS:
            return None
        covariance = regression.residual(covariance)
    return covariance.correlations()
