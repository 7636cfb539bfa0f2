"""Each segment's summary is made once, and a running total saves merging them all again."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from functools import reduce as fold
from itertools import accumulate
from typing import Any

import dask
from dask.utils import parse_bytes

from mvdist.data.base import Corpus
from mvdist.engine.graph import merged, opaque, task
from mvdist.engine.passes import Reduction, summarising
from mvdist.errors import InputError, warn
from mvdist.storage.location import Location
from mvdist.storage.serialiser import NotStorableError, Packed, unpack
from mvdist.version import __version__


@dataclass(frozen=True)
class Piece:
    """The rows of one segment. `state` names them, and `form` how they are read."""

    state: str
    form: str
    rows: Corpus


@dataclass(frozen=True)
class Entry:
    """One cached summary. It is written in place: a torn file fails its checksum."""

    file: Location
    allowance: float = float("inf")

    def load(self) -> tuple[Any] | None:
        with suppress(OSError, InputError):
            return (unpack(self.file.read(), self.file.name),)
        return None

    def save(self, summary: Any) -> None:
        packed = Packed(summary)
        if packed.n_bytes <= self.allowance:
            try:
                self.file.write(packed.to_bytes(self.file.name))
            except OSError:
                self.file.remove()
                raise

    def is_too_large(self) -> bool:
        with suppress(FileNotFoundError):
            return self.file.size() > self.allowance
        return False

    def offer(self, summary: Any) -> None:
        """For tasks, which have nobody to tell. The total that follows them reports a failure."""
        with suppress(OSError, NotStorableError):
            self.save(summary)


@dataclass
class Summaries:
    """One registry's cache for one corpus, during one run."""

    folder: Location
    n_segments: int
    used: dict[str, Entry] = field(default_factory=dict)

    def entry(self, piece: Piece, views: Sequence[str], reduction: Reduction[Any]) -> Entry:
        return self._entry(piece, _recipe(views, reduction))

    def total(
        self, pieces: Sequence[Piece], views: Sequence[str], reduction: Reduction[Any], title: str
    ) -> tuple[Any, int]:
        """The summary of all the pieces, in order, and how many rows had to be read for it."""
        pieces = [piece for piece in pieces if piece.rows.n_rows]
        recipe, stored = _recipe(views, reduction), set(self.folder.names())
        entries = [self._entry(piece, recipe) for piece in pieces]
        keys = accumulate((own.file.name for own in entries), _hashed, initial="")
        totals = [Entry(self.folder / f"total-{key}") for key in keys]
        self.used |= {own.file.name: own for own in (*entries, totals[-1])}

        known: Sequence[Any] = ()
        n_known = 0
        for count, total in reversed(list(enumerate(totals))):
            if total.file.name in stored and (loaded := total.load()):
                known, n_known = loaded, count
                break
        if n_known == len(pieces):
            return known[0], 0
        rest = list(zip(pieces, entries, strict=True))[n_known:]
        summary, n_read = _summarise(rest, stored, views, reduction, title)
        summary = fold(reduction.merge, (*known, summary))
        try:
            totals[-1].save(summary)
            if known:
                totals[n_known].file.remove()
        except NotStorableError:
            pass
        except OSError as error:
            warn(f"summaries could not be kept, so the next run will read more rows: {error}")
        return summary, n_read

    def sweep(self) -> None:
        """Remove what this run had no use for, or is now past its share of the allowance."""
        for name in self.folder.names():
            if name not in self.used or self.used[name].is_too_large():
                (self.folder / name).remove()

    def _entry(self, piece: Piece, recipe: str) -> Entry:
        # A summary that is larger than its rows saves nothing, so those share a fixed allowance.
        spare = parse_bytes(dask.config.get("mvdist.cache-allowance", "1GB")) / self.n_segments
        allowance = max(spare, piece.rows.n_blocks * piece.rows.block_bytes)
        return Entry(self.folder / f"{piece.state}-{_hashed(piece.form, recipe)}", allowance)


def _summarise(
    wanted: Sequence[tuple[Piece, Entry]],
    stored: set[str],
    views: Sequence[str],
    reduction: Reduction[Any],
    title: str,
) -> tuple[Any, int]:
    unread = [piece.rows for piece, entry in wanted if entry.file.name not in stored]
    with summarising(unread, views, reduction, title) as plan:
        shared, merge, nodes = opaque(reduction), opaque(reduction.merge), []
        for piece, entry in wanted:
            if entry.file.name in stored:
                parts = opaque(piece.rows.split(views, piece.rows.n_blocks))
                nodes.append(task(_recall, opaque(entry), parts, shared, name="recall"))
            else:
                summary = merged(plan.tasks(piece.rows), merge)
                nodes.append(task(_store, opaque(entry), summary, len(piece.rows), name="store"))
        return plan.compute(merged(nodes, opaque(partial(_merge_counted, reduction))))


def _store(entry: Entry, summary: Any, n_rows: int) -> tuple[Any, int]:
    entry.offer(summary)
    return summary, n_rows


def _recall(entry: Entry, parts: Sequence[Any], reduction: Reduction[Any]) -> tuple[Any, int]:
    """An entry that is damaged, or that another run has just removed, is made again."""
    if loaded := entry.load():
        return loaded[0], 0
    blocks = (block for part in parts for block in part.read({}))
    summary = fold(reduction.merge, map(reduction.summarise, blocks))
    return _store(entry, summary, sum(part.n_rows for part in parts))


def _merge_counted(reduction: Reduction[Any], first: Any, second: Any) -> tuple[Any, int]:
    return reduction.merge(first[0], second[0]), first[1] + second[1]


def _recipe(views: Sequence[str], reduction: Reduction[Any]) -> str:
    return Packed((__version__, list(views), reduction)).fingerprint()


def _hashed(first: str, second: str) -> str:
    return hashlib.sha256(f"{first}/{second}".encode()).hexdigest()[:24]
