"""Merge small segments, and remove what no reader can still need."""

import errno
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial

from dask.utils import format_bytes, parse_timedelta

from mvdist.data.store.gate_decisions import GateDecisions
from mvdist.data.store.history import History, files_of
from mvdist.data.store.manifest import (
    COMPACT,
    Manifest,
    Segment,
    expire,
    latest_manifest,
    manifests,
)
from mvdist.data.store.stored import StoredCorpus, open_corpus
from mvdist.data.store.summary_files import erase_other_summaries
from mvdist.errors import InputError, warn
from mvdist.ingestion.change import commit, staged
from mvdist.ingestion.rewriting import in_runs, is_small, may_merge, rewrite
from mvdist.ingestion.segment_writer import Staging
from mvdist.storage.location import Location, PathLike

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Compacted:
    """What a compaction did.

    Attributes
    ----------
    corpus : StoredCorpus
        The version after it.
    n_rewritten : int
        How many segments it rewrote.
    n_expired, n_waiting : int
        How many earlier versions it removed, and how many stay until their grace period is over.
    n_apart : int
        How many segments it did not merge, because they are quarantined or not yet checked.
    """

    corpus: StoredCorpus
    n_rewritten: int
    n_expired: int
    n_waiting: int
    n_apart: int


def compact(path: PathLike, grace: str | float | timedelta = "24h") -> Compacted:
    """Rewrite the segments that are small or have deleted rows, and retire earlier versions.

    Once a corpus is used for retraining, a segment is merged with others only after it has passed
    the gate. On a full disk it first frees what it can, and warns if there is no room to merge.

    Parameters
    ----------
    path : str or path
        The corpus's folder, local or an fsspec URL.
    grace : str, float or timedelta, default "24h"
        How long retired versions stay readable, in seconds or as text such as "2h". The first
        compaction after that removes their files. With a grace of 0, this one does.

    Returns
    -------
    Compacted
        The new version as `corpus`, the segments that were rewritten (`n_rewritten`) or not merged
        (`n_apart`), and the versions that were removed (`n_expired`) or kept (`n_waiting`).

    Raises
    ------
    OSError
        If the disk has no room to erase deleted rows.

    Examples
    --------
    >>> import mvdist, numpy as np, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = mvdist.ingest(folder, [np.eye(4), np.eye(4, 2)])
    ...     _ = mvdist.delete(folder, [0])
    ...     mvdist.compact(folder, grace=0).n_rewritten
    1
    """
    seconds = _seconds(grace)
    root = open_corpus(path).root
    root.remove_unfinished()
    compaction = _Compaction(root, seconds)
    if not compaction.has_room_for(compaction.rewrite_all):
        compaction.finish_on_a_full_disk()
    return compaction.result()


class _Compaction:
    """One run of `compact`. `manifest` is the version that it has read or made last.

    If another writer has committed since, its next commit raises ConcurrentWriteError.
    """

    def __init__(self, root: Location, grace_seconds: float) -> None:
        self.root, self.grace_seconds = root, grace_seconds
        # Listed before the version is read. A commit then makes every writer that began these
        # files lose its race, so those that no version lists will never be listed.
        folders = ("segments", "dropped")
        self.files = {f"{folder}/{name}" for folder in folders for name in (root / folder).names()}
        self.first = self.manifest = latest_manifest(root)
        self.history = History.read(root, self.first.version)
        self.first_oldest = self.history.oldest
        self.decisions = GateDecisions.read(root)

    def rewrite_all(self) -> None:
        merging, apart = self._segments_by_decision()
        worn = [segment for segment in merging if segment.dropped or is_small(segment)]
        runs = [run for run in in_runs(worn) if len(run) > 1 or run[0].dropped]
        # Deleted rows must be erased wherever they lie.
        self._rewrite(runs + [[segment] for segment in apart if segment.dropped])

    def finish_on_a_full_disk(self) -> None:
        self._free_space()
        for segment in self.manifest.segments:
            if segment.dropped and not self.has_room_for(partial(self._rewrite, [[segment]])):
                size = format_bytes(segment.n_blocks * segment.block_bytes)
                raise OSError(
                    errno.ENOSPC,
                    f"the disk is full, so the deleted rows of {self.root} are not all erased; "
                    f"free about {size} and compact again with a grace of 0",
                )
        if not self.has_room_for(self.rewrite_all):
            warn(f"the disk is full, so the small segments of {self.root} were not merged")
            self._rewrite([])

    def has_room_for(self, step: Callable[[], None]) -> bool:
        """Run a step, which takes back what it wrote if the disk fills."""
        try:
            step()
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            # Its commit may have landed before the disk filled.
            self.manifest = latest_manifest(self.root)
            self.history = History.read(self.root, self.manifest.version)
            return False
        return True

    def result(self) -> Compacted:
        return Compacted(
            StoredCorpus(self.root, self.manifest),
            n_rewritten=len(self.first.segment_names - self.manifest.segment_names),
            n_expired=self.history.oldest - self.first_oldest,
            n_waiting=self.manifest.version - self.history.oldest,
            n_apart=len(self._segments_by_decision()[1]),
        )

    def _segments_by_decision(self) -> tuple[list[Segment], list[Segment]]:
        segments = self.manifest.segments
        return (
            [segment for segment in segments if may_merge(segment, self.decisions)],
            [segment for segment in segments if not may_merge(segment, self.decisions)],
        )

    def _rewrite(self, runs: Sequence[Sequence[Segment]]) -> None:
        """Commit a version with each run as one segment, and remove the versions that are due."""
        before = self.manifest
        unretired = before.version > self.history.oldest and before.operation != COMPACT
        if runs or unretired or self._unlisted():
            worn = {segment.name for run in runs for segment in run}
            kept = [segment for segment in before.segments if segment.name not in worn]
            with staged(self.root, before) as staging:
                new = [
                    rewrite(staging, before.views, run, self.decisions, erase=True) for run in runs
                ]
                self._commit(staging, replace(before, segments=kept + new), COMPACT)
            self.decisions = GateDecisions.read(self.root)
        oldest_kept = self._oldest_kept()
        for version in range(self.history.oldest, oldest_kept):
            expire(self.root, version)
        self.history = self.history.since(oldest_kept)
        self._remove(self._unlisted())
        erase_other_summaries(self.root, self.manifest.segments)

    def _free_space(self) -> None:
        """Remove what is due to go anyway, in an order that needs no free space."""
        erase_other_summaries(self.root, self.manifest.segments)
        if self.grace_seconds:
            needed = set(self.history.since(self._oldest_kept()).files)
        else:
            needed = {file for segment in self.manifest.segments for file in files_of(segment)}
        self._remove(self.files.intersection(self.history.files) - needed)
        manifests(self.root).remove_hint()
        if self._unlisted():
            # This version changes nothing, so it fits in the block that the hint took.
            with staged(self.root, self.manifest) as staging:
                self._commit(staging, self.manifest, "clear")
            self._remove(self._unlisted())

    def _commit(self, staging: Staging, manifest: Manifest, operation: str) -> None:
        self.manifest = commit(staging, manifest, operation).manifest
        self.history = self.history.with_version(self.manifest)
        # A later step on a full disk may replace the segments that this one wrote.
        self.files.update(file for one in self.manifest.segments for file in files_of(one))

    def _oldest_kept(self) -> int:
        """The last compaction whose grace period is over, or else the oldest version."""
        cutoff = datetime.now(UTC) - timedelta(seconds=self.grace_seconds)
        times = self.history.compactions.items()
        due = [version for version, time in times if not self.grace_seconds or time <= cutoff]
        return max(due, default=self.history.oldest)

    def _unlisted(self) -> set[str]:
        return self.files.difference(self.history.files)

    def _remove(self, files: set[str]) -> None:
        for file in files:
            (self.root / file).remove()
        self.files -= files
        remaining = (segment for _, segment in self.history.files.values())
        self.decisions.forget([file.removeprefix("segments/") for file in files], remaining)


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
