"""A folder of summaries, so that a pass over a growing corpus reads only its new segments.

Each segment's summary is a file, and so is the running total of all of them. A file's name is a
hash of all that decides its contents: the segment's rows, the views, the release, and the
reduction's stable names, versions and fields.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from functools import reduce as fold
from itertools import accumulate
from operator import add
from typing import Any

import dask
from dask.utils import parse_bytes
from numpy.typing import NDArray

from mvdist.data.base import Corpus, Part
from mvdist.design.near_copies import NearCopies
from mvdist.engine.graph import merged, opaque, task
from mvdist.engine.passes import Reduction, summarising
from mvdist.engine.sources import Pass
from mvdist.errors import InputError, warn
from mvdist.reductions.combined import Together
from mvdist.storage.location import Location
from mvdist.storage.serialiser import NotStorableError, Packed, unpack
from mvdist.version import __version__

# Each segment's rows, in order, under a name that changes whenever those rows do.
SegmentRows = Mapping[str, Corpus]
# A summary, and how many rows had to be read for it.
Counted = tuple[Any, int]


@dataclass(frozen=True)
class CacheEntry:
    """The file of one summary. It is written in place, as a torn file fails its checksum."""

    file: Location
    max_bytes: float = float("inf")

    def load(self) -> tuple[Any] | None:
        """Return the summary in a tuple, or None if the file is absent or cannot be read."""
        with suppress(OSError, InputError):
            return (unpack(self.file.read(), self.file.name),)
        return None

    def save(self, summary: Any) -> None:
        """Write the summary, unless it is larger than `max_bytes`."""
        packed = Packed(summary)
        if packed.n_bytes <= self.max_bytes:
            try:
                self.file.write(packed.to_bytes(self.file.name))
            except OSError:
                self.file.remove()
                raise

    def save_quietly(self, summary: Any) -> None:
        """Save from a task, which cannot warn. Saving the total afterwards reports a failure."""
        with suppress(OSError, NotStorableError):
            self.save(summary)

    def is_too_large(self) -> bool:
        """Return whether the file exists and exceeds `max_bytes`."""
        with suppress(FileNotFoundError):
            return self.file.size() > self.max_bytes
        return False


@dataclass
class SummaryCache:
    """The cache in `folder` for a corpus of `n_segments`, during one retraining run.

    Its methods take a `context`: a storable value with whatever else decides the blocks that a
    segment gives, such as which rows are held out. `ids_of` gives a named segment's ids.
    """

    folder: Location
    n_segments: int
    ids_of: Callable[[str], NDArray[Any]]
    _used: dict[str, CacheEntry] = field(default_factory=dict)

    def summarise(self, segments: SegmentRows, wanted: Pass, context: object) -> Counted:
        """Return the summary of all the segments, and how many rows had to be read for it."""
        segments = {state: rows for state, rows in segments.items() if rows.n_rows}
        entries, on_file = self._entries(segments, wanted, context), set(self.folder.names())
        # totals[n] is the file for the first n segments.
        keys = accumulate((entry.file.name for entry in entries), _hashed, initial="")
        totals = [CacheEntry(self.folder / f"total-{key}") for key in keys]
        self._used |= {entry.file.name: entry for entry in (*entries, totals[-1])}

        earlier: Sequence[Any] = ()
        n_earlier = 0
        for count, total in reversed(list(enumerate(totals))):
            if total.file.name in on_file and (loaded := total.load()):
                earlier, n_earlier = loaded, count
                break
        if n_earlier == len(segments):
            return earlier[0], 0
        rest = list(zip(segments.values(), entries, strict=True))[n_earlier:]
        summary, n_read = _load_or_read(rest, on_file, wanted)
        summary = fold(wanted.reduction.merge, (*earlier, summary))
        try:
            totals[-1].save(summary)
            if earlier:
                totals[n_earlier].file.remove()
        except NotStorableError:
            pass
        except OSError as error:
            warn(f"summaries could not be kept, so the next run will read more rows: {error}")
        return summary, n_read

    def fill_beside(
        self, segments: SegmentRows, to_cache: Pass, context: object, reduction: Reduction[Any]
    ) -> list[Any]:
        """Read the segments once: cache one pass, and return each one's summary by `reduction`."""
        both = Together({"cached": to_cache.reduction, "returned": reduction})
        corpora, entries = list(segments.values()), self._entries(segments, to_cache, context)
        with summarising(corpora, to_cache.views, both, to_cache.title) as plan:
            merge = opaque(both.merge)
            nodes = [
                task(_store_part, opaque(entry), merged(plan.tasks(rows), merge), name="store")
                for rows, entry in zip(corpora, entries, strict=True)
            ]
            return plan.compute(merged(nodes, opaque(add)))

    def remove_unused(self) -> None:
        """Remove the files that this run had no use for, or that now exceed their allowance."""
        for name in self.folder.names():
            if name not in self._used or self._used[name].is_too_large():
                (self.folder / name).remove()

    def _entries(self, segments: SegmentRows, wanted: Pass, context: object) -> list[CacheEntry]:
        tables: list[NearCopies] = []

        # The sets of near copies grow with the corpus, but only its own decide a segment's summary.
        def without_sets(value: Any) -> Any:
            return tables.append(value) if isinstance(value, NearCopies) else value

        decisive = (__version__, context, list(wanted.views), wanted.reduction)
        key = Packed(decisive, without_sets).fingerprint()
        # A summary that is larger than its rows saves nothing, so those share a fixed allowance.
        spare = parse_bytes(dask.config.get("mvdist.cache-allowance", "1GB")) / self.n_segments
        return [
            CacheEntry(
                self.folder / f"{state}-{self._with_sets(key, tables, state)}",
                max(spare, rows.n_blocks * rows.block_bytes),
            )
            for state, rows in segments.items()
        ]

    def _with_sets(self, key: str, tables: Sequence[NearCopies], state: str) -> str:
        """Return the key, joined with the set that each row of a segment is in."""
        names = [table.names_of(self.ids_of(state)) for table in tables]
        return _hashed(key, Packed(names).fingerprint()) if tables else key


def _load_or_read(
    segments: Sequence[tuple[Corpus, CacheEntry]], on_file: set[str], wanted: Pass
) -> Counted:
    """Merge the segments' summaries in one graph, reading and caching those that have no file."""
    unread = [rows for rows, entry in segments if entry.file.name not in on_file]
    views, reduction = wanted.views, wanted.reduction
    with summarising(unread, views, reduction, wanted.title) as plan:
        shared, merge, nodes = opaque(reduction), opaque(reduction.merge), []
        for rows, entry in segments:
            if entry.file.name in on_file:
                parts = opaque(rows.split(views, rows.n_blocks))
                nodes.append(task(_load, opaque(entry), parts, shared, name="recall"))
            else:
                summary = merged(plan.tasks(rows), merge)
                nodes.append(task(_store, opaque(entry), summary, len(rows), name="store"))
        return plan.compute(merged(nodes, opaque(partial(_merge_counted, reduction))))


def _store(entry: CacheEntry, summary: Any, n_rows: int) -> Counted:
    entry.save_quietly(summary)
    return summary, n_rows


def _store_part(entry: CacheEntry, both: dict[str, Any]) -> list[Any]:
    entry.save_quietly(both["cached"])
    return [both["returned"]]


def _load(entry: CacheEntry, parts: Sequence[Part], reduction: Reduction[Any]) -> Counted:
    """Load a summary. If it is damaged, or another run has just removed it, make it again."""
    if loaded := entry.load():
        return loaded[0], 0
    blocks = (block for part in parts for block in part.read({}))
    summary = fold(reduction.merge, map(reduction.summarise, blocks))
    return _store(entry, summary, sum(part.n_rows for part in parts))


def _merge_counted(reduction: Reduction[Any], first: Counted, second: Counted) -> Counted:
    return reduction.merge(first[0], second[0]), first[1] + second[1]


def _hashed(first: str, second: str) -> str:
    return hashlib.sha256(f"{first}/{second}".encode()).hexdigest()[:24]
