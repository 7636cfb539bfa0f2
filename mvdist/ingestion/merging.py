"""An append merges small segments, so that their number grows with the logarithm of the appends."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from mvdist.data.store.gate_decisions import GateDecisions
from mvdist.data.store.manifest import Manifest, Segment
from mvdist.data.store.segment_reader import forward
from mvdist.data.store.stored import StoredCorpus
from mvdist.errors import MvdistError, warn
from mvdist.ingestion.change import commit
from mvdist.ingestion.rewriting import first_rows, in_runs, is_small, may_merge, rewrite
from mvdist.ingestion.segment_writer import Staging

# So many segments of like size are merged, and so many of the newest never are.
FAN_IN = 16
_LIKE_SIZE_RATIO = 8


def commit_append(staging: Staging, manifest: Manifest) -> StoredCorpus:
    """Commit an append's version, with one merge of older segments if one is due.

    Every earlier version stays readable, and the merge takes no lasting space: each merged
    segment is replaced by a pointer to its rows. If the merge fails, the append still succeeds.
    """
    root, failure = staging.root, None
    merging, merged = Staging(root), None
    if len(manifest.segments) >= 2 * FAN_IN:
        decisions = GateDecisions.read(root)
        older = [one for one in manifest.segments[:-FAN_IN] if may_merge(one, decisions)]
        try:
            if sources := next(_due_merges(older), None):
                merged = rewrite(merging, manifest.views, sources, decisions, erase=False)
                manifest = replace(
                    manifest, segments=_replacing(manifest.segments, sources, merged)
                )
        except (OSError, MvdistError) as error:
            merging.discard()
            failure = error
        finally:
            staging.files += merging.files
    corpus = commit(staging, manifest, "ingest")
    if merged and sources:
        try:
            for source, first_row in zip(sources, first_rows(sources), strict=True):
                forward(root, source.name, merged, first_row)
        except OSError as error:
            failure = error
    if failure:
        warn(f"the rows were added, but merging the older segments of {root} failed: {failure}")
    return corpus


def _due_merges(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Runs of neighbours to merge, oldest first.

    A tier runs up to the last segment that is about as large as the largest, and what follows it
    is cut into tiers in the same way. So a row is copied about once for each power of `FAN_IN`.
    """
    for small, neighbours in groupby(segments, is_small):
        rest = list(neighbours) if small else []
        while len(rest) >= FAN_IN:
            least = max(segment.n_rows for segment in rest) / _LIKE_SIZE_RATIO
            end = 1 + max(place for place, segment in enumerate(rest) if segment.n_rows >= least)
            if end >= FAN_IN:
                yield next(in_runs(rest[:end]))
            rest = rest[end:]


def _replacing(segments: list[Segment], sources: list[Segment], merged: Segment) -> list[Segment]:
    names = {source.name for source in sources}
    return [
        merged if segment is sources[0] else segment
        for segment in segments
        if segment is sources[0] or segment.name not in names
    ]
