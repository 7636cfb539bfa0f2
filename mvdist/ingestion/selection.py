"""Chosen rows of a stored corpus: finding them by id, reading them, and dropping them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.corpus.base import ViewSpec
from mvdist.corpus.block import Block, Mask, concatenate
from mvdist.corpus.chunks import write_chunk
from mvdist.corpus.manifest import Dropped, Segment
from mvdist.corpus.pairing import TEXT_DTYPE, alike
from mvdist.corpus.segment_reader import SegmentReader
from mvdist.ingestion.segment_writer import Staging, count_patterns
from mvdist.storage.location import Location


@dataclass(frozen=True)
class _Pick:
    segment: Segment
    block: int
    rows: NDArray[np.intp]


@dataclass(frozen=True)
class Selection:
    """Stored rows, in the order in which they are stored."""

    root: Location
    views: Mapping[str, ViewSpec]
    picks: Sequence[_Pick]

    @classmethod
    def of(
        cls, root: Location, views: Mapping[str, ViewSpec], segments: Sequence[Segment]
    ) -> "Selection":
        """Every live row of these segments."""
        readers = (SegmentReader(root, segment) for segment in segments)
        picks = [
            _Pick(reader.segment, block, np.flatnonzero(reader.live(block)))
            for reader in readers
            for block in range(reader.segment.n_blocks)
        ]
        return cls(root, views, [pick for pick in picks if len(pick.rows)])

    def __len__(self) -> int:
        return sum(len(pick.rows) for pick in self.picks)

    def where(self, keep: Mask) -> "Selection":
        masks = np.split(keep, np.cumsum([len(pick.rows) for pick in self.picks], dtype=int))
        kept = zip(self.picks, masks, strict=False)
        picks = [replace(pick, rows=pick.rows[mask]) for pick, mask in kept if mask.any()]
        return replace(self, picks=picks)

    @cached_property
    def facts(self) -> Block:
        """Everything about the rows but their values."""
        return concatenate(list(self.blocks(list(self.views), values=False)))

    def blocks(self, views: Sequence[str], values: bool = True) -> Iterator[Block]:
        specs = {view: self.views[view] for view in views}
        for reader, pick in self._readers():
            yield reader.read(pick.block, specs, values=values).take(pick.rows)

    def _readers(self) -> Iterator[tuple[SegmentReader, _Pick]]:
        for segment, picks in groupby(self.picks, key=lambda pick: pick.segment):
            reader = SegmentReader(self.root, segment)
            yield from ((reader, pick) for pick in picks)

    def dropped_from(self, segments: Sequence[Segment], staging: Staging) -> list[Segment]:
        """The segments without these rows. Those that have no row left are left out."""
        changed = {}
        for segment, run in groupby(self.picks, key=lambda pick: pick.segment):
            changed[segment.name] = _drop(replace(self, picks=list(run)), segment, staging)
        remaining = (changed.get(segment.name, segment) for segment in segments)
        return [segment for segment in remaining if segment.patterns]


def find_ids(
    root: Location, views: Mapping[str, ViewSpec], segments: Sequence[Segment], ids: pd.Index
) -> tuple[Selection, NDArray[np.intp]]:
    """The live rows that have one of these unique ids, and which of the ids each one has."""
    picks, places = [], [np.empty(0, np.intp)]
    for segment in segments:
        reader = SegmentReader(root, segment)
        # The same index object serves every block, and so does its hash table.
        wanted = ids.astype(TEXT_DTYPE) if segment.text_ids else ids
        for block in range(segment.n_blocks):
            found = wanted.get_indexer(alike(pd.Index(reader.ids(block)), wanted)[0])
            rows = np.flatnonzero((found >= 0) & reader.live(block))
            if len(rows):
                picks.append(_Pick(segment, block, rows))
                places.append(found[rows])
    return Selection(root, views, picks), np.concatenate(places)


def _drop(rows: Selection, segment: Segment, staging: Staging) -> Segment:
    positions = np.concatenate([own.block * segment.block_rows + own.rows for own in rows.picks])
    positions = np.union1d(SegmentReader(rows.root, segment).dropped, positions).astype(np.int64)
    file = f"dropped/{staging.new_name('dropped')}"
    per_block = np.bincount(positions // segment.block_rows, minlength=segment.n_blocks).tolist()
    return replace(
        segment,
        patterns=dict(Counter(segment.patterns) - count_patterns(rows.facts.present)),
        dropped=Dropped(file, write_chunk(rows.root / file, positions), per_block),
    )
