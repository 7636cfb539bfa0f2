"""Judge a batch by how often a classifier agrees with its labels, and its views with each other.

A sound batch may be all of one hard class, so each row is held against the rate of its own class.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from mvdist.data.block import Block
from mvdist.features.maps import Projection
from mvdist.lifecycle.faults import CHANCE, Profile
from mvdist.lifecycle.measures import Subject
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.model.decider import Decider, class_codes
from mvdist.model.scores import Scorer
from mvdist.records import storable
from mvdist.reductions.combined import After, Together

_LABELS: Subject = ()
# The share of the usual lead over unrelated rows whose loss is a fault, and the least such loss.
_LOST, _LEAST_LOSS = 0.5, 0.1

# For the labels and each pair of views, (classes, classes): the first's class against the second's.
Tables = dict[Subject, NDArray[np.intp]]


@dataclass(frozen=True)
class Agreeing:
    """Labels against predictions, if they are `comparable`, and view against view."""

    decider: Decider
    comparable: bool
    scratch_bytes: int = 64 * 2**20

    @property
    def summary_bytes(self) -> int:
        return 8 * (len(self.decider.classes) * len(self.decider.views)) ** 2

    def summarise(self, block: Block) -> Tables:
        count = len(self.decider.classes)
        tables: Tables = {}
        if not self.comparable:
            return tables
        alone = {view: self.decider.only(view).codes(block) for view in self.decider.views}
        pairs: dict[Subject, Any] = {
            pair: (alone[pair[0]], alone[pair[1]]) for pair in combinations(alone, 2)
        }
        labelled = class_codes(self.decider.classes, block), self.decider.codes(block)
        for subject, (first, second) in {_LABELS: labelled, **pairs}.items():
            cells = (first * count + second)[(first >= 0) & (second >= 0)]
            tables[subject] = np.bincount(cells, minlength=count**2).reshape(count, -1)
        return tables

    def merge(self, first: Tables, second: Tables) -> Tables:
        return {subject: table + second[subject] for subject, table in first.items()}


@storable("class_profile")
@dataclass(frozen=True)
class ClassProfile:
    """The sizes of sound rows, and their tables where those have enough of them."""

    sizes: Profile
    usual: Tables

    @classmethod
    def of(cls, agreeing: Agreeing, rows: Block) -> "ClassProfile | None":
        ordered = agreeing.decider.in_order(rows)
        widths = {view: own.shape[1] for view, own in ordered.values.items()}
        if not (sizes := Profile.of(_without_scores(widths), ordered)):
            return None
        tables = agreeing.summarise(rows)
        return cls(sizes, {s: own for s, own in tables.items() if own.sum() >= FEWEST_ROWS})

    def measuring(self, agreeing: Agreeing, widths: dict[str, int]) -> Together:
        sizes = self.sizes.measuring(_without_scores(widths))
        return Together({"sizes": After(sizes, agreeing.decider.in_order), "tables": agreeing})

    def judge(self, batch: dict[str, Any]) -> tuple[list[str], bool]:
        """Its faults, and whether every view that it has could be judged."""
        faults, covered = self.sizes.judge(
            {s: own for s, own in batch["sizes"].items() if not s[1:]}
        )
        for subject, usual in self.usual.items():
            if rates := _fallen(batch["tables"][subject], usual):
                who = " and ".join(map(repr, subject)) or "the labels and the predictions"
                faults.append("{} agree on {:.0%} of the rows, not {:.0%}".format(who, *rates))
        return faults, covered


def _without_scores(widths: dict[str, int]) -> Scorer:
    return Scorer({view: Projection(np.zeros(n), np.zeros((n, 0))) for view, n in widths.items()})


def _fallen(batch: NDArray[np.intp], usual: NDArray[np.intp]) -> tuple[float, float] | None:
    """The batch's rate of agreement and the one to expect, if it is far below beyond noise."""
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
    beyond_noise = expected - hits - 0.5 > stats.norm.isf(CHANCE) * np.sqrt(variance)
    return (hits / n_rows, expected / n_rows) if expected - hits > least and beyond_noise else None
