"""Summaries of the paired rows, which are those that have two views or more."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.data.block import Block
from mvdist.data.hashing import Keys
from mvdist.records import storable
from mvdist.reductions.combined import Wrapper
from mvdist.reductions.folds import COUNTED_KEYS


def count_views(block: Block) -> NDArray[np.intp]:
    """Return how many views each row has."""
    return np.sum(list(block.present.values()), axis=0)


@storable("paired")
@dataclass(frozen=True)
class Paired:
    """The `summary` of the paired rows, with counts of them and of the rows with one view.

    `keys` are enough of the paired rows' fold keys to tell whether few of them are independent.
    """

    summary: Any
    n_paired: int
    n_unpaired: int
    keys: Keys


@storable("on_pairs")
@dataclass(frozen=True)
class OnPairs(Wrapper):
    """Gives `Paired`, whose summary is the inner reduction of the paired rows."""

    def summarise(self, block: Block) -> Paired:
        n_views = count_views(block)
        rows = block.take(n_views > 1)
        keys = np.unique(rows.fold_keys())[:COUNTED_KEYS]
        return Paired(self.inner.summarise(rows), len(rows), int(np.sum(n_views == 1)), keys)

    def merge(self, first: Paired, second: Paired) -> Paired:
        return Paired(
            self.inner.merge(first.summary, second.summary),
            first.n_paired + second.n_paired,
            first.n_unpaired + second.n_unpaired,
            np.union1d(first.keys, second.keys)[:COUNTED_KEYS],
        )
