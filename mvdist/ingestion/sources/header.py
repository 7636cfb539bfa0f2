"""Where a table starts in rows of text cells, and whether its first row is names or numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mvdist.errors import InputError
from mvdist.ingestion.sources.numbers import EMPTY, looks_numeric
from mvdist.ingestion.sources.request import Request

# A line number, and that line's cells.
Row = tuple[int, list[str]]

_WHOLE = re.compile("[+-]?[0-9]+")


@dataclass(frozen=True)
class Frame:
    """The table's cells are `margin` to `stop` of each row after line `last_skipped`."""

    margin: int
    stop: int
    last_skipped: int
    names: list[str] | None


def usual_length(rows: Sequence[Row]) -> int:
    """How many cells a row of the body has. Titles are at the top, so the lower half decides."""
    lengths = Counter(len(cells) for _, cells in reversed(rows[len(rows) // 2 :]))
    return lengths.most_common(1)[0][0]


def find_frame(file: str, unit: str, head: Sequence[Row], request: Request) -> Frame:
    """`head` is the first rows that have a cell filled, with their cells stripped."""
    if request.header:
        head = [row for row in head if row[0] >= request.header]
        if not head or head[0][0] != request.header:
            raise InputError(f"{file} has no header at {unit} {request.header}")
    length = usual_length(head)
    # NumPy writes a header after a comment sign, which is a cell where spaces separate.
    head = [(line, cells[cells[0] == "#" and len(cells) == length + 1 :]) for line, cells in head]
    filled = [_filled(cells) for _, cells in head if len(cells) == length]
    stop = max(own[-1] for own in filled) + 1
    start = 0
    if request.header is None:
        starts = (index for index, row in enumerate(head) if not _is_title(row[1], stop))
        start = next(starts, 0)
    margin = min(_filled(cells)[0] for _, cells in head[start:])
    line, first = head[start][0], head[start][1][margin:stop]
    body = [cells[margin:stop] for _, cells in head[start + 1 :] if len(cells) >= stop]
    # R's write.table gives the column of row names no cell in the header.
    names = ["", *first] if len(first) == stop - margin - 1 else first
    if request.header is None:
        is_header = len(names) == stop - margin and _is_header(names, body, request)
    else:
        is_header = request.header > 0
    if is_header is None:
        raise InputError(
            f"{file}, {unit} {line} could be column names or values; give --header {line} if it "
            "is the header, or --header 0 if there is none"
        )
    if not is_header:
        rows_of_data = (
            own[0] for own in head[:start] if _could_be_data(own[1], head[-1][1], request)
        )
        return Frame(margin, stop, next(rows_of_data, line) - 1 if start else 0, None)
    if len(names) != stop - margin or any(head[start][1][stop:]):
        raise InputError(
            f"{file}, {unit} {line}: the header has {len(head[start][1])} cells, but the rows "
            f"below it have {length}"
        )
    return Frame(margin, stop, line, [names[0].removeprefix("# "), *names[1:]])


def _could_be_data(cells: Sequence[str], typical: Sequence[str], request: Request) -> bool:
    """Without a header below it, a row is a title only if it is short or has no place as data."""
    if len(cells) != len(typical):
        # Words are cells too where spaces separate.
        longer = len(cells) > len(typical) and request.separator != " "
        return longer or (len(cells) < len(typical) and any(map(looks_numeric, cells)))
    misplaced = (
        looks_numeric(usual) and cell not in EMPTY and not looks_numeric(cell)
        for cell, usual in zip(cells, typical, strict=True)
    )
    return not any(misplaced) or any(map(looks_numeric, cells))


def _filled(cells: Sequence[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell]


def _is_title(cells: Sequence[str], width: int) -> bool:
    words = [cell for cell in cells if cell]
    if 2 * sum(map(looks_numeric, words)) > len(words) or set(words) <= EMPTY:
        return False
    if len(words) == 1 and width > 1:
        # But over two columns, a lone name can be the header of a table with row names.
        return width > 2 or (len(cells) > 1 and bool(cells[0])) or " " in words[0]
    return len(words) <= 2 < width - 2 or len(cells) < width - 1 or any(cells[width:])


def _is_header(
    first: Sequence[str], body: Sequence[Sequence[str]], request: Request
) -> bool | None:
    """None if the row could be either."""
    wanted = {name.strip().casefold() for name in request.roles.values() if not name.isdigit()}
    if wanted & {cell.casefold() for cell in first}:
        return True
    numeric = [at for at in range(len(first)) if any(looks_numeric(row[at]) for row in body)]
    if not numeric:
        return not any(map(looks_numeric, first)) and list(first) not in body
    cells, *rows = ([row[at] for at in numeric if row[at] not in EMPTY] for row in (first, *body))
    numbers = [cell for cell in cells if looks_numeric(cell)]
    if len(numbers) < len(cells):
        # Words above numbers: names, or else a row of values with a mistake in it.
        return True if _are_whole(numbers) and 2 * len(numbers) <= len(cells) else None

    above_fractions = len(numbers) > 1 and not any(map(_are_whole, filter(None, rows)))
    beside_row_names = first[0] == "" and len(numbers) == len(first) - 1 > 0
    # pandas numbers the columns of a frame that has no names.
    if numbers == [*map(str, range(len(numbers)))] and (above_fractions or beside_row_names):
        return True
    beside_row_names &= all(_are_whole(row[:1]) or not looks_numeric(row[0]) for row in body)
    like_codes = _are_whole(numbers) and (above_fractions or beside_row_names)
    like_a_scale = _is_a_scale(numbers) and not any(map(_is_a_scale, rows))
    distinct = len(set(numbers)) == len(numbers) > 1
    return None if distinct and (like_codes or like_a_scale) else False


def _are_whole(cells: Sequence[str]) -> bool:
    return all(map(_WHOLE.fullmatch, cells))


def _is_a_scale(cells: Sequence[str]) -> bool:
    """In even steps, or long and in order: as years and wavelengths are when they name columns."""
    try:
        steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
    except ValueError:
        return False
    if not (len(steps) and ((steps > 0).all() or (steps < 0).all())):
        return False
    return len(steps) >= 7 or np.allclose(steps, steps[0] if len(steps) > 1 else 1, atol=0)
