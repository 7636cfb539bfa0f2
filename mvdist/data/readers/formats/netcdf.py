"""Arrays with named dimensions and coordinates, in NetCDF or Zarr, which xarray decodes."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from mvdist.data.dimensions import column_names, coordinate_keys, dimension_keys, item_dimension
from mvdist.data.labelled import declared_codes
from mvdist.data.missing_codes import without_codes
from mvdist.data.readers.formats.arrays import LazyArray, Notes, array_table
from mvdist.data.readers.formats.arrow import columns_table
from mvdist.data.readers.formats.named_arrays import pick_array, role_arrays
from mvdist.data.readers.opening import import_extra, local_path
from mvdist.data.readers.request import Request
from mvdist.data.readers.table import Axis, Table
from mvdist.errors import InputError
from mvdist.storage.location import Location

# Without a cache, so that reading a slice does not keep the variable in memory. Times are left to
# `coordinate_keys`, since xarray refuses a whole file for one that it cannot decode.
OPENING: dict[str, Any] = {
    "decode_coords": "all",
    "decode_times": False,
    "decode_timedelta": False,
    "cache": False,
}
_DEFAULT_FILLS = {"i2": -32767, "i4": -2147483647, "f4": 15 * 2.0**119, "f8": 15 * 2.0**119}
_CODING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


def read_netcdf(file: Location, request: Request, stack: ExitStack) -> Table:
    return netcdf_table(str(file), local_path(file, stack), request, stack)


def netcdf_table(file: str, path: str, request: Request, stack: ExitStack) -> Table:
    """Return a variable of the NetCDF file at this local path. `file` names it in messages."""
    import xarray

    with open(path, "rb") as stream:
        mark = stream.read(4)
    if mark == b"CDF\x05":
        raise InputError(f"{file}: mvdist does not read CDF-5; convert it with nccopy -k netCDF-4")
    if mark.startswith(b"CDF"):
        groups = {"/": xarray.open_dataset(path, engine="scipy", **OPENING)}
    else:
        import_extra("h5netcdf", file)
        groups = xarray.open_groups(path, engine="h5netcdf", phony_dims="access", **OPENING)
    for dataset in groups.values():
        stack.callback(dataset.close)
    return labelled_table(file, groups, request)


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
    data = {
        key: array for key, array in arrays.items() if array.name not in array.coords and array.dims
    }
    is_named = request.selectors[:1] and request.selectors[0] in arrays
    dims = {dim for array in data.values() for dim in array.dims}
    if len(data) > 1 and len(dims) == 1 and not is_named:
        for key in arrays:
            open_stored(key)
        return _table_of_variables(file, arrays, dims.pop(), request)
    key, request = pick_array(
        file, data if request.wants_values and not is_named else arrays, request
    )
    array, roles, name = arrays[key], role_arrays(arrays, request, key), f"{file}#{key}"
    dim, items = _item_dimension(name, array, [arrays[path] for path in roles.values()], request)
    stored, group = open_stored(key), key[: key.rfind("/") + 1]
    for path in {*roles.values(), *(f"{group}{coordinate}" for coordinate in array.coords)}:
        open_stored(path)

    ids = dimension_keys(array, dim)
    texts = (
        repr(path)
        for path, other in arrays.items()
        if other.dims == (dim,) and other.dtype.kind in "OSTUi" and path != key
        if path not in roles.values() and len(set(other.to_numpy())) == other.size
    )
    notes = Notes(
        {role: coordinate_keys(arrays[path]) for role, path in roles.items()},
        id_like=next(texts, None) if ids is None else None,
        columns=column_names(array, dim),
        items=items,
        missing_codes=declared_codes(array.attrs) + (() if stored else _unwritten(array, request)),
    ).with_own_ids(ids, str(dim if ids is None else ids.name), request)
    if array.dims[-1 if items == "columns" else 0] != dim:
        array, stored, notes = array.transpose(dim, ...), None, replace(notes, items="rows")
    if stored is None or _is_coded(array) or _valid_range(array):
        stored = _decoded(name, array, notes.missing_codes, request)
    return array_table(name, stored, request, notes)


def _table_of_variables(file: str, arrays: Mapping[str, Any], dim: Any, request: Request) -> Table:
    """A column for each variable along one dimension, as xarray saves a DataFrame."""
    along = {key: array for key, array in arrays.items() if array.dims == (dim,)}
    keys = dimension_keys(next(iter(along.values())), dim)
    index = None if keys is None else str(keys.name)
    roles = role_arrays(along, request).values()
    columns = {
        key: coordinate_keys(array).to_numpy()
        for key, array in along.items()
        if array.name not in array.coords or key == index or key in roles
    }
    return columns_table(file, columns, request, index)


def _item_dimension(
    name: str, array: Any, sides: list[Any], request: Request
) -> tuple[Any, Axis | None]:
    """The one that the request names, or that its ids or labels lie along, or the usual one."""
    if request.items is not None:
        return array.dims[-1 if request.items == "columns" else 0], request.items
    along = [side.dims[0] for side in sides if side.ndim == 1 and side.dims[0] in array.dims]
    if along:
        dim = along[0]
    else:
        dim = item_dimension(array, name, "give --id {dates} for the dates, or else --items rows")
    if dim != array.dims[0]:
        return dim, "columns" if dim == array.dims[-1] else "rows"
    return dim, "rows" if along else None


def _unwritten(array: Any, request: Request) -> tuple[float, ...]:
    """What NetCDF's own fill value, which holds where none is declared, is decoded to."""
    import xarray

    dtype = np.dtype(array.encoding.get("dtype", array.dtype))
    if "_FillValue" in array.encoding or dtype.str[1:] not in _DEFAULT_FILLS:
        return ()
    coding = {name: array.encoding[name] for name in _CODING if name in array.encoding}
    fill = np.array([_DEFAULT_FILLS[dtype.str[1:]]], dtype)
    code = xarray.decode_cf(xarray.Dataset({"fill": ("cell", fill, coding)}))["fill"].item()
    return () if code in request.real_numbers else (code,)


def _is_coded(array: Any) -> bool:
    """Whether xarray gives other numbers than are stored."""
    settings = [array.encoding[name] for name in _CODING if array.encoding.get(name) is not None]
    return not all(isinstance(value, float | np.floating) and np.isnan(value) for value in settings)


def _valid_range(array: Any) -> tuple[float, float] | None:
    """The limits of the decoded numbers. Those declared as integers are of the packed ones."""
    attributes, encoding = array.attrs, array.encoding
    if not {"valid_range", "valid_min", "valid_max"} & set(attributes) or "_Unsigned" in encoding:
        return None
    ends = [attributes.get("valid_min", -np.inf), attributes.get("valid_max", np.inf)]
    scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
    limits = [
        float(end) * scale + offset if isinstance(end, int | np.integer) else float(end)
        for end in attributes.get("valid_range", ends)
    ]
    # Unpacking rounds.
    slack = abs(scale) / 2 if "scale_factor" in encoding else 0
    return min(limits) - slack, max(limits) + slack


def _decoded(
    name: str, array: Any, missing_codes: tuple[float, ...], request: Request
) -> LazyArray:
    """Writers often leave a valid range behind that no longer holds, so it masks nothing."""
    limits = None if request.is_real(str(array.name)) else _valid_range(array)
    codes = (*missing_codes, *request.na_numbers)

    def read(rows: slice) -> Any:
        values = array.variable[rows].to_numpy()
        if limits:
            outside = without_codes(values[(values < limits[0]) | (values > limits[1])], codes)
            for value in outside[~np.isnan(outside)][:1]:
                raise InputError(
                    f"{name} has the value {value}, outside its valid range of {limits[0]:g} to "
                    f"{limits[1]:g}; give --na {value} if it is missing, or --real {array.name} if "
                    "the range does not hold"
                )
        return values

    chunk_rows = array.encoding.get("preferred_chunks", {}).get(array.dims[0], 1)
    return LazyArray(read, array.shape, array.dtype, chunk_rows)
