"""CSV, TSV, whitespace-separated text and word vectors."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice, pairwise

from mvdist.data.readers.formats.libsvm import is_libsvm, read_libsvm
from mvdist.data.readers.request import Request
from mvdist.data.readers.table import Table
from mvdist.data.readers.text.cells import read_cells
from mvdist.data.readers.text.layout import Layout, Row, is_marked, take_head, usual_length
from mvdist.data.readers.text.lines import SEPARATORS, read_lines
from mvdist.data.readers.text.numbers import is_vector, looks_numeric
from mvdist.errors import InputError
from mvdist.storage.location import Location

_LONE_NUMBERS = re.compile(r"(-?[0-9]+(,[0-9]+)?(\n|$))+")
_BRACKETED = re.compile(r"[a-z]*[\[{(].*[]})]", re.DOTALL)
_HEAD_LENGTH = 200_000
_CELLS_TO_JUDGE = 100


def read_text(file: Location, request: Request, stack: ExitStack) -> Table:
    name, lines = str(file), read_lines(file, request, stack)
    skipped = (request.header or 1) - 1
    head = list(islice(lines, skipped))
    head += take_head(lines, lambda line: (line.strip(), len(line)), _HEAD_LENGTH)
    # Excel's note of the separator.
    if head and head[0].strip('"\n')[:-1] == "sep=":
        head[0] = "\n"
    if is_libsvm(head):
        return read_libsvm(file, request, stack)
    if not request.header and (width := _width_of_word_vectors(head)):
        rows = ((at, _split(line, " ")) for at, line in enumerate(chain(head, lines), 1))
        layout = Layout(0, 1 + width, 1, None, has_comments=False, has_row_names=True)
        return read_cells(name, "line", rows, replace(request, separator=" "), layout)
    body = [line for line in head[skipped:] if not is_marked(line)] or head[skipped:]
    spaced = ".csv" not in file.name.lower()
    separator = request.separator or _separator_around(request.id, body)
    separator = separator or _separator(name, body, spaced, request.decimal)
    rows_of_cells = _rows(name, chain(head, lines), separator)
    return read_cells(name, "line", rows_of_cells, replace(request, separator=separator))


def _width_of_word_vectors(head: list[str]) -> int:
    """What word2vec's first line, the numbers of words and of dimensions, says; or else 0."""
    counts = re.fullmatch(r"[0-9]+ ([0-9]{1,7})\s*", head[0]) if len(head) > 1 else None
    width = int(counts[1]) if counts else 0
    return width if width > 1 and len(_split(head[1], " ")) == 1 + width else 0


def _split(line: str, separator: str) -> list[str]:
    """A line's cells, with any quote marks as plain characters."""
    if separator == " ":
        # Not str.split(), since a no-break space can be a word.
        return list(filter(None, line.rstrip("\n").replace("\t", " ").split(" ")))
    return line.rstrip("\n").split(separator) if line.strip(" \n") else []


def _rows(file: str, lines: Iterable[str], separator: str) -> Iterator[Row]:
    numbered = enumerate(pairwise(chain(lines, [""])), 1)
    width = 0
    for number, (line, next_line) in numbered:
        cells = _split(line, separator)
        if '"' in line:
            try:
                cells = _quoted([line], separator)
            except csv.Error:
                # Writers of tabs and spaces seldom quote, so a mark may be part of a word.
                is_row = len(cells) >= width and _is_row(line, separator, len(cells))
                is_row &= len(_split(next_line, separator)) in (0, len(cells))
                if not (is_marked(line) or (separator in " \t" and is_row)):
                    rest = (pair[0] for _, pair in numbered)
                    cells = _long_row(f"{file}, line {number}", line, rest, separator, width)
        if cells:
            width = width if is_marked(line) else len(cells)
            yield number, cells


def _quoted(lines: Iterable[str], separator: str) -> list[str]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") for line in lines)
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), [])


def _long_row(place: str, line: str, rest: Iterator[str], separator: str, width: int) -> list[str]:
    """A row with line breaks in a quoted cell, which must not hold other rows of this width."""
    inside: list[str] = []

    def lines() -> Iterator[str]:
        yield line
        for following in rest:
            inside.append(following)
            yield following

    try:
        cells = _quoted(lines(), separator)
    except csv.Error as error:
        raise InputError(f"{place}: {error}; check its quotes") from None
    whole_rows = (text for text in (line, *inside) if _is_row(text, separator, width or len(cells)))
    if len(list(whole_rows)) > 1 and not any(map(is_vector, cells)):
        raise InputError(
            f"{place}: a quote mark joins this row and the next {len(inside):,} into one; check "
            "its quotes"
        )
    return cells


def _is_row(line: str, separator: str, width: int) -> bool:
    cells = _split(line, separator)
    return len(cells) == width > 1 and any(looks_numeric(cell.strip()) for cell in cells)


def _separator_around(name: str | None, head: list[str]) -> str | None:
    """The separator that cuts this column's name out of the first line, if the next has it too."""
    if name is None or name.isdigit() or len(head) < 2:
        return None
    for separator in SEPARATORS[:-1]:
        names = [cell.strip(' "').casefold() for cell in _split(head[0], separator)]
        if len(names) > 1 and name.casefold() in names and separator in head[-1]:
            return separator
    return None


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
    shares = {}
    for separator in SEPARATORS:
        shares[separator] = _numeric_share(file, head, separator)
        if shares[separator] > 1:
            return separator
    for separator in SEPARATORS[:3]:
        if shares[separator] > 0:
            return separator
    if shares[" "] > max(0, shares[","]):
        return " "
    tabular = (mark for mark in ("," * (shares[","] > 0) + SEPARATORS) if shares[mark] >= 0)
    return next((mark for mark in tabular if mark != " " or spaced), "\t")


def _numeric_share(file: str, head: list[str], separator: str) -> float:
    """The share of the body's cells that are numbers; 2 for a table of vectors; -1 for no table."""
    rows: list[Row] = []
    # The head may end inside a quoted cell.
    with suppress(InputError):
        rows.extend(row for row in _rows(file, head, separator) if any(row[1]))
    if not rows:
        return -1
    length = usual_length(rows)
    body = [cells for _, cells in rows[len(rows) // 2 :] if len(cells) == length]
    cells = [cell.strip() for row in body for cell in row[:_CELLS_TO_JUDGE] if cell.strip()]
    if _has_vectors(rows[0][1], body, separator):
        return 2
    if length < 2:
        return -1
    # A cell with a space could be several numbers, so it is no evidence for this separator.
    return sum(looks_numeric(cell) and " " not in cell for cell in cells) / max(1, len(cells))


def _has_vectors(first: list[str], body: list[list[str]], separator: str) -> bool:
    """Whether the separator leaves a whole vector in a cell of most rows."""
    rows = [[cell.strip() for cell in cells[:_CELLS_TO_JUDGE]] for cells in body]
    vectors = [cell for cells in rows for cell in cells if is_vector(cell)]
    others = "".join(cell for cells in rows for cell in cells if not is_vector(cell))
    if 2 * len(vectors) <= len(rows):
        return False
    if all(_BRACKETED.fullmatch(cell) for cell in vectors):
        return True
    # Without brackets, "Sample 1,0.5,0.7" and "1,5 7 8 9" are rows that were cut wrongly.
    is_table = separator != " " and len(first) == len(rows[0]) > 1
    return is_table and "." in "".join(vectors) and not re.search("[\t;|]", others)
