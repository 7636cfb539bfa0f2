"""Rows into new segments, which no reader sees until a manifest lists them."""

import json
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import zarr
from numpy.typing import NDArray
from scipy import sparse
from zarr.codecs import BytesCodec, Crc32cCodec

from mvdist.arrays import Mask
from mvdist.data.annotations import are_text
from mvdist.data.arrays import ArrayCorpus
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block, as_text, concatenate
from mvdist.data.hashing import hash_names, scramble
from mvdist.data.rows import as_matrix
from mvdist.data.store.chunks import TEXT, checksum_of, write_chunk
from mvdist.data.store.manifest import Segment, StoredView
from mvdist.data.store.segment_reader import chunk_key, segment_folder
from mvdist.engine.passes import map_parts
from mvdist.errors import ClusterError
from mvdist.storage.location import Location

MAX_SEGMENT_BLOCKS = 256


@dataclass
class Staging:
    """The files that one change has begun, so that it can take back those it does not commit."""

    root: Location
    files: list[Location] = field(default_factory=list)

    def new_name(self, folder: str) -> str:
        name = uuid.uuid4().hex
        self.files.append(self.root / folder / name)
        return name

    def discard(self) -> None:
        while self.files:
            self.files.pop().remove()


@dataclass(frozen=True)
class Written:
    """New segments, and a digest of their rows that leaves out ids and order."""

    segments: list[Segment]
    digest: str


def write_segments(staging: Staging, batch: ArrayCorpus, stored: Mapping[str, ViewSpec]) -> Written:
    """Write a batch, with its columns in the order of the stored views."""
    height = MAX_SEGMENT_BLOCKS * batch.block_rows
    segments = [
        Segment(
            staging.new_name("segments"),
            min(height, batch.n_rows - start),
            batch.block_rows,
            batch.block_bytes,
            [
                StoredView(view, spec.dtype, spec.sparse, bool(spec.missing_cells))
                for view, spec in batch.views.items()
            ],
            batch.text_ids,
            batch.has_labels,
            batch.has_groups,
        )
        for start in range(0, batch.n_rows, height)
    ]
    orders = {view: stored[view].order_of(spec, view) for view, spec in batch.views.items()}
    writer = _BlockWriter(staging.root, segments, orders)
    # Rows that are on this machine are written from it, and not sent round through a cluster.
    parts = map_parts(batch, list(batch.views), writer, "Writing", local=not batch.is_lazy)
    receipts = [receipt for part in parts for receipt in part]
    finished = [
        _finish(staging.root, segment, stored, receipts[start : start + MAX_SEGMENT_BLOCKS])
        for segment, start in zip(
            segments, range(0, len(receipts), MAX_SEGMENT_BLOCKS), strict=True
        )
    ]
    digest = sum(receipt.digest for receipt in receipts) % 2**64
    return Written(finished, f"{batch.n_rows}-{digest:016x}")


def write_run(
    root: Location, segment: Segment, blocks: Iterator[Block], views: Mapping[str, ViewSpec]
) -> Segment:
    """Write blocks as one segment, one at a time, and return it with their number and size.

    All blocks but the last must have `segment.block_rows` rows; `of_height` makes them so.
    """
    writer, receipts, n_rows = _BlockWriter(root, [segment], dict.fromkeys(views)), [], 0
    for index, block in enumerate(blocks):
        receipts.append(writer.write(0, index, _with_columns_of(segment, block)))
        n_rows += len(block)
    block_bytes = max(receipt.n_bytes for receipt in receipts)
    return _finish(root, replace(segment, n_rows=n_rows, block_bytes=block_bytes), views, receipts)


def of_height(blocks: Iterable[Block], height: int) -> Iterator[Block]:
    """Cut the rows anew into blocks of `height` rows. The last may have fewer."""
    waiting: list[Block] = []
    n_waiting = 0
    for block in blocks:
        start = 0
        while start < len(block):
            waiting.append(block.take(slice(start, start + height - n_waiting)))
            start, n_waiting = start + len(waiting[-1]), n_waiting + len(waiting[-1])
            if n_waiting == height:
                yield concatenate(waiting)
                waiting, n_waiting = [], 0
    if waiting:
        yield concatenate(waiting)


def _with_columns_of(segment: Segment, block: Block) -> Block:
    """A block from another segment may have integer ids, or no labels or groups."""
    if segment.has_labels and block.labels is None:
        block = replace(block, labels=np.full(len(block), None, object))
    if segment.has_groups and block.groups is None:
        block = replace(block, groups=np.full(len(block), "", object))
    return replace(block, ids=as_text(block.ids)) if segment.text_ids else block


def count_patterns(present: Mapping[str, Mask]) -> Counter[str]:
    """Rows by the views that they have, written as their sorted names joined by slashes."""
    table = pd.DataFrame({view: present[view] for view in sorted(present)})
    return Counter(
        {
            "/".join(table.columns[list(pattern)]): int(count)
            for pattern, count in table.value_counts().items()
        }
    )


@dataclass(frozen=True)
class _Receipt:
    checksums: dict[str, int]
    sparse_arrays: dict[str, tuple[int, str]]
    patterns: Counter[str]
    digest: int
    n_bytes: int
    id_range: list[Any]
    views_with_missing_cells: set[str]
    labels_are_text: set[bool]


@dataclass(frozen=True)
class _BlockWriter:
    root: Location
    segments: Sequence[Segment]
    orders: Mapping[str, NDArray[np.intp] | None]

    def __call__(self, first_row: int, blocks: Iterator[Block]) -> list[_Receipt]:
        numbered = enumerate(blocks, first_row // self.segments[0].block_rows)
        return [self.write(*divmod(number, MAX_SEGMENT_BLOCKS), rows) for number, rows in numbered]

    def write(self, segment_index: int, index: int, block: Block) -> _Receipt:
        segment = self.segments[segment_index]
        values = {view.name: self._as_stored(view, block) for view in segment.views}
        block = replace(block, values=values)
        block = replace(block, digests={view: block.digest(view) for view in values})
        arrays = {
            "ids": block.ids,
            "present": np.column_stack([block.present[view] for view in values]),
            "digests": np.column_stack([block.digests[view] for view in values]),
        }
        if segment.text_ids:
            arrays["id_hashes"] = np.sort(hash_names(block.ids))
        if block.labels is not None:
            arrays["labels"] = _encode_labels(block.labels)
        if block.groups is not None:
            arrays["groups"] = block.groups
        digest = _digest(block, [arrays[name] for name in ("labels", "groups") if name in arrays])
        pieces: dict[str, NDArray[Any]] = {}
        for view in segment.views:
            if view.sparse:
                pieces |= _csr_arrays(f"views/{view.name}/{index}", values[view.name])
            else:
                arrays[f"views/{view.name}"] = values[view.name]
        chunks = {chunk_key(name, 0, 1): piece for name, piece in pieces.items()} | {
            chunk_key(name, index, array.ndim): _padded(array, segment.block_rows)
            for name, array in arrays.items()
        }
        folder = segment_folder(self.root, segment.name)
        return _Receipt(
            {key: write_chunk(folder / key, chunk) for key, chunk in chunks.items()},
            {name: (len(piece), piece.dtype.name) for name, piece in pieces.items()},
            count_patterns(block.present),
            digest,
            sum(chunk.nbytes for key, chunk in chunks.items() if key.startswith("views/")),
            block.ids[[block.ids.argmin(), block.ids.argmax()]].tolist(),
            {view.name for view in segment.views if _has_missing_cells(view, block)},
            are_text(block.labels),
        )

    def _as_stored(self, view: StoredView, block: Block) -> Any:
        values, order = block.values[view.name], self.orders[view.name]
        values = values if order is None else values[:, order]
        present = block.present[view.name]
        if view.sparse:
            values = as_matrix(values).astype(view.dtype)
            values.data[np.repeat(~present, np.diff(values.indptr))] = 0
            values.eliminate_zeros()
            return values
        values = values.toarray() if sparse.issparse(values) else values
        values = values.astype(view.dtype, copy=not present.all())
        if not present.all():
            values[~present] = np.nan if values.dtype.kind == "f" else 0
        return values


def _has_missing_cells(view: StoredView, block: Block) -> bool:
    """Until its segment is finished, `view` says only whether there may be any."""
    if not view.missing_cells:
        return False
    values = block.values[view.name]
    return bool(np.isnan(values.data if view.sparse else values[block.present[view.name]]).any())


def _digest(block: Block, texts: Sequence[NDArray[np.object_]]) -> int:
    keys = np.zeros(len(block), np.uint64)
    for view in sorted(block.digests):
        keys = scramble(keys + hash_names(np.array([view], object)) + block.digests[view])
    for column in texts:
        keys = scramble(keys + hash_names(column))
    return int(keys.sum())


def _encode_labels(labels: NDArray[np.object_]) -> NDArray[np.object_]:
    codes, distinct = pd.factorize(labels)
    texts = [json.dumps(label, ensure_ascii=False) for label in distinct]
    return np.array([*texts, ""], dtype=object)[codes]


def _csr_arrays(prefix: str, matrix: Any) -> dict[str, NDArray[Any]]:
    # A Zarr chunk cannot be empty.
    size = max(1, matrix.nnz)
    return {
        f"{prefix}/data": _padded(matrix.data, size),
        f"{prefix}/indices": _padded(matrix.indices.astype(np.int32), size),
        f"{prefix}/indptr": matrix.indptr.astype(np.int64),
    }


def _padded(array: NDArray[Any], height: int) -> NDArray[Any]:
    """Pad an array to `height` rows, since Zarr stores the last chunk at full size too."""
    if len(array) == height:
        return array
    blank = "" if array.dtype == object else 0
    padding = np.full((height - len(array), *array.shape[1:]), blank, array.dtype)
    return np.concatenate([array, padding])


def _finish(
    root: Location, segment: Segment, stored: Mapping[str, ViewSpec], receipts: Sequence[_Receipt]
) -> Segment:
    """Add the Zarr metadata that describes the chunks."""
    folder = segment_folder(root, segment.name)
    checksums = dict(entry for receipt in receipts for entry in receipt.checksums.items())
    if len((folder / "ids/c").names()) != segment.n_blocks:
        raise ClusterError(
            f"the workers wrote to a disk that this machine does not see at {root}; use a shared "
            "path or a URL"
        )
    documents: dict[str, Any] = {}
    attributes = {"views": [view.name for view in segment.views], "checksums": checksums}
    store = zarr.storage.MemoryStore(documents)
    group = zarr.create_group(store, zarr_format=3, attributes=attributes)

    def describe(name: str, shape: tuple[int, ...], height: int, dtype: str) -> None:
        group.create_array(
            name,
            shape=shape,
            chunks=(height, *shape[1:]),
            dtype=dtype,
            serializer="auto" if dtype == TEXT else BytesCodec(endian="little"),
            compressors=[Crc32cCodec()],
        )

    columns: dict[str, tuple[tuple[int, ...], str]] = {
        "ids": ((), TEXT if segment.text_ids else "int64"),
        "present": ((len(segment.views),), "bool"),
        "digests": ((len(segment.views),), "uint64"),
    }
    columns |= {"id_hashes": ((), "uint64")} if segment.text_ids else {}
    columns |= {"labels": ((), TEXT)} if segment.has_labels else {}
    columns |= {"groups": ((), TEXT)} if segment.has_groups else {}
    for view in segment.views:
        if not view.sparse:
            columns[f"views/{view.name}"] = ((stored[view.name].width,), view.dtype)
    for name, (row_shape, dtype) in columns.items():
        describe(name, (segment.n_rows, *row_shape), segment.block_rows, dtype)
    for receipt in receipts:
        for name, (size, dtype) in receipt.sparse_arrays.items():
            describe(name, (size,), size, dtype)
    for key, document in documents.items():
        (folder / key).write(document.to_bytes())
    extreme_ids = [row_id for receipt in receipts for row_id in receipt.id_range]
    incomplete = {view for receipt in receipts for view in receipt.views_with_missing_cells}
    are_all_text = set().union(*(receipt.labels_are_text for receipt in receipts)) == {True}
    return replace(
        segment,
        text_labels=segment.text_labels or are_all_text,
        views=[replace(view, missing_cells=view.name in incomplete) for view in segment.views],
        checksum=checksum_of(documents["zarr.json"].to_bytes()),
        patterns=dict(sum((receipt.patterns for receipt in receipts), Counter())),
        id_range=[min(extreme_ids), max(extreme_ids)],
    )
