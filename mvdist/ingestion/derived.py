"""A new corpus whose one sparse view is a function of another corpus's rows."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from mvdist.data.base import Corpus, ViewSpec
from mvdist.data.block import Block
from mvdist.data.store.manifest import Manifest, Segment, StoredView, latest_manifest
from mvdist.data.store.segment_reader import segment_folder
from mvdist.engine.passes import map_parts
from mvdist.errors import ClusterError, InputError
from mvdist.ingestion.ingest import first_id_above
from mvdist.ingestion.segment_writer import of_height, write_run
from mvdist.storage.location import Location
from mvdist.storage.ownership import check_writable, claim
from mvdist.storage.replacing import replacing

_OPERATION = "transform"


@dataclass(frozen=True)
class Derivation:
    """How to compute a sparse view from other views.

    `of_block` gives the CSR rows of `view` for up to `block_rows` rows of the `sources`.
    """

    sources: Sequence[str]
    view: str
    spec: ViewSpec
    of_block: Callable[[Block], Any]
    block_rows: int


def write_derived(corpus: Corpus, how: Derivation, target: Location, overwrite: bool) -> None:
    """Each task writes a segment. The corpus appears whole or not at all."""
    if not corpus.n_rows:
        raise InputError("the views have no rows")
    _check_replaceable(target, overwrite)
    layout = [StoredView(how.view, how.spec.dtype, how.spec.sparse)]
    holds = corpus.text_ids, corpus.has_labels, corpus.has_groups
    blank = Segment(uuid.uuid4().hex, 0, min(how.block_rows, corpus.n_rows), 0, layout, *holds)
    with replacing(target, "corpus") as draft:
        claim(draft, "corpus")
        written = map_parts(corpus, how.sources, _Write(draft, blank, how), "Encoding")
        segments, next_ids = map(list, zip(*written, strict=True))
        if not all(
            (segment_folder(draft, segment.name) / "zarr.json").exists() for segment in segments
        ):
            raise ClusterError(
                f"the workers wrote to a disk that this machine does not see at {target}; use a "
                "shared path or a URL"
            )
        views = {how.view: how.spec}
        Manifest(1, _OPERATION, datetime.now(UTC), views, segments, max(next_ids)).commit(draft)
        # The pass may have taken hours.
        _check_replaceable(target, overwrite)


def _check_replaceable(target: Location, overwrite: bool) -> None:
    if target.name.lower().endswith((".csv", ".parquet")):
        raise InputError(f"sparse features are written as a corpus, so end {target} in .zarr")
    check_writable(target, "corpus")
    if not (latest := latest_manifest(target)).version:
        return
    if latest.operation != _OPERATION:
        raise InputError(f"{target} is a corpus with rows of its own; choose another path")
    if not overwrite:
        raise InputError(
            f"{target} holds earlier features; choose another path, or replace them with "
            "overwrite=True (--overwrite)"
        )


@dataclass(frozen=True)
class _Write:
    root: Location
    blank: Segment
    how: Derivation

    def __call__(self, first_row: int, blocks: Iterator[Block]) -> tuple[Segment, int]:
        """The segment, and the first id above its own. A retry writes the same files."""
        how, next_ids = self.how, [0]

        def derived(block: Block) -> Block:
            rows = how.of_block(block)
            next_ids.append(first_id_above(pd.Index(block.ids)))
            present = {how.view: block.is_complete()}
            return replace(block, values={how.view: rows}, present=present, digests={})

        name = uuid.uuid5(uuid.UUID(self.blank.name), str(first_row)).hex
        even = map(derived, of_height(blocks, self.blank.block_rows))
        segment = write_run(self.root, replace(self.blank, name=name), even, {how.view: how.spec})
        return segment, max(next_ids)
