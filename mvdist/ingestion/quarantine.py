"""Quarantined rows: list them, accept them, or drop them.

The gate of `retrain` keeps a faulty batch out of training until an operator decides. Public names
and messages call such a batch a "held segment".
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.store.gate_decisions import (
    ACCEPTED,
    PASSED,
    QUARANTINED,
    GateDecisions,
    batch_name,
    batches_of,
)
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
_SHORT_NAME_LENGTH = 8


@dataclass(frozen=True)
class QuarantinedSegment:
    """Rows that stay out of training until they are accepted or dropped together.

    Attributes
    ----------
    name : str
        What `accept_segment` and `drop_segment` take. It stays the same if the rows are rewritten.
    n_rows : int
        How many rows it has.
    first_ids : list of str
        The ids of up to three of them.
    reason : str
        What the gate found.
    changed_stored_rows : bool
        Whether the batch completed or replaced rows that were stored before it.
    """

    name: str
    n_rows: int
    first_ids: list[str]
    reason: str
    changed_stored_rows: bool = False

    @property
    def short_name(self) -> str:
        return self.name[:_SHORT_NAME_LENGTH]

    def __str__(self) -> str:
        rows = f"{self.n_rows:,} row{'s' * (self.n_rows != 1)}"
        ids = "ids such as" if self.n_rows > len(self.first_ids) else "id" + "s" * (self.n_rows > 1)
        return (
            f"Segment {self.short_name} ({rows}; {ids} {listing(self.first_ids)}) is held: "
            f"{self.reason}."
        )


@dataclass(frozen=True)
class DroppedBatch:
    """What `drop_segment` did.

    Attributes
    ----------
    corpus : Corpus
        The corpus afterwards.
    n_deleted : int
        The rows that the batch had added, and that are now gone.
    n_restored : int
        The rows that the batch had changed, and that now have their earlier values.
    """

    corpus: StoredCorpus
    n_deleted: int
    n_restored: int


def held_segments(corpus: PathLike | StoredCorpus) -> list[QuarantinedSegment]:
    """List the segments that the gate has quarantined.

    They stay out of training until `accept_segment` or `drop_segment` is called.

    Parameters
    ----------
    corpus : str, Path or Corpus
        A stored corpus, or its folder or URL.

    Returns
    -------
    list of QuarantinedSegment
        Each has a `name`, `n_rows`, its `first_ids` and the gate's `reason`.

    Examples
    --------
    >>> for segment in mvdist.held_segments("corpus.zarr"):  # doctest: +SKIP
    ...     print(segment.name, segment.reason)
    """
    corpus = corpus if isinstance(corpus, StoredCorpus) else open_corpus(corpus)
    return describe_quarantined(corpus, GateDecisions.read(corpus.root))


def describe_quarantined(
    corpus: StoredCorpus, decisions: GateDecisions
) -> list[QuarantinedSegment]:
    """Return the name, size and reason of each quarantined batch."""
    return [
        QuarantinedSegment(
            batch.name,
            sum(segment.n_live for segment in segments),
            _first_ids(corpus, segments[0]),
            decisions.why_quarantined(batch.name),
            changed_stored_rows=batch.base_version != 0,
        )
        for batch, segments in _quarantined_batches(corpus, decisions).items()
    ]


def held_ids(path: PathLike, name: str) -> list[Any]:
    """Return the ids of all rows of one quarantined segment.

    Parameters
    ----------
    path : str or Path
        The corpus's folder or URL.
    name : str
        The segment's name from `held_segments`, or enough of its start to tell it from the others.

    Returns
    -------
    list of int or list of str
        One id for each row, in their stored order.

    Raises
    ------
    InputError
        If `name` does not pick exactly one quarantined segment.

    Examples
    --------
    >>> mvdist.held_ids("corpus.zarr", "5a454599")  # doctest: +SKIP
    [1041, 1042]
    """
    corpus = open_corpus(path)
    _, segments = _named(corpus, GateDecisions.read(corpus.root), name)
    return _ids_in(corpus, segments).tolist()


def without_quarantined(corpus: StoredCorpus, decisions: GateDecisions) -> StoredCorpus:
    """Return the corpus without its quarantined segments."""
    return corpus.only(
        [segment for segment in corpus.manifest.segments if not decisions.quarantines(segment)]
    )


def count_changed_in_quarantine(
    corpus: StoredCorpus, decisions: GateDecisions, threshold: float
) -> int:
    """Count the stored rows that quarantined batches changed. Return 0 up to `threshold`."""
    changing = {
        batch: segments
        for batch, segments in _quarantined_batches(corpus, decisions).items()
        if batch.base_version != 0
    }
    # The exact count reads ids, so the segments' sizes are tried first.
    if sum(segment.n_live for segments in changing.values() for segment in segments) <= threshold:
        return 0
    count = 0
    for batch, segments in changing.items():
        ids = _ids_in(corpus, segments)
        if (base := _base_of(corpus, batch)) is not None:
            sound = [segment for segment in base.segments if not decisions.quarantines(segment)]
            ids = ids[find_ids(corpus.root, corpus.views, sound, ids)[1]]
        count += len(ids)
    return count if count > threshold else 0


def set_aside(corpus: StoredCorpus, segment: Segment, ids: pd.Index, reason: str) -> StoredCorpus:
    """Move these rows of a segment into a new, quarantined one, and return the new corpus."""
    root, before, decisions = corpus.root, corpus.manifest, GateDecisions.read(corpus.root)
    # Once a batch has passed, the earlier values of its rows are no longer kept.
    batches = [] if decisions.has_passed(segment) else batches_of(segment)
    base = _base_of(corpus, batches[-1]) if batches else None
    with staged(root, before) as staging:
        rows, _ = find_ids(root, before.views, [segment], ids)
        written = _copied(staging, rows)
        batch = BatchRef(written[-1].name, base.version if base else 0)
        staging.files.append(decisions.file(batch.name, QUARANTINED))
        decisions.record(batch.name, QUARANTINED, reason)
        written = [replace(copy, batches=[*batches, batch]) for copy in written]
        after = replace(
            before,
            segments=rows.dropped_from(before.segments, staging) + written,
            files=_with_segment(before.files, {segment.name, batch_name(segment)}, batch.name),
        )
        return commit(staging, after, "set aside")


def accept_segment(path: PathLike, name: str) -> None:
    """Let the next run train on a quarantined segment, or pass one that could not be checked.

    Parameters
    ----------
    path : str or Path
        The corpus's folder or URL.
    name : str
        The segment's name, or its start. One that is unchecked needs eight characters or more.

    Raises
    ------
    InputError
        If `name` picks neither an unchecked segment nor exactly one quarantined segment.

    Examples
    --------
    >>> mvdist.accept_segment("corpus.zarr", "5a454599")  # doctest: +SKIP
    """
    corpus = open_corpus(path)
    decisions = GateDecisions.read(corpus.root)
    unjudged = {batch_name(segment) for segment in corpus.manifest.segments} - decisions.judged
    accepted = [
        batch for batch in unjudged if len(name) >= _SHORT_NAME_LENGTH and batch.startswith(name)
    ]
    if not accepted:
        batch, segments = _named(corpus, decisions, name)
        # Rows that were completed in quarantine would go back there for the same reason.
        accepted = [*(unjudged & set(map(batch_name, segments))), batch.name]
    for batch_to_accept in accepted:
        decisions.record(batch_to_accept, PASSED, ACCEPTED)


def drop_segment(path: PathLike, name: str) -> DroppedBatch:
    """Undo a quarantined batch: delete the rows that it added, and restore those that it changed.

    Views that later batches added to those rows stay, with any later labels and groups.

    Parameters
    ----------
    path : str or Path
        The corpus's folder or URL.
    name : str
        The segment's name from `held_segments`, or enough of its start to tell it from the others.

    Returns
    -------
    DroppedBatch
        The new `corpus`, and the counts `n_deleted` and `n_restored`.

    Raises
    ------
    InputError
        If `name` does not pick exactly one quarantined segment, or a compaction has removed the
        earlier values of the rows that it changed.

    Examples
    --------
    >>> mvdist.drop_segment("corpus.zarr", "5a454599").n_deleted  # doctest: +SKIP
    2
    """
    corpus = open_corpus(path)
    root, before, decisions = corpus.root, corpus.manifest, GateDecisions.read(corpus.root)
    batch, dropped = _named(corpus, decisions, name)
    if (base := _base_of(corpus, batch)) is None:
        raise InputError(
            f"segment {batch.name} completed or replaced stored rows, and the version "
            "with their earlier values is gone; ingest the right values with --replace, or "
            "remove the rows with mvdist delete"
        )
    ids, names = _ids_in(corpus, dropped), decisions.names_of(batch.name)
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
        restored += _restored(staging, earlier, decisions)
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
    return DroppedBatch(corpus, len(deleted), len(ids) - len(deleted))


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


def _restored(staging: Staging, rows: Selection, decisions: GateDecisions) -> list[Segment]:
    """Copies of rows from an earlier version, under the decisions that they had there."""
    picks: dict[tuple[BatchRef, ...], list[Any]] = {}
    for pick in rows.picks:
        pending = () if decisions.has_passed(pick.segment) else tuple(batches_of(pick.segment))
        picks.setdefault(pending, []).append(pick)
    restored = []
    for pending, of_batches in picks.items():
        for segment in _copied(staging, replace(rows, picks=of_batches)):
            restored.append(replace(segment, batches=list(pending)))
            if not pending:
                staging.files.append(decisions.file(segment.name, PASSED))
                decisions.record(segment.name, PASSED, "restored from segments that had passed")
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


def _quarantined_batches(
    corpus: StoredCorpus, decisions: GateDecisions
) -> dict[BatchRef, list[Segment]]:
    segments: dict[BatchRef, list[Segment]] = {}
    for segment in corpus.manifest.segments:
        for batch in batches_of(segment):
            if batch.name in decisions.quarantined:
                segments.setdefault(batch, []).append(segment)
    return segments


def _named(
    corpus: StoredCorpus, decisions: GateDecisions, name: str
) -> tuple[BatchRef, list[Segment]]:
    """Return the quarantined batch whose name starts with `name`, and its segments."""
    quarantined = _quarantined_batches(corpus, decisions)
    named = [batch for batch in quarantined if name and batch.name.startswith(name)]
    if len(named) != 1:
        choices = (
            f"the held ones are {listing(batch.name for batch in quarantined)}"
            if quarantined
            else "none is"
        )
        raise InputError(f"{name!r} does not name one held segment of {corpus.path}; {choices}")
    return named[0], quarantined[named[0]]


def _base_of(corpus: StoredCorpus, batch: BatchRef) -> Manifest | None:
    """The version with the earlier values of the rows that a batch changed; None if it is gone."""
    if batch.base_version is not None:
        return read_manifest(corpus.root, batch.base_version) if batch.base_version else Manifest()
    history = readable_manifests(corpus.root)
    first = next((index for index, old in enumerate(history) if batch.name in old.segment_names), 0)
    return history[first - 1] if first and history[first].operation == "ingest" else None


def _ids_in(corpus: StoredCorpus, segments: list[Segment]) -> pd.Index:
    rows = Selection.of(corpus.root, corpus.views, segments)
    return pd.Index(rows.facts.ids if segments else np.empty(0, np.int64))


def _first_ids(corpus: StoredCorpus, segment: Segment) -> list[str]:
    reader = SegmentReader(corpus.root, segment)
    block = next(block for block in range(segment.n_blocks) if segment.live_rows(block))
    return [str(row_id) for row_id in reader.ids(block)[reader.live(block)][:_SHOWN_IDS]]
