"""A table of text cells, from a text file or a spreadsheet, as numbers and side columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from mvdist.corpus.pairing import TEXT_DTYPE
from mvdist.errors import InputError
from mvdist.ingestion.sources.columns import Head, Plan, plan_columns
from mvdist.ingestion.sources.header import Frame, Row, find_frame
from mvdist.ingestion.sources.numbers import (
    EMPTY,
    NotANumberError,
    decimal_mark,
    looks_numeric,
    parse_numbers,
    whole_number,
)
from mvdist.ingestion.sources.request import Request
from mvdist.ingestion.sources.table import (
    MAX_TABLE_COLUMNS,
    Batch,
    EmptyFileError,
    Table,
    batch_rows,
    check_width,
)
from mvdist.ingestion.sources.totals import TotalsRow

HEAD_ROWS = 200
_HEAD_CELLS = 500_000
_FEWEST_HEAD_ROWS = 6
# What a Python string takes.
_CELL_BYTES = 64


def read_cells(file: str, unit: str, rows: Iterator[Row], request: Request) -> Table:
    """The request has no separator for a spreadsheet, whose rows end at their last filled cell."""
    head = _head(file, rows, request.header or 0)
    if request.separator is None:
        longest = max((len(cells) for _, cells in head), default=0)
        rows = _padded(rows, longest)
        head = list(_padded(head, longest))
    filled = [(line, [cell.strip() for cell in cells]) for line, cells in head]
    filled = [row for row in filled if any(row[1])]
    if not filled:
        raise EmptyFileError(f"{file} is empty")
    frame = find_frame(file, unit, filled, request)
    grid = _Grid(file, unit, frame)
    first = [grid.cropped(row) for row in filled if row[0] > frame.last_skipped]

    def sample(column: int) -> list[Any]:
        cells = [own[column] for _, own in first if own[column] not in EMPTY]
        return [*map(_rough_number, cells)] if all(map(looks_numeric, cells)) else [*cells]

    width = frame.stop - frame.margin
    known = Head(
        file,
        f"{unit} {first[0][0] if first else frame.last_skipped}",
        frame.names or [str(column) for column in range(width)],
        frame.names is not None,
        [column for column in range(width) if _is_text(cells[column] for _, cells in first)],
        sample,
    )
    plan = plan_columns(known, request)
    table = Table(file, unit, batches=(), from_text=True, **plan.facts)
    body = (grid.cropped(row) for row in chain(head, rows) if row[0] > frame.last_skipped)
    return replace(table, batches=_batches(table, body, width, plan, request))


def _head(file: str, rows: Iterator[Row], header_line: int) -> list[Row]:
    head, n_rows, n_cells = [], 0, 0
    for row in rows:
        check_width(file, len(row[1]), MAX_TABLE_COLUMNS)
        head.append(row)
        if row[0] >= header_line and any(row[1]):
            n_rows, n_cells = n_rows + 1, n_cells + len(row[1])
        if n_rows >= HEAD_ROWS or (n_cells > _HEAD_CELLS and n_rows >= _FEWEST_HEAD_ROWS):
            break
    return head


def _padded(rows: Iterable[Row], length: int) -> Iterator[Row]:
    return ((line, cells + [""] * (length - len(cells))) for line, cells in rows)


def _rough_number(cell: str) -> float:
    """Enough to tell whole numbers from others before the decimal mark is known."""
    number = whole_number(cell.lstrip("0") if cell.isdigit() and int(cell[:19]) else cell)
    return np.nan if number is None else number % 2**62


def _is_text(cells: Iterable[str]) -> bool:
    has_words = False
    for cell in cells:
        if looks_numeric(cell):
            return False
        has_words = has_words or cell not in EMPTY
    return has_words


@dataclass(frozen=True)
class _Grid:
    file: str
    unit: str
    frame: Frame

    def cropped(self, row: Row) -> Row:
        (line, cells), margin, stop = row, self.frame.margin, self.frame.stop
        if len(cells) == stop and not margin:
            return row
        if not "".join(cells).strip():
            return line, [""] * (stop - margin)
        if len(cells) < stop or "".join(cells[:margin] + cells[stop:]).strip():
            raise InputError(
                f"{self.file}, {self.unit} {line}, column {min(len(cells), stop)}: this row has "
                f"{len(cells):,} cells, but the table has {stop:,}"
            )
        return line, cells[margin:stop]


def _batches(
    table: Table, body: Iterator[Row], width: int, plan: Plan, request: Request
) -> Iterator[Batch]:
    pick, totals = _picker(plan.values), TotalsRow()
    decimal = request.decimal
    while rows := list(islice(body, batch_rows(_CELL_BYTES * width))):
        lines = np.array([line for line, _ in rows])
        cells = list(chain.from_iterable(pick(own) for _, own in rows))
        if decimal is None and re.search("[.,]", "".join(cells)):
            numbered = zip(np.repeat(lines, len(plan.values)), map(str.strip, cells), strict=True)
            decimal = decimal_mark(table.name, numbered, request.separator)
        try:
            values = parse_numbers(cells, decimal or ".").reshape(len(rows), len(plan.values))
        except NotANumberError as error:
            row, column = divmod(error.index, len(plan.values))
            cell = cells[error.index].strip()
            hint = "give --decimal" if looks_numeric(cell) else "give --header if it is a name"
            raise InputError(
                f"{table.cell(lines[row], column)}: {cell[:40]!r} is not a number; "
                f"mend it, or {hint}"
            ) from None
        side = {
            role: _side_column(role, [own[column].strip() for _, own in rows])
            for role, column in plan.side.items()
        }
        blank = np.array([not any(map(str.strip, own)) for _, own in rows])
        totals.add(values[~blank], lines[~blank])
        yield Batch(values, lines, side, blank)
    if totals.is_last():
        raise InputError(
            f"{table.name}, {table.unit} {totals.last_line} is the sum of the rows above it; "
            "remove that row of totals"
        )


def _picker(columns: Sequence[int]) -> Any:
    start = columns[0] if columns else 0
    if list(columns) == list(range(start, start + len(columns))):
        return itemgetter(slice(start, start + len(columns)))
    return itemgetter(*columns)


def _side_column(role: str, cells: list[str]) -> pd.Series:
    if role != "id":
        return pd.Series([None if cell in EMPTY else cell for cell in cells], dtype=object)
    # NA is a fair id: Namibia's.
    return pd.Series([_spelt_out(cell) or None for cell in cells], dtype=TEXT_DTYPE)


def _spelt_out(cell: str) -> str:
    number = whole_number(cell) if "e+" in cell else None
    return cell if number is None else str(number)
