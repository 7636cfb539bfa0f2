"""Seeded samples of rows, which chunking and row order cannot change."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mvdist.data.block import Block, concatenate
from mvdist.data.hashing import Keys, hash_names, lowest_distinct, scramble
from mvdist.records import storable

_SAMPLES = 2


@storable("sample")
@dataclass(frozen=True)
class Sample:
    """Rows in rising order of `ranks`, so that every prefix is a uniform sample too."""

    rows: Block
    ranks: Keys


@storable("row_sample")
@dataclass(frozen=True)
class RowSample:
    """Of the rows that have all the views in `widths`, the `size` whose ids hash lowest.

    Of any other view, they keep only the presence and digest, which decide their fold.
    """

    widths: Mapping[str, int]
    size: int
    seed: int
    # As stored, for rows that may be sparse. By default they count as dense float64.
    row_bytes: float | None = None

    @property
    def summary_bytes(self) -> int:
        return int(self.size * (self.row_bytes or 8 * sum(self.widths.values())))

    @property
    def scratch_bytes(self) -> int:
        return self.summary_bytes

    def summarise(self, block: Block) -> Sample:
        eligible = np.flatnonzero(np.all([block.present[view] for view in self.widths], axis=0))
        ranks = scramble(hash_names(block.ids[eligible]), self.seed, _SAMPLES)
        order = np.argsort(ranks, kind="stable")[: self.size]
        rows = block.take(eligible[order]).with_digests()
        values = {view: rows.values[view] for view in self.widths}
        return Sample(replace(rows, values=values), ranks[order])

    def merge(self, first: Sample, second: Sample) -> Sample:
        rows = concatenate([first.rows, second.rows])
        ranks = np.concatenate([first.ranks, second.ranks])
        order = np.argsort(ranks, kind="stable")[: self.size]
        return Sample(rows.take(order), ranks[order])


@storable("distinct_rows")
@dataclass(frozen=True)
class DistinctRows:
    """Hashes of up to `limit` complete rows that differ in `views`, to count them that far."""

    limit: int
    views: tuple[str, ...]
    scratch_bytes: int = 0

    @property
    def summary_bytes(self) -> int:
        return 8 * self.limit

    def summarise(self, block: Block) -> Keys:
        return lowest_distinct(block.content_keys(self.views)[block.is_complete()], self.limit)

    def merge(self, first: Keys, second: Keys) -> Keys:
        return lowest_distinct(np.r_[first, second], self.limit)
