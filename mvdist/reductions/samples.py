"""Seeded samples of rows, which chunking, row order and retries cannot change.

Each row gets a rank, which is a seeded hash of its id, and a sample is the rows of lowest rank.
`Sampler` does the drawing and merging. Its subclasses say which rows qualify, and how many.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Array, Codes, Mask, Positions
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block, concatenate
from mvdist.data.hashing import Keys, digest_rows, hash_names, lowest_distinct, scramble
from mvdist.records import storable

# A guess that is fixed, because the size of a sample must not follow the rows.
_SPARSE_CELLS = 1000


class Purpose:
    """What ranks are for. Ranks for different purposes are independent, even with one seed."""

    ROWS = 2
    BATCHES = 9
    BY_CLASS = 11
    REVIEW = 12
    MEASURES = 102
    BY_PRESENCE = 103
    # This and every higher number.
    POOLS = 1000


def id_ranks(ids: NDArray[Any], seed: int, purpose: int) -> Keys:
    """Return a seeded random rank for each id, uniform on the 64-bit integers."""
    return scramble(hash_names(ids), seed, purpose)


def is_drawn(ids: NDArray[Any], probability: float | Array, seed: int, purpose: int) -> Mask:
    """Return which ids are drawn, each with this probability or with its entry of it."""
    return id_ranks(ids, seed, purpose) >> np.uint64(11) < probability * 2.0**53


@storable("sample")
@dataclass(frozen=True)
class Sample:
    """Sampled rows, with what chose them.

    Attributes
    ----------
    rows : Block
        In the sampler's order. With one group and no costs that is by rising rank, so that the
        first few rows are a uniform sample too.
    ranks, groups, costs : ndarray of shape (rows,)
        Each row's `id_ranks`, and the group and cost that the sampler gave it.
    """

    rows: Block
    ranks: Keys
    groups: Codes
    costs: Array


class Sampler(ABC):
    """Base of the reductions that give a `Sample`: each group's rows of lowest cost, then rank.

    A subclass has a `seed`, a `purpose` and `summary_bytes`, and defines `classify` and `quota`.
    """

    seed: int
    purpose: int

    @abstractmethod
    def classify(self, block: Block) -> tuple[Codes, Array | float]:
        """Return each row's group, or -1 if it does not qualify, and each row's cost."""

    @abstractmethod
    def quota(self, groups: Codes) -> Codes | float:
        """Return the most rows that each of these groups may give."""

    def prepare(self, rows: Block) -> Block:
        """Return what the sample keeps of the rows chosen from one block, row for row."""
        return rows

    def choose(self, ranks: Keys, groups: Codes, costs: Array) -> Positions:
        """Return the positions of the rows to keep, by group, then cost, then rank."""
        order, places = _places_in_groups(ranks, groups, costs)
        return order[places < self.quota(groups[order])]

    @property
    def scratch_bytes(self) -> int:
        return self.summary_bytes  # type: ignore[attr-defined]

    def summarise(self, block: Block) -> Sample:
        groups, costs = self.classify(block)
        eligible = np.flatnonzero(groups >= 0)
        ranks = id_ranks(block.ids[eligible], self.seed, self.purpose)
        groups, costs = groups[eligible], np.broadcast_to(costs, len(block))[eligible]
        chosen = self.choose(ranks, groups, costs)
        rows = self.prepare(block.take(eligible[chosen]))
        return Sample(rows, ranks[chosen], groups[chosen], costs[chosen])

    def merge(self, first: Sample, second: Sample) -> Sample:
        return self.joined([first, second])

    def joined(self, samples: Sequence[Sample]) -> Sample:
        """Return the sample of all the rows that these samples were drawn from."""
        ranks = np.concatenate([sample.ranks for sample in samples])
        groups = np.concatenate([sample.groups for sample in samples])
        costs = np.concatenate([sample.costs for sample in samples])
        chosen = self.choose(ranks, groups, costs)
        rows = concatenate([sample.rows for sample in samples]).take(chosen)
        return Sample(rows, ranks[chosen], groups[chosen], costs[chosen])


def _places_in_groups(ranks: Keys, groups: Codes, costs: Array) -> tuple[Positions, Codes]:
    """Return the order by group, cost and rank, and in that order each row's place in its group."""
    # Ranks never tie, so they can take the unstable sort, which is several times faster.
    order = np.argsort(ranks)
    order = order[np.lexsort((costs[order], groups[order]))]
    return order, np.arange(len(order)) - np.searchsorted(groups[order], groups[order])


@storable("row_sample")
@dataclass(frozen=True)
class RowSample(Sampler):
    """A uniform sample of `size` of the rows that have all the views in `widths`.

    Of any other view, the rows keep only the presence and digest, which decide their fold.
    `row_bytes` is a row's size as stored, for sparse rows. By default rows count as dense float64.
    """

    widths: Mapping[str, int]
    size: int
    seed: int
    row_bytes: float | None = None
    purpose: int = Purpose.ROWS

    @property
    def summary_bytes(self) -> int:
        return int(self.size * (self.row_bytes or 8 * sum(self.widths.values())))

    def classify(self, block: Block) -> tuple[Codes, float]:
        return np.where(np.all([block.present[view] for view in self.widths], axis=0), 0, -1), 0.0

    def quota(self, groups: Codes) -> int:
        return self.size

    def prepare(self, rows: Block) -> Block:
        rows = rows.with_digests()
        return replace(rows, values={view: rows.values[view] for view in self.widths})


@storable("sample_by_presence")
@dataclass(frozen=True)
class SampleByPresence(Sampler):
    """`size` rows, shared equally among the combinations of views and labelling that rows have.

    So every view, every pair of views and the labelled rows are represented, however few. The rows
    come by rising rank, and each has about `row_cells` numbers.
    """

    size: int
    row_cells: int
    seed = 0
    purpose = Purpose.BY_PRESENCE

    @property
    def summary_bytes(self) -> int:
        return 8 * self.size * self.row_cells

    def classify(self, block: Block) -> tuple[Codes, float]:
        labelled = np.zeros(len(block), bool) if block.labels is None else pd.notna(block.labels)
        flags = np.column_stack([labelled, *(block.present[v] for v in sorted(block.present))])
        # A hash, because there may be more views than an integer has bits.
        return (digest_rows(flags.astype(np.float32)) >> np.uint64(1)).astype(np.intp), 0.0

    def quota(self, groups: Codes) -> int:
        return self.size

    def prepare(self, rows: Block) -> Block:
        return rows.with_digests()

    def choose(self, ranks: Keys, groups: Codes, costs: Array) -> Positions:
        order, places = _places_in_groups(ranks, groups, costs)
        # The combinations take turns, each giving its row of lowest rank.
        chosen = order[np.lexsort((ranks[order], places))[: self.quota(groups)]]
        return chosen[np.argsort(ranks[chosen])]


def row_cells(views: Mapping[str, ViewSpec]) -> int:
    """Return about how many numbers a row of these views stores."""
    return sum(
        min(spec.width, _SPARSE_CELLS) if spec.sparse else spec.width for spec in views.values()
    )


@storable("top_rows")
@dataclass(frozen=True)
class TopRows(Sampler):
    """For each group g, the `quotas[g]` rows of lowest cost. Equal costs give a seeded sample.

    `classifier` gives each row of a block its group, or -1 for none, and its cost. `keep` turns a
    block's chosen rows, row for row, into what is merged, which takes `row_bytes` a row.
    """

    classifier: Callable[[Block], tuple[Codes, Array | float]]
    keep: Callable[[Block], Block]
    quotas: tuple[int, ...]
    seed: int
    row_bytes: float
    purpose = Purpose.BY_CLASS

    @property
    def summary_bytes(self) -> int:
        return int(sum(self.quotas) * self.row_bytes)

    @property
    def scratch_bytes(self) -> int:
        return 64 * 2**20

    def classify(self, block: Block) -> tuple[Codes, Array | float]:
        return self.classifier(block)

    def quota(self, groups: Codes) -> Codes:
        return np.array(self.quotas)[groups]

    def prepare(self, rows: Block) -> Block:
        return self.keep(rows)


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
