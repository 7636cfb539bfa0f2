"""Counts of rows that are copies of one another, and so are not independent."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvdist.data.block import Block
from mvdist.data.hashing import Keys

_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Repeats:
    """The distinct rows: their `keys` in rising order, their views' `digests`, and `counts`."""

    keys: Keys
    digests: Keys
    counts: NDArray[np.int64]

    @property
    def share_copied(self) -> float:
        """The share of the rows that only copy another.

        Rows of a few whole numbers also agree by chance, but then each view has rows that agree in
        it alone, beyond its commonest, which may be a filler. Those are no copies.
        """
        by_view = (np.sort(np.unique(view, return_counts=True)[1])[:-1] for view in self.digests.T)
        identifies = any(len(ties) and len(ties) >= _NEARLY_ALL * ties.sum() for ties in by_view)
        return float(1 - len(self.keys) / self.counts.sum()) if identifies and len(self.keys) else 0


@dataclass(frozen=True)
class CountRepeats:
    """The `Repeats` of the `limit` different complete rows whose `views` hash lowest."""

    views: tuple[str, ...]
    limit: int = 20_000
    scratch_bytes: int = 0

    @property
    def summary_bytes(self) -> int:
        return 8 * self.limit * (2 + len(self.views))

    def summarise(self, block: Block) -> Repeats:
        digests = np.column_stack([block.digest(view) for view in self.views])[block.is_complete()]
        return self._lowest(digests, np.ones(len(digests), np.int64))

    def merge(self, first: Repeats, second: Repeats) -> Repeats:
        digests = np.vstack([first.digests, second.digests])
        return self._lowest(digests, np.concatenate([first.counts, second.counts]))

    def _lowest(self, digests: Keys, counts: NDArray[np.int64]) -> Repeats:
        # Each view has its own multiplier, so that swapping two views' values makes another row.
        weighted = digests * (2 * np.arange(len(self.views), dtype=np.uint64) + np.uint64(1))
        keys, first, position = np.unique(
            weighted.sum(axis=1), return_index=True, return_inverse=True
        )
        totals = np.bincount(position, counts, len(keys)).astype(np.int64)
        return Repeats(keys[: self.limit], digests[first[: self.limit]], totals[: self.limit])
