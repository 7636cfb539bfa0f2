"""The rows that have every view, and a seeded order of those of them that have a label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.block import Block
from mvdist.data.hashing import Keys
from mvdist.records import storable
from mvdist.reductions.samples import Purpose, id_ranks


def row_ranks(block: Block, seed: int) -> Keys:
    return id_ranks(block.ids, seed, Purpose.BATCHES)


def rows_ranked(block: Block, ranks: Keys, seed: int) -> Block:
    return block.take(np.isin(row_ranks(block, seed), ranks) & block.is_complete())


@storable("labelled_count")
@dataclass(frozen=True)
class Labelled:
    n_complete: int
    ranks: Keys
    labels: frozenset[Any]


@storable("labelled_ranks")
@dataclass(frozen=True)
class LabelledRanks:
    """It grows by eight bytes for each labelled row."""

    seed: int
    summary_bytes: int = 2**20
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> Labelled:
        complete = block.is_complete()
        labels = np.full(len(block), None) if block.labels is None else block.labels
        used = complete & pd.notna(labels)
        ranks = row_ranks(block, self.seed)[used]
        return Labelled(int(complete.sum()), ranks, frozenset(labels[used]))

    def merge(self, first: Labelled, second: Labelled) -> Labelled:
        ranks = np.concatenate([first.ranks, second.ranks])
        return Labelled(first.n_complete + second.n_complete, ranks, first.labels | second.labels)
