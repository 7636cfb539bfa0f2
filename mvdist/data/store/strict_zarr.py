"""Wrap a Zarr array so that a chunk that cannot be read is an error, and not its fill value."""

import io
import pickle
from typing import Any

import zarr
from dask.highlevelgraph import Layer
from zarr.storage import LocalStore, StorePath, WrapperStore

from mvdist.errors import DamagedDataError
from mvdist.storage.outages import outage_behind


def strict_array(array: Any, name: str, gaps_are_fill: bool) -> Any:
    """Return the same array, to be read in any process and from any working folder.

    A missing chunk raises DamagedDataError about `name`. If `gaps_are_fill`, it does so only
    where the array's metadata is missing too.
    """
    store = array.store
    if type(store) is LocalStore:
        store = LocalStore(store.root.absolute(), read_only=True)
    metadata_file = "zarr.json" if array.metadata.zarr_format == 3 else ".zarray"
    strict = _StrictStore(store, name, f"{array.path}/{metadata_file}".lstrip("/"), gaps_are_fill)
    return zarr.Array(zarr.AsyncArray(array.metadata, StorePath(strict, array.path)))


def with_strict_arrays(layer: Layer, name: str) -> Layer:
    """Return a copy of a Dask layer whose Zarr arrays are strict, or itself if it has none.

    xarray keeps an array deep inside its own wrappers. Pickling walks through those without
    knowing them.
    """
    buffer = io.BytesIO()
    pickler = _WrapperPickler(buffer)
    pickler.dump(layer)
    if not any(isinstance(part, zarr.Array) for part in pickler.parts):
        return layer
    parts = [
        strict_array(part, name, gaps_are_fill=True) if isinstance(part, zarr.Array) else part
        for part in pickler.parts
    ]

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return parts[place]

    buffer.seek(0)
    return Unpickler(buffer).load()


class _WrapperPickler(pickle.Pickler):
    """Pickles layers, containers and xarray's objects. All else goes into `parts` as it is."""

    def __init__(self, buffer: io.BytesIO) -> None:
        super().__init__(buffer)
        self.parts: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        kind = type(value)
        is_wrapper = isinstance(value, Layer) or kind.__module__.startswith("xarray.")
        if is_wrapper or kind in (dict, list, tuple, str, int):
            return None
        self.parts.append(value)
        return len(self.parts) - 1


class _StrictStore(WrapperStore[Any]):
    def __init__(self, store: Any, name: str, metadata_key: str, gaps_are_fill: bool) -> None:
        super().__init__(store)
        self.name, self.metadata_key, self.gaps_are_fill = name, metadata_key, gaps_are_fill

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        try:
            data = await super().get(key, prototype, byte_range)
            if data is not None and len(data):
                return data
            is_visible = await self.exists(self.metadata_key)
        except Exception as error:
            if outage := outage_behind(error):
                reason = f"{type(outage).__name__} at chunk {key}"
                raise OSError(f"cannot reach the Zarr array of {self.name}: {reason}") from error
            if not isinstance(error, FileNotFoundError):
                raise
            is_visible = False
        if not is_visible:
            raise DamagedDataError(
                f"{self.name}: its Zarr array is not there for the process that reads it; check "
                "that every worker sees the same path, or use a URL"
            )
        if not self.gaps_are_fill:
            raise DamagedDataError(f"{self.name}: chunk {key} of its Zarr array is missing")
        return data
