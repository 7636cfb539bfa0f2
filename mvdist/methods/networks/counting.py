"""An image network's first pass: which rows it can learn from, and the range of their pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mvdist.arrays import dense
from mvdist.data.block import Block
from mvdist.data.hashing import Keys
from mvdist.records import storable
from mvdist.reductions.samples import Purpose, id_ranks

# For each view, its lowest and its highest pixel.
Ranges = dict[str, tuple[float, float]]


@storable("labelled_count")
@dataclass(frozen=True)
class LabelledRows:
    """How many rows have every view, and the ranks and distinct labels of the labelled ones."""

    n_complete: int
    ranks: Keys
    labels: frozenset[Any]


@storable("labelled_ranks")
@dataclass(frozen=True)
class LabelledRanks:
    """Gives `LabelledRows`, which grow by eight bytes for each labelled row."""

    seed: int
    summary_bytes: int = 2**20
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> LabelledRows:
        complete = block.is_complete()
        labels = np.full(len(block), None) if block.labels is None else block.labels
        used = complete & pd.notna(labels)
        ranks = id_ranks(block.ids[used], self.seed, Purpose.BATCHES)
        return LabelledRows(int(complete.sum()), ranks, frozenset(labels[used]))

    def merge(self, first: LabelledRows, second: LabelledRows) -> LabelledRows:
        ranks, labels = np.concatenate([first.ranks, second.ranks]), first.labels | second.labels
        return LabelledRows(first.n_complete + second.n_complete, ranks, labels)


@storable("extremes")
@dataclass(frozen=True)
class Extremes:
    """Gives the views' `Ranges`, widened to take in 0."""

    summary_bytes: int = 0
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> Ranges:
        ranges = {}
        for view, values in block.values.items():
            present = block.present[view][:, None]
            low, high = (end(dense(values), initial=0, where=present) for end in (np.min, np.max))
            ranges[view] = float(low), float(high)
        return ranges

    def merge(self, first: Ranges, second: Ranges) -> Ranges:
        return {
            view: (min(low, second[view][0]), max(high, second[view][1]))
            for view, (low, high) in first.items()
        }
