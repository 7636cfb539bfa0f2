"""Merge small segments, and remove what no reader can still need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
from dask.utils import parse_timedelta

from mvdist.corpus.manifest import Manifest, Segment, expire, readable_manifests
from mvdist.corpus.stored import StoredCorpus, open_corpus
from mvdist.corpus.summary_files import erase_other_summaries
from mvdist.corpus.verdicts import Verdicts, batches_of
from mvdist.errors import InputError
from mvdist.ingestion.change import commit, staged
from mvdist.ingestion.reconcile import overlay
from mvdist.ingestion.segment_writer import Staging, write_segments
from mvdist.ingestion.selection import Selection
from mvdist.storage.location import PathLike

SMALL_SEGMENT_BYTES = 2**28
# Rows are merged through a scratch file of about this size, or of one segment's.
_MERGE_BYTES = 2**31


@dataclass(frozen=True)
class Compacted:
    """`n_waiting` old versions stay readable until a compaction after their grace period.

    `n_apart` segments were not merged, because the gate holds them or has not checked them.
    """

    corpus: StoredCorpus
    n_rewritten: int
    n_expired: int
    n_waiting: int
    n_apart: int


def compact(path: PathLike, grace: str | float | timedelta = "24h") -> Compacted:
    """Rewrite segments that are small or hold deleted rows, and retire the earlier versions.

    Retired versions stay readable for `grace` (seconds, or text such as "2h"). The first
    compaction after that removes their files; with a grace of 0, this one does. Once a corpus is
    used for retraining, a segment is merged with others only after it has passed the gate.
    """
    seconds = _seconds(grace)
    root = open_corpus(path).root
    # Listed before the version is read. The commit below makes every writer that began these
    # files lose its race, so those that no version lists will never be listed.
    files = {f"{kind}/{name}" for kind in ("segments", "dropped") for name in (root / kind).names()}
    history = readable_manifests(root)
    before = history[-1]
    verdicts = Verdicts.read(root)
    apart = [own for own in before.segments if verdicts.in_use and not verdicts.has_passed(own)]
    runs = [*_runs(_worth_rewriting([own for own in before.segments if own not in apart]))]
    # Deleted rows must be erased wherever they lie.
    runs += [[own] for own in apart if own.dropped]
    worn = [segment for run in runs for segment in run]
    unretired = len(history) > 1 and before.operation != "compact"
    if worn or unretired or files - _files_of(history):
        with staged(root, before) as staging:
            merged = [new for run in runs for new in _merge(staging, before, run, verdicts)]
            kept = [segment for segment in before.segments if segment not in worn]
            history.append(
                commit(staging, replace(before, segments=kept + merged), "compact").manifest
            )

    cutoff = datetime.now(UTC) - timedelta(seconds=seconds)
    ripe = [
        index
        for index, own in enumerate(history)
        if own.operation == "compact" and (not seconds or own.created <= cutoff)
    ]
    n_expired = max(ripe, default=0)
    for manifest in history[:n_expired]:
        expire(root, manifest.version)
    unlisted = files - _files_of(history[n_expired:])
    for file in unlisted:
        (root / file).remove()
    remaining = (segment for manifest in history[n_expired:] for segment in manifest.segments)
    verdicts.forget([file.removeprefix("segments/") for file in unlisted], remaining)
    erase_other_summaries(root, history[-1].segments)
    n_waiting = len(history) - n_expired - 1
    return Compacted(StoredCorpus(root, history[-1]), len(worn), n_expired, n_waiting, len(apart))


def _seconds(grace: str | float | timedelta) -> float:
    try:
        seconds = float(parse_timedelta(grace))
    except (KeyError, ValueError, IndexError, TypeError):
        seconds = -1
    if not 0 <= seconds < 1e10:
        raise InputError(
            f"the grace period must be a duration such as 0, 30m or 24h, got {grace!r}"
        )
    return seconds


def _files_of(manifests: Sequence[Manifest]) -> set[str]:
    segments = [segment for manifest in manifests for segment in manifest.segments]
    dropped = {segment.dropped.file for segment in segments if segment.dropped}
    return {f"segments/{segment.name}" for segment in segments} | dropped


def _size(segment: Segment) -> int:
    return segment.n_blocks * segment.block_bytes


def _worth_rewriting(segments: Sequence[Segment]) -> list[Segment]:
    worn = [own for own in segments if own.dropped or _size(own) < SMALL_SEGMENT_BYTES]
    return worn if len(worn) > 1 or any(own.dropped for own in worn) else []


def _runs(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    run: list[Segment] = []
    for segment in segments:
        run.append(segment)
        if sum(map(_size, run)) >= _MERGE_BYTES:
            yield run
            run = []
    if run:
        yield run


def _merge(
    staging: Staging, manifest: Manifest, segments: Sequence[Segment], verdicts: Verdicts
) -> list[Segment]:
    """The segments all have the same verdict, or none, and hand it on."""
    rows = Selection.of(staging.root, manifest.views, segments)
    merged = overlay(rows.facts.ids, [(rows, np.arange(len(rows)))])
    written = write_segments(staging, merged, manifest.views).segments
    first = segments[0]
    if verdicts.in_use and not verdicts.has_passed(first):
        kept = {"supersedes": first.supersedes, "batches": batches_of(first)}
        return [replace(segment, **kept) for segment in written]
    for segment in written if verdicts.in_use else ():
        staging.files.append(verdicts.file(segment.name, "passed"))
        verdicts.record(segment.name, "passed", "compacted from segments that had passed")
    return written
