"""Seeded samples of rows, which chunking and row order cannot change."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mvdist.corpus.block import Block, concatenate
from mvdist.corpus.hashing import Keys, hash_names, scramble

_SAMPLES = 2


@dataclass(frozen=True)
class Sample:
    """Rows in rising order of `ranks`, so that every prefix is a uniform sample too."""

    rows: Block
    ranks: Keys


@dataclass(frozen=True)
class RowSample:
    """The `size` complete rows whose ids hash lowest."""

    widths: Mapping[str, int]
    size: int
    seed: int

    @property
    def summary_bytes(self) -> int:
        return 8 * self.size * sum(self.widths.values())

    @property
    def scratch_bytes(self) -> int:
        return self.summary_bytes

    def summarise(self, block: Block) -> Sample:
        rows = block.complete()
        return self._lowest(rows, scramble(hash_names(rows.ids), self.seed, _SAMPLES))

    def merge(self, first: Sample, second: Sample) -> Sample:
        rows = concatenate([first.rows, second.rows])
        return self._lowest(rows, np.concatenate([first.ranks, second.ranks]))

    def _lowest(self, rows: Block, ranks: Keys) -> Sample:
        order = np.argsort(ranks, kind="stable")[: self.size]
        return Sample(rows.take(order), ranks[order])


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
        return np.unique(block.complete().content_keys(self.views))[: self.limit]

    def merge(self, first: Keys, second: Keys) -> Keys:
        return np.union1d(first, second)[: self.limit]
