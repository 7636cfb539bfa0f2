"""Copy the rows of several segments into one, with a few blocks in memory at a time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil

import numpy as np
from dask.utils import format_bytes

from mvdist.data.arrays import MAX_BLOCK_ROWS, tallest_block
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.data.store.gate_decisions import PASSED, GateDecisions, batches_of
from mvdist.data.store.manifest import Segment, StoredView, views_with_missing_cells
from mvdist.data.store.segment_reader import SegmentReader
from mvdist.engine.memory import local_memory
from mvdist.errors import MemoryBudgetError
from mvdist.ingestion.segment_writer import MAX_SEGMENT_BLOCKS, Staging, of_height, write_run
from mvdist.ingestion.selection import with_dropped_rows

SMALL_SEGMENT_BYTES = 2**28
_MERGED_BYTES = 2**31
_MERGED_ROWS = MAX_SEGMENT_BLOCKS * MAX_BLOCK_ROWS
# A row's id, label, group and hashes, as Python objects and as stored.
_ROW_OVERHEAD_BYTES = 256
# Blocks that are being read, and copies of the one that is being written.
_SOURCE_BLOCKS, _TARGET_BLOCKS = 2, 4


def is_small(segment: Segment) -> bool:
    """Whether merging it with others is worth a copy."""
    return _n_bytes(segment) < SMALL_SEGMENT_BYTES and segment.n_rows < _MERGED_ROWS / 8


def may_merge(segment: Segment, decisions: GateDecisions) -> bool:
    """Whether a segment may be merged. The gate judges it whole, so not before it has passed."""
    return not decisions.in_use or decisions.has_passed(segment)


def in_runs(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Cut segments into runs that each make one large segment."""
    run: list[Segment] = []
    n_bytes = n_rows = 0
    for segment in segments:
        run.append(segment)
        n_bytes, n_rows = n_bytes + _n_bytes(segment), n_rows + segment.n_rows
        if n_bytes >= _MERGED_BYTES or n_rows >= _MERGED_ROWS:
            yield run
            run, n_bytes, n_rows = [], 0, 0
    if run:
        yield run


def rewrite(
    staging: Staging,
    views: Mapping[str, ViewSpec],
    segments: Sequence[Segment],
    decisions: GateDecisions,
    *,
    erase: bool,
) -> Segment:
    """Write the segments' rows, in order, as one segment under the same decision, and return it.

    `segments` are either one, or several that `may_merge`. If `erase`, their dropped rows are left
    out; otherwise these keep their positions and stay dropped.
    """
    stored = {view.name for segment in segments for view in segment.views}
    views = {view: spec for view, spec in views.items() if view in stored}
    n_rows = sum(segment.n_live if erase else segment.n_rows for segment in segments)
    height = ceil(n_rows / ceil(n_rows / _tallest_within_budget(views, segments)))
    incomplete = views_with_missing_cells(segments)
    layout = Segment(
        staging.new_name("segments"),
        n_rows,
        height,
        0,
        [
            StoredView(view, spec.dtype, spec.sparse, view in incomplete)
            for view, spec in views.items()
        ],
        text_ids=any(segment.text_ids for segment in segments),
        has_labels=any(segment.has_labels for segment in segments),
        has_groups=any(segment.has_groups for segment in segments),
        merged=True,
        text_labels=any(segment.text_labels for segment in segments),
    )
    blocks = of_height(_blocks(staging, views, segments, height, erase), height)
    merged = write_run(staging.root, layout, blocks, views)
    if not erase and any(segment.dropped for segment in segments):
        merged = _with_drops_of(staging, merged, segments)
    if not may_merge(segments[0], decisions):
        return replace(merged, supersedes=segments[0].supersedes, batches=batches_of(segments[0]))
    if decisions.in_use:
        staging.files.append(decisions.file(merged.name, PASSED))
        decisions.record(merged.name, PASSED, "compacted from segments that had passed")
    return merged


def first_rows(segments: Sequence[Segment]) -> list[int]:
    """Where each segment starts in their merged copy, if no row is erased."""
    return np.cumsum([0, *(segment.n_rows for segment in segments[:-1])]).tolist()


def _blocks(
    staging: Staging,
    views: Mapping[str, ViewSpec],
    segments: Sequence[Segment],
    height: int,
    erase: bool,
) -> Iterator[Block]:
    for segment in segments:
        reader = SegmentReader(staging.root, segment)
        for index in range(segment.n_blocks):
            block, live = reader.read(index, views), reader.live(index)
            # In slices, because the zeros of a wide view that it lacks take no memory until copied.
            for start in range(0, len(block), height):
                rows = slice(start, start + height)
                yield block.take(rows).take(live[rows]) if erase else block.take(rows)


def _with_drops_of(staging: Staging, merged: Segment, segments: Sequence[Segment]) -> Segment:
    positions = [
        first_row + SegmentReader(staging.root, segment).dropped
        for segment, first_row in zip(segments, first_rows(segments), strict=True)
    ]
    patterns = sum((Counter(segment.patterns) for segment in segments), Counter[str]())
    merged = replace(merged, patterns=dict(patterns))
    return with_dropped_rows(staging, merged, np.concatenate(positions))


def _tallest_within_budget(views: Mapping[str, ViewSpec], segments: Sequence[Segment]) -> int:
    """The rows of a new block: as many as at ingest, or fewer if memory is short."""
    dense = [spec for spec in views.values() if not spec.sparse]
    row_bytes = max(
        sum(spec.width * np.dtype(spec.dtype).itemsize for spec in dense),
        *(segment.block_bytes / segment.block_rows for segment in segments),
        1,
    )
    reading = _SOURCE_BLOCKS * max(
        segment.block_bytes + segment.block_rows * _ROW_OVERHEAD_BYTES for segment in segments
    )
    per_row = _TARGET_BLOCKS * (row_bytes + _ROW_OVERHEAD_BYTES)
    if reading + per_row > (budget := local_memory()):
        raise MemoryBudgetError(
            f"rewriting segments needs about {format_bytes(int(reading + per_row))} for their "
            f"blocks, and this machine has {format_bytes(budget)}; raise the mvdist.memory setting"
        )
    # Half of what is left, since the interpreter and its libraries need room too.
    affordable = max(1, int((budget - reading) / per_row / 2))
    return min(tallest_block(views.values(), row_bytes), affordable)


def _n_bytes(segment: Segment) -> int:
    return segment.n_blocks * segment.block_bytes
