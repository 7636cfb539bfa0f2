"""Labels and groups, lined up with the rows that they describe."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.data.id_join import places_in
from mvdist.data.labelled import LabelledArray, index_of, spells_row_numbers, with_labels
from mvdist.data.pairing import alike, ids_of, positions_without_ids
from mvdist.data.store.cell_arrays import as_vector
from mvdist.errors import InputError


def aligned_labels(
    labels: Any, what: str, ids: pd.Index | range, view_ids: Mapping[str, Any]
) -> NDArray[np.object_] | None:
    """One plain value a row, None for none. A series is matched by id, an array by position."""
    if labels is None:
        return None
    labels = label_column(labels, what)
    plain, n_rows = plain_labels(np.asarray(labels, dtype=object)), len(ids)
    has_ids = isinstance(ids, pd.Index)
    own_ids = ids_of(labels, what)
    if own_ids is not None and not has_ids and spells_row_numbers(own_ids):
        own_ids = None
    in_one_order = isinstance(ids, range) or all(
        ids.equals(pd.RangeIndex(n_rows) if index is None else index) for index in view_ids.values()
    )
    if own_ids is None and isinstance(labels, pd.Series) and has_ids:
        return plain[positions_without_ids(what, len(plain), True, ids)]
    if own_ids is not None and has_ids:
        own_ids, row_ids = alike(own_ids, ids)
        found = places_in(own_ids, row_ids)
        if (found < 0).all():
            raise InputError(f"{what} has no id in common with the views")
        return np.where(found < 0, np.array(None), plain[found])
    if len(plain) != n_rows:
        raise InputError(f"{what} has {len(plain):,} values for {n_rows:,} rows")
    if own_ids is not None:
        raise InputError(
            f"{what} has ids but the views have none, so the pairing is in doubt; give the views "
            f"the ids too, or pass {what}.to_numpy() to pair by position"
        )
    if not in_one_order:
        raise InputError(
            f"the views' rows come in different orders, so {what} cannot be paired by position; "
            "pass a Series indexed by id"
        )
    return plain


def label_column(given: Any, what: str) -> pd.Series | NDArray[np.object_]:
    """Return labels as a Series if they have an index, and else as an array with one axis."""
    labels = with_labels(given, what)
    index = index_of(labels)
    if labels is not given and ids_of(labels, what) is None:
        # A column of polars or Arrow has no index, not even a default one.
        index = None
    values = labels.values if isinstance(labels, LabelledArray) else labels
    values = np.asarray(values, dtype=object)
    # MATLAB and some others save a vector as one row.
    axes = values.shape if index is None else (0, *values.shape[1:])
    if not values.ndim or sum(size != 1 for size in axes) > 1:
        raise InputError(
            f"{what} must have one value a row, but its shape is {values.shape}; views go "
            "together in the first argument, as in fit([X, Y])"
        )
    values = as_vector(values)
    return values if index is None else pd.Series(values, index, dtype=object)


def plain_labels(labels: Any) -> Any:
    """Values that JSON keeps, with None for NaN."""
    if labels is None:
        return None
    try:
        codes, distinct = pd.factorize(labels)
    except TypeError as error:
        raise InputError(f"labels and groups must be numbers or text: {error}") from None
    return np.array([*map(_plain, distinct), None], dtype=object)[codes]


def spelt(labels: NDArray[Any]) -> NDArray[np.object_]:
    """Return the labels (rows,) as text, with None for a row without one."""
    codes, distinct = pd.factorize(labels)
    return np.array([*map(str, distinct), None], dtype=object)[codes]


def are_text(labels: NDArray[np.object_] | None) -> set[bool]:
    """Return whether each label is text: {True}, {False}, both if they are mixed, or neither."""
    given = () if labels is None else pd.factorize(labels)[1]
    return {isinstance(label, str) for label in given}


def group_names(groups: NDArray[np.object_] | None) -> NDArray[np.object_] | None:
    if groups is None:
        return None
    return np.array(["" if group is None else str(group) for group in groups], dtype=object)


def _plain(value: Any) -> str | int | float | bool:
    """A value that JSON keeps. Classes that a NaN turned into floats become integers again."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal):
        value = int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, str | int | float) else str(value)
