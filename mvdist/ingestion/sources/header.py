"""Where a table starts in rows of text cells, and whether its first row is names or numbers."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np

from mvdist.errors import InputError, listing, warn
from mvdist.ingestion.sources.columns import NAMED_LIKE_A_KEY
from mvdist.ingestion.sources.numbers import EMPTY, has_numbers, is_vector, looks_numeric
from mvdist.ingestion.sources.request import Request

# A line number, and that line's cells.
Row = tuple[int, list[str]]
Line = TypeVar("Line")

_HEAD_ROWS = 200
_FEWEST_HEAD_ROWS = 6
# The head has room for this many times as much in comments as in rows.
_COMMENT_ROOM = 50
_WHOLE = re.compile("[+-]?[0-9]+")
# A spreadsheet's errors, such as #N/A and #DIV/0!, are no comments.
_MARK = re.compile(r'"?(#(?!N/A|[A-Z/0]+[!?])|!|%|//)')
_KEY_NAME = re.compile(f"{NAMED_LIKE_A_KEY.pattern}|(?i:name|gene|probe|feature|symbol)")
_COLUMNS_TO_JUDGE = 100
_UNIT = re.compile(r".{1,3}|.*[][/%\u00b0\u00b5()^].*")


@dataclass(frozen=True)
class Frame:
    """The table's cells are `margin` to `stop` of each row after line `last_skipped`."""

    margin: int
    stop: int
    last_skipped: int
    names: list[str] | None
    header_line: int = 0
    has_comments: bool = True
    has_row_names: bool = False


def take_head(
    lines: Iterator[Line], measure: Callable[[Line], tuple[str, int]], max_size: int
) -> list[Line]:
    """Take enough lines to judge a table by. `measure` gives how a line starts, and its size."""
    head, n_rows, total = [], 0.0, 0.0
    for line in lines:
        head.append(line)
        start, size = measure(line)
        weight = 1 / _COMMENT_ROOM if is_marked(start) else bool(start)
        n_rows, total = n_rows + weight, total + weight * size
        if n_rows >= _HEAD_ROWS or (total > max_size and n_rows >= _FEWEST_HEAD_ROWS):
            break
    return head


def is_marked(text: str) -> bool:
    return _MARK.match(text) is not None


def is_comment(cells: Sequence[str], width: int, needs_numbers: bool) -> bool:
    """Whether a line starts with a comment sign and cannot be a row, whose id may do so too."""
    if not is_marked(cells[0]):
        return False
    is_other_width = len(cells) < width or any(map(str.strip, cells[width:]))
    return is_other_width or (needs_numbers and not any(has_numbers(at.strip()) for at in cells))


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
        head = [head[0], *(row for row in head if row[0] > request.header + request.below_header)]
    length = usual_length([row for row in head if not is_marked(row[1][0])] or head)
    head = _without_comments(head, length, request)
    filled = [_filled(cells) for _, cells in head if len(cells) == length]
    stop = max((own[-1] for own in filled), default=length - 1) + 1
    start = 0
    if request.header is None:
        starts = (index for index, row in enumerate(head) if not _is_title(row[1], stop))
        start = next(starts, 0)
    margin = min(_filled(cells)[0] for _, cells in head[start:])
    line, first = head[start][0], head[start][1][margin:stop]
    below = [(at, cells[margin:stop]) for at, cells in head[start + 1 :] if len(cells) >= stop]
    body = [cells for _, cells in below]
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
        return Frame(margin, stop, next(rows_of_data, line) - 1, None)
    if len(names) != stop - margin or any(head[start][1][stop:]):
        raise InputError(
            f"{file}, {unit} {line}: the header has {len(head[start][1])} cells, but the rows "
            f"below it have {length}"
        )
    last_skipped = line + request.below_header
    if not request.below_header and _has_units_first(body, request):
        last_skipped, units = below[0]
        words = listing(filter(None, units), 4)
        warn(f"passed over {file}, {unit} {last_skipped}, as units: {words}")
    return Frame(margin, stop, last_skipped, [re.sub("^#+ *(?=.)", "", names[0]), *names[1:]], line)


def _without_comments(head: Sequence[Row], length: int, request: Request) -> list[Row]:
    """Also without a line of the table's sizes. A header may start with a comment sign."""
    n_marked = next((at for at, (_, cells) in enumerate(head) if not is_marked(cells[0])), 0)
    n_marked = 1 if request.header else n_marked
    # NumPy writes a header after a comment sign, which is a cell where spaces separate.
    above = [
        (line, cells[cells[0] == "#" and len(cells) == length + 1 :])
        for line, cells in head[:n_marked]
    ]
    rest = [row for row in head[n_marked:] if not is_comment(row[1], length, False)]
    if request.header:
        return above + rest
    if len(rest) > 1 and _gives_sizes(rest[0][1], length):
        return rest[1:]
    rows = [cells for _, cells in rest if len(cells) >= length - 1]
    numeric = _numeric_columns(rows[1:], length - 1)
    if numeric and not any(has_numbers(rows[0][at]) or rows[0][at] in EMPTY for at in numeric):
        return rest
    start = n_marked
    while start and len(above[start - 1][1]) == length:
        cells = above[start - 1][1]
        is_data = 2 * sum(map(has_numbers, cells[1:])) >= length - 1 > 0
        start -= is_data or request.header is None or not request.wants_values
        if not is_data:
            break
    return above[start:] + rest or list(head)


def _gives_sizes(cells: Sequence[str], length: int) -> bool:
    """As the line with the numbers of rows and of columns in GCT files and saved matrices."""
    sizes = [cell for cell in cells if cell]
    is_pair = len(sizes) == len(cells) == 2 < length and _are_whole(sizes)
    return is_pair and sizes[1] in map(str, range(length - 2, length + 1))


def _numeric_columns(body: Sequence[Sequence[str]], width: int) -> list[int]:
    """Those in which numbers are at least half of the first filled cells."""
    columns = []
    for column in range(width):
        cells = list(islice((row[column] for row in body if row[column] not in EMPTY), 8))
        if cells and 2 * sum(map(has_numbers, cells)) >= len(cells):
            columns.append(column)
    return columns


def _has_units_first(body: Sequence[Sequence[str]], request: Request) -> bool:
    """Whether the first row has words such as mg and m/s over the numbers, and no number."""
    if len(body) < 2 or any(map(has_numbers, body[0])):
        return False
    first, numeric = body[0], _numeric_columns(body[1:], len(body[0]))
    if {name.casefold() for name in request.roles.values()} & {cell.casefold() for cell in first}:
        return False
    words = [first[column] for column in numeric if first[column] not in EMPTY]
    if not first[0] and words:
        return True
    like_units = len(set(words)) < len(words) or 2 * sum(map(_is_unit, words)) > len(words)
    return len(words) > 1 and like_units


def _is_unit(word: str) -> bool:
    return _UNIT.fullmatch(word) is not None and " " not in word[:3]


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
    if any(map(is_vector, words)):
        return False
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
    if any(map(is_vector, first)):
        return False
    if not (numeric := _numeric_columns(body, len(first))):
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
    if numbers == ["0"] and any(map(is_vector, rows[0])):
        return True
    beside_row_names &= all(_are_whole(row[:1]) or not looks_numeric(row[0]) for row in body)
    beside_a_name = _KEY_NAME.fullmatch(first[0]) is not None
    like_codes = _are_whole(numbers) and (above_fractions or beside_row_names or beside_a_name)
    like_a_scale = _has_a_scale(numbers) and not any(map(_has_a_scale, rows))
    distinct = 2 * len(set(numbers)) > max(2, len(numbers))
    return None if distinct and (like_codes or like_a_scale or _is_far(numbers, rows)) else False


def _is_far(first: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether most of the first row lies further from its columns than those are wide."""
    rows = [row[:_COLUMNS_TO_JUDGE] for row in rows if len(row) == len(first)]
    if len(rows) < (5 if len(first) >= 10 else 10):
        return False
    try:
        top, *body = (_floats(row) for row in (first[:_COLUMNS_TO_JUDGE], *rows))
    except ValueError:
        return False
    low, high = np.min(body, axis=0), np.max(body, axis=0)
    with np.errstate(all="ignore"):
        return bool(np.mean((np.maximum(low - top, top - high) > high - low) & (high > low)) > 0.5)


def _floats(cells: Sequence[str]) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in cells]


def _has_a_scale(cells: Sequence[str]) -> bool:
    """One column at either end, such as the class, may have a name that is not on the scale."""
    return _is_a_scale(cells) or (
        len(cells) > 4 and (_is_a_scale(cells[1:]) or _is_a_scale(cells[:-1]))
    )


def _are_whole(cells: Sequence[str]) -> bool:
    return all(map(_WHOLE.fullmatch, cells))


def _is_a_scale(cells: Sequence[str]) -> bool:
    """In even steps, or long and in order: as years and wavelengths are when they name columns."""
    try:
        steps = np.diff(_floats(cells))
    except ValueError:
        return False
    if not (len(steps) and ((steps > 0).all() or (steps < 0).all())):
        return False
    return len(steps) >= 7 or np.allclose(steps, steps[0] if len(steps) > 1 else 1, atol=0)
