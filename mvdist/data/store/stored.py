"""A corpus on a disk or an object store, pinned to one version."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from mvdist.data.annotations import spelt
from mvdist.data.base import Corpus, Part, ViewSpec
from mvdist.data.block import Block, as_text
from mvdist.data.read_ahead import read_ahead
from mvdist.data.store.manifest import (
    Manifest,
    Segment,
    latest_manifest,
    read_manifest,
    views_with_missing_cells,
)
from mvdist.data.store.segment_reader import SegmentReader
from mvdist.errors import DamagedDataError, InputError
from mvdist.storage.location import Location, PathLike
from mvdist.storage.ownership import require

_VERIFYING_THREADS = 8


def open_corpus(path: PathLike, version: int | None = None) -> "StoredCorpus":
    """Open one version of a stored corpus. Later writes do not change what it reads.

    Parameters
    ----------
    path : str or path
        The corpus's folder, local or an fsspec URL.
    version : int, optional
        The version, counted from 1. By default the newest.

    Returns
    -------
    StoredCorpus
        A `Corpus` that also has `path`, `version`, `count_rows(*views)` and `verify()`. No values
        have been read yet.

    Raises
    ------
    InputError
        If there is no corpus at `path`, or it does not have that version any more.

    Examples
    --------
    >>> import mvdist, numpy as np, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = mvdist.ingest(folder, [np.eye(4), np.eye(4, 2)])
    ...     _ = mvdist.delete(folder, [0])
    ...     len(mvdist.open_corpus(folder)), len(mvdist.open_corpus(folder, version=1))
    (3, 4)
    """
    root = Location.of(path)
    require(root, "corpus")
    latest = latest_manifest(root)
    if not latest.version:
        raise InputError(f"the corpus at {root} has no version yet: no ingest has finished")
    if version is None:
        return StoredCorpus(root, latest)
    if version not in range(1, latest.version + 1):
        raise InputError(f"{root} has no version {version!r}; its newest is {latest.version}")
    if (manifest := read_manifest(root, version)) is None:
        raise InputError(f"version {version} of {root} was removed by a compaction")
    return StoredCorpus(root, manifest)


class StoredCorpus(Corpus):
    """The live rows of a manifest's segments; with their numbers only if `values`."""

    def __init__(self, root: Location, manifest: Manifest, values: bool = True) -> None:
        self._values = values
        self.root = root
        self.manifest = manifest
        self.mean_filled = manifest.mean_filled
        segments = manifest.segments
        incomplete = views_with_missing_cells(segments)
        self.views = {
            view: replace(spec, missing_cells="keep" if view in incomplete else None)
            for view, spec in manifest.views.items()
        }
        self.n_rows = sum(segment.n_live for segment in segments)
        self.n_blocks = sum(segment.n_blocks for segment in segments)
        self.block_bytes = max((segment.block_bytes for segment in segments), default=0)
        self.text_ids = any(segment.text_ids for segment in segments)
        self.text_labels = any(segment.text_labels for segment in segments)
        self.has_labels = any(segment.has_labels for segment in segments)
        self.has_groups = any(segment.has_groups for segment in segments)

    @property
    def path(self) -> str:
        return str(self.root)

    @property
    def version(self) -> int:
        return self.manifest.version

    def origin(self) -> dict[str, Any]:
        return {"path": self.path, "version": self.version}

    def only(self, segments: Sequence[Segment], values: bool = True) -> "StoredCorpus":
        """Return the corpus of some segments, with ids and labels of the whole's types."""
        part = StoredCorpus(self.root, replace(self.manifest, segments=list(segments)), values)
        part.text_ids, part.text_labels = self.text_ids, self.text_labels
        return part

    def count_rows(self, *views: str) -> int:
        """How many rows have all of these views. It reads no chunk."""
        patterns: Counter[str] = Counter()
        for segment in self.manifest.segments:
            patterns.update(segment.patterns)
        return sum(n for pattern, n in patterns.items() if set(views) <= set(pattern.split("/")))

    def presence_patterns(self) -> set[frozenset[str]]:
        patterns = (pattern for segment in self.manifest.segments for pattern in segment.patterns)
        return {frozenset(filter(None, pattern.split("/"))) for pattern in patterns}

    def verify(self) -> int:
        """Check every chunk of this version, and return how many there are."""
        n_chunks, faults = 0, []
        with ThreadPoolExecutor(_VERIFYING_THREADS) as pool:
            for segment in self.manifest.segments:
                try:
                    n_chunks += SegmentReader(self.root, segment).verify(pool)
                except DamagedDataError as error:
                    faults.append(str(error))
        if faults:
            raise DamagedDataError("\n".join(dict.fromkeys(faults)))
        return n_chunks

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        specs = {view: self.views[view] for view in views}
        blocks = [
            (segment, block)
            for segment in self.manifest.segments
            for block in range(segment.n_blocks)
            if segment.live_rows(block)
        ]
        starts = range(0, len(blocks), blocks_per_part)
        runs = (blocks[start : start + blocks_per_part] for start in starts)
        return [
            Part(
                _StoredReader(self.root, specs, self.text_ids, self.text_labels, run, self._values),
                sum(segment.live_rows(block) for segment, block in run),
            )
            for run in runs
        ]


@dataclass(frozen=True)
class _StoredReader:
    root: Location
    views: dict[str, ViewSpec]
    text_ids: bool
    text_labels: bool
    blocks: list[tuple[Segment, int]]
    values: bool

    def __call__(self, inputs: Mapping[str, Any]) -> Iterator[Block]:
        return read_ahead(self._read())

    def _read(self) -> Iterator[Block]:
        for segment, run in groupby(self.blocks, key=lambda entry: entry[0]):
            reader = SegmentReader(self.root, segment)
            for _, block in run:
                live = reader.live(block)
                yield self._uniform(reader.read(block, self.views, values=self.values).take(live))

    def _uniform(self, block: Block) -> Block:
        """Return the block with text ids, or text labels, if any segment of the corpus has them."""
        if self.text_labels and block.labels is not None:
            block = replace(block, labels=spelt(block.labels))
        return replace(block, ids=as_text(block.ids)) if self.text_ids else block
