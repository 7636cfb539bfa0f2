"""Which row of one view belongs with which row of another."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvdist.data.id_join import outer_join, repeated
from mvdist.data.labelled import index_of, with_labels
from mvdist.data.rows import ViewRows
from mvdist.errors import InputError, listing, warn

# Arrow strings take a fraction of the memory of Python's.
TEXT_DTYPE = pd.StringDtype("pyarrow", na_value=np.nan)


def ids_of(data: Any, what: str) -> pd.Index | None:
    """Return the row keys of an object as ids; None for a bare array or a default index."""
    index = index_of(with_labels(data, what))
    if index is None or (index.name is None and index.equals(pd.RangeIndex(len(index)))):
        return None
    return checked_ids(index, what)


def checked_ids(index: pd.Index, what: str) -> pd.Index:
    """Ids as unique 64-bit integers, or else as unique text."""
    index = index.to_flat_index()
    if index.hasnans:
        raise InputError(f"{what} has no id at row {int(np.argmax(index.isna()))}")
    ids = plain_names(index)
    if len(repeats := repeated(ids)):
        raise InputError(
            f"{what} has repeated ids, such as {listing(ids[repeats[:100]].unique(), 3)}, so "
            "its rows cannot be paired; make the ids unique, or pass arrays to pair by position"
        )
    return ids


def plain_names(index: pd.Index) -> pd.Index:
    """Whole numbers as int64, and anything else as text."""
    if isinstance(index, pd.CategoricalIndex):
        index = index.astype(index.categories.dtype)
    if index.inferred_type == "decimal":
        index = pd.Index([*map(plain_decimal, index)], dtype=object)
    index = index.infer_objects()
    if index.dtype.kind in "iu" and not (len(index) and index.max() >= 2**63):
        return index.astype(np.int64)
    if index.dtype.kind == "f" and ((np.floor(index) == index) & (abs(index) < 2**53)).all():
        return index.astype(np.int64)
    return (index if index.inferred_type == "string" else index.map(_as_text)).astype(TEXT_DTYPE)


def plain_decimal(number: Decimal) -> int | str:
    """Return a decimal without the zeros that its type adds, as an integer if it is one."""
    is_whole = number == number.to_integral_value()
    return int(number) if is_whole else f"{number:f}".rstrip("0")


def _as_text(name: object) -> str:
    if isinstance(name, bytes):
        return name.decode(errors="backslashreplace")
    whole = isinstance(name, float) and name.is_integer()
    return f"{name:.0f}" if whole else str(name)


def alike(*indexes: pd.Index) -> list[pd.Index]:
    """Ids that can be compared: all as text if any are."""
    if all(index.dtype.kind == "i" for index in indexes):
        return list(indexes)
    return [index.astype(TEXT_DTYPE) for index in indexes]


class Paired(NamedTuple):
    """Views aligned row for row, and why a fit should not trust their ids, if it should not."""

    views: dict[str, ViewRows]
    ids: pd.Index | range
    pairing_error: str | None = None


def pair(
    views: Mapping[str, ViewRows], ids: Mapping[str, pd.Index | None], frames: Collection[str] = ()
) -> Paired:
    """Align the views by an outer join on their ids or, without ids, by position.

    `frames` names the views that have an index, even if it is only the default one.
    """
    known = {view: index for view, index in ids.items() if index is not None}
    if not known:
        lengths = {len(rows) for rows in views.values()}
        if len(lengths) > 1:
            counts = ", ".join(f"{view!r} has {len(rows):,}" for view, rows in views.items())
            raise InputError(
                f"views without ids pair by position and need the same number of rows, but "
                f"{counts}; give them ids, or mark an absent view with a row of NaN"
            )
        return Paired(dict(views), range(lengths.pop()))
    joined, found = outer_join(alike(*known.values()))
    positions = dict(zip(known, found, strict=True))
    pairing_error = _pairing_error(positions, known)
    for view, rows in views.items():
        if view not in known:
            what = f"view {view!r}"
            positions[view] = positions_without_ids(what, len(rows), view in frames, joined)
    return Paired(
        {view: rows.take(positions[view]) for view, rows in views.items()}, joined, pairing_error
    )


def _pairing_error(positions: Mapping[str, np.ndarray], ids: Mapping[str, pd.Index]) -> str | None:
    has = {view: rows >= 0 for view, rows in positions.items() if len(ids[view])}
    shared = np.sum(list(has.values()), axis=0) > 1
    for view in has if len(has) > 1 else ():
        if not (has[view] & shared).any():
            other = next(name for name in has if name != view)
            return (
                f"view {view!r} has no id in common with the others: it has "
                f"{listing(ids[view][:3])}, and {other!r} has {listing(ids[other][:3])}"
            )
    return None


def positions_without_ids(what: str, n_rows: int, indexed: bool, ids: pd.Index) -> np.ndarray:
    """Pair with ids that are the row numbers themselves; reordered ones need a default index."""
    row_numbers = pd.RangeIndex(n_rows)
    if ids.equals(row_numbers):
        return ids.to_numpy()
    if indexed and ids.sort_values().equals(row_numbers):
        warn(
            f"{what} has a default index and another view has the same numbers in a different "
            "order; rows were paired by index, not by position"
        )
        return ids.to_numpy()
    raise InputError(
        f"{what} has no ids (it is an array or has a default index) but another view has ids "
        f"such as {listing(ids[:3])}, so the pairing is in doubt; give every view the ids, or "
        "pass .to_numpy() of each to pair by position"
    )
