"""CSV, TSV and whitespace-separated text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain
from typing import IO

import webencodings

from mvdist.errors import InputError
from mvdist.ingestion.sources.cells import HEAD_ROWS, read_cells
from mvdist.ingestion.sources.header import Row, usual_length
from mvdist.ingestion.sources.numbers import looks_numeric
from mvdist.ingestion.sources.request import Request, open_bytes
from mvdist.ingestion.sources.table import MAX_TABLE_COLUMNS, Table, check_width
from mvdist.storage.location import Location

MAX_LINE_LENGTH = 32_000_000
# Commas and spaces come last, because they also occur inside numbers and names.
_SEPARATORS = "\t;|, "
_LONE_NUMBERS = re.compile(r"(-?[0-9]+(,[0-9]+)?(\n|$))+")
_HEAD_LENGTH = 200_000
_CELLS_TO_JUDGE = 100


def read_text(file: Location, request: Request, stack: ExitStack) -> Table:
    lines = _lines(str(file), _decoded(stack.enter_context(open_bytes(file)), request.encoding))
    head, n_filled, length = [], 0, 0
    for line in lines:
        head.append(line)
        if len(head) >= (request.header or 0) and line.strip():
            n_filled, length = n_filled + 1, length + len(line)
        if n_filled >= HEAD_ROWS or (length > _HEAD_LENGTH and n_filled >= 4):
            break
    spaced = ".csv" not in file.name.lower()
    separator = request.separator or _separator(
        str(file), head[(request.header or 1) - 1 :], spaced, request.decimal
    )
    rows = _rows(str(file), chain(head, lines), separator)
    return read_cells(str(file), "line", rows, replace(request, separator=separator))


def _decoded(stream: IO[bytes], encoding: str) -> io.TextIOWrapper:
    """A byte-order mark overrides the encoding. Bad bytes are kept, to be found on their line."""
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    codec = webencodings.decode(buffered.peek(4)[:4], encoding)[1].codec_info.name
    return io.TextIOWrapper(buffered, codec, errors="surrogateescape")


def _lines(file: str, stream: io.TextIOWrapper) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_LENGTH + 1), ""), 1):
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(f"{file}, line {number} is over {MAX_LINE_LENGTH:,} characters long")
        if len(line) > MAX_TABLE_COLUMNS:
            check_width(file, max(map(line.count, _SEPARATORS[:-1])), 2 * MAX_TABLE_COLUMNS)
        try:
            readable = line.isascii() or bool(line.encode())
        except UnicodeEncodeError:
            readable = False
        if not readable or "\0" in line:
            raise InputError(
                f"{file}, line {number} is not {stream.encoding} text; give --encoding, such as "
                "--encoding cp1252 for Excel's CSV in Western Europe and the Americas"
            )
        line = line.removeprefix("\ufeff")
        # Excel's note of the separator.
        yield "\n" if number == 1 and line.strip('"\n')[:-1] == "sep=" else line


def _rows(file: str, lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    else:
        lines = (line if line.strip(" \n") else "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            if cells:
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file}, line {start}: {error}; check its quotes and --separator"
        ) from None


def _separator(file: str, head: list[str], spaced: bool, decimal: str | None) -> str:
    """The first that cuts the body into a table; between commas and spaces, the numbers decide."""
    lines = list(filter(None, map(str.strip, head)))
    # One column with decimal commas, if its header or the user says so.
    if (
        lines
        and (decimal == "," or "," not in lines[0])
        and _LONE_NUMBERS.fullmatch("\n".join(lines[1:]))
    ):
        return "\t"
    shares = {own: _numeric_share(file, head, own) for own in _SEPARATORS}
    for separator in _SEPARATORS[:3]:
        if shares[separator] > 0:
            return separator
    if shares[" "] > max(0, shares[","]):
        return " "
    tabular = (own for own in ("," * (shares[","] > 0) + _SEPARATORS) if shares[own] >= 0)
    return next((own for own in tabular if own != " " or spaced), "\t")


def _numeric_share(file: str, head: list[str], separator: str) -> float:
    """The share of the body's cells that are numbers, or -1 if this gives no table."""
    rows: list[Row] = []
    # The head may end inside a quoted cell.
    with suppress(InputError):
        rows.extend(row for row in _rows(file, head, separator) if any(row[1]))
    if not rows or (length := usual_length(rows)) < 2:
        return -1
    body = [cells for _, cells in rows[len(rows) // 2 :] if len(cells) == length]
    cells = [cell.strip() for own in body for cell in own[:_CELLS_TO_JUDGE] if cell.strip()]
    # A cell with a space could be several numbers, so it is no evidence for this separator.
    return sum(looks_numeric(cell) and " " not in cell for cell in cells) / max(1, len(cells))
