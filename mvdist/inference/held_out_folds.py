"""Rows that are certainly held out from a model: as they were given, or by refitting it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import RLock
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone

from mvdist.arrays import Array, Mask
from mvdist.data.hashing import scramble
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, MvdistWarning, listing
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.metrics.independent_rows import Units, independent_units
from mvdist.metrics.inputs import Model
from mvdist.metrics.row_sample import RowsInMemory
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
_FILTERS = RLock()

FoldModel = TypeVar("FoldModel", bound=Model)


@dataclass(frozen=True)
class Fold(Generic[FoldModel]):
    """A fitted `model`, and `rows` that were not in its training set."""

    model: FoldModel
    rows: RowsInMemory


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the warnings of fits and drawings that the user did not ask for."""
    # The filters belong to all threads.
    with _FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore", MvdistWarning)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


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


def grouped_by_unit(rows: RowsInMemory, confounds: str | None) -> RowsInMemory:
    """Give the rows a group for each independent unit, unless their fold keys say as much."""
    units = independent_units(rows.block, [view for view in rows.views if view != confounds])
    if np.array_equal(units, pd.factorize(rows.block.fold_keys(confounds))[0]):
        return rows
    block = replace(rows.block, groups=units.astype(str).astype(object))
    return RowsInMemory(block, rows.views, rows.n_sampled_from)


def refitted_folds(model: FoldModel, rows: RowsInMemory) -> list[Fold[FoldModel]]:
    """Make the whole fit again without each fold, or raise an `InputError` that says why not."""
    if absent := [view for view in model.views_ if view not in rows.views]:
        raise InputError(f"the rows lack the view {listing(absent)}")
    confounds = model.fitted_.confounds
    keys, unit_of_row = np.unique(rows.block.fold_keys(confounds), return_inverse=True)
    is_judged = np.bincount(unit_of_row, _can_judge(model, rows)) > 0
    if (n_judged := int(is_judged.sum())) < 2 * FEWEST_ROWS:
        raise InputError(
            f"that takes {2 * FEWEST_ROWS} different rows or groups to judge by, and there are "
            f"{n_judged}"
        )
    n_components = model.n_components_ if isinstance(model, SharedSpace) else 1
    wanted = fold_size(model.views_[confounds].width if confounds else 0, n_components)
    n_folds = int(np.clip(n_judged // wanted, 2, N_FOLDS))
    # Dealt in turn, so that even few rows give equal folds.
    turns = np.argsort(np.lexsort((scramble(keys, 0, _HASH_STREAM), ~is_judged)))
    fold_of_row = turns[unit_of_row] % n_folds
    with quietly():
        return [
            Fold(clone(model).fit(rows.take(fold_of_row != fold)), rows.take(fold_of_row == fold))
            for fold in range(1 if n_judged >= _ENOUGH_FOR_ONE_FOLD else n_folds)
        ]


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
