"""Find faults in a batch, by comparing its rows' measures with those of held-out rows.

A sound batch may be small, or all of one class, so neither its correlation nor its mean says much.
Each rule asks for a difference that is both large and beyond noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from mvdist.arrays import Array, Codes, Mask
from mvdist.data.block import Block
from mvdist.lifecycle.gate.row_measures import (
    Measured,
    MeasureRows,
    ReferenceStatistics,
    ViewSet,
    n_measured,
    rows_with,
    view_sets_of,
)
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.metrics.wild_rows import BULK
from mvdist.model.scores import Scorer
from mvdist.records import storable

_FOLDS = 4
# Lowers the degrees of freedom that few usual rows seem to have.
_FREEDOM_PENALTY = 10
FALSE_ALARM_RATE = 1e-4
# How many times the usual squared difference between the views' scores is too many.
_DISAGREEMENT = 2.0
# A class that has a tenth of the rows has its median among the middle 90% of them. A batch whose
# median is outside such a share is faulty if it is also this many times too large or too small.
_SIZE_LIMITS = ((0.05, 1.6), (0.005, 1.2))
_SIZES = ("length", "distance from the mean")


class _RowsPerDraw(NamedTuple):
    """How many rows make one independent draw, in the batch and among the usual rows."""

    batch: int
    usual: int


@storable("profile", stored_as={"reference": "yardstick"})
@dataclass(frozen=True)
class Profile:
    """What usual rows look like under one model, for the views and pairs that have enough rows.

    Attributes
    ----------
    reference : the statistics by which rows are measured
    usual : for each view and pair, the measures (rows, measures) of held-out rows
    dependence_length : for a series, how many consecutive rows count as one in judging noise
    n_groups : how many groups the held-out rows have, if any. They count as no more rows than that
    """

    reference: ReferenceStatistics
    usual: dict[ViewSet, Array]
    dependence_length: int = 1
    n_groups: int | None = None

    @classmethod
    def of(cls, scorer: Scorer, rows: Block, dependence_length: int = 1) -> "Profile | None":
        """Return the profile of these held-out rows, or None if no view has enough of them."""
        masks = {
            view_set: scorable
            for view_set in view_sets_of(scorer)
            if (scorable := rows_with(view_set, scorer, rows)).sum() >= FEWEST_ROWS
            and (len(view_set) == 1 or scorer.n_components)
        }
        if not masks:
            return None
        # Rows look too ordinary by statistics that were taken from them, and new rows would not.
        folds = _folds(rows, np.array(list(masks.values())))
        parts: dict[ViewSet, list[Array]] = {view_set: [] for view_set in masks}
        count = ceil(n_measured(scorer) / _FOLDS)
        for inside in (folds == fold for fold in np.unique(folds)):
            reference = ReferenceStatistics.of(scorer, rows.take(~inside), masks)
            positions = {
                view_set: np.flatnonzero(masks[view_set][inside])[:count] for view_set in masks
            }
            for view_set, values in reference.measure(scorer, rows.take(inside), positions).items():
                parts[view_set].append(values)
        usual = {view_set: np.vstack(by_fold) for view_set, by_fold in parts.items()}
        n_groups = None if rows.groups is None else len(np.unique(rows.fold_keys()))
        return cls(ReferenceStatistics.of(scorer, rows, masks), usual, dependence_length, n_groups)

    def measuring(self, scorer: Scorer) -> MeasureRows:
        """Return the reduction whose summary of a batch `find_faults` takes."""
        return MeasureRows(self.reference, scorer)

    def find_faults(self, measured: Measured) -> tuple[list[str], bool]:
        """Return a clause on each fault of a batch, and whether all of it could be judged."""
        batch = {view_set: values for view_set, (_, values) in measured.items()}
        return self._faults(batch), self._covers(batch)

    def _faults(self, batch: Mapping[ViewSet, Array]) -> list[str]:
        found = []
        for view_set, usual in self.usual.items():
            find_fault = _size_fault if len(view_set) == 1 else _pairing_fault
            group_size = ceil(len(usual) / (self.n_groups or len(usual)))
            per_draw = _RowsPerDraw(self.dependence_length, max(self.dependence_length, group_size))
            if len(batch[view_set]) and (fault := find_fault(batch[view_set], usual, per_draw)):
                found.append(fault.format(" and ".join(map(repr, view_set))))
        return found

    def _covers(self, batch: Mapping[ViewSet, Array]) -> bool:
        """Whether each of the batch's views can be judged alone and, if it is paired, in a pair."""
        given = [view_set for view_set, values in batch.items() if len(values)]
        needed = {(view, len(view_set)) for view_set in given for view in view_set}
        judged = {(view, len(views)) for views in given if views in self.usual for view in views}
        return bool(given) and needed == judged


def _folds(rows: Block, masks: Mask) -> Codes:
    """Return each row's fold. `masks` (view sets, rows) says which rows have each view and pair.

    New rows may be of new groups, so a group stays together if the other folds have enough rows.
    """
    # Dealt in order of their views, so that no fold takes all the rows of a rare pair.
    order = np.lexsort(masks)
    by_row = np.empty_like(order)
    by_row[order] = np.arange(len(rows)) % _FOLDS
    if rows.groups is None:
        return by_row
    by_group = np.empty_like(order)
    by_group[order] = pd.factorize(rows.fold_keys()[order])[0] % _FOLDS
    n_outside = [masks[:, by_group != fold].sum(axis=1) for fold in range(_FOLDS)]
    return by_group if np.min(n_outside) >= FEWEST_ROWS else by_row


def _without_wild_rows(batch: Array, usual: Array) -> tuple[Array, Array]:
    """Drop or cap the wild rows among a pair's measures.

    They must neither hide a fault nor, if usual rows have as many, make a sound batch look faulty.
    """
    cap = 5 * np.quantile(usual[:, 2], BULK, method="lower") + 4 * np.median(usual[:, 2])
    if not cap > 0:
        return batch, usual
    wild, usually_wild = batch[:, 2] > cap, usual[:, 2] > cap
    share = (usually_wild.sum() + 1) / len(usual)
    if usually_wild.any() and wild.sum() <= stats.binom.isf(FALSE_ALARM_RATE, len(batch), share):
        batch = batch[~wild]
    return batch * (cap / np.maximum(batch[:, 2:], cap)), usual[~usually_wild]


def _pairing_fault(batch: Array, usual: Array, per_draw: _RowsPerDraw) -> str | None:
    """Return a clause, with {} for the views' names, if two views' scores disagree unusually."""
    if not np.isfinite(batch).all():
        return "the scores of {} overflow"
    batch, usual = _without_wild_rows(batch, usual)
    if not len(batch):
        return None
    (gap, product, square), (usual_gap, usual_product, usual_square) = batch.mean(0), usual.mean(0)
    if not (square > 0 and usual_square > 0):
        return None
    ratio = gap / max(usual_gap, 1e-6 * usual_square)
    # The degrees of freedom of one row's gap, of which a few rows tend to show too many.
    shown = 2 * usual_gap**2 / usual[:, 0].var() if usual[:, 0].var() else 1
    n_batch, n_usual = ceil(len(batch) / per_draw.batch), ceil(len(usual) / per_draw.usual)
    freedom = 1 / (1 / shown + _FREEDOM_PENALTY / len(usual))
    noise = stats.f.isf(FALSE_ALARM_RATE, n_batch * freedom, n_usual * freedom)
    if ratio > max(_DISAGREEMENT, noise):
        return f"the mean squared difference between {{}} is {ratio:.3g} times the usual"

    # Where the views agree only weakly, even unrelated rows stay under twice the usual difference.
    agreement, usual_agreement = product / square, usual_product / usual_square
    spread = np.std(usual[:, 1] - usual_agreement * usual[:, 2]) / usual_square
    error = spread * np.sqrt(1 / n_batch + 1 / n_usual)
    lost = usual_agreement - agreement
    unrelated_ratio = usual_square / max(usual_square - usual_product, 1e-6 * usual_square)
    if (
        lost > max(0.6 * usual_agreement, stats.t.isf(FALSE_ALARM_RATE, len(usual) - 1) * error)
        and ratio > 1 + (unrelated_ratio - 1) / 4
    ):
        return f"{{}} agree at {agreement:.2f}, against the usual {usual_agreement:.2f}"
    return None


def _size_fault(batch: Array, usual: Array, per_draw: _RowsPerDraw) -> str | None:
    """Return a clause, with {} for the view's name, if its rows are unusually large or small."""
    for name, sizes, sound in zip(_SIZES, batch.T, usual.T, strict=True):
        median, usual_median = np.median(sizes), np.median(sound)
        if not usual_median > 0:
            continue
        ratio = median / usual_median
        for tail, factor in _SIZE_LIMITS:
            beyond = sound >= median if ratio > 1 else sound <= median
            unusual = beyond.mean() <= tail and not 1 / factor <= ratio <= factor
            independent = sizes[:: per_draw.batch], sound[:: per_draw.usual]
            if unusual and (_differ(*independent) or not 0.1 < ratio < 10):
                return f"the rows' {name} in {{}} is {ratio:.3g} times the usual"
    return None


def _differ(batch: Array, usual: Array) -> bool:
    return bool(
        stats.mannwhitneyu(batch, usual, method="asymptotic").pvalue < 10 * FALSE_ALARM_RATE
    )
