"""The best few rows of each group, which chunking and row order cannot change."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvdist.data.block import Block, concatenate
from mvdist.data.hashing import Keys, hash_names, scramble
from mvdist.linalg.covariance import Array
from mvdist.records import storable

Codes = NDArray[np.intp]

_TIES = 11


@storable("top")
@dataclass(frozen=True)
class Top:
    """Rows by group, and within it by rising cost and then `ranks`, the hashes of their ids."""

    rows: Block
    groups: Codes
    costs: Array
    ranks: Keys


@storable("top_rows")
@dataclass(frozen=True)
class TopRows:
    """For each group g, the `quotas[g]` rows of lowest cost. Equal costs give a seeded sample.

    `rank` gives each row of a block its group, or -1 for none, and its cost. `keep` turns a block's
    winners, row for row, into what is merged, which takes `row_bytes` a row.
    """

    rank: Callable[[Block], tuple[Codes, Array]]
    keep: Callable[[Block], Block]
    quotas: tuple[int, ...]
    seed: int
    row_bytes: float
    scratch_bytes: int = 64 * 2**20

    @property
    def summary_bytes(self) -> int:
        return int(sum(self.quotas) * self.row_bytes)

    def summarise(self, block: Block) -> Top:
        groups, costs = self.rank(block)
        ranks = scramble(hash_names(block.ids), self.seed, _TIES)
        best = self._best(groups, costs, ranks)
        return Top(self.keep(block.take(best)), groups[best], costs[best], ranks[best])

    def merge(self, first: Top, second: Top) -> Top:
        groups = np.concatenate([first.groups, second.groups])
        costs = np.concatenate([first.costs, second.costs])
        ranks = np.concatenate([first.ranks, second.ranks])
        best = self._best(groups, costs, ranks)
        rows = concatenate([first.rows, second.rows]).take(best)
        return Top(rows, groups[best], costs[best], ranks[best])

    def _best(self, groups: Codes, costs: Array, ranks: Keys) -> Codes:
        rows = np.flatnonzero(groups >= 0)
        rows = rows[np.lexsort((ranks[rows], costs[rows], groups[rows]))]
        places = np.arange(len(rows)) - np.searchsorted(groups[rows], groups[rows])
        return rows[places < np.array(self.quotas)[groups[rows]]]
