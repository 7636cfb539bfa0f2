"""Which rows `retrain` holds out, and a corpus of the rows on either side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Mask
from mvdist.data.base import Corpus, Part
from mvdist.data.block import Block
from mvdist.data.hashing import scramble
from mvdist.design.study import StudyDesign
from mvdist.model.estimator import Estimator
from mvdist.model.parameters import number
from mvdist.records import storable

_HOLDOUT = 101
check_share = number("above 0 and at most 0.5", lambda value: 0 < value <= 0.5)


@storable("holdout")
@dataclass(frozen=True)
class Holdout:
    """Which rows are held out: a `share` of them, but none whose fold key is `exempt`.

    It is decided as folds are, so groups, repeats and the `design`'s near copies stay together,
    and a series is held out in stretches. No seed enters, and a smaller share is a subset of a
    larger one.
    """

    share: float
    exempt: tuple[int, ...] = ()
    design: StudyDesign = field(default_factory=StudyDesign)

    @classmethod
    def of_version(cls, record: Mapping[str, Any], model: Estimator) -> "Holdout | None":
        """Return the holdout of a registry's version, or None if it was published by hand."""
        if "holdout" not in record:
            return None
        exempt = tuple(int(key, 16) for key in record.get("giant_groups", ()))
        return cls(record["holdout"], exempt, model.fitted_.design or StudyDesign())

    @property
    def period(self) -> int | None:
        """For a series, the last part of every so many rows is held out."""
        return self.design.stretches.period if self.design.stretches else None

    @property
    def is_independent(self) -> bool:
        """Whether held-out rows stand for new ones. Regressed batches tie them to the others."""
        return not self.design.batches

    def as_record(self) -> dict[str, Any]:
        """Return the entries of a version's record that `of_version` reads."""
        return {"holdout": self.share, "giant_groups": [f"{key:016x}" for key in self.exempt]}

    def is_held_out(self, block: Block, *, inner: bool = False) -> Mask:
        """Which rows of a block, which has every view, are held out.

        With `inner`, those that lie next to the training rows of a series do not count.
        """
        block, stretches = self.design.with_units(block), self.design.stretches
        keys = block.fold_keys()
        drawn = scramble(keys, 0, _HOLDOUT) < np.uint64(self.share * 2**64)
        drawn &= ~np.isin(keys, np.array(self.exempt, np.uint64))
        if not stretches:
            return drawn
        grouped = False if block.groups is None else block.groups != ""
        return np.where(grouped, drawn, stretches.is_held_out(block.ids, self.share, inner=inner))


class TrainingRows(Corpus):
    """The `whole` corpus without its held-out rows or, with `held_out_side`, those rows alone.

    `tally` is (blocks, 2): each block's number of rows, and how many of them are held out.
    """

    def __init__(
        self, whole: Corpus, holdout: Holdout, tally: NDArray[np.int64], held_out_side: bool = False
    ) -> None:
        self.whole, self.holdout, self.tally, self.held_out_side = (
            whole,
            holdout,
            tally,
            held_out_side,
        )
        self.views, self.pairing_error = whole.views, whole.pairing_error
        self.n_rows = self._n_kept(tally)
        self.n_blocks, self.block_bytes = whole.n_blocks, whole.block_bytes
        self.text_ids = whole.text_ids
        self.has_labels, self.has_groups = whole.has_labels, whole.has_groups
        self.design = holdout.design

    def presence_patterns(self) -> set[frozenset[str]]:
        return self.whole.presence_patterns()

    def origin(self) -> dict[str, Any] | None:
        return self.whole.origin()

    def first_rows(self, count: int) -> Block:
        """Return the first rows of the whole corpus, which only show what values the views have."""
        return self.whole.first_rows(count)

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        parts = self.whole.split(list(self.views), blocks_per_part)
        return [
            replace(
                part,
                read=_SideReader(part.read, self.holdout, self.held_out_side, tuple(views)),
                n_rows=n_rows,
            )
            for part, tally in zip(parts, self._tallies(parts), strict=True)
            if (n_rows := self._n_kept(tally))
        ]

    def of_segments(self, segments: Sequence[Corpus]) -> list["TrainingRows"]:
        """Return the training rows of each of these corpora, which in order make up the whole."""
        tallies = zip(segments, self._tallies(segments), strict=True)
        return [TrainingRows(segment, self.holdout, tally) for segment, tally in tallies]

    def _n_kept(self, tally: NDArray[np.int64]) -> int:
        n_rows, n_held_out = map(int, tally.sum(axis=0))
        return n_held_out if self.held_out_side else n_rows - n_held_out

    def _tallies(self, runs: Sequence[Part | Corpus]) -> list[NDArray[np.int64]]:
        ends = np.cumsum([run.n_rows for run in runs])
        return np.split(self.tally, np.searchsorted(self.tally[:, 0].cumsum(), ends, "right"))[:-1]


@dataclass(frozen=True)
class _SideReader:
    """Reads a part's blocks, and keeps these `views` of the rows on one side of the holdout."""

    read: Callable[[Mapping[str, Any]], Iterator[Block]]
    holdout: Holdout
    held_out_side: bool
    views: tuple[str, ...]

    def __call__(self, inputs: Mapping[str, Any]) -> Iterator[Block]:
        for block in self.read(inputs):
            kept = self.holdout.is_held_out(block) == self.held_out_side
            if kept.any():
                yield replace(
                    block,
                    values={view: block.values[view] for view in self.views},
                    present={view: block.present[view] for view in self.views},
                    digests={v: block.digests[v] for v in self.views if v in block.digests},
                ).take(kept)
