"""Arrays with named dimensions and coordinates, in NetCDF or Zarr, which xarray decodes."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from mvdist.corpus.labelled import column_names, dimension_keys
from mvdist.ingestion.sources.archives import pick_array, role_arrays
from mvdist.ingestion.sources.arrays import LazyArray, Notes, array_table
from mvdist.ingestion.sources.extras import import_extra
from mvdist.ingestion.sources.request import Request, open_bytes
from mvdist.ingestion.sources.table import Axis, Table
from mvdist.storage.location import Location

# Without a cache, so that reading a slice does not keep the variable in memory.
OPENING: dict[str, Any] = {"decode_coords": "all", "decode_timedelta": False, "cache": False}
_CODING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


def read_netcdf(file: Location, request: Request, stack: ExitStack) -> Table:
    import xarray

    stream = stack.enter_context(open_bytes(file))
    is_classic = stream.read(3) == b"CDF"
    stream.seek(0)
    source = file.url if file.is_local and file.name.lower().endswith(".nc") else stream
    if is_classic:
        groups = {"/": xarray.open_dataset(source, engine="scipy", **OPENING)}
    else:
        import_extra("h5netcdf", file)
        groups = xarray.open_groups(source, engine="h5netcdf", phony_dims="access", **OPENING)
    for dataset in groups.values():
        stack.callback(dataset.close)
    return labelled_table(str(file), groups, request)


def labelled_table(
    file: str,
    groups: Mapping[str, Any],
    request: Request,
    open_stored: Callable[[str], Any] = lambda key: None,
) -> Table:
    """Return the variable that the request picks, with its coordinates as ids and column names.

    Parameters
    ----------
    groups : an xarray Dataset for each group of the file, by its path
    open_stored : checks a variable's chunks, and may give its numbers as they are stored
    """
    arrays = {
        f"{path}/{name}".lstrip("/"): dataset[name]
        for path, dataset in groups.items()
        for name in dataset.variables
    }
    data = [key for key, array in arrays.items() if array.name not in array.coords and array.dims]
    is_named = request.selectors[:1] and request.selectors[0] in arrays
    key, request = pick_array(
        file, data if request.wants_values and not is_named else arrays, request
    )
    array, roles = arrays[key], role_arrays(arrays, request, key)
    dim, items = _item_dimension(array, [arrays[name] for name in roles.values()], request)
    stored = open_stored(key)
    for name in {*roles.values(), *(f"{key[: key.rfind('/') + 1]}{own}" for own in array.coords)}:
        open_stored(name)

    ids = dimension_keys(array, dim)
    texts = (
        repr(name)
        for name, other in arrays.items()
        if other.dims == (dim,) and other.dtype.kind in "OSTU" and name not in roles.values()
        if len(set(other.to_numpy())) == other.size
    )
    notes = Notes(
        {role: arrays[name].to_numpy() for role, name in roles.items()},
        id_like=next(texts, None) if ids is None else None,
        columns=column_names(array, dim),
        items=items,
    ).with_own_ids(ids, str(dim if ids is None else ids.name), request)
    if array.dims[-1 if items == "columns" else 0] != dim:
        array, stored, notes = array.transpose(dim, ...), None, replace(notes, items="rows")
    if stored is None or _is_coded(array):
        stored = _decoded(array)
    return array_table(f"{file}#{key}", stored, request, notes)


def _item_dimension(array: Any, sides: list[Any], request: Request) -> tuple[Any, Axis | None]:
    """The one that the ids or labels lie along, or else the first unless the request says."""
    along = [side.dims[0] for side in sides if side.ndim == 1 and side.dims[0] in array.dims]
    if along and request.items is None:
        return along[0], "columns" if along[0] == array.dims[-1] != array.dims[0] else "rows"
    return array.dims[-1 if request.items == "columns" else 0], request.items


def _is_coded(array: Any) -> bool:
    """Whether xarray gives other numbers than are stored."""
    settings = [array.encoding[name] for name in _CODING if array.encoding.get(name) is not None]
    return not all(isinstance(own, float | np.floating) and np.isnan(own) for own in settings)


def _decoded(array: Any) -> LazyArray:
    variable = array.variable
    chunk_rows = array.encoding.get("preferred_chunks", {}).get(array.dims[0], 1)
    return LazyArray(lambda rows: variable[rows].to_numpy(), array.shape, array.dtype, chunk_rows)
