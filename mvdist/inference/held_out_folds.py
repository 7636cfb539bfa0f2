"""Rows that are certainly held out: as they were given, or by refitting without them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from mvdist.data.hashing import scramble
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, MvdistWarning, listing
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.metrics.independent_rows import draws
from mvdist.metrics.row_sample import RowsAtHand
from mvdist.metrics.train_overlap import Recognition, require_groups
from mvdist.model.classifier import Classifier
from mvdist.reductions.fingerprints import GROUPS, N_KEPT
from mvdist.reductions.folds import N_FOLDS
from mvdist.reductions.pairs import count_views

# With this many rows or groups, one fold settles the question.
_ENOUGH_FOR_ONE_FOLD = 5000
# Rounding the training rows moves their correlations by less than this.
_SAME_CORRELATION = 0.005
_DEALING = 107
_FILTERS = RLock()


@dataclass(frozen=True)
class Fold:
    """A model, and rows that it never saw."""

    model: Any
    rows: RowsAtHand


@contextmanager
def quietly() -> Iterator[None]:
    """For fits and drawings that the user did not ask for. The filters belong to all threads."""
    with _FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore", MvdistWarning)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def doubt_about(model: Any, rows: RowsAtHand, vouched: bool) -> str | None:
    """Why the rows cannot count as held out. Vouching settles only what the model cannot tell."""
    require_groups(model, rows)
    recognition = Recognition.of(model, rows)
    summary = reduce(rows, recognition.views, recognition.reduction, "Recognising")
    if seen := recognition.share(summary):
        return f"{'These' if seen == 1 else 'Some of these'} rows were in the training set"
    knows_groups = len(getattr(model, "fingerprints_", {}).get(GROUPS, ()))
    related = recognition.related(summary) if knows_groups else None if rows.has_groups else 0.0
    if related:
        return "Some of these rows belong to groups that were in the training set"
    if vouched:
        return None
    if seen is None or related is None:
        subject = "these rows" if seen is None else "these rows' groups"
        return f"The model cannot tell whether {subject} were in its training set"
    if _resemble_training_rows(model, rows):
        return "These rows could be the training rows, rounded or saved again"
    return None


def without_known_rows(model: Any, rows: RowsAtHand) -> RowsAtHand:
    """Less the training rows, if the model knows every one and they are the smaller part."""
    lists: list[Any] = [getattr(model, "fingerprints_", {}).get(view) for view in rows.views]
    if any(own is None or len(own) == N_KEPT for own in lists):
        return rows
    block = Recognition.of(model, rows).reduction.change(rows.block)
    known = np.ones(len(rows), bool)
    for view, own in zip(rows.views, lists, strict=True):
        known &= np.isin(block.digest(view), own) | ~block.present[view]
    return rows.take(~known) if 0 < known.mean() < 0.5 else rows


def _resemble_training_rows(model: Any, rows: RowsAtHand) -> bool:
    """Rounding changes every hash, except of whole numbers and image files."""
    specs = model.views_.values()
    if all(np.dtype(own.dtype).kind != "f" or getattr(own, "recipe", None) for own in specs):
        return False
    if (rows.n_drawn_from or len(rows)) not in (
        model.n_rows_,
        model.n_rows_ + model.n_rows_left_out_,
    ):
        return False
    if isinstance(model, Classifier) or rows.n_drawn_from or len(rows.views) < len(model.views_):
        return True
    with quietly(), suppress(InputError):
        return np.abs(model.correlations(rows) - model.correlations_).mean() < _SAME_CORRELATION
    return True


def in_draws(model: Any, rows: RowsAtHand) -> RowsAtHand:
    """The rows with a group for each draw, unless their groups and contents say as much."""
    confounds = _confounds(model)
    numbers = draws(rows.block, [view for view in rows.views if view != confounds])
    if np.array_equal(numbers, pd.factorize(rows.block.fold_keys(confounds))[0]):
        return rows
    block = replace(rows.block, groups=numbers.astype(str).astype(object))
    return RowsAtHand(block, rows.views, rows.n_drawn_from)


def refitted_folds(model: Any, rows: RowsAtHand) -> list[Fold]:
    """The whole fit, tuning and all, made again without each fold. An `InputError` says why not."""
    if absent := [view for view in model.views_ if view not in rows.views]:
        raise InputError(f"the rows lack the view {listing(absent)}")
    keys, unit_of_row = np.unique(rows.block.fold_keys(_confounds(model)), return_inverse=True)
    judged = np.bincount(unit_of_row, _can_judge(model, rows)) > 0
    n_judged, wanted = int(judged.sum()), _fold_size(model)
    if n_judged < 2 * FEWEST_ROWS:
        raise InputError(
            f"that takes {2 * FEWEST_ROWS} different rows or groups to judge by, and there are "
            f"{n_judged}"
        )
    n_folds = int(np.clip(n_judged // wanted, 2, N_FOLDS))
    # Dealt in turn, so that even few rows give equal folds.
    turns = np.argsort(np.lexsort((scramble(keys, 0, _DEALING), ~judged)))
    fold_of_row = turns[unit_of_row] % n_folds
    with quietly():
        return [
            Fold(clone(model).fit(rows.take(fold_of_row != fold)), rows.take(fold_of_row == fold))
            for fold in range(1 if n_judged >= _ENOUGH_FOR_ONE_FOLD else n_folds)
        ]


def units_of(folds: list[Fold]) -> list[Any]:
    """For each fold's rows, a number that only a group or a row's repeats share."""
    keys = [own.rows.block.fold_keys(_confounds(own.model)) for own in folds]
    units = np.unique(np.concatenate(keys), return_inverse=True)[1]
    return np.split(units, np.cumsum(list(map(len, keys)))[:-1])


def is_labelled(model: Any, rows: RowsAtHand) -> Any:
    if rows.block.labels is None:
        return np.zeros(len(rows), bool)
    blanks = (None, *model._blanks()) if isinstance(model, Classifier) else (None,)
    return np.array([own not in blanks for own in rows.block.labels], bool)


def _can_judge(model: Any, rows: RowsAtHand) -> Any:
    if isinstance(model, Classifier):
        return is_labelled(model, rows)
    paired = count_views(rows.block) > 1 + bool(_confounds(model))
    return paired | is_labelled(model, rows) if hasattr(model, "classes_") else paired


def _fold_size(model: Any) -> int:
    """Each fold spends a row on each confound and earlier component."""
    confounds = _confounds(model)
    n_spent = model.views_[confounds].width if confounds else 0
    return FEWEST_ROWS + n_spent + min(getattr(model, "n_components_", 1), 5) - 1


def _confounds(model: Any) -> str | None:
    return model.confounding_.confounds if hasattr(model, "confounding_") else None
