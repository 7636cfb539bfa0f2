"""Rows that are certainly held out from a model: as they were given, or by refitting it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone

from mvdist.arrays import Array, Mask, Positions
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.data.hashing import scramble
from mvdist.data.similarities import similarity_views
from mvdist.design.study import StudyDesign, check_ordered
from mvdist.design.units import Units, independent_units, joined_units
from mvdist.engine.passes import reduce
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.errors import InputError, listing, quietly
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.metrics.inputs import Model
from mvdist.metrics.optimism import correlate_as_in_training
from mvdist.metrics.train_overlap import OverlapCheck, require_groups
from mvdist.model.classifier import Classifier
from mvdist.model.fitted import FittedModel
from mvdist.model.shared_space import SharedSpace
from mvdist.reductions.fingerprints import N_KEPT
from mvdist.reductions.folds import N_FOLDS
from mvdist.reductions.usable_rows import count_views

# With this many rows or groups, one fold settles the question.
_ENOUGH_FOR_ONE_FOLD = 5000
# Rounding the training rows moves their correlations by less than this.
_SAME_CORRELATION = 0.005
_HASH_STREAM = 107

FoldModel = TypeVar("FoldModel", bound=Model)


@dataclass(frozen=True)
class Fold(Generic[FoldModel]):
    """A fitted `model`, and `rows` that were not in its training set."""

    model: FoldModel
    rows: RowsInMemory


def why_not_held_out(model: Model, rows: RowsInMemory, vouched: bool) -> str | None:
    """Return why the rows cannot count as held out, or None if they can.

    That the user has `vouched` for them settles only what the model cannot tell.
    """
    require_groups(model.fitted_, rows)
    check = OverlapCheck.of(model.fitted_, rows)
    of_rows, of_groups = check.shares(reduce(rows, check.views, check.reduction, "Recognising"))
    if of_rows:
        return f"{'These' if of_rows == 1 else 'Some of these'} rows were in the training set"
    if of_groups:
        return "Some of these rows belong to groups that were in the training set"
    if vouched:
        return None
    if of_rows is None or (of_groups is None and rows.has_groups):
        subject = "these rows" if of_rows is None else "these rows' groups"
        return f"The model cannot tell whether {subject} were in its training set"
    if _resemble_training_rows(model, rows):
        return "These rows could be the training rows, rounded or saved again"
    if isinstance(model, SharedSpace) and _correlate_as_in_training(model, rows):
        return "These rows correlate too well to be new, and could be rounded training rows"
    return None


def without_training_rows(fitted: FittedModel, rows: RowsInMemory) -> RowsInMemory:
    """Leave out the training rows, if the model knows every one and they are the smaller part."""
    hashes = fitted.fingerprints or {}
    if any(view not in hashes or len(hashes[view]) == N_KEPT for view in rows.views):
        return rows
    block = OverlapCheck.of(fitted, rows).reduction.change(rows.block)
    known = np.ones(len(rows), bool)
    for view in rows.views:
        known &= np.isin(block.digest(view), hashes[view]) | ~block.present[view]
    return rows.take(~known) if 0 < known.mean() < 0.5 else rows


def _resemble_training_rows(model: Model, rows: RowsInMemory) -> bool:
    """Rounding changes every hash, except of whole numbers and image files."""
    specs = model.views_.values()
    if all(np.dtype(spec.dtype).kind != "f" or getattr(spec, "recipe", None) for spec in specs):
        return False
    n_rows = rows.n_sampled_from or len(rows)
    if n_rows not in (model.n_rows_, model.n_rows_ + model.n_rows_left_out_):
        return False
    if isinstance(model, Classifier) or rows.n_sampled_from or len(rows.views) < len(model.views_):
        return True
    with quietly(), suppress(InputError):
        return np.abs(model.correlations(rows) - model.correlations_).mean() < _SAME_CORRELATION
    return True


def _correlate_as_in_training(model: SharedSpace, rows: RowsInMemory) -> bool:
    """Training rows would have brought their groups, which the model has already looked up."""
    if rows.has_groups or any(view not in rows.views for view in model.views_):
        return False
    complete = rows.block.complete()
    n_units = len(np.unique(independent_units(complete, list(model.fitted_.maps))))
    with quietly(), suppress(InputError):
        correlations = model.correlations(rows)
        return correlate_as_in_training(model.fitted_, correlations, len(complete), n_units)
    return False


def ordered_for(estimator: Any, ordered: bool | None) -> bool | None:
    """Return the user's `ordered`, or by default what the model was told when it was fitted."""
    check_ordered(ordered)
    return getattr(estimator, "ordered_", None) if ordered is None else ordered


def for_refit(block: Block, views: Mapping[str, ViewSpec], design: StudyDesign) -> RowsInMemory:
    """Return rows for a fit that only gives scores. It knows of any series, and seeks no design."""
    rows = RowsInMemory(block, views)
    rows.design = replace(design, near_copies=None, batches=None)
    rows.for_scores = True
    return rows


def for_judged_refit(
    block: Block, views: Mapping[str, ViewSpec], design: StudyDesign
) -> RowsInMemory:
    """Return `for_refit` rows for a model whose own held-out correlations nothing will read.

    Its search need not be nested, which makes the same choice in under a third of the fits.
    """
    rows = for_refit(block, views, design)
    rows.is_judged_elsewhere = True
    return rows


def dealt(n_units: int, n_folds: int, consecutive: bool) -> Positions:
    """Return a fold for each of so many units: dealt in turn, or in runs of `consecutive` ones."""
    turns = np.arange(n_units) % n_folds
    return np.sort(turns) if consecutive else turns


def units_under(design: StudyDesign, rows: Block, views: Sequence[str]) -> Units:
    """Return the rows' `independent_units`, joined wherever the design has near copies."""
    units = independent_units(rows, views)
    if not design.near_copies:
        return units
    # Rows that are given a group as near copies may still share an item with others.
    return joined_units(units, independent_units(design.grouped(rows), views))


def grouped_by_unit(rows: RowsInMemory, confounds: str | None, design: StudyDesign) -> RowsInMemory:
    """Give the rows a group for each independent unit, unless their fold keys say as much."""
    views = [view for view in rows.views if view != confounds]
    units = units_under(design, rows.block, views)
    if np.array_equal(units, pd.factorize(rows.block.fold_keys(confounds))[0]):
        return rows
    block = replace(rows.block, groups=units.astype(str).astype(object))
    return RowsInMemory(block, rows.views, rows.n_sampled_from)


def refitted_folds(
    model: FoldModel, rows: RowsInMemory, design: StudyDesign
) -> list[Fold[FoldModel]]:
    """Make the whole fit again without each fold, or raise an `InputError` that says why not.

    The first model is in every way the one that `fit` gives on its rows, so retrieval can be
    measured with it. The other shared spaces have that model's scores, but their search is not
    nested.
    """
    if absent := [view for view in model.views_ if view not in rows.views]:
        raise InputError(f"the rows lack the view {listing(absent)}")
    confounds = model.fitted_.confounds
    unit_of_row, keys = pd.factorize(rows.block.fold_keys(confounds))
    is_judged = np.bincount(unit_of_row, _can_judge(model, rows)) > 0
    if (n_judged := int(is_judged.sum())) < 2 * FEWEST_ROWS:
        raise InputError(
            f"that takes {2 * FEWEST_ROWS} different rows or groups to judge by, and there are "
            f"{n_judged}"
        )
    n_components = model.n_components_ if isinstance(model, SharedSpace) else 1
    n_confounds = model.views_[confounds].width if confounds else 0
    wanted = fold_size(n_confounds + (design.batches.rank if design.batches else 0), n_components)
    n_folds = int(np.clip(n_judged // wanted, 2, N_FOLDS))
    order = np.arange(len(keys)) if design.series else scramble(keys, 0, _HASH_STREAM)
    fold_of_unit = np.empty(len(keys), np.intp)
    # The units that can judge are dealt by themselves, so that even few give equal folds.
    for units in (np.flatnonzero(is_judged), np.flatnonzero(~is_judged)):
        in_order = units[np.argsort(order[units])]
        fold_of_unit[in_order] = dealt(len(units), n_folds, design.series is not None)
    # The model knows which row each column of a precomputed kernel stands for.
    views = rows.views | {view: model.views_[view] for view in similarity_views(model.views_)}
    folds = []
    for fold in range(1 if n_judged >= _ENOUGH_FOR_ONE_FOLD else n_folds):
        is_held_out = fold_of_unit[unit_of_row] == fold
        # A classifier may decide by vectors that are weighted by held-out correlations.
        prepare = for_judged_refit if fold and isinstance(model, SharedSpace) else for_refit
        with quietly():
            refit = clone(model).fit(prepare(rows.block.take(~is_held_out), views, design))
        folds.append(Fold(refit, rows.take(is_held_out)))
    return folds


def fold_size(n_confounds: int, n_components: int) -> int:
    """Return the units that a fold should have. It spends one on each confound and component."""
    return FEWEST_ROWS + n_confounds + min(n_components, 5) - 1


def fold_units(folds: list[Fold[FoldModel]]) -> list[Units]:
    """Return for each fold's rows a number that only a group or a row's repeats share."""
    keys = [fold.rows.block.fold_keys(fold.model.fitted_.confounds) for fold in folds]
    units = np.unique(np.concatenate(keys), return_inverse=True)[1]
    return np.split(units, np.cumsum(list(map(len, keys)))[:-1])


def with_n_columns(values: Array, count: int) -> Array:
    """Cut the columns, or pad them with zeros, as a refit may find more or fewer components."""
    return np.pad(values[:, :count], ((0, 0), (0, max(0, count - values.shape[1]))))


def is_labelled(model: Model, rows: RowsInMemory) -> Mask:
    if rows.block.labels is None:
        return np.zeros(len(rows), bool)
    blanks = (model.fitted_.blanks or ()) if isinstance(model, Classifier) else ()
    return np.array([label not in (None, *blanks) for label in rows.block.labels], bool)


def _can_judge(model: Model, rows: RowsInMemory) -> Mask:
    if isinstance(model, Classifier):
        return is_labelled(model, rows)
    paired = count_views(rows.block) > 1 + bool(model.fitted_.confounds)
    return paired | is_labelled(model, rows) if model.tags.needs_labels else paired
