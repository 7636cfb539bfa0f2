"""Set rows aside into quarantine, and accept or drop a quarantined batch."""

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
)
from mvdist.data.store.stored import StoredCorpus, open_corpus
from mvdist.errors import InputError
from mvdist.ingestion.additions import Additions, added_after
from mvdist.ingestion.change import commit, staged
from mvdist.ingestion.delete import still_stored
from mvdist.ingestion.file_records import FileRecord, with_dropped
from mvdist.ingestion.quarantine import SHORT_NAME_LENGTH, ids_in, named_batch, version_before
from mvdist.ingestion.reconcile import overlay
from mvdist.ingestion.segment_writer import Staging, write_segments
from mvdist.ingestion.selection import Selection, find_ids
from mvdist.ingestion.undone_rows import record_undone
from mvdist.storage.location import PathLike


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


def set_aside(corpus: StoredCorpus, segment: Segment, ids: pd.Index, reason: str) -> StoredCorpus:
    """Move these rows of a segment into a new, quarantined one, and return the new corpus."""
    root, before, decisions = corpus.root, corpus.manifest, GateDecisions.read(corpus.root)
    # Once a batch has passed, the earlier values of its rows are no longer kept.
    batches = [] if decisions.has_passed(segment) else batches_of(segment)
    base = version_before(corpus, batches[-1]) if batches else None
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
        batch for batch in unjudged if len(name) >= SHORT_NAME_LENGTH and batch.startswith(name)
    ]
    if not accepted:
        batch, segments = named_batch(corpus, decisions, name)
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
    batch, dropped = named_batch(corpus, decisions, name)
    if (base := version_before(corpus, batch)) is None:
        raise InputError(
            f"segment {batch.name} completed or replaced stored rows, and the version "
            "with their earlier values is gone; ingest the right values with --replace, or "
            "remove the rows with mvdist delete"
        )
    ids, names = ids_in(corpus, dropped), decisions.names_of(batch.name)
    with staged(root, before) as staging:
        restored, untouched = [], []
        for segment in dropped:
            if additions := added_after(corpus, segment, batch):
                others = [other for other in batches_of(segment) if other != batch]
                restored += _restored_with(staging, additions, base, others)
            else:
                untouched.append(segment)
                names.add(segment.name)
        earlier, _ = find_ids(root, before.views, base.segments, ids_in(corpus, untouched))
        restored += _restored(staging, earlier, decisions)
        deleted = ids[~ids.astype(str).isin(ids_in(corpus, restored).astype(str))]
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
