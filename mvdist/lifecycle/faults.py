"""Judge a batch's measures against those of sound rows.

A sound batch may be small, or all of one class, so neither its correlation nor its mean says much.
Each rule asks for a difference that is both large and beyond noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy import stats

from mvdist.data.block import Block
from mvdist.lifecycle.measures import (
    Measured,
    Measuring,
    Subject,
    Yardstick,
    n_measured,
    rows_with,
    subjects_of,
)
from mvdist.linalg.covariance import Array
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.metrics.wild_rows import BULK
from mvdist.model.scores import Scorer
from mvdist.records import storable

_FOLDS = 4
_DOUBT = 10
CHANCE = 1e-4
# How many times the usual squared difference between the views' scores is too many.
_DISAGREEMENT = 2.0
# A class that has a tenth of the rows has its median among the middle 90% of them. A batch whose
# median is outside such a share is held if it is also this many times too large or too small.
_SIZE_LIMITS = ((0.05, 1.6), (0.005, 1.2))
_SIZES = ("length", "distance from the mean")


@storable("profile")
@dataclass(frozen=True)
class Profile:
    """A yardstick, and what it gives on sound rows, for the views and pairs that have enough."""

    yardstick: Yardstick
    usual: dict[Subject, Array]

    @classmethod
    def of(cls, scorer: Scorer, rows: Block) -> "Profile | None":
        has = {
            subject: own
            for subject in subjects_of(scorer)
            if (own := rows_with(subject, scorer, rows)).sum() >= FEWEST_ROWS
            and (len(subject) == 1 or scorer.n_components)
        }
        if not has:
            return None
        # Rows look too ordinary by a yardstick that was made from them, and new rows would not.
        folds = np.empty(len(rows), int)
        # Dealt in order of their views, so that no fold takes all the rows of a rare pair.
        folds[np.lexsort(list(has.values()))] = np.arange(len(rows)) % _FOLDS
        parts: dict[Subject, list[Array]] = {subject: [] for subject in has}
        count = ceil(n_measured(scorer) / _FOLDS)
        for inside in (folds == fold for fold in range(_FOLDS)):
            yardstick = Yardstick.of(scorer, rows.take(~inside), has)
            positions = {subject: np.flatnonzero(has[subject][inside])[:count] for subject in has}
            for subject, values in yardstick.measure(scorer, rows.take(inside), positions).items():
                parts[subject].append(values)
        usual = {subject: np.vstack(own) for subject, own in parts.items()}
        return cls(Yardstick.of(scorer, rows, has), usual)

    def measuring(self, scorer: Scorer) -> Measuring:
        return Measuring(self.yardstick, scorer)

    def judge(self, measured: Measured) -> tuple[list[str], bool]:
        """A batch's faults, and whether all of it could be judged."""
        batch = {subject: values for subject, (_, values) in measured.items()}
        return self.faults(batch), self._covers(batch)

    def faults(self, batch: Mapping[Subject, Array]) -> list[str]:
        found = []
        for subject, usual in self.usual.items():
            judge = _size_fault if len(subject) == 1 else _pairing_fault
            if len(batch[subject]) and (fault := judge(batch[subject], usual)):
                found.append(fault.format(" and ".join(map(repr, subject))))
        return found

    def _covers(self, batch: Mapping[Subject, Array]) -> bool:
        """Whether each of the batch's views can be judged alone and, if it is paired, in a pair."""
        given = [subject for subject, values in batch.items() if len(values)]
        needed = {(view, len(subject)) for subject in given for view in subject}
        judged = {(view, len(own)) for own in given if own in self.usual for view in own}
        return bool(given) and needed == judged


def _without_wild_rows(batch: Array, usual: Array) -> tuple[Array, Array]:
    """They must neither blind the rule nor, if sound rows have as many, condemn a batch."""
    cap = 5 * np.quantile(usual[:, 2], BULK, method="lower") + 4 * np.median(usual[:, 2])
    if not cap > 0:
        return batch, usual
    wild, usually_wild = batch[:, 2] > cap, usual[:, 2] > cap
    share = (usually_wild.sum() + 1) / len(usual)
    if usually_wild.any() and wild.sum() <= stats.binom.isf(CHANCE, len(batch), share):
        batch = batch[~wild]
    return batch * (cap / np.maximum(batch[:, 2:], cap)), usual[~usually_wild]


def _pairing_fault(batch: Array, usual: Array) -> str | None:
    """A clause with {} for the views' names, as `_size_fault` gives too."""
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
    freedom = 1 / (1 / shown + _DOUBT / len(usual))
    noise = stats.f.isf(CHANCE, len(batch) * freedom, len(usual) * freedom)
    if ratio > max(_DISAGREEMENT, noise):
        return f"the mean squared difference between {{}} is {ratio:.3g} times the usual"

    # Where the views agree only weakly, even unrelated rows stay under twice the usual difference.
    agreement, usual_agreement = product / square, usual_product / usual_square
    spread = np.std(usual[:, 1] - usual_agreement * usual[:, 2]) / usual_square
    error = spread * np.sqrt(1 / len(batch) + 1 / len(usual))
    lost = usual_agreement - agreement
    unrelated_ratio = usual_square / max(usual_square - usual_product, 1e-6 * usual_square)
    if (
        lost > max(0.6 * usual_agreement, stats.t.isf(CHANCE, len(usual) - 1) * error)
        and ratio > 1 + (unrelated_ratio - 1) / 4
    ):
        return f"{{}} agree at {agreement:.2f}, against the usual {usual_agreement:.2f}"
    return None


def _size_fault(batch: Array, usual: Array) -> str | None:
    for name, own, sound in zip(_SIZES, batch.T, usual.T, strict=True):
        median, usual_median = np.median(own), np.median(sound)
        if not usual_median > 0:
            continue
        ratio = median / usual_median
        for tail, factor in _SIZE_LIMITS:
            beyond = sound >= median if ratio > 1 else sound <= median
            unusual = beyond.mean() <= tail and not 1 / factor <= ratio <= factor
            if unusual and (_differ(own, sound) or not 0.1 < ratio < 10):
                return f"the rows' {name} in {{}} is {ratio:.3g} times the usual"
    return None


def _differ(batch: Array, usual: Array) -> bool:
    return bool(stats.mannwhitneyu(batch, usual, method="asymptotic").pvalue < 10 * CHANCE)
