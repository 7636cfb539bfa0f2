"""A table of text cells, from a text file or a spreadsheet, as numbers and side columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.corpus.pairing import TEXT_DTYPE
from mvdist.errors import InputError
from mvdist.ingestion.sources.columns import Plan, Table, plan_columns
from mvdist.ingestion.sources.header import Frame, Row, find_frame
from mvdist.ingestion.sources.numbers import (
    EMPTY,
    NotANumberError,
    decimal_mark,
    looks_numeric,
    parse_numbers,
)
from mvdist.ingestion.sources.piece import MAX_TABLE_COLUMNS, Batch, Piece, batch_rows, check_width
from mvdist.ingestion.sources.request import Request

HEAD_ROWS = 200
_HEAD_CELLS = 500_000
_FEWEST_HEAD_ROWS = 6
# What a Python string takes.
_CELL_BYTES = 64


def read_cells(file: str, unit: str, rows: Iterator[Row], request: Request) -> Piece:
    """The request has no separator for a spreadsheet, whose rows end at their last filled cell."""
    separator = request.separator
    head = _head(file, rows, request.header or 0)
    if separator is None:
        longest = max((len(cells) for _, cells in head), default=0)
        rows = _padded(rows, longest)
        head = list(_padded(head, longest))
    filled = [(line, [cell.strip() for cell in cells]) for line, cells in head]
    filled = [row for row in filled if any(row[1])]
    if not filled:
        raise InputError(f"{file} is empty")
    frame = find_frame(file, unit, filled, request)
    grid = _Grid(file, unit, frame)
    first = [grid.cropped(row) for row in filled if row[0] > frame.last_skipped]

    def sample(column: int) -> list[Any]:
        cells = [own[column] for _, own in first if own[column] not in EMPTY]
        numbers = [cell for cell in cells if looks_numeric(cell)]
        return [_rough_number(cell) for cell in numbers] or cells

    width = frame.stop - frame.margin
    table = Table(
        file,
        f"{unit} {first[0][0] if first else frame.last_skipped}",
        frame.names or [str(column) for column in range(width)],
        frame.names is not None,
        [column for column in range(width) if _is_text(cells[column] for _, cells in first)],
        sample,
    )
    plan = plan_columns(table, request)
    cells = ((line, own[column]) for line, own in first for column in plan.values)
    decimal = request.decimal or (
        "." if separator is None else decimal_mark(file, cells, separator)
    )
    piece = Piece(file, unit, batches=(), from_text=True, **plan.facts)
    body = (grid.cropped(row) for row in chain(head, rows) if row[0] > frame.last_skipped)
    return replace(piece, batches=_batches(piece, body, width, plan, decimal))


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
    label = _label(cell.lstrip("0") or "0")
    return label % 2**62 if isinstance(label, int) else np.nan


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
    piece: Piece, body: Iterator[Row], width: int, plan: Plan, decimal: str
) -> Iterator[Batch]:
    pick, totals = _picker(plan.values), _Totals()
    while rows := list(islice(body, batch_rows(_CELL_BYTES * width))):
        lines = np.array([line for line, _ in rows])
        cells = list(chain.from_iterable(pick(own) for _, own in rows))
        try:
            values = parse_numbers(cells, decimal).reshape(len(rows), len(plan.values))
        except NotANumberError as error:
            row, column = divmod(error.index, len(plan.values))
            cell = cells[error.index].strip()
            hint = "give --decimal" if looks_numeric(cell) else "give --header if it is a name"
            raise InputError(
                f"{piece.cell(lines[row], column)}: {cell[:40]!r} is not a number; "
                f"mend it, or {hint}"
            ) from None
        side = {
            role: _side_column(role, [own[column].strip() for _, own in rows])
            for role, column in plan.side.items()
        }
        blank = np.array([not any(map(str.strip, own)) for _, own in rows])
        totals.add(values[~blank], lines[~blank])
        yield Batch(values, lines, side, blank)
    if totals.are_the_last_row():
        raise InputError(
            f"{piece.name}, {piece.unit} {totals.last_line} is the sum of the rows above it; "
            "remove that row of totals"
        )


class _Totals:
    """Spots the row of totals under a spreadsheet's table, which would pass for a huge item."""

    def __init__(self) -> None:
        self.n_rows = self.last_line = 0
        self.sums: Any = 0
        self.last: Any = 0

    def add(self, values: NDArray[np.float64], lines: NDArray[np.int64]) -> None:
        if len(lines):
            finite = np.where(np.abs(values) < 1e300, values, 0)
            self.n_rows, self.last_line = self.n_rows + len(lines), int(lines[-1])
            self.sums, self.last = self.sums + finite.sum(axis=0), finite[-1]

    def are_the_last_row(self) -> bool:
        # Few rows of small counts can add up like this by chance.
        telling = self.n_rows > 4 and np.count_nonzero(np.abs(self.last) > 2) > 1
        return bool(telling and np.allclose(self.sums - self.last, self.last, rtol=1e-3, atol=0.01))


def _picker(columns: Sequence[int]) -> Any:
    start = columns[0] if columns else 0
    if list(columns) == list(range(start, start + len(columns))):
        return itemgetter(slice(start, start + len(columns)))
    return itemgetter(*columns)


def _side_column(role: str, cells: list[str]) -> pd.Series:
    if role == "id":
        # NA is a fair id: Namibia's.
        return pd.Series([cell or None for cell in cells], dtype=TEXT_DTYPE)
    meanings = {cell: _label(cell) for cell in set(cells)}
    return pd.Series([meanings[cell] for cell in cells], dtype=object)


def _label(cell: str) -> str | int | None:
    """Cell by cell, so that a label means the same in every file. 007 stays text."""
    if cell in EMPTY:
        return None
    whole = re.fullmatch(r"(0|-?[1-9][0-9]{0,18})([.,]0+)?", cell)
    return int(whole[1]) if whole else cell
