"""Other libraries' tables and arrays, with their row keys and column names kept.

Those libraries need not be installed: whoever holds one of their objects has imported them.
"""

import re
import sys
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from dask.base import is_dask_collection

from mvdist.data.base import ImageSpec
from mvdist.data.dimensions import column_names, dimension_keys, item_dimension
from mvdist.data.foreign_zarr import is_zarr_array
from mvdist.data.frame_keys import ROWS_TO_TELL, key_columns, keyed_by_its_column
from mvdist.data.frames import has_vectors
from mvdist.data.missing_codes import find_code
from mvdist.data.rows import ViewRows
from mvdist.data.store.cell_arrays import is_cell_array, views_of_cells, views_of_variables
from mvdist.errors import InputError, listing

# An object with one of these has labels, which NumPy would drop without a word.
_SIGNS_OF_LABELS = ("columns", "column_names", "colnames", "obs_names")
_MISSING = re.compile(r"(?i)_?(fill_?value|missing_?value|no_?data(_?value)?)")
_NAME_THE_ITEMS = "say which with .transpose({dates!r}, ...) or .rename({{{first!r}: 'sample'}})"


@dataclass(frozen=True)
class LabelledArray:
    """Dense, sparse or Dask `values` with the keys of their rows and the names of their columns.

    `attrs` are those of an xarray object.
    """

    values: Any
    index: pd.Index | None
    columns: tuple[str, ...] | None
    attrs: Mapping[str, Any] | None = None


def is_instance(data: Any, module: str, name: str) -> bool:
    """`isinstance` for a class of a library that may not have been imported."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _is_data_array(data: Any) -> bool:
    return is_instance(data, "xarray", "DataArray")


def index_of(data: Any) -> pd.Index | None:
    """Return the row keys of what `with_labels` gave, or None for a bare array."""
    return data.index if isinstance(data, pd.DataFrame | pd.Series | LabelledArray) else None


def spells_row_numbers(index: pd.Index) -> bool:
    """Whether it is "0", "1", ..., which AnnData gives to rows and columns that have no names."""
    return list(index[:1]) == ["0"] and index.equals(pd.RangeIndex(len(index)).astype(str))


def unpacked(views: Any) -> Any:
    """Return a container of several views as a list or dict, and anything else as it is."""
    if is_instance(views, "mudata", "MuData"):
        return dict(views.mod)
    if is_cell_array(views):
        return views_of_cells(views)
    if isinstance(views, Mapping) and "__header__" in views:
        return views_of_variables(views)
    return views


def labelled_views(views: Mapping[str, Any]) -> dict[str, Any]:
    """Return `with_labels` of each view.

    The items of xarray views lie along the `item_dimension` of one that all the others have too.
    """
    arrays = {view: data for view, data in views.items() if _is_data_array(data) and data.dims}
    dims = set()
    for view, array in arrays.items():
        # Another view may settle it. If none does, `with_labels` raises this again.
        with suppress(InputError):
            dims.add(item_dimension(array, view, _NAME_THE_ITEMS))
    shared = [dim for dim in dims if all(dim in array.dims for array in arrays.values())]
    if len(shared) > 1:
        raise InputError(
            f"the views have the dimensions {listing(sorted(map(str, shared)))} in different "
            "orders; put the items first in each, with .transpose(DIMENSION, ...)"
        )
    along = {
        view: of_data_array(array, f"view {view!r}", shared[0])
        for view, array in arrays.items()
        if shared
    }
    return {view: with_labels(data, f"view {view!r}") for view, data in {**views, **along}.items()}


def with_labels(data: Any, what: str) -> Any:
    """Return an object that has labels as pandas or a `LabelledArray`, and others as they are.

    Raises
    ------
    InputError : about `what`, if it has labels that cannot be read
    """
    if isinstance(data, pd.DataFrame):
        return keyed_by_its_column(data) if has_vectors(data) else data
    if isinstance(data, pd.Series | LabelledArray):
        return data
    if _is_data_array(data):
        return of_data_array(data, what)
    if is_instance(data, "xarray", "Dataset"):
        return _of_dataset(data, what)
    if is_instance(data, "mudata", "MuData"):
        raise InputError(
            f"{what} holds the modalities {listing(data.mod)}; pass it as all the views, as in "
            "fit(data), or pick one, as in data['rna']"
        )
    if is_instance(data, "anndata", "AnnData"):
        return _of_anndata(data, what)
    if (table := as_pandas(data)) is not data:
        return keyed_by_its_column(table) if isinstance(table, pd.DataFrame) else table
    if codes := stored_codes(data):
        raise InputError(
            f"{what} declares {codes[0]:g} as a missing value; read it with xarray or open_files"
        )
    if _has_coordinates(data):
        raise InputError(f"{what} has coordinates in its file; read it with xarray or open_files")
    if not is_dask_collection(data) and any(hasattr(data, name) for name in _SIGNS_OF_LABELS):
        raise InputError(
            f"{what} is a {type(data).__name__}, whose labels mvdist cannot read; convert it to a "
            "pandas DataFrame, or to a NumPy array to pair by position"
        )
    return data


def _has_coordinates(data: Any) -> bool:
    """Whether it is a variable of a NetCDF file, or a Zarr array beside the keys of its rows."""
    if not is_zarr_array(data):
        return hasattr(data, "dimensions") or "DIMENSION_LIST" in getattr(data, "attrs", {})
    if not (data.path and (names := dimension_names(data))):
        return False
    import zarr

    with suppress(FileNotFoundError):
        return names[0] in zarr.open_group(data.store, path=data.path.rpartition("/")[0], mode="r")
    return False


def dimension_names(node: Any) -> tuple[str, ...]:
    """Return the names of a Zarr array's dimensions, if all have one."""
    names = node.attrs.get("_ARRAY_DIMENSIONS") or getattr(node.metadata, "dimension_names", None)
    return tuple(names) if names and all(names) else ()


def refuse_codes(view: str, data: Any, rows: ViewRows, screened: bool = False) -> None:
    """Refuse a code such as -999 in a frame or an xarray object, unless `attrs["real"]` has it.

    `data` is as `with_labels` gave it, and `rows` are its numbers. Bare arrays, images, lazy arrays
    and a few rows, which cannot show their columns' ranges, are not searched. If retraining's gate
    will see the rows, they are `screened`, and a code that it would set aside is left to it.
    """
    attrs = None if index_of(data) is None and not isinstance(data, LabelledArray) else data.attrs
    is_table = isinstance(rows.data, np.ndarray) and not isinstance(rows.spec, ImageSpec)
    if attrs is None or not is_table or len(rows) < ROWS_TO_TELL:
        return
    if code := find_code(rows.data, np.ravel(attrs.get("real", ())).tolist(), screened):
        column = repr(rows.spec.columns[code.column]) if rows.spec.columns else code.column
        row = code.row if data.index is None else repr(str(data.index[code.row]))
        raise InputError(
            f"view {view!r}, row {row}, column {column}: {code.fault}; fill those cells in or set "
            f"their rows to NaN, or set .attrs['real'] = [{code.text}] on the pandas or xarray "
            "object if it is a measurement"
        )


def declared_codes(attributes: Mapping[str, Any]) -> tuple[float, ...]:
    """Return the numbers, other than NaN, that an array's attributes declare to be missing."""
    declared = (np.ravel(attributes[name]) for name in attributes if _MISSING.fullmatch(str(name)))
    codes = (code for values in declared if values.dtype.kind in "iuf" for code in values.tolist())
    return tuple(code for code in codes if not np.isnan(code))


def stored_codes(array: Any) -> tuple[float, ...]:
    """Return `declared_codes` of an HDF5 or Zarr array, also as xarray keeps them in Zarr."""
    attributes = dict(getattr(array, "attrs", {}))
    if is_zarr_array(array) and "_ARRAY_DIMENSIONS" in attributes:
        attributes.setdefault("_FillValue", array.fill_value)
    elif is_zarr_array(array) and isinstance(attributes.get("_FillValue"), str):
        # In version 3 it is the bytes of a float64.
        with suppress(ValueError):
            attributes["_FillValue"] = np.frombuffer(b64decode(attributes["_FillValue"]), "<f8")
    return declared_codes(attributes)


def as_pandas(data: Any) -> Any:
    """Return a table or column of polars, Arrow, NumPy records or the like in pandas.

    So too rows that are Series, and an array with a vector in each cell.
    Anything else is returned as it is.
    """
    if isinstance(data, np.ndarray):
        if data.dtype == object and data.ndim == 1 and len(data) and np.size(data[0]) > 1:
            return pd.Series(data)
        return pd.DataFrame(data.ravel()) if data.dtype.names else data
    if isinstance(data, pd.DataFrame | pd.Series) or _is_data_array(data):
        return data
    if isinstance(data, list | tuple) and data and isinstance(data[0], pd.Series):
        return pd.DataFrame(data)
    if is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_instance(data, "pyarrow.dataset", "Dataset"):
        data = data.to_table()
    if hasattr(data, "to_pandas"):
        return data.to_pandas()
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        return pa.table(data).to_pandas()
    return data


def of_data_array(array: Any, what: str, dim: Any = None) -> LabelledArray:
    """Return an xarray DataArray with `dim`, or else its `item_dimension`, as the rows.

    If the other dimensions have coordinates, each combination of them is a named column.
    """
    if not array.dims:
        raise InputError(f"{what} is a single number; expected (rows, columns)")
    array = array.transpose(dim or item_dimension(array, what, _NAME_THE_ITEMS), ...)
    if codes := declared_codes(array.attrs):
        array = array.where(~array.isin(np.array(codes).astype(array.dtype)))
    values, names = array.data, column_names(array, array.dims[0])
    if names:
        values = values.reshape(len(array), len(names))
    return LabelledArray(values, dimension_keys(array, array.dims[0]), names, array.attrs)


def _of_dataset(dataset: Any, what: str) -> LabelledArray:
    variables = list(dataset.data_vars.values())
    if len(variables) == 1:
        return of_data_array(variables[0], what)
    if len({variable.dims for variable in variables}) != 1 or variables[0].ndim != 1:
        raise InputError(
            f"{what} has the variables {listing(dataset.data_vars)}; pick one, or pass the Dataset "
            "as all the views"
        )
    return of_data_array(dataset.to_dataarray(), what, variables[0].dims[0])


def _of_anndata(data: Any, what: str) -> LabelledArray:
    if data.X is None:
        raise InputError(f"{what} has no X; pass anndata.AnnData(MATRIX, obs=data.obs)")
    return LabelledArray(
        data.to_memory().X if data.isbacked else data.X,
        _row_keys(data.obs),
        None if spells_row_numbers(data.var_names) else tuple(data.var_names),
    )


def _row_keys(obs: pd.DataFrame) -> pd.Index | None:
    """The rows' names or, if they only count the rows, the one column of keys."""
    if not spells_row_numbers(obs.index):
        return obs.index
    keys = key_columns(obs) if len(obs) > 1 else []
    return pd.Index(obs[keys[0]]) if len(keys) == 1 else None
