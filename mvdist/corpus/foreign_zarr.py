"""Zarr arrays that other programs wrote."""

from itertools import product
from math import ceil
from typing import Any

from zarr.core.sync import collect_aiterator

from mvdist.errors import DamagedDataError


def refuse_gaps(array: Any, view: str) -> None:
    """Zarr reads a lost chunk as the fill value, and cannot tell it from one never written."""
    prefix = f"{array.path}/" if array.path else ""
    stored = set(collect_aiterator(array.store.list_prefix(prefix)))
    file_shape = array.shards or array.chunks
    grid = (range(ceil(size / step)) for size, step in zip(array.shape, file_shape, strict=True))
    for place in product(*grid):
        key = array.metadata.encode_chunk_key(place)
        if prefix + key not in stored:
            raise DamagedDataError(
                f"view {view!r}: chunk {key} of its Zarr array is missing; if gaps stand for the "
                f"fill value {array.fill_value}, pass dask.array.from_zarr(array) instead"
            )
