"""Other libraries' tables and arrays, with their row keys and column names kept.

Those libraries need not be installed: whoever holds one of their objects has imported them.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from dask.base import is_dask_collection

from mvdist.corpus.cell_arrays import is_cell_array, views_of_cells, views_of_variables
from mvdist.corpus.frames import keyed_by_its_column
from mvdist.errors import InputError, listing

# An object with one of these has labels, which NumPy would drop without a word.
_SIGNS_OF_LABELS = ("columns", "column_names", "colnames", "obs_names")
_MISSING_ATTRIBUTES = ("_FillValue", "missing_value")


@dataclass(frozen=True)
class LabelledArray:
    """Dense, sparse or Dask `values` with the keys of their rows and the names of their columns."""

    values: Any
    index: pd.Index | None
    columns: tuple[str, ...] | None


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

    The items of xarray views lie along the first dimension that one has first and all have.
    """
    arrays = {view: data for view, data in views.items() if _is_data_array(data)}
    firsts = {array.dims[0] for array in arrays.values() if array.dims}
    shared = [dim for dim in firsts if all(dim in array.dims for array in arrays.values())]
    if len(shared) > 1:
        raise InputError(
            f"the views have the dimensions {listing(sorted(map(str, shared)))} in different "
            "orders; put the items first in each, with .transpose(DIMENSION, ...)"
        )
    turned = {view: array.transpose(*shared, ...) for view, array in arrays.items()}
    return {view: with_labels(data, f"view {view!r}") for view, data in {**views, **turned}.items()}


def with_labels(data: Any, what: str) -> Any:
    """Return an object that has labels as pandas or a `LabelledArray`, and others as they are.

    Raises
    ------
    InputError : about `what`, if it has labels that cannot be read
    """
    if isinstance(data, pd.DataFrame | pd.Series | LabelledArray):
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
    if codes := declared_codes(getattr(data, "attrs", {})):
        raise InputError(
            f"{what} declares {codes[0]:g} as a missing value; read it with xarray or open_files"
        )
    if not is_dask_collection(data) and any(hasattr(data, name) for name in _SIGNS_OF_LABELS):
        raise InputError(
            f"{what} is a {type(data).__name__}, whose labels mvdist cannot read; convert it to a "
            "pandas DataFrame, or to a NumPy array to pair by position"
        )
    return data


def declared_codes(attributes: Mapping[str, Any]) -> tuple[float, ...]:
    """Return the numbers, other than NaN, that an array's attributes declare to be missing."""
    declared = (np.ravel(attributes[name]) for name in _MISSING_ATTRIBUTES if name in attributes)
    codes = (code for values in declared if values.dtype.kind in "iuf" for code in values.tolist())
    return tuple(code for code in codes if not np.isnan(code))


def as_pandas(data: Any) -> Any:
    """Return a table or column of polars, Arrow, NumPy records or the like in pandas.

    Anything else is returned as it is.
    """
    if isinstance(data, np.ndarray):
        return pd.DataFrame(data.ravel()) if data.dtype.names else data
    if isinstance(data, pd.DataFrame | pd.Series) or _is_data_array(data):
        return data
    if is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if hasattr(data, "to_pandas"):
        return data.to_pandas()
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        return pa.table(data).to_pandas()
    return data


def of_data_array(array: Any, what: str) -> LabelledArray:
    """Return an xarray DataArray with its first dimension as the rows.

    If the other dimensions have coordinates, each combination of them is a named column.
    """
    if not array.dims:
        raise InputError(f"{what} is a single number; expected (rows, columns)")
    if codes := declared_codes(array.attrs):
        array = array.where(~array.isin(np.array(codes).astype(array.dtype)))
    values, names = array.data, column_names(array, array.dims[0])
    if names:
        values = values.reshape(len(array), len(names))
    return LabelledArray(values, dimension_keys(array, array.dims[0]), names)


def dimension_keys(array: Any, dim: Any) -> pd.Index | None:
    """Return a dimension's index or, without one, its only coordinate that tells places apart."""
    if dim in array.indexes:
        return array.indexes[dim]
    along = (coord for coord in array.coords.values() if coord.dims == (dim,))
    indexes = (pd.Index(coord.to_numpy(), name=coord.name) for coord in along)
    distinct = [index for index in indexes if index.is_unique and index.dtype.kind != "f"]
    return distinct[0] if len(distinct) == 1 else None


def column_names(array: Any, item_dim: Any) -> tuple[str, ...] | None:
    """Return a name for each place along the other dimensions, if they all have coordinates.

    The last varies fastest. One of length 1 counts only if there is no longer one.
    """
    dims = [dim for dim in array.dims if dim != item_dim]
    dims = [dim for dim in dims if array.sizes[dim] != 1] or dims[-1:]
    axes = {dim: keys for dim in dims if (keys := dimension_keys(array, dim)) is not None}
    if not dims or len(axes) < len(dims):
        return None
    if len(dims) == 1:
        return tuple(map(_as_text, axes[dims[0]]))
    named = ([f"{dim}={_as_text(key)}" for key in keys] for dim, keys in axes.items())
    return tuple(map(" ".join, product(*named)))


def _as_text(key: Any) -> str:
    return key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)


def _of_dataset(dataset: Any, what: str) -> LabelledArray:
    variables = list(dataset.data_vars.values())
    if len(variables) == 1:
        return of_data_array(variables[0], what)
    if len({variable.dims for variable in variables}) != 1 or variables[0].ndim != 1:
        raise InputError(
            f"{what} has the variables {listing(dataset.data_vars)}; pick one, or pass the Dataset "
            "as all the views"
        )
    return of_data_array(dataset.to_dataarray().T, what)


def _of_anndata(data: Any, what: str) -> LabelledArray:
    if data.X is None:
        raise InputError(f"{what} has no X; pass anndata.AnnData(MATRIX, obs=data.obs)")
    return LabelledArray(
        data.to_memory().X if data.isbacked else data.X,
        None if spells_row_numbers(data.obs_names) else data.obs_names,
        None if spells_row_numbers(data.var_names) else tuple(data.var_names),
    )
