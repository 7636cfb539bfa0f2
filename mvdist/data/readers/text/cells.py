"""A table of text cells, from a text file or a spreadsheet, as numbers and side columns."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.pairing import TEXT_DTYPE
from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.columns import ColumnRoles, Head, column_roles
from mvdist.data.readers.table import (
    MAX_TABLE_COLUMNS,
    Batch,
    EmptyFileError,
    Table,
    batch_rows,
    check_width,
)
from mvdist.data.readers.text.layout import Layout, Row, find_layout, is_comment, take_head
from mvdist.data.readers.text.numbers import (
    EMPTY,
    NotANumberError,
    decimal_mark,
    has_numbers,
    is_vector,
    looks_numeric,
    parse_numbers,
    vector_cells,
    whole_number,
)
from mvdist.data.readers.text.summary_rows import SummaryRows
from mvdist.errors import InputError

_HEAD_CELLS = 500_000
# What a Python string takes.
_CELL_BYTES = 64
# Such as (0.54) and <0.01, which are faults in a column of numbers and must not make it text.
_MARKED_FRACTION = re.compile(r"[(<>] ?-?[0-9]+[.,][0-9]+\)?|-?[0-9]+[.,][0-9]+ ?[-%*]")

# Gives the cells of a row that hold its values.
Picker = Callable[[Row], Sequence[str]]


def read_cells(
    file: str, unit: str, rows: Iterator[Row], request: Request, layout: Layout | None = None
) -> Table:
    """Return the table in these rows. Its `layout` is looked for, unless the format fixes it.

    The request has no separator for a spreadsheet, whose rows end at their last filled cell.
    """

    def measure(row: Row) -> tuple[str, int]:
        check_width(file, len(row[1]), MAX_TABLE_COLUMNS)
        start = next(filter(None, row[1]), "") if row[0] >= (request.header or 0) else ""
        return start, len(row[1])

    head = take_head(rows, measure, _HEAD_CELLS)
    if request.separator is None:
        longest = max((len(cells) for _, cells in head), default=0)
        rows = _padded(rows, longest)
        head = list(_padded(head, longest))
    words = request.na_words
    filled = [(line, [_as_seen(cell, words) for cell in cells]) for line, cells in head]
    filled = [row for row in filled if any(row[1])]
    if not filled:
        raise EmptyFileError(f"{file} is empty")
    layout = layout or find_layout(file, unit, filled, request)
    first = list(_body(f"{file}, {unit}", filled, layout, request))
    roles = column_roles(_head(file, unit, first, layout), request)
    table = Table(file, unit, batches=(), from_text=True, **roles.facts)
    table, pick = _with_picker(table, first, layout, roles)
    body = _body(f"{file}, {unit}", chain(head, rows), layout, request)
    if request.items == "columns" and "id" in roles.side:
        body = _without_side_rows(table, body, roles, request)
    reader = _Batches(table, layout, roles, pick, request, EMPTY | words)
    return replace(table, batches=reader.of(body))


def _as_seen(cell: str, missing_words: set[str]) -> str:
    """A cell for the guesses about the layout. A no-break space alone can be a word."""
    text = cell.strip() or cell.strip(" \t")
    return "NA" if text in missing_words and text else text


def _padded(rows: Iterable[Row], length: int) -> Iterator[Row]:
    return ((line, cells + [""] * (length - len(cells))) for line, cells in rows)


def _body(place: str, rows: Iterable[Row], layout: Layout, request: Request) -> Iterator[Row]:
    """The rows below the header, cut to the table's columns, without comments."""
    margin, stop = layout.margin, layout.stop
    needs_numbers = request.wants_values and not request.categories
    for line, cells in rows:
        if line <= layout.last_skipped or not cells:
            continue
        if layout.has_comments and is_comment(cells, stop, needs_numbers):
            continue
        if request.separator == " " and layout.names is None and len(cells) > stop > 1:
            cells = _with_one_word(cells, len(cells) - stop + 1)
        if len(cells) == stop and not margin:
            yield line, cells
        elif not "".join(cells).strip():
            yield line, [""] * (stop - margin)
        elif len(cells) < stop or "".join(cells[:margin] + cells[stop:]).strip():
            raise InputError(
                f"{place} {line}, column {min(len(cells), stop)}: this row has {len(cells):,} "
                f"cells, but the table has {stop:,}"
            )
        else:
            yield line, cells[margin:stop]


def _with_one_word(cells: list[str], n_parts: int) -> list[str]:
    """Join the first cells if they are one word with spaces, as GloVe's ". . ." is."""
    parts, values = cells[:n_parts], cells[n_parts:]
    is_word = not any(looks_numeric(part) or part in EMPTY for part in parts)
    return [" ".join(parts), *values] if is_word and all(map(looks_numeric, values)) else cells


def _head(file: str, unit: str, first: list[Row], layout: Layout) -> Head:
    def sample(column: int) -> list[Any]:
        cells = [row[column] for _, row in first if row[column] not in EMPTY]
        return [*map(_rough_number, cells)] if all(map(looks_numeric, cells)) else [*cells]

    width = layout.stop - layout.margin
    return Head(
        file,
        f"{unit} {first[0][0] if first else layout.last_skipped}",
        layout.names or [str(column) for column in range(width)],
        layout.names is not None,
        [column for column in range(width) if _is_text(cells[column] for _, cells in first)],
        sample,
        [0] * layout.has_row_names,
        [column for column in range(width) if _holds_vectors(cells[column] for _, cells in first)],
    )


def _rough_number(cell: str) -> float:
    """Return a stand-in for a whole number, or else NaN, before the decimal mark is known."""
    number = whole_number(cell.lstrip("0") if cell.isdigit() and int(cell[:19]) else cell)
    return np.nan if number is None else number % 2**62


def _is_text(cells: Iterable[str]) -> bool:
    """Whether words outnumber numbers. A word that repeats, such as n.d., counts once."""
    words, n_numbers = set(), 0
    for cell in cells:
        if has_numbers(cell) or _MARKED_FRACTION.fullmatch(cell):
            n_numbers += 1
        elif cell not in EMPTY:
            words.add(cell)
        if n_numbers > len(words) + 4:
            break
    return len(words) > n_numbers


def _with_picker(
    table: Table, first: list[Row], layout: Layout, roles: ColumnRoles
) -> tuple[Table, Picker]:
    """How to get a row's values, and the table with a column of vectors as that many columns."""
    columns = roles.values
    if not roles.is_vector:
        start = columns[0] if columns else 0
        is_a_run = columns == list(range(start, start + len(columns)))
        get = itemgetter(slice(start, start + len(columns))) if is_a_run else itemgetter(*columns)
        is_vector_file = layout.names is None and layout.stop - layout.margin == len(columns) == 1
        return replace(table, one_axis=is_vector_file), lambda row: get(row[1])
    names = layout.names or [str(column) for column in range(layout.stop)]
    (column,) = columns
    width = next(filter(None, (len(vector_cells(cells[column])) for _, cells in first)))
    check_width(table.name, width, MAX_TABLE_COLUMNS)

    def pick(row: Row) -> Sequence[str]:
        cells = vector_cells(row[1][column])
        if cells and len(cells) != width:
            raise InputError(
                f"{table.name}, {table.unit} {row[0]}, column {names[column]!r}: the vector has "
                f"{len(cells):,} values, but the first has {width:,}"
            )
        return cells or [""] * width

    return replace(table, columns=None, positions=range(width), items="rows"), pick


def _holds_vectors(cells: Iterable[str]) -> bool:
    return is_vector(next((cell for cell in cells if cell not in EMPTY and cell != "[]"), ""))


def _without_side_rows(
    table: Table, body: Iterator[Row], roles: ColumnRoles, request: Request
) -> Iterator[Row]:
    """Move the rows of labels and groups to the table, whose items are in columns."""
    wanted = {role: name.casefold() for role, name in request.roles.items() if role != "id"}
    for line, cells in body:
        key = cells[roles.side["id"]].strip().casefold()
        matching = [role for role, name in wanted.items() if name == key]
        for role in matching:
            table.column_side[role] = _side_column([cells[at] for at in roles.values])
        if not matching:
            yield line, cells


class _Batches:
    """Turns rows of cells into batches. The first cell that shows it settles the decimal mark."""

    def __init__(
        self,
        table: Table,
        layout: Layout,
        roles: ColumnRoles,
        pick: Picker,
        request: Request,
        empty: frozenset[str],
    ) -> None:
        self.table, self.layout, self.roles, self.pick = table, layout, roles, pick
        self.request, self.empty, self.decimal = request, empty, request.decimal

    def of(self, body: Iterator[Row]) -> Iterator[Batch]:
        table, summaries = self.table, SummaryRows(len(self.table.positions))
        step = batch_rows(_CELL_BYTES * max(self.layout.stop, len(table.positions)))
        while rows := list(islice(body, step)):
            lines = np.array([line for line, _ in rows])
            values = self._values(rows, lines)
            side = {
                role: self._side(role, [cells[column] for _, cells in rows])
                for role, column in self.roles.side.items()
            }
            blank = np.array([not any(map(str.strip, cells)) for _, cells in rows])
            summaries.add(
                values[~blank], [(line, cells[0]) for line, cells in compress(rows, ~blank)]
            )
            yield Batch(values, lines, side, blank)
        if summary := summaries.find():
            raise InputError(
                f"{table.name}, {table.unit} {summary[0]} is the {summary[1]} of the rows above "
                "it; remove the rows of totals and other summaries"
            )

    def _values(self, rows: list[Row], lines: np.ndarray) -> np.ndarray:
        table, width = self.table, len(self.table.positions)
        cells = list(chain.from_iterable(map(self.pick, rows)))
        if self.decimal is None and re.search("[.,]", "".join(cells)):
            numbered = zip(np.repeat(lines, width), map(str.strip, cells), strict=True)
            self.decimal = decimal_mark(table.name, numbered, self.request.separator)
        try:
            return parse_numbers(cells, self.decimal or ".", self.empty).reshape(len(rows), width)
        except NotANumberError as error:
            row, column = divmod(error.index, width)
            cell = cells[error.index].strip()
            raise InputError(
                f"{table.name}, {table.unit} {lines[row]}, {table.column(column)}: "
                f"{cell[:40]!r} is not a number; {self._remedy(cell, int(lines[row]))}"
            ) from None

    def _remedy(self, cell: str, line: int) -> str:
        if cell == "...":
            return "the vectors were cut short when they were saved; save them as lists or Parquet"
        if looks_numeric(cell):
            return "mend it, so that all the numbers have the same --decimal mark"
        remedy = f"mend it, or give --na {cell[:40]!r} if it stands for an empty cell"
        if self.layout.has_comments and line == self.layout.last_skipped + 1:
            lines = f"{self.layout.header_line}-{line}" if self.layout.header_line else line
            remedy += f", or --header {lines} if this {self.table.unit} is no data"
        return remedy

    def _side(self, role: str, cells: list[str]) -> pd.Series:
        if role != "id" and not self.request.labels_are_ids:
            return _side_column(cells, self.empty)
        if self.request.separator != " ":
            cells = [cell.strip() for cell in cells]
        # NA is a fair id: Namibia's.
        return pd.Series([_spelt_out(cell) or None for cell in cells], dtype=TEXT_DTYPE)


def _side_column(cells: list[str], empty: frozenset[str] = EMPTY) -> pd.Series:
    texts = (cell.strip() for cell in cells)
    return pd.Series([None if text in empty else text for text in texts], dtype=object)


def _spelt_out(cell: str) -> str:
    number = whole_number(cell) if "e+" in cell else None
    return cell if number is None else str(number)
