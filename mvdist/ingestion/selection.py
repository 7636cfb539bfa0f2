"""Chosen rows of a stored corpus: finding them by id, reading them, and dropping them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Mask
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block, concatenate
from mvdist.data.hashing import Keys, hash_names
from mvdist.data.pairing import TEXT_DTYPE
from mvdist.data.store.chunks import write_chunk
from mvdist.data.store.manifest import Dropped, Segment
from mvdist.data.store.segment_reader import SegmentReader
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
    wanted = _WantedIds(ids)
    picks, places = [], [np.empty(0, np.intp)]
    for segment in filter(wanted.may_be_in, segments):
        reader = SegmentReader(root, segment)
        for block in range(segment.n_blocks):
            if segment.text_ids and not _share_a_key(wanted.hashes, reader.id_hashes(block)):
                continue
            found = wanted.places_of(pd.Index(reader.ids(block)))
            rows = np.flatnonzero((found >= 0) & reader.live(block))
            if len(rows):
                picks.append(_Pick(segment, block, rows))
                places.append(found[rows])
    return Selection(root, views, picks), np.concatenate(places)


class _WantedIds:
    """Ids to look for. Each form of them is made once, and so is each index's hash table."""

    def __init__(self, ids: pd.Index) -> None:
        self.ids = ids

    @cached_property
    def as_text(self) -> pd.Index:
        return self.ids.astype(TEXT_DTYPE)

    @cached_property
    def hashes(self) -> Keys:
        return np.sort(hash_names(self.as_text.to_numpy(object)))

    @cached_property
    def lowest_and_highest(self) -> tuple[Any, Any]:
        return self.ids.min(), self.ids.max()

    def may_be_in(self, segment: Segment) -> bool:
        if not len(self.ids):
            return False
        # Numbers and text are ordered differently.
        if segment.id_range is None or segment.text_ids == (self.ids.dtype.kind == "i"):
            return True
        lowest, highest = self.lowest_and_highest
        return bool(lowest <= segment.id_range[1] and segment.id_range[0] <= highest)

    def places_of(self, stored: pd.Index) -> NDArray[np.intp]:
        """For each stored id its position among these, or -1."""
        if stored.dtype.kind == self.ids.dtype.kind == "i":
            return np.asarray(self.ids.get_indexer(stored))
        return np.asarray(self.as_text.get_indexer(stored.astype(TEXT_DTYPE)))


def _share_a_key(first: Keys, second: Keys) -> bool:
    """Whether two sorted arrays, neither of them empty, have a key in common."""
    fewer, more = sorted((first, second), key=len)
    return bool((more[np.searchsorted(more, fewer) % len(more)] == fewer).any())


def with_dropped_rows(staging: Staging, segment: Segment, positions: NDArray[np.int64]) -> Segment:
    """Return the segment with these sorted positions as its dropped rows."""
    file = f"dropped/{staging.new_name('dropped')}"
    per_block = np.bincount(positions // segment.block_rows, minlength=segment.n_blocks).tolist()
    checksum = write_chunk(staging.root / file, positions)
    return replace(segment, dropped=Dropped(file, checksum, per_block))


def _drop(rows: Selection, segment: Segment, staging: Staging) -> Segment:
    positions = np.concatenate([pick.block * segment.block_rows + pick.rows for pick in rows.picks])
    positions = np.union1d(SegmentReader(rows.root, segment).dropped, positions).astype(np.int64)
    patterns = Counter(segment.patterns) - count_patterns(rows.facts.present)
    return with_dropped_rows(staging, replace(segment, patterns=dict(patterns)), positions)
