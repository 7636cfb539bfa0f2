"""The numbers and categories of a pandas DataFrame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from mvdist.data.frame_keys import ROWS_TO_TELL
from mvdist.errors import InputError, listing

_NUMBERS_AS_OBJECTS = ("boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float")


def frame_values(frame: pd.DataFrame, what: str) -> tuple[NDArray[Any], tuple[str, ...] | None]:
    """Return the numbers of a frame, and the names of its columns unless they are 0, 1, 2, ...

    Its one column may hold a vector in each cell. An empty cell is then a row of NaN.
    """
    frame = frame.infer_objects()
    names = None if frame.columns.equals(pd.RangeIndex(frame.shape[1])) else frame.columns
    kinds = [dtype.kind for dtype in frame.dtypes]
    others = [frame.iloc[:, column] for column, kind in enumerate(kinds) if kind not in "biuf"]
    if vectors := [column for column in others if _holds_vectors(column)]:
        if frame.shape[1] > 1:
            raise InputError(
                f"{what} has a column of vectors among the columns {listing(frame.columns)}; pick "
                f"{vectors[0].name!r} alone, and make an id column the index"
            )
        return _stacked(vectors[0], what), None
    text = [column.name for column in others if infer_dtype(column) not in _NUMBERS_AS_OBJECTS]
    if text and len(frame):
        raise InputError(
            f"{what} has columns that are not real numbers: {listing(text)}; drop or encode them, "
            "or make an id column the index"
        )
    dtypes = set(frame.dtypes)
    if dtypes and not others and all(isinstance(dtype, np.dtype) for dtype in dtypes):
        values = frame.to_numpy(np.result_type(*dtypes))
    else:
        values = frame.to_numpy(np.float64, na_value=np.nan)
    return values, None if names is None else tuple(map(str, names))


def has_vectors(frame: pd.DataFrame) -> bool:
    """Whether a column has a vector in each cell."""
    places = (place for place, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf")
    return any(_holds_vectors(frame.iloc[:, place]) for place in places)


def _holds_vectors(column: pd.Series) -> bool:
    return any(np.ndim(cell) > 0 for cell in column.dropna().iloc[:1])


def _stacked(column: pd.Series, what: str) -> NDArray[Any]:
    cells = column.to_numpy(object)
    filled = np.array([np.ndim(cell) > 0 and np.size(cell) > 0 for cell in cells])
    stray = [cell for cell in cells[~filled] if np.ndim(cell) == 0 and not pd.isna(cell)]
    shapes = {np.shape(cell) for cell in (*cells[filled], *stray)}
    if len(shapes) != 1:
        raise InputError(
            f"{what}, column {column.name!r}: the vectors must have one shape, but they have "
            f"{listing(sorted(shapes)) or 'no values'}"
        )
    vectors = np.stack(cells[filled])
    try:
        vectors = vectors if vectors.dtype.kind in "biufc" else vectors.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what}, column {column.name!r} is not of numbers: {error}") from None
    if filled.all():
        return vectors
    values = np.full((len(cells), *vectors.shape[1:]), np.nan, np.result_type(vectors, np.float32))
    values[filled] = vectors
    return values


def with_indicators(table: Any, known: Sequence[str] = ()) -> Any:
    """Return a frame with a 0/1 column, such as "site=a", for each level of its text columns.

    `known` has the columns of a fit, whose levels need not all occur here. Anything but pandas is
    returned as it is.
    """
    if not isinstance(table, pd.DataFrame | pd.Series):
        return table
    frame = pd.DataFrame(table)
    columns = [frame.iloc[:, at] for at in range(frame.shape[1])]
    is_text = [infer_dtype(column) in ("string", "categorical") for column in columns]
    if not any(is_text):
        return table
    parts = [
        _indicators(column, known) if text else column
        for column, text in zip(columns, is_text, strict=True)
    ]
    widened = pd.concat(parts, axis=1)
    widened.attrs = table.attrs
    return widened


def _indicators(column: pd.Series, known: Sequence[str]) -> pd.DataFrame:
    prefix = f"{column.name}="
    if len(column) >= ROWS_TO_TELL and column.is_unique:
        raise InputError(
            f"the confound {column.name!r} differs in every row, as ids do; make it the index or "
            "drop it"
        )
    if not isinstance(column.dtype, pd.CategoricalDtype):
        _refuse_numbers_as_text(column)
    names = prefix + column.astype(str).to_numpy(object)
    levels = {*names[column.notna()], *(name for name in known if name.startswith(prefix))}
    values = np.where(column.isna().to_numpy()[:, None], np.nan, names[:, None] == sorted(levels))
    return pd.DataFrame(values, column.index, sorted(levels))


def _refuse_numbers_as_text(column: pd.Series) -> None:
    """One "?" makes pandas read ages as text, and each age would then become a level."""
    values = pd.Series(column.dropna().unique())
    words = values[pd.to_numeric(values, errors="coerce").isna()]
    if 0 < len(words) < len(values) / 4:
        raise InputError(
            f"the confound {column.name!r} holds numbers, but also the text {listing(words)}; use "
            "pd.to_numeric(..., errors='coerce') if that means missing, or .astype('category') if "
            "the numbers are names"
        )
