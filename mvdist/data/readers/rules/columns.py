"""Which columns of a table are values, and which are the id, label and group."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mvdist.data.key_names import NAMED_LIKE_AN_ID
from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.categories import CATEGORY
from mvdist.data.readers.rules.selectors import find_column, select_columns
from mvdist.data.readers.text.numbers import looks_numeric
from mvdist.errors import InputError, listing, suggestion

# What R, pandas and their Parquet writers call a column of row names.
_UNNAMED = re.compile(r"|Unnamed: 0|\.\.\.1|__index_level_0__|__null_dask_index__")
_SAVED_AGAIN = re.compile(r"Unnamed: 0(\.[0-9]+)*")
# What counting programs and databases put beside the samples' columns.
_ANNOTATION = re.compile(
    r"(?i).*(length|entrez.*)|start|end|stop|width|pos(ition)?|chr(om(osome)?)?|strand|total|sum"
)


@dataclass(frozen=True)
class Head:
    """What a reader knows of a table from its first rows.

    `sample(column)` gives those rows' filled cells: numbers if all are, otherwise text.
    `text` lists the columns without any number, `index` those that the file marks as ids, and
    `vectors` those with a vector in each cell.
    """

    file: str
    first_row: str
    names: Sequence[str]
    has_header: bool
    text: Sequence[int]
    sample: Callable[[int], Sequence[Any]]
    index: Sequence[int] = ()
    vectors: Sequence[int] = ()

    def is_unnamed(self, column: int) -> bool:
        return not self.has_header or _UNNAMED.fullmatch(self.names[column]) is not None

    def quoted(self, column: int) -> str:
        return str(column) if self.is_unnamed(column) else repr(self.names[column])


@dataclass(frozen=True)
class ColumnRoles:
    """The positions of a table's columns of values, and of its id, label and group in `side`."""

    values: list[int]
    side: dict[str, int]
    # The fields of a `Table` that follow from these roles.
    facts: dict[str, Any]
    # Whether the values are one column of vectors.
    is_vector: bool = False


def column_roles(head: Head, request: Request) -> ColumnRoles:
    if request.items == "columns":
        return _roles_across(head, request)
    side, row_names = _named_columns(head, request.roles), _row_names(head)
    id_was_found = "id" in side
    if request.id is not None and not id_was_found:
        _require_row_names_as_ids(head, row_names, request.id)
    if not id_was_found and row_names is not None and not request.by_position:
        side["id"] = row_names
    own_ids = "id" in side and not id_was_found

    values = _selected(head, request, {*side.values(), row_names})
    id_like = _columns_like_ids(head, side.values())
    if request.wants_values:
        categories = _categories(head, values, request) if request.categories else []
        side |= {f"{CATEGORY}{head.names[column]}": column for column in categories}
        values = [column for column in values if column not in categories]
        if not values and not categories:
            raise InputError(f"{head.file} has no column of values")
        if set(values) & set(head.vectors):
            vectors = _vector_column(head, values)
            # Text beside it, such as what was embedded, may be the key until the pairing is said.
            values = [vectors] if request.id is not None or request.by_position else values
        _refuse_text(head, values, side, request)
    elif request.label is None:
        if len(values) != 1:
            raise InputError(f"{head.file} has {len(values)} columns; pick one with FILE#COLUMN")
        side["label"] = values[0]
    values = values if request.wants_values else []
    facts = {
        "columns": _names(head, values),
        "positions": values,
        "id_column": head.quoted(side["id"]) if "id" in side else None,
        "own_ids": own_ids,
        "counts_from": (0, 1) if own_ids and head.is_unnamed(side["id"]) else (),
        "id_like": next((head.quoted(at) for at in id_like if at not in side.values()), None),
    }
    return ColumnRoles(values, side, facts, bool(set(values) & set(head.vectors)))


def _vector_column(head: Head, values: list[int]) -> int:
    """The column of vectors, which must be the only one with numbers."""
    column = next(column for column in values if column in head.vectors)
    rivals = [column for column in values if column not in head.text]
    if len(rivals) > 1:
        raise InputError(
            f"{head.file} has a column of vectors among the columns "
            f"{listing(head.names[at] for at in rivals)}; pick one with FILE#{head.names[column]}"
        )
    return column


def _roles_across(head: Head, request: Request) -> ColumnRoles:
    """Return the columns' roles in a table that has its items in columns.

    The "id" column then names the features, and other columns may describe them.
    """
    asked = _named_columns(head, {"id": request.id} if request.id else {})
    selected = _selected(head, request, {*asked.values(), _row_names(head)})
    annotation = _annotation(head, selected, request)
    possible = (*asked.values(), _row_names(head), *head.text, *annotation)
    keys = [column for column in possible if column is not None]
    # Row numbers are the names of last resort.
    keys.sort(key=lambda at: at not in asked.values() and holds_integers(head.sample(at)))
    values = sorted(set(selected) - set(annotation))
    if not values:
        raise InputError(f"{head.file} has no column of values")
    if set(values) & set(head.vectors):
        return column_roles(head, replace(request, items="rows"))
    side = {"id": keys[0]} if keys else {}
    facts = {
        "columns": _names(head, values),
        "positions": values,
        "annotation": tuple(head.names[column] for column in annotation if column != keys[0]),
    }
    return ColumnRoles(values, side, facts)


def _annotation(head: Head, columns: list[int], request: Request) -> list[int]:
    """The columns that describe the features, in a table that has its items in columns."""
    names, text = head.names, set(head.text)
    numbers = [column for column in columns if column not in text]
    # Samples' names nearly always have digits, and those of "Length" and "baseMean" do not.
    with_digits = [column for column in numbers if re.search("[0-9]", names[column])]
    numbered = range(with_digits[0], with_digits[-1] + 1) if with_digits else range(0)
    is_numbered = len(with_digits) >= max(8, 0.8 * len(numbers))
    described = {
        column
        for column in numbers
        if NAMED_LIKE_AN_ID.fullmatch(names[column])
        or _ANNOTATION.fullmatch(names[column])
        or (is_numbered and column not in numbered)
    }
    real = {column for column in described if request.is_real(names[column])}
    return [column for column in columns if column in text or column in described - real]


def _selected(head: Head, request: Request, taken: set[int | None]) -> list[int]:
    taken = taken | {*head.index}
    taken |= {column for column, name in enumerate(head.names[:4]) if _SAVED_AGAIN.fullmatch(name)}
    selected = select_columns(head.file, head.names, request.selectors)
    return [column for column in selected if column not in taken]


def _categories(head: Head, values: list[int], request: Request) -> list[int]:
    """Columns of text, and of numbers with a name such as site_id, unless every row has its own."""
    named = {column for column in values if NAMED_LIKE_AN_ID.fullmatch(head.names[column])}
    numeric = (request.expected and request.expected.columns) or ()
    named = {
        at for at in named if not (request.is_real(head.names[at]) or head.names[at] in numeric)
    }
    levels = sorted(named | (set(values) & set(head.text)))
    return [at for at in levels if len(head.sample(at)) < 10 or not _is_distinct(head, at)]


def _named_columns(head: Head, roles: dict[str, str]) -> dict[str, int]:
    try:
        found = {role: find_column(head.names, name) for role, name in roles.items()}
    except InputError as error:
        raise InputError(f"{head.file}: {error}") from None
    return {role: column for role, column in found.items() if column is not None}


def _require_row_names_as_ids(head: Head, row_names: int | None, wanted: str) -> None:
    """Raise unless row names can stand in for an absent id column. Row numbers cannot."""
    hint = suggestion(wanted, head.names[:2000]) if head.has_header else "give its number"
    if row_names is not None:
        if head.is_unnamed(row_names) and holds_integers(head.sample(row_names)):
            hint += f" (--id {row_names} takes its unnamed row numbers)"
        elif not hint.startswith("did you mean"):
            return
    raise InputError(f"{head.file} has no id column {wanted!r}; {hint}")


def _columns_like_ids(head: Head, used: Collection[int]) -> list[int]:
    numeric = [
        column
        for column, name in enumerate(head.names)
        if column not in used
        and NAMED_LIKE_AN_ID.fullmatch(name)
        and holds_integers(head.sample(column))
    ]
    distinct = [at for at in (*numeric, *head.text) if at not in used and _is_distinct(head, at)]
    return distinct + list(head.index if len(head.index) > 1 else ())


def _names(head: Head, values: Sequence[int]) -> tuple[str, ...] | None:
    names = tuple(head.names[column] for column in values)
    numbered = names == tuple(map(str, range(len(names))))
    return names if head.has_header and not numbered else None


def _row_names(head: Head) -> int | None:
    if head.index or not head.has_header or not head.is_unnamed(0):
        return head.index[0] if len(head.index) == 1 else None
    if np.asarray(head.sample(0)).dtype.kind == "f" and not holds_integers(head.sample(0)):
        raise InputError(
            f"{head.file}, {head.first_row}, column 0 has no name, as row names would, but "
            "holds measurements; give it a name in the header"
        )
    return 0


def _refuse_text(head: Head, values: Sequence[int], side: dict[str, int], request: Request) -> None:
    if not (text := sorted(set(values) & set(head.text))):
        return
    column, name = text[0], head.quoted(text[0])
    if len(values) == len(text) + 1 and not head.vectors and _is_long(head, text, side):
        raise InputError(
            f"{head.file} is a long table, with a row for each item and feature; pivot it to a row "
            "for each item, as pandas' pivot and R's pivot_wider do"
        )
    remedies = [f"leave it out with FILE#{','.join(f'-{head.names[at]}' for at in text[:8])}"]
    if set(values) & set(head.vectors):
        remedies.insert(0, "give --by-position if the rows are in the same order")
    if _is_distinct(head, column):
        if (request.id is None and not request.by_position) or "id" not in side:
            remedies.insert(0, f"give --id {name}" + " without --by-position" * request.by_position)
    else:
        if "label" not in side:
            remedies.insert(0, f"give --label {name}")
        remedies.append("give --categories VIEW to make indicators of it")
    words = (cell for cell in head.sample(column) if not looks_numeric(str(cell)))
    example = next(words, next(iter(head.sample(column)), ""))
    raise InputError(
        f"{head.file}, {head.first_row}, column {name} holds text ({str(example)[:40]!r}) "
        f"but is neither the id nor the label; {', or '.join(remedies)}"
    )


def _is_long(head: Head, text: list[int], side: dict[str, int]) -> bool:
    """Whether it takes two or more columns, such as sample and feature, to tell the rows apart."""
    keys = [*text, side["id"]] if "id" in side else text
    if len(keys) < 2 or any(_is_distinct(head, column) for column in keys):
        return False
    rows = list(zip(*(map(str, head.sample(column)) for column in keys), strict=False))
    return len(set(rows)) == len(rows) > 1


def _is_distinct(head: Head, column: int) -> bool:
    sample = head.sample(column)
    return len(sample) > 1 and pd.Series(sample).astype(str).is_unique


def holds_integers(numbers: ArrayLike) -> bool:
    """Whether these cells of one column are all whole numbers, of any dtype."""
    array = np.asarray(numbers)
    return array.ndim == 1 and array.dtype.kind in "iuf" and bool((np.floor(array) == array).all())
