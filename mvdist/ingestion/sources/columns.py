"""Which columns of a table are values, and which are the id, label and group."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mvdist.errors import InputError, suggestion
from mvdist.ingestion.sources.request import Request
from mvdist.ingestion.sources.selectors import find_column, select_columns

# What R, pandas and their Parquet writers call a column of row names.
_UNNAMED = re.compile(r"|Unnamed: 0|\.\.\.1|__index_level_0__|__null_dask_index__")
_SAVED_AGAIN = re.compile(r"Unnamed: 0(\.[0-9]+)*")
_NAMED_LIKE_AN_ID = re.compile(r"(?i:id|index|idx)|.*[_ .-](?i:id)|.*[a-z]I[Dd]")
_ENOUGH_TO_TELL = 10


@dataclass(frozen=True)
class Head:
    """What a reader knows of a table from its first rows.

    `sample(column)` gives those rows' filled cells: numbers if all are, otherwise text.
    `text` lists the columns without any number, and `index` those that the file marks as ids.
    """

    file: str
    first_row: str
    names: Sequence[str]
    has_header: bool
    text: Sequence[int]
    sample: Callable[[int], Sequence[Any]]
    index: Sequence[int] = ()

    def is_unnamed(self, column: int) -> bool:
        return not self.has_header or _UNNAMED.fullmatch(self.names[column]) is not None

    def quoted(self, column: int) -> str:
        return str(column) if self.is_unnamed(column) else repr(self.names[column])


@dataclass(frozen=True)
class Plan:
    values: list[int]
    side: dict[str, int]
    # The fields of a `Table` that follow from the plan.
    facts: dict[str, Any]


def plan_columns(head: Head, request: Request) -> Plan:
    side, row_names = _named_columns(head, request), _row_names(head)
    id_was_found = "id" in side
    if request.id is not None and not id_was_found:
        _require_row_names_as_ids(head, row_names, request.id)
    if not id_was_found and row_names is not None and not request.by_position:
        side["id"] = row_names
    own_ids = "id" in side and not id_was_found

    taken = {*side.values(), row_names, *head.index}
    taken |= {own for own, name in enumerate(head.names[:4]) if _SAVED_AGAIN.fullmatch(name)}
    selected = select_columns(head.file, head.names, request.selectors)
    values = [column for column in selected if column not in taken]
    numeric_ids, other_ids = _columns_like_ids(head, side.values())
    if request.wants_values:
        guarded = not (id_was_found or request.by_position or request.selectors)
        _check_values(head, values, numeric_ids if guarded else [], request)
    elif request.label is None:
        if len(values) != 1:
            raise InputError(f"{head.file} has {len(values)} columns; pick one with FILE#COLUMN")
        side["label"] = values[0]
    values = values if request.wants_values else []

    counts = values and not request.selectors and _is_counter(head, values[0], _ENOUGH_TO_TELL)
    facts = {
        "columns": _names(head, values),
        "positions": values,
        "id_column": head.quoted(side["id"]) if "id" in side else None,
        "own_ids": own_ids,
        "counts_from": (0, 1) if own_ids and head.is_unnamed(side["id"]) else (),
        "id_like": next(map(head.quoted, numeric_ids + other_ids), None),
        "counter": head.quoted(values[0]) if counts and head.has_header else None,
    }
    return Plan(values, side, facts)


def _named_columns(head: Head, request: Request) -> dict[str, int]:
    try:
        found = {role: find_column(head.names, name) for role, name in request.roles.items()}
    except InputError as error:
        raise InputError(f"{head.file}: {error}") from None
    return {role: column for role, column in found.items() if column is not None}


def _require_row_names_as_ids(head: Head, row_names: int | None, wanted: str) -> None:
    """Row names can stand in for the id column, but not numbers that a filter may have left."""
    hint = suggestion(wanted, head.names[:2000]) if head.has_header else "give its number"
    if row_names is not None:
        if head.is_unnamed(row_names) and _is_whole(head.sample(row_names)):
            hint += f" (--id {row_names} takes its unnamed row numbers)"
        elif not hint.startswith("did you mean"):
            return
    raise InputError(f"{head.file} has no id column {wanted!r}; {hint}")


def _columns_like_ids(head: Head, used: Collection[int]) -> tuple[list[int], list[int]]:
    """Those of numbers, which could pass for values, and the others."""
    numeric = [
        column
        for column, name in enumerate(head.names)
        if column not in used and _NAMED_LIKE_AN_ID.fullmatch(name) and _is_counter(head, column, 1)
    ]
    texts = [own for own in head.text if own not in used and _is_distinct(head, own)]
    return numeric, texts + list(head.index if len(head.index) > 1 else ())


def _names(head: Head, values: Sequence[int]) -> tuple[str, ...] | None:
    names = tuple(head.names[column] for column in values)
    numbered = names == tuple(map(str, range(len(names))))
    return names if head.has_header and not numbered else None


def _row_names(head: Head) -> int | None:
    if head.index or not head.has_header or not head.is_unnamed(0):
        return head.index[0] if len(head.index) == 1 else None
    if np.asarray(head.sample(0)).dtype.kind == "f" and not _is_whole(head.sample(0)):
        raise InputError(
            f"{head.file}, {head.first_row}, column 0 has no name, as row names would, but "
            "holds measurements; give it a name in the header"
        )
    return 0


def _check_values(
    head: Head, values: Sequence[int], numeric_ids: Sequence[int], request: Request
) -> None:
    if not values:
        raise InputError(f"{head.file} has no column of values")
    if text := sorted(set(values) & set(head.text)):
        column, name = text[0], head.quoted(text[0])
        role = "--id" if request.id is None and _is_distinct(head, column) else "--label"
        example = next(iter(head.sample(column)), "")
        raise InputError(
            f"{head.file}, {head.first_row}, column {name} holds text ({str(example)[:40]!r}) "
            f"but is neither the id nor the label; give {role} {name}, or pick columns "
            "with FILE#a,b"
        )
    if unasked := sorted(set(values) & set(numeric_ids)):
        name = head.quoted(unasked[0])
        raise InputError(
            f"{head.file}, column {name} looks like ids; give --id {name}, or --by-position if "
            "it is a measurement"
        )


def _is_distinct(head: Head, column: int) -> bool:
    sample = head.sample(column)
    return len(sample) > 1 and pd.Series(sample).astype(str).is_unique


def _is_whole(numbers: Sequence[Any]) -> bool:
    array = np.asarray(numbers)
    return array.ndim == 1 and array.dtype.kind in "iuf" and bool((np.floor(array) == array).all())


def _is_counter(head: Head, column: int, enough: int) -> bool:
    sample = head.sample(column)
    return len(sample) >= enough and _is_whole(sample) and _is_distinct(head, column)


Table = Head
