"""Segments that the gate holds back: list them, accept one, or take it back out."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mvdist.corpus.manifest import Manifest, Segment, readable_manifests
from mvdist.corpus.segment_reader import SegmentReader
from mvdist.corpus.stored import StoredCorpus, open_corpus
from mvdist.corpus.verdicts import Verdicts
from mvdist.errors import InputError, listing
from mvdist.ingestion.change import commit, staged
from mvdist.ingestion.delete import still_stored
from mvdist.ingestion.file_records import with_dropped
from mvdist.ingestion.reconcile import overlay
from mvdist.ingestion.segment_writer import write_segments
from mvdist.ingestion.selection import Selection, find_ids
from mvdist.storage.location import PathLike

_SHOWN_IDS = 3
_SHORT = 8


@dataclass(frozen=True)
class HeldSegment:
    name: str
    n_rows: int
    first_ids: list[str]
    reason: str

    @property
    def short_name(self) -> str:
        return self.name[:_SHORT]

    def __str__(self) -> str:
        rows = f"{self.n_rows:,} rows; ids such as {listing(self.first_ids)}"
        return f"Segment {self.short_name} ({rows}) is held: {self.reason}."


@dataclass(frozen=True)
class Withdrawn:
    """`n_restored` rows were stored before the batch changed them, and are as they were then."""

    corpus: StoredCorpus
    n_deleted: int
    n_restored: int


def held_segments(corpus: PathLike | StoredCorpus) -> list[HeldSegment]:
    """The segments that stay out of training until they are accepted or dropped."""
    corpus = corpus if isinstance(corpus, StoredCorpus) else open_corpus(corpus)
    verdicts = Verdicts.read(corpus.root)
    return [
        HeldSegment(own.name, own.n_live, _first_ids(corpus, own), verdicts.why_held(own.name))
        for own in corpus.manifest.segments
        if own.name in verdicts.held
    ]


def n_superseded(corpus: StoredCorpus, segment: Segment) -> int:
    """How many stored rows its batch changed; all of its rows, if that can no longer be told."""
    with suppress(InputError):
        earlier = _before_the_batch(corpus, segment)
        views = corpus.manifest.views
        ids = pd.Index(Selection.of(corpus.root, views, [segment]).facts.ids)
        return len(find_ids(corpus.root, views, earlier.segments, ids)[0])
    return segment.n_live


def accept_segment(path: PathLike, name: str) -> None:
    """Let the next run train on a held segment, or vouch for one that could not be checked."""
    corpus = open_corpus(path)
    verdicts = Verdicts.read(corpus.root)
    unjudged = corpus.manifest.segment_names - verdicts.passed - verdicts.held
    named = [own for own in unjudged if len(name) >= _SHORT and own.startswith(name)]
    verdicts.record(named[0] if named else _held(corpus, name).name, "passed", "accepted by hand")


def drop_segment(path: PathLike, name: str) -> Withdrawn:
    """Undo a held batch: delete the rows that it added, and restore those that it changed."""
    corpus = open_corpus(path)
    root, before, segment = corpus.root, corpus.manifest, _held(corpus, name)
    ids = pd.Index(Selection.of(root, before.views, [segment]).facts.ids)
    earlier, verdicts = _before_the_batch(corpus, segment), Verdicts.read(root)
    with staged(root, before) as staging:
        old, places = find_ids(root, before.views, earlier.segments, ids)
        segments = [own for own in before.segments if own != segment]
        if len(old):
            restored = overlay(old.facts.ids, [(old, np.arange(len(old)))])
            written = write_segments(staging, restored, before.views).segments
            segments += [replace(own, supersedes=True) for own in written]
            if {pick.segment.name for pick in old.picks} <= verdicts.passed:
                for own in written:
                    staging.files.append(verdicts.file(own.name, "passed"))
                    verdicts.record(own.name, "passed", "restored from segments that had passed")
        batches = still_stored(before.batches, ids.delete(places))
        files = with_dropped(before.files, verdicts.names_of(segment.name))
        after = replace(before, segments=segments, batches=batches, files=files)
        corpus = commit(staging, after, "drop")
    return Withdrawn(corpus, len(ids) - len(old), len(old))


def _held(corpus: StoredCorpus, name: str) -> Segment:
    verdicts = Verdicts.read(corpus.root)
    held = [own for own in corpus.manifest.segments if own.name in verdicts.held]
    named = [own for own in held if name and own.name.startswith(name)]
    if len(named) != 1:
        choices = f"the held ones are {listing(own.name for own in held)}" if held else "none is"
        raise InputError(f"{name!r} does not name one held segment of {corpus.path}; {choices}")
    return named[0]


def _before_the_batch(corpus: StoredCorpus, segment: Segment) -> Manifest:
    """The last version without the segment, unless the batch cannot have changed a stored row."""
    if not segment.supersedes:
        return Manifest()
    history = readable_manifests(corpus.root)
    first = next(
        (index for index, own in enumerate(history) if segment.name in own.segment_names), 0
    )
    if not first or history[first].operation != "ingest":
        raise InputError(
            f"segment {segment.name} completed or replaced stored rows, and the version "
            "with their earlier values is gone; ingest the right values with --replace, or "
            "remove the rows with mvdist delete"
        )
    return history[first - 1]


def _first_ids(corpus: StoredCorpus, segment: Segment) -> list[str]:
    reader = SegmentReader(corpus.root, segment)
    block = next(block for block in range(segment.n_blocks) if segment.live_rows(block))
    return [str(own) for own in reader.ids(block)[reader.live(block)][:_SHOWN_IDS]]
