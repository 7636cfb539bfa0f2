"""Find faults in a batch by how often a classifier agrees with its labels, and view with view.

A sound batch may be all of one hard class, so each row is compared with the rate of its own class.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from mvdist.data.block import Block
from mvdist.features.maps import Projection
from mvdist.lifecycle.gate.profile import FALSE_ALARM_RATE, Profile
from mvdist.lifecycle.gate.row_measures import ViewSet
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.model.decider import Decider
from mvdist.model.scores import Scorer
from mvdist.records import storable
from mvdist.reductions.classes import class_codes
from mvdist.reductions.combined import After, Together

# The key of the table of labels against predictions.
_LABELS: ViewSet = ()
# The share of the usual lead over unrelated rows whose loss is a fault, and the least such loss.
_LOST, _LEAST_LOSS = 0.5, 0.1

# For the labels and each pair of views, (classes, classes): the first's class against the second's.
Tables = dict[ViewSet, NDArray[np.intp]]


@dataclass(frozen=True)
class CountAgreement:
    """The reduction that counts labels against predictions, and view against view.

    It counts nothing unless the classifier `knows_labels`, so that its classes are the corpus's.
    """

    decider: Decider
    knows_labels: bool
    scratch_bytes: int = 64 * 2**20

    @property
    def summary_bytes(self) -> int:
        return 8 * (len(self.decider.classes) * len(self.decider.views)) ** 2

    def summarise(self, block: Block) -> Tables:
        count = len(self.decider.classes)
        tables: Tables = {}
        if not self.knows_labels:
            return tables
        alone = {view: self.decider.only(view).codes(block) for view in self.decider.views}
        pairs: dict[ViewSet, Any] = {
            pair: (alone[pair[0]], alone[pair[1]]) for pair in combinations(alone, 2)
        }
        labelled = class_codes(self.decider.classes, block), self.decider.codes(block)
        for view_set, (first, second) in {_LABELS: labelled, **pairs}.items():
            cells = (first * count + second)[(first >= 0) & (second >= 0)]
            tables[view_set] = np.bincount(cells, minlength=count**2).reshape(count, -1)
        return tables

    def merge(self, first: Tables, second: Tables) -> Tables:
        return {view_set: table + second[view_set] for view_set, table in first.items()}


@storable("class_profile")
@dataclass(frozen=True)
class ClassProfile:
    """What usual rows look like under one classifier.

    Attributes
    ----------
    sizes : the profile of the rows' lengths and distances from the mean
    usual : the held-out rows' tables of agreement, where those have enough rows
    """

    sizes: Profile
    usual: Tables

    @classmethod
    def of(cls, agreement: CountAgreement, rows: Block) -> "ClassProfile | None":
        """Return the profile of these held-out rows, or None if no view has enough of them."""
        ordered = agreement.decider.in_order(rows)
        widths = {view: values.shape[1] for view, values in ordered.values.items()}
        if not (sizes := Profile.of(_without_scores(widths), ordered)):
            return None
        tables = agreement.summarise(rows)
        return cls(
            sizes, {key: table for key, table in tables.items() if table.sum() >= FEWEST_ROWS}
        )

    def measuring(self, agreement: CountAgreement, widths: dict[str, int]) -> Together:
        """Return the reduction whose summary of a batch `find_faults` takes."""
        sizes = self.sizes.measuring(_without_scores(widths))
        return Together({"sizes": After(sizes, agreement.decider.in_order), "tables": agreement})

    def find_faults(self, batch: dict[str, Any]) -> tuple[list[str], bool]:
        """Return a clause on each fault of a batch, and whether all its views could be judged."""
        faults, covered = self.sizes.find_faults(
            {views: sizes for views, sizes in batch["sizes"].items() if len(views) == 1}
        )
        for view_set, usual in self.usual.items():
            if rates := _lost_agreement(batch["tables"][view_set], usual):
                who = " and ".join(map(repr, view_set)) or "the labels and the predictions"
                faults.append("{} agree on {:.0%} of the rows, not {:.0%}".format(who, *rates))
        return faults, covered


def _without_scores(widths: dict[str, int]) -> Scorer:
    """Return a scorer with no components, under which a `Profile` has only the rows' sizes."""
    return Scorer({view: Projection(np.zeros(n), np.zeros((n, 0))) for view, n in widths.items()})


def _lost_agreement(batch: NDArray[np.intp], usual: NDArray[np.intp]) -> tuple[float, float] | None:
    """Return a batch's rate of agreement and the expected one, if it is far lower beyond noise."""
    known = usual.sum(axis=1) > 0
    sizes, usual_sizes = batch.sum(axis=1)[known], usual.sum(axis=1)[known]
    if not (n_rows := sizes.sum()):
        return None
    hits, usual_hits = np.diag(batch)[known].sum(), np.diag(usual)[known]
    # Drawn towards a half, because a few held-out rows that all agree prove little.
    rates = (usual_hits + 1) / (usual_sizes + 2)
    expected, unrelated = sizes @ rates, sizes @ (usual.sum(axis=0) / usual.sum())[known]
    variance = np.sum(rates * (1 - rates) * sizes * (1 + sizes / usual_sizes))
    least = max(_LOST * (expected - unrelated), _LEAST_LOSS * n_rows)
    beyond_noise = expected - hits - 0.5 > stats.norm.isf(FALSE_ALARM_RATE) * np.sqrt(variance)
    return (hits / n_rows, expected / n_rows) if expected - hits > least and beyond_noise else None
