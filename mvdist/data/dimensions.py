"""What the dimensions and coordinates of an xarray DataArray say about its items and features."""

import re
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.key_names import NAMED_LIKE_A_KEY
from mvdist.errors import InputError

_NAMED_LIKE_ITEMS = re.compile(
    r"(?i)(sample|obs(ervation)?|subject|participant|patient|donor|item|trial|barcode)s?([_ ].*)?"
)


def item_dimension(array: Any, what: str, remedy: str) -> Any:
    """Return the dimension along which the items lie.

    It is the first, unless a later one is named as items are, or has dates where the first has no
    keys at all.

    Raises
    ------
    InputError : about `what`, if the first has keys and a later one has dates. `remedy` ends the
        message, with {first} and {dates} for the two dimensions.
    """
    first, *later = array.dims
    if _NAMED_LIKE_ITEMS.fullmatch(str(first)) or _has_dates(array, first):
        return first
    later = [dim for dim in later if array.sizes[dim] > 1]
    for dim in later:
        if _NAMED_LIKE_ITEMS.fullmatch(str(dim)):
            return dim
    dates = next((dim for dim in later if _has_dates(array, dim)), None)
    if dates is not None and array.sizes[first] > 1 and dimension_keys(array, first) is not None:
        raise InputError(
            f"{what} may have its items along {first!r} or along {dates!r}; "
            + remedy.format(first=first, dates=dates)
        )
    return first if dates is None else dates


def _has_dates(array: Any, dim: Any) -> bool:
    if dim not in array.coords:
        return False
    coordinate = array.coords[dim]
    units = coordinate.attrs.get("units") or coordinate.encoding.get("units")
    is_cftime = type(array.indexes.get(dim)).__name__ == "CFTimeIndex"
    return coordinate.dtype.kind == "M" or is_cftime or " since " in str(units)


def dimension_keys(array: Any, dim: Any) -> pd.Index | None:
    """Return a dimension's index or, without one, a coordinate that tells its places apart.

    Of several, one with a key's name comes first, then text, then whole numbers.
    """
    if dim in array.indexes and isinstance(array.indexes[dim], pd.MultiIndex):
        return array.indexes[dim]
    if dim in array.indexes:
        return coordinate_keys(array.coords[dim])
    along = (coordinate_keys(other) for other in array.coords.values() if other.dims == (dim,))
    return min((keys for keys in along if keys.is_unique), key=_preference, default=None)


def _preference(keys: pd.Index) -> tuple[bool, bool, bool, str]:
    name, kind = str(keys.name), keys.dtype.kind
    return not NAMED_LIKE_A_KEY.fullmatch(name), kind == "f", kind in "iu", name


def coordinate_keys(coordinate: Any) -> pd.Index:
    """Return a coordinate's values, with counts such as "days since 2000-01-01" as dates.

    Counts that are no dates, such as months, keep their units, so that only like ones are equal.
    """
    from xarray.coders import CFDatetimeCoder

    variable, units = coordinate.variable.to_base_variable(), str(coordinate.attrs.get("units"))
    if " since " not in units:
        return pd.Index(variable.to_numpy().ravel(), name=coordinate.name)
    try:
        values = CFDatetimeCoder().decode(variable).to_numpy().ravel()
    except ValueError:
        values = np.array([f"{float(count)} {units}" for count in variable.to_numpy().ravel()])
    return pd.Index(values, name=coordinate.name)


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
