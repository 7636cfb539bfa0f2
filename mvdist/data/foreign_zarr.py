"""Zarr arrays that other programs wrote."""

import sys
from dataclasses import dataclass, replace
from itertools import product
from math import ceil, prod
from typing import Any

import numpy as np
from dask.blockwise import Blockwise
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from mvdist.errors import DamagedDataError, InputError, MvdistError


def is_zarr_array(data: Any) -> bool:
    # Whoever holds a Zarr array has imported Zarr; the others need not wait for it.
    return "zarr" in sys.modules and isinstance(data, sys.modules["zarr"].Array)


def check_chunks(array: Any, name: str) -> None:
    """Refuse an array that lacks a chunk, which Zarr would read as the fill value."""
    from zarr.core.sync import collect_aiterator, sync

    prefix = f"{array.path}/" if array.path else ""
    stored = set(collect_aiterator(array.store.list_prefix(prefix)))
    file_shape = array.shards or array.chunks
    grid = (range(ceil(size / step)) for size, step in zip(array.shape, file_shape, strict=True))
    for place in product(*grid):
        key = array.metadata.encode_chunk_key(place)
        # Some versions of Zarr also take a shard of no bytes for the fill value.
        if prefix + key not in stored or (
            array.shards and not sync(array.store.getsize(prefix + key))
        ):
            raise DamagedDataError(
                f"{name}: chunk {key} of its Zarr array is missing; if gaps stand for the fill "
                f"value {array.fill_value}, give --gaps-are-fill (in Python, gaps_are_fill=True to "
                "open_files, or dask.array.from_zarr)"
            )


def with_visible_sources(data: Any, name: str) -> Any:
    """Return a Dask array that fails on a worker which cannot see a Zarr array that it reads."""
    if "zarr" not in sys.modules or not isinstance(data.dask, HighLevelGraph):
        return data
    from mvdist.data.store.strict_zarr import with_strict_arrays

    # A source is kept in a layer of its own, or among the arguments of a blockwise one.
    sources = {
        layer_name: strict
        for layer_name, layer in data.dask.layers.items()
        if isinstance(layer, Blockwise) or (layer.is_materialized() and len(layer) == 1)
        if (strict := with_strict_arrays(layer, name)) is not layer
    }
    if not sources:
        return data
    rebuild, arguments = data.__dask_postpersist__()
    graph = HighLevelGraph({**data.dask.layers, **sources}, data.dask.dependencies)
    return rebuild(graph, *arguments)


@dataclass(frozen=True)
class ForeignZarr:
    """Some columns of such an array, read by slices of rows.

    If `flat`, its columns are all its axes but the first. Whichever process reads it checks that
    it sees the chunks: Zarr would give a worker that does not the fill value.
    """

    array: Any
    name: str
    columns: list[int] | None = None
    flat: bool = False

    @classmethod
    def of(cls, array: Any, name: str, gaps_are_fill: bool = False) -> "ForeignZarr":
        if packing := {"scale_factor", "add_offset"} & set(array.attrs):
            raise InputError(
                f"{name} holds packed numbers (it has {min(packing)}); decode it with xarray and "
                "pass the Dask array"
            )
        if not gaps_are_fill:
            check_chunks(array, name)
        from mvdist.data.store.strict_zarr import strict_array

        return cls(strict_array(array, name, gaps_are_fill), name)

    @property
    def shape(self) -> tuple[int, ...]:
        if self.columns is not None:
            return (self.array.shape[0], len(self.columns))
        if self.flat:
            return (self.array.shape[0], prod(self.array.shape[1:]))
        return tuple(self.array.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.array.dtype)

    @property
    def chunk_rows(self) -> int:
        return int(self.array.chunks[0])

    def with_columns(self, columns: list[int] | None) -> "ForeignZarr":
        return replace(self, columns=columns)

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        try:
            values = self.array[rows]
        except MvdistError:
            raise
        except (ValueError, RuntimeError, TypeError, EOFError) as error:
            raise DamagedDataError(
                f"{self.name}: a chunk within rows {rows.start} to {rows.stop} is damaged ({error})"
            ) from error
        values = values.reshape(len(values), prod(values.shape[1:])) if self.flat else values
        return np.asarray(values if self.columns is None else values[:, self.columns])
