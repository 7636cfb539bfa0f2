"""Keys among the columns of a DataFrame, which must not pass for measurements."""

from collections.abc import Mapping
from itertools import combinations, product

import pandas as pd
from pandas.api.types import infer_dtype

from mvdist.data.key_names import NAMED_LIKE_A_KEY
from mvdist.errors import InputError

ROWS_TO_TELL = 10
_KINDS_OF_TEXT = ("string", "bytes", "categorical", "date", "datetime", "datetime64")
_REMEDY = "make it the index with .set_index({name!r}) or drop it; pass .to_numpy() to keep it"


def has_default_index(frame: pd.DataFrame) -> bool:
    return frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))


def key_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns of different texts, and of different whole numbers under a key's name."""
    if not frame.columns.is_unique:
        return []
    texts = [
        name
        for name, dtype in frame.dtypes.items()
        if dtype.kind in "OM" and infer_dtype(frame[name]) in _KINDS_OF_TEXT
    ]
    return [name for name in texts if frame[name].is_unique] + _numeric_keys(frame)


def keyed_by_its_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a frame that has no index of its own with its one column of keys, if any, as that."""
    keys = key_columns(frame) if has_default_index(frame) and frame.shape[1] > 1 else []
    return frame.set_index(keys[0]) if len(keys) == 1 else frame


def refuse_key_columns(frames: Mapping[str, pd.DataFrame]) -> None:
    """Refuse a column that is a key by its name, or because two views share it.

    Among the measurements it would correlate perfectly, or leave the rows paired by position.
    """
    frames = {view: frame for view, frame in frames.items() if len(frame) >= ROWS_TO_TELL}
    for view, frame in frames.items():
        for name in _numeric_keys(frame):
            raise InputError(
                f"view {view!r}, column {name!r} looks like ids; {_REMEDY.format(name=name)}"
            )
    edges = {view: _whole_edge_columns(frame) for view, frame in frames.items()}
    for left, right in combinations(frames, 2):
        for first, second in product(edges[left], edges[right]):
            if _are_one_key(first, second) and not frames[left].equals(frames[right]):
                raise InputError(
                    f"view {left!r}, column {first.name!r} and view {right!r}, column "
                    f"{second.name!r} look like one key; {_REMEDY.format(name=first.name)}"
                )


def _numeric_keys(frame: pd.DataFrame) -> list[str]:
    named = [
        name
        for name in frame.columns[~frame.columns.duplicated(keep=False)]
        if isinstance(name, str) and (NAMED_LIKE_A_KEY.fullmatch(name) or name == "Unnamed: 0")
    ]
    return [name for name in named if _is_whole(frame[name]) and frame[name].is_unique]


def _is_whole(column: pd.Series) -> bool:
    if column.dtype.kind == "O":
        return infer_dtype(column) == "decimal" and all(
            cell == cell.to_integral_value() for cell in column.dropna()
        )
    return column.dtype.kind in "iuf" and not any(
        (cells % 1).any() for cells in (column.iloc[:ROWS_TO_TELL], column)
    )


def _whole_edge_columns(frame: pd.DataFrame) -> list[pd.Series]:
    """The named columns of whole numbers at either end of a frame, where people put keys.

    There are none if all are such, as counts and ranks are.
    """
    places = range(frame.shape[1])
    edges = [frame.iloc[:, place] for place in dict.fromkeys([*places[:3], *places[-3:]])]
    whole = [column for column in edges if isinstance(column.name, str) and _is_whole(column)]
    return whole if len(whole) < len(edges) else []


def _are_one_key(first: pd.Series, second: pd.Series) -> bool:
    """Whether they have mostly the same distinct numbers, or one name and the same cells."""
    if first.is_unique and second.is_unique:
        return bool(2 * first.isin(second).sum() > min(len(first), len(second)))
    if first.name != second.name or not (first.index.is_unique and second.index.is_unique):
        return False
    first, second = first.align(second, join="inner")
    return first.nunique() > 2 and bool((first == second).all())
