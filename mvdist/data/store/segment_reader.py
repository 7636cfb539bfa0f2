"""Blocks out of a stored segment, with every chunk checked."""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Mask, Matrix
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block, concatenate
from mvdist.data.hashing import Keys, hash_names
from mvdist.data.store.chunks import TEXT, read_checked, read_chunk
from mvdist.data.store.manifest import FORMAT_VERSION, Segment, StoredView, parse_segment
from mvdist.errors import DamagedDataError
from mvdist.storage.documents import encode_document, read_document
from mvdist.storage.location import Location

Result = TypeVar("Result")

_POINTER = "merged.json"


def segment_folder(root: Location, name: str) -> Location:
    return root / "segments" / name


def chunk_key(array: str, block: int, ndim: int) -> str:
    return f"{array}/c/{block}" + "/0" * (ndim - 1)


def forward(root: Location, name: str, merged: Segment, first_row: int) -> None:
    """Replace a segment's files by a pointer to the copy of its rows in `merged`."""
    folder = segment_folder(root, name)
    target = asdict(replace(merged, dropped=None, id_range=None))
    pointer = encode_document({"segment": target, "first_row": first_row}, FORMAT_VERSION, None)
    (folder / _POINTER).publish(pointer, replace=True)
    for entry in folder.names():
        if entry != _POINTER:
            (folder / entry).remove()


class SegmentReader:
    """Reads one segment, also if an append merges it into another meanwhile or has done so."""

    def __init__(self, root: Location, segment: Segment) -> None:
        self.root, self.segment = root, segment
        self._source: _OwnChunks | _MergedRows = _OwnChunks(root, segment)

    @cached_property
    def dropped(self) -> NDArray[np.int64]:
        """The sorted positions of the rows that no longer count."""
        if not self.segment.dropped:
            return np.empty(0, np.int64)
        return read_chunk(
            self.root / self.segment.dropped.file, "i8", self.segment.dropped.checksum
        )

    def live(self, block: int) -> Mask:
        """Which of a block's stored rows still count."""
        start = block * self.segment.block_rows
        live = np.ones(self.segment.stored_rows(block), bool)
        first, last = np.searchsorted(self.dropped, [start, start + len(live)])
        live[self.dropped[first:last] - start] = False
        return live

    def ids(self, block: int) -> NDArray[Any]:
        """The ids of all the stored rows of a block."""
        return self._following(lambda source: source.ids(block))

    def id_hashes(self, block: int) -> Keys:
        """The sorted hashes of a block's text ids, which are much quicker to read than the ids."""
        return self._following(lambda source: source.id_hashes(block))

    def read(self, block: int, views: Mapping[str, ViewSpec], *, values: bool = True) -> Block:
        """All the stored rows of a block, dropped ones too; their numbers only if `values`."""
        return self._following(lambda source: source.read(block, views, values))

    def verify(self, pool: Executor) -> int:
        """Return the number of chunks, or raise a DamagedDataError that names each damaged one."""
        self.live(0)
        return self._following(lambda source: source.verify(pool))

    def _following(self, read: Callable[["_OwnChunks | _MergedRows"], Result]) -> Result:
        try:
            return read(self._source)
        except DamagedDataError:
            pointer = segment_folder(self.root, self.segment.name) / _POINTER
            if isinstance(self._source, _MergedRows) or not pointer.is_file():
                raise
        document = read_document(pointer, FORMAT_VERSION)
        merged = SegmentReader(self.root, parse_segment(document["segment"]))
        self._source = _MergedRows(self.segment, merged, document["first_row"])
        return read(self._source)


@dataclass(frozen=True)
class _MergedRows:
    """A segment's rows within a later one, given back in the types that they had."""

    segment: Segment
    merged: SegmentReader
    first_row: int

    def ids(self, block: int) -> NDArray[Any]:
        return self.read(block, {}, False).ids

    def id_hashes(self, block: int) -> Keys:
        return np.sort(hash_names(self.ids(block)))

    def read(self, block: int, views: Mapping[str, ViewSpec], values: bool) -> Block:
        segment, height = self.segment, self.merged.segment.block_rows
        start = self.first_row + block * segment.block_rows
        stop = start + segment.stored_rows(block)
        stored = {view.name: view for view in segment.views}
        pieces = (
            self.merged.read(index, views, values=values).take(
                slice(max(0, start - index * height), stop - index * height)
            )
            for index in range(start // height, (stop - 1) // height + 1)
        )
        rows = concatenate(list(pieces))
        return replace(
            rows,
            ids=rows.ids if segment.text_ids else rows.ids.astype(np.int64),
            values={
                view: _stored_as(matrix, stored.get(view, views[view]), rows.present[view])
                for view, matrix in rows.values.items()
            },
            labels=rows.labels if segment.has_labels else None,
            groups=rows.groups if segment.has_groups else None,
        )

    def verify(self, pool: Executor) -> int:
        return self.merged.verify(pool)


def _stored_as(values: Matrix, layout: StoredView | ViewSpec, present: Mask) -> Matrix:
    if not sparse.issparse(values) and (layout.sparse or values.dtype != layout.dtype):
        # An absent row may be NaN, which is no integer and is not sparse.
        values = np.where(present[:, None], values, 0)
    values = values.astype(layout.dtype, copy=False)
    if layout.sparse:
        return sparse.csr_array(values)
    return values.toarray() if sparse.issparse(values) else values


class _OwnChunks:
    def __init__(self, root: Location, segment: Segment) -> None:
        self.segment = segment
        self.folder = segment_folder(root, segment.name)

    @cached_property
    def checksums(self) -> dict[str, int]:
        metadata = read_checked(self.folder / "zarr.json", self.segment.checksum).tobytes()
        return dict(json.loads(metadata)["attributes"]["checksums"])

    def verify(self, pool: Executor) -> int:
        if faults := list(filter(None, pool.map(self._fault_of, self.checksums))):
            raise DamagedDataError("\n".join(faults))
        return len(self.checksums)

    def _fault_of(self, key: str) -> str | None:
        try:
            self._chunk(key, "u1")
        except DamagedDataError as error:
            return str(error)
        return None

    def id_hashes(self, block: int) -> Keys:
        if chunk_key("id_hashes", block, 1) in self.checksums:
            return self._rows("id_hashes", block, "u8")
        # Format 1 did not store them.
        return np.sort(hash_names(self.ids(block)))

    def ids(self, block: int) -> NDArray[Any]:
        return self._rows("ids", block, TEXT if self.segment.text_ids else "i8")

    def read(self, block: int, views: Mapping[str, ViewSpec], values: bool) -> Block:
        n_rows, n_views = self.segment.stored_rows(block), len(self.segment.views)
        present = self._rows("present", block, "bool", n_views)
        digests = self._rows("digests", block, "u8", n_views)
        result = Block(
            self.ids(block),
            {},
            {view: np.zeros(n_rows, bool) for view in views},
            _decode_labels(self._rows("labels", block, TEXT)) if self.segment.has_labels else None,
            self._rows("groups", block, TEXT) if self.segment.has_groups else None,
            {view: np.zeros(n_rows, np.uint64) for view in views},
        )
        stored = {view.name: (column, view) for column, view in enumerate(self.segment.views)}
        for view, spec in views.items():
            if view in stored:
                column, layout = stored[view]
                result.present[view], result.digests[view] = present[:, column], digests[:, column]
            if values and view in stored:
                result.values[view] = self._values(block, layout, spec.width)
            elif values:
                blank = sparse.csr_array if spec.sparse else np.zeros
                result.values[view] = blank((n_rows, spec.width), dtype=spec.dtype)
        return result

    def _values(self, block: int, view: StoredView, width: int) -> Matrix:
        if not view.sparse:
            return self._rows(f"views/{view.name}", block, view.dtype, width)
        data, indices, indptr = (
            self._chunk(chunk_key(f"views/{view.name}/{block}/{array}", 0, 1), dtype)
            for array, dtype in (("data", view.dtype), ("indices", "i4"), ("indptr", "i8"))
        )
        shape = (len(indptr) - 1, width)
        return sparse.csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), shape=shape)

    def _rows(self, array: str, block: int, dtype: str, width: int | None = None) -> NDArray[Any]:
        flat = self._chunk(chunk_key(array, block, 1 if width is None else 2), dtype)
        rows = flat if width is None else flat.reshape(-1, width)
        return rows[: self.segment.stored_rows(block)]

    def _chunk(self, key: str, dtype: str) -> NDArray[Any]:
        return read_chunk(self.folder / key, dtype, self.checksums[key])


def _decode_labels(texts: NDArray[np.object_]) -> NDArray[np.object_]:
    codes, distinct = pd.factorize(texts)
    return np.array([json.loads(text) if text else None for text in distinct], dtype=object)[codes]
