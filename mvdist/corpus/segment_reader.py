"""Blocks out of a stored segment, with every chunk checked."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from mvdist.corpus.base import ViewSpec
from mvdist.corpus.block import Block, Mask, Matrix
from mvdist.corpus.chunks import TEXT, read_checked, read_chunk
from mvdist.corpus.manifest import Segment, StoredView
from mvdist.errors import DamagedDataError
from mvdist.storage.location import Location


def segment_folder(root: Location, name: str) -> Location:
    return root / "segments" / name


def chunk_key(array: str, block: int, ndim: int) -> str:
    return f"{array}/c/{block}" + "/0" * (ndim - 1)


class SegmentReader:
    def __init__(self, root: Location, segment: Segment) -> None:
        self.segment = segment
        self.folder = segment_folder(root, segment.name)
        self.dropped: NDArray[np.int64] = np.empty(0, np.int64)
        if segment.dropped:
            self.dropped = read_chunk(root / segment.dropped.file, "i8", segment.dropped.checksum)
        metadata = read_checked(self.folder / "zarr.json", segment.checksum).tobytes()
        self.checksums: dict[str, int] = json.loads(metadata)["attributes"]["checksums"]

    def fault_of(self, key: str) -> str | None:
        try:
            self._chunk(key, "u1")
        except DamagedDataError as error:
            return str(error)
        return None

    def live(self, block: int) -> Mask:
        """Which of a block's stored rows still count."""
        start = block * self.segment.block_rows
        live = np.ones(self.segment.stored_rows(block), bool)
        first, last = np.searchsorted(self.dropped, [start, start + len(live)])
        live[self.dropped[first:last] - start] = False
        return live

    def ids(self, block: int) -> NDArray[Any]:
        return self._rows("ids", block, TEXT if self.segment.text_ids else "i8")

    def read(self, block: int, views: Mapping[str, ViewSpec], *, values: bool = True) -> Block:
        """All the stored rows of a block, dropped ones too; their numbers only if `values`."""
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
