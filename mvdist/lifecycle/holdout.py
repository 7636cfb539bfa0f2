"""The share of the rows that no version is trained on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.data.base import Corpus, Part
from mvdist.data.block import Block, Mask
from mvdist.data.hashing import scramble
from mvdist.records import storable

_HOLDOUT = 101


@storable("holdout")
@dataclass(frozen=True)
class Holdout:
    """Which rows are held out: a `share` of them, but none whose fold key is `exempt`.

    It is decided as folds are, so groups and repeats stay together. No seed enters, and a smaller
    share is a subset of a larger one.
    """

    share: float
    exempt: tuple[int, ...] = ()

    @classmethod
    def of_version(cls, record: Mapping[str, Any]) -> "Holdout":
        """The one that a registry's version was fitted with."""
        return cls(record["holdout"], tuple(int(key, 16) for key in record.get("giant_groups", ())))

    def as_record(self) -> dict[str, Any]:
        return {"holdout": self.share, "giant_groups": [f"{key:016x}" for key in self.exempt]}

    def holds(self, block: Block) -> Mask:
        """Which rows of a block, which has every view, are held out."""
        keys = block.fold_keys()
        drawn = scramble(keys, 0, _HOLDOUT) < np.uint64(self.share * 2**64)
        return drawn & ~np.isin(keys, np.array(self.exempt, np.uint64))


class TrainingRows(Corpus):
    """A corpus without its held-out rows or, if `inverted`, with them alone.

    `tally` has, for each of the corpus's blocks, its rows and how many of them are held out.
    """

    def __init__(
        self, whole: Corpus, holdout: Holdout, tally: NDArray[np.int64], inverted: bool = False
    ) -> None:
        self.whole, self.holdout, self.tally, self.inverted = whole, holdout, tally, inverted
        self.views, self.pairing_error = whole.views, whole.pairing_error
        self.n_rows = self._n_kept(tally)
        self.n_blocks, self.block_bytes = whole.n_blocks, whole.block_bytes
        self.text_ids = whole.text_ids
        self.has_labels, self.has_groups = whole.has_labels, whole.has_groups

    def origin(self) -> dict[str, Any] | None:
        return self.whole.origin()

    def first_rows(self, count: int) -> Block:
        """Of the whole corpus. They only show what kind of values the views have."""
        return self.whole.first_rows(count)

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        parts = self.whole.split(list(self.views), blocks_per_part)
        return [
            replace(
                part,
                read=_Reader(part.read, self.holdout, self.inverted, tuple(views)),
                n_rows=n_rows,
            )
            for part, tally in zip(parts, self._tallies(parts), strict=True)
            if (n_rows := self._n_kept(tally))
        ]

    def of_pieces(self, pieces: Sequence[Corpus]) -> list["TrainingRows"]:
        """The same for corpora that, one after another, make up the whole."""
        tallies = zip(pieces, self._tallies(pieces), strict=True)
        return [TrainingRows(piece, self.holdout, tally) for piece, tally in tallies]

    def _n_kept(self, tally: NDArray[np.int64]) -> int:
        n_rows, n_held_out = map(int, tally.sum(axis=0))
        return n_held_out if self.inverted else n_rows - n_held_out

    def _tallies(self, runs: Sequence[Part | Corpus]) -> list[NDArray[np.int64]]:
        ends = np.cumsum([run.n_rows for run in runs])
        return np.split(self.tally, np.searchsorted(self.tally[:, 0].cumsum(), ends, "right"))[:-1]


@dataclass(frozen=True)
class _Reader:
    read: Any
    holdout: Holdout
    inverted: bool
    views: tuple[str, ...]

    def __call__(self, inputs: Mapping[str, Any]) -> Iterator[Block]:
        for block in self.read(inputs):
            kept = self.holdout.holds(block) == self.inverted
            if kept.any():
                yield replace(
                    block,
                    values={view: block.values[view] for view in self.views},
                    present={view: block.present[view] for view in self.views},
                    digests={v: own for v, own in block.digests.items() if v in self.views},
                ).take(kept)
