"""Rows that the gate holds back: list them, accept them, or take them back out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.store.gate_decisions import ACCEPTED, Verdicts, batch_name, batches_of
from mvdist.data.store.manifest import (
    BatchRef,
    Manifest,
    Segment,
    read_manifest,
    readable_manifests,
)
from mvdist.data.store.segment_reader import SegmentReader
from mvdist.data.store.stored import StoredCorpus, open_corpus
from mvdist.errors import InputError, listing
from mvdist.ingestion.additions import Additions, added_after
from mvdist.ingestion.change import commit, staged
from mvdist.ingestion.delete import still_stored
from mvdist.ingestion.file_records import FileRecord, with_dropped
from mvdist.ingestion.reconcile import overlay
from mvdist.ingestion.segment_writer import Staging, write_segments
from mvdist.ingestion.selection import Selection, find_ids
from mvdist.ingestion.undone_rows import record_undone
from mvdist.storage.location import PathLike

_SHOWN_IDS = 3
_SHORT = 8


@dataclass(frozen=True)
class HeldSegment:
    """Rows that wait for one decision. The name stays the same when they are rewritten."""

    name: str
    n_rows: int
    first_ids: list[str]
    reason: str
    changed_stored_rows: bool = False

    @property
    def short_name(self) -> str:
        return self.name[:_SHORT]

    def __str__(self) -> str:
        rows = f"{self.n_rows:,} row{'s' * (self.n_rows != 1)}"
        ids = "ids such as" if self.n_rows > len(self.first_ids) else "id" + "s" * (self.n_rows > 1)
        return (
            f"Segment {self.short_name} ({rows}; {ids} {listing(self.first_ids)}) is held: "
            f"{self.reason}."
        )


@dataclass(frozen=True)
class Withdrawn:
    """`n_restored` rows were stored before the batch changed them, and are as they were then."""

    corpus: StoredCorpus
    n_deleted: int
    n_restored: int


def held_segments(corpus: PathLike | StoredCorpus) -> list[HeldSegment]:
    """The segments that stay out of training until they are accepted or dropped."""
    corpus = corpus if isinstance(corpus, StoredCorpus) else open_corpus(corpus)
    return describe_held(corpus, Verdicts.read(corpus.root))


def describe_held(corpus: StoredCorpus, verdicts: Verdicts) -> list[HeldSegment]:
    return [
        HeldSegment(
            batch.name,
            sum(segment.n_live for segment in segments),
            _first_ids(corpus, segments[0]),
            verdicts.why_held(batch.name),
            changed_stored_rows=batch.base_version != 0,
        )
        for batch, segments in _held_batches(corpus, verdicts).items()
    ]


def held_ids(path: PathLike, name: str) -> list[Any]:
    """The ids of all the rows of one held segment. The start of its name is enough."""
    corpus = open_corpus(path)
    _, segments = _named(corpus, Verdicts.read(corpus.root), name)
    return _ids_in(corpus, segments).tolist()


def without_held(corpus: StoredCorpus, verdicts: Verdicts) -> StoredCorpus:
    return corpus.only([one for one in corpus.manifest.segments if not verdicts.holds(one)])


def n_withheld(corpus: StoredCorpus, verdicts: Verdicts, threshold: float) -> int:
    """How many stored rows the held batches changed, if more than `threshold`; otherwise 0."""
    changing = {
        batch: segments
        for batch, segments in _held_batches(corpus, verdicts).items()
        if batch.base_version != 0
    }
    # The exact count reads ids, so the segments' sizes are tried first.
    if sum(one.n_live for segments in changing.values() for one in segments) <= threshold:
        return 0
    count = 0
    for batch, segments in changing.items():
        ids = _ids_in(corpus, segments)
        if (base := _base_of(corpus, batch)) is not None:
            sound = [segment for segment in base.segments if not verdicts.holds(segment)]
            ids = ids[find_ids(corpus.root, corpus.views, sound, ids)[1]]
        count += len(ids)
    return count if count > threshold else 0


def set_aside(corpus: StoredCorpus, segment: Segment, ids: pd.Index, reason: str) -> StoredCorpus:
    """Move these rows of one segment to a held segment of their own, and return the new version."""
    root, before, verdicts = corpus.root, corpus.manifest, Verdicts.read(corpus.root)
    # Once a batch has passed, the earlier values of its rows are no longer kept.
    batches = [] if verdicts.has_passed(segment) else batches_of(segment)
    base = _base_of(corpus, batches[-1]) if batches else None
    with staged(root, before) as staging:
        rows, _ = find_ids(root, before.views, [segment], ids)
        written = _copied(staging, rows)
        held = BatchRef(written[-1].name, base.version if base else 0)
        staging.files.append(verdicts.file(held.name, "held"))
        verdicts.record(held.name, "held", reason)
        written = [replace(one, batches=[*batches, held]) for one in written]
        after = replace(
            before,
            segments=rows.dropped_from(before.segments, staging) + written,
            files=_with_segment(before.files, {segment.name, batch_name(segment)}, held.name),
        )
        return commit(staging, after, "set aside")


def accept_segment(path: PathLike, name: str) -> None:
    """Let the next run train on a held segment, or vouch for one that could not be checked."""
    corpus = open_corpus(path)
    verdicts = Verdicts.read(corpus.root)
    unjudged = {batch_name(one) for one in corpus.manifest.segments} - verdicts.judged
    accepted = [batch for batch in unjudged if len(name) >= _SHORT and batch.startswith(name)]
    if not accepted:
        batch, segments = _named(corpus, verdicts, name)
        # Rows that were completed while held would be held again for the same reason.
        accepted = [*(unjudged & set(map(batch_name, segments))), batch.name]
    for one in accepted:
        verdicts.record(one, "passed", ACCEPTED)


def drop_segment(path: PathLike, name: str) -> Withdrawn:
    """Undo a held batch: delete the rows that it added, and restore those that it changed.

    Views that later batches added to those rows stay, with any later labels and groups.
    """
    corpus = open_corpus(path)
    root, before, verdicts = corpus.root, corpus.manifest, Verdicts.read(corpus.root)
    batch, dropped = _named(corpus, verdicts, name)
    if (base := _base_of(corpus, batch)) is None:
        raise InputError(
            f"segment {batch.name} completed or replaced stored rows, and the version "
            "with their earlier values is gone; ingest the right values with --replace, or "
            "remove the rows with mvdist delete"
        )
    ids, names = _ids_in(corpus, dropped), verdicts.names_of(batch.name)
    with staged(root, before) as staging:
        restored, untouched = [], []
        for segment in dropped:
            if additions := added_after(corpus, segment, batch):
                others = [other for other in batches_of(segment) if other != batch]
                restored += _restored_with(staging, additions, base, others)
            else:
                untouched.append(segment)
                names.add(segment.name)
        earlier, _ = find_ids(root, before.views, base.segments, _ids_in(corpus, untouched))
        restored += _restored(staging, earlier, verdicts)
        deleted = ids[~ids.astype(str).isin(_ids_in(corpus, restored).astype(str))]
        after = replace(
            before,
            segments=[segment for segment in before.segments if segment not in dropped] + restored,
            batches=still_stored(before.batches, deleted),
            files=with_dropped(before.files, names),
        )
        if after.files != before.files:
            record_undone(root, batch.name, names, ids)
        corpus = commit(staging, after, "drop")
    return Withdrawn(corpus, len(deleted), len(ids) - len(deleted))


def _restored_with(
    staging: Staging, additions: Additions, base: Manifest, batches: list[BatchRef]
) -> list[Segment]:
    """Rows as they were in `base`, with the additions. One that has no view left is left out."""
    ids = pd.Index(additions.facts.ids)
    earlier, places = find_ids(staging.root, additions.views, base.segments, ids)
    remains = np.any(list(additions.facts.present.values()), axis=0)
    remains[places] = True
    if not remains.any():
        return []
    layers: list[Any] = [(additions.where(remains), np.arange(remains.sum()))]
    if len(earlier):
        layers.append((earlier, (np.cumsum(remains) - 1)[places]))
    written = write_segments(staging, overlay(ids[remains], layers), additions.views).segments
    of_base = [batch for pick in earlier.picks for batch in batches_of(pick.segment)]
    batches = list(dict.fromkeys([*of_base, *batches]))
    return [replace(segment, supersedes=True, batches=batches) for segment in written]


def _restored(staging: Staging, rows: Selection, verdicts: Verdicts) -> list[Segment]:
    """Copies of rows from an earlier version, under the verdicts that they had there."""
    picks: dict[tuple[BatchRef, ...], list[Any]] = {}
    for pick in rows.picks:
        pending = () if verdicts.has_passed(pick.segment) else tuple(batches_of(pick.segment))
        picks.setdefault(pending, []).append(pick)
    restored = []
    for pending, of_batches in picks.items():
        for segment in _copied(staging, replace(rows, picks=of_batches)):
            restored.append(replace(segment, batches=list(pending)))
            if not pending:
                staging.files.append(verdicts.file(segment.name, "passed"))
                verdicts.record(segment.name, "passed", "restored from segments that had passed")
    return restored


def _copied(staging: Staging, rows: Selection) -> list[Segment]:
    copy = overlay(rows.facts.ids, [(rows, np.arange(len(rows)))])
    return write_segments(staging, copy, rows.views).segments


def _with_segment(files: dict[str, str], sources: set[str], name: str) -> dict[str, str]:
    """Note that the files behind `sources` are behind this segment too, in case it is dropped."""
    records = {key: FileRecord.read(text) for key, text in files.items()}
    return files | {
        key: str(replace(record, segments=(*record.segments, name)))
        for key, record in records.items()
        if sources.intersection(record.segments)
    }


def _held_batches(corpus: StoredCorpus, verdicts: Verdicts) -> dict[BatchRef, list[Segment]]:
    segments: dict[BatchRef, list[Segment]] = {}
    for segment in corpus.manifest.segments:
        for batch in batches_of(segment):
            if batch.name in verdicts.held:
                segments.setdefault(batch, []).append(segment)
    return segments


def _named(corpus: StoredCorpus, verdicts: Verdicts, name: str) -> tuple[BatchRef, list[Segment]]:
    held = _held_batches(corpus, verdicts)
    named = [batch for batch in held if name and batch.name.startswith(name)]
    if len(named) != 1:
        choices = f"the held ones are {listing(one.name for one in held)}" if held else "none is"
        raise InputError(f"{name!r} does not name one held segment of {corpus.path}; {choices}")
    return named[0], held[named[0]]


def _base_of(corpus: StoredCorpus, batch: BatchRef) -> Manifest | None:
    """The version with the earlier values of the rows that a batch changed; None if it is gone."""
    if batch.base_version is not None:
        return read_manifest(corpus.root, batch.base_version) if batch.base_version else Manifest()
    history = readable_manifests(corpus.root)
    first = next((index for index, one in enumerate(history) if batch.name in one.segment_names), 0)
    return history[first - 1] if first and history[first].operation == "ingest" else None


def _ids_in(corpus: StoredCorpus, segments: list[Segment]) -> pd.Index:
    rows = Selection.of(corpus.root, corpus.views, segments)
    return pd.Index(rows.facts.ids if segments else np.empty(0, np.int64))


def _first_ids(corpus: StoredCorpus, segment: Segment) -> list[str]:
    reader = SegmentReader(corpus.root, segment)
    block = next(block for block in range(segment.n_blocks) if segment.live_rows(block))
    return [str(row_id) for row_id in reader.ids(block)[reader.live(block)][:_SHOWN_IDS]]
