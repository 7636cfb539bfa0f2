"""Which columns of a table are values, and which are the id, label and group."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from mvdist.errors import InputError, suggestion
from mvdist.ingestion.sources.request import Request

# What R, pandas and their Parquet writers call a column of row names.
_UNNAMED = re.compile(r"|Unnamed: 0|\.\.\.1|__index_level_0__|__null_dask_index__")
_SAVED_AGAIN = re.compile(r"Unnamed: 0(\.[0-9]+)*")
_NAMED_LIKE_AN_ID = re.compile(r"(?i:id|index|idx)|.*[_ .-](?i:id)|.*[a-z]I[Dd]")
_ENOUGH_TO_TELL = 10


def find_column(names: Sequence[str], wanted: str) -> int | None:
    """By name, then by name in another letter case, then by its number from 0."""
    wanted = wanted.strip()
    for fold in (str, str.casefold):
        matches = [index for index, name in enumerate(names) if fold(name) == fold(wanted)]
        if len(matches) > 1:
            raise InputError(
                f"{len(matches)} columns are named {wanted!r}; give its number instead"
            )
        if matches:
            return matches[0]
    is_number = wanted.isascii() and wanted.isdigit() and int(wanted) < len(names)
    return int(wanted) if is_number else None


def select_columns(file: str, names: Sequence[str], selectors: Sequence[str]) -> list[int]:
    """The columns of a selector such as `a,b`, `first:last`, `4:461` or `gene_*`; or all."""
    if not selectors:
        return list(range(len(names)))
    if len(selectors) > 1:
        raise InputError(f"{file} has no parts to pick with #{selectors[0]}; select columns once")
    items = selectors if selectors[0] in names else selectors[0].split(",")
    return list(dict.fromkeys(index for item in items for index in _item(file, names, item)))


def _item(file: str, names: Sequence[str], item: str) -> Sequence[int]:
    if (index := find_column(names, item)) is not None:
        return [index]
    first, colon, last = (part.strip() for part in item.partition(":"))
    found: Sequence[int]
    if colon and re.fullmatch("[0-9]*", first + last):
        stop = int(last or len(names))
        if stop > len(names):
            raise InputError(f"{file} has {len(names):,} columns, so {item} runs past its end")
        found = range(int(first or 0), stop)
    elif colon:
        stop = _item(file, names, last)[-1] + 1 if last else len(names)
        found = range(_item(file, names, first)[0] if first else 0, stop)
    else:
        found = [index for index, name in enumerate(names) if fnmatchcase(name, item.strip())]
    if not found:
        raise InputError(f"{file} has no column {item!r}; {suggestion(item, names[:2000])}")
    return found


@dataclass(frozen=True)
class Table:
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

    def quoted(self, column: int) -> str:
        name = self.names[column]
        return repr(name) if self.has_header and not _UNNAMED.fullmatch(name) else str(column)


@dataclass(frozen=True)
class Plan:
    values: list[int]
    side: dict[str, int]
    # The fields of a `Piece` that follow from the plan.
    facts: dict[str, Any]


def plan_columns(table: Table, request: Request) -> Plan:
    try:
        found = {role: find_column(table.names, name) for role, name in request.roles.items()}
    except InputError as error:
        raise InputError(f"{table.file}: {error}") from None
    side = {role: column for role, column in found.items() if column is not None}
    row_names = _row_names(table)
    unnamed = row_names is not None and bool(_UNNAMED.fullmatch(table.names[row_names]))
    # Numbers without a name may be ids, or only what a filter left of the row numbers.
    real_names = row_names is not None and (not unnamed or not _is_whole(table.sample(row_names)))
    if request.id is not None and "id" not in side:
        hint = suggestion(request.id, table.names[:2000]) if table.has_header else "give its number"
        if not real_names or hint.startswith("did you mean"):
            hint += f" (--id {row_names} takes its unnamed row numbers)" * (
                unnamed and not real_names
            )
            raise InputError(f"{table.file} has no id column {request.id!r}; {hint}")
    own_ids = "id" not in side and row_names is not None and not request.by_position
    if own_ids and row_names is not None:
        side["id"] = row_names

    taken = {*side.values(), row_names, *table.index}
    taken |= {own for own, name in enumerate(table.names[:4]) if _SAVED_AGAIN.fullmatch(name)}
    selected = select_columns(table.file, table.names, request.selectors)
    values = [column for column in selected if column not in taken]
    numeric_ids = [
        column
        for column, name in enumerate(table.names)
        if column not in side.values()
        and _NAMED_LIKE_AN_ID.fullmatch(name)
        and _is_counter(table, column, 1)
    ]
    if request.wants_values:
        guarded = found.get("id") is None and not request.by_position and not request.selectors
        _check_values(table, values, numeric_ids if guarded else [], request)
    else:
        if request.label is None:
            if len(values) != 1:
                raise InputError(
                    f"{table.file} has {len(values)} columns; pick one with FILE#COLUMN"
                )
            side["label"] = values[0]
        values = []
    texts = (own for own in table.text if own not in side.values() and _is_distinct(table, own))
    levels = table.index if len(table.index) > 1 else ()
    id_like = next(chain(numeric_ids, texts, levels), None)
    counts = values and not request.selectors and _is_counter(table, values[0], _ENOUGH_TO_TELL)
    facts = {
        "columns": _names(table, values),
        "positions": values,
        "id_column": table.quoted(side["id"]) if "id" in side else None,
        "own_ids": own_ids,
        "counts_from": (0, 1) if own_ids and unnamed else (),
        "id_like": None if id_like is None else table.quoted(id_like),
        "counter": table.quoted(values[0]) if counts and table.has_header else None,
    }
    return Plan(values, side, facts)


def _names(table: Table, values: Sequence[int]) -> tuple[str, ...] | None:
    names = tuple(table.names[column] for column in values)
    numbered = names == tuple(map(str, range(len(names))))
    return names if table.has_header and not numbered else None


def _row_names(table: Table) -> int | None:
    if table.index or not table.has_header or not _UNNAMED.fullmatch(table.names[0]):
        return table.index[0] if len(table.index) == 1 else None
    if np.asarray(table.sample(0)).dtype.kind == "f" and not _is_whole(table.sample(0)):
        raise InputError(
            f"{table.file}, {table.first_row}, column 0 has no name, as row names would, but "
            "holds measurements; give it a name in the header"
        )
    return 0


def _check_values(
    table: Table, values: Sequence[int], numeric_ids: Sequence[int], request: Request
) -> None:
    if not values:
        raise InputError(f"{table.file} has no column of values")
    if text := sorted(set(values) & set(table.text)):
        column, name = text[0], table.quoted(text[0])
        role = "--id" if request.id is None and _is_distinct(table, column) else "--label"
        example = next(iter(table.sample(column)), "")
        raise InputError(
            f"{table.file}, {table.first_row}, column {name} holds text ({str(example)[:40]!r}) "
            f"but is neither the id nor the label; give {role} {name}, or pick columns "
            "with FILE#a,b"
        )
    if unasked := sorted(set(values) & set(numeric_ids)):
        name = table.quoted(unasked[0])
        raise InputError(
            f"{table.file}, column {name} looks like ids; give --id {name}, or --by-position if "
            "it is a measurement"
        )


def _is_distinct(table: Table, column: int) -> bool:
    sample = table.sample(column)
    return len(sample) > 1 and pd.Series(sample).astype(str).is_unique


def _is_whole(numbers: Sequence[Any]) -> bool:
    array = np.asarray(numbers)
    return array.ndim == 1 and array.dtype.kind in "iuf" and bool((np.floor(array) == array).all())


def _is_counter(table: Table, column: int, enough: int) -> bool:
    sample = table.sample(column)
    return len(sample) >= enough and _is_whole(sample) and _is_distinct(table, column)
