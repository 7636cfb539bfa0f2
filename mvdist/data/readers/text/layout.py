"""Where a table starts in rows of text cells: below any comments, titles, header and units."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mvdist.data.readers.request import Request
from mvdist.data.readers.text.first_row import are_whole, is_header, numeric_columns
from mvdist.data.readers.text.numbers import EMPTY, has_numbers, is_vector, looks_numeric
from mvdist.errors import InputError, listing, warn

# A line number, and that line's cells.
Row = tuple[int, list[str]]
Line = TypeVar("Line")

_HEAD_ROWS = 200
_FEWEST_HEAD_ROWS = 6
# The head has room for this many times as much in comments as in rows.
_COMMENT_ROOM = 50
# A spreadsheet's errors, such as #N/A and #DIV/0!, are no comments.
_MARK = re.compile(r'"?(#(?!N/A|[A-Z/0]+[!?])|!|%|//)')
_UNIT = re.compile(r".{1,3}|.*[][/%\u00b0\u00b5()^].*")


@dataclass(frozen=True)
class Layout:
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


def find_layout(file: str, unit: str, head: Sequence[Row], request: Request) -> Layout:
    """Find a table's header and first row in `head`, a file's first filled rows, stripped."""
    if request.header:
        head = [row for row in head if row[0] >= request.header]
        if not head or head[0][0] != request.header:
            raise InputError(f"{file} has no header at {unit} {request.header}")
        head = [head[0], *(row for row in head if row[0] > request.header + request.below_header)]
    length = usual_length([row for row in head if not is_marked(row[1][0])] or head)
    head = _without_comments(head, length, request)
    filled = [_filled(cells) for _, cells in head if len(cells) == length]
    stop = max((columns[-1] for columns in filled), default=length - 1) + 1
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
        has_header = len(names) == stop - margin and is_header(names, body, request)
    else:
        has_header = request.header > 0
    if has_header is None:
        raise InputError(
            f"{file}, {unit} {line} could be column names or values; give --header {line} if it "
            "is the header, or --header 0 if there is none"
        )
    if not has_header:
        rows_of_data = (
            at for at, cells in head[:start] if _could_be_data(cells, head[-1][1], request)
        )
        return Layout(margin, stop, next(rows_of_data, line) - 1, None)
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
    return Layout(
        margin, stop, last_skipped, [re.sub("^#+ *(?=.)", "", names[0]), *names[1:]], line
    )


def _without_comments(head: Sequence[Row], length: int, request: Request) -> list[Row]:
    """Drop comments and a line of the table's sizes, but not a header after a comment sign."""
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
    numeric = numeric_columns(rows[1:], length - 1)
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
    """Whether a line gives the numbers of rows and columns, as in GCT files and saved matrices."""
    sizes = [cell for cell in cells if cell]
    is_pair = len(sizes) == len(cells) == 2 < length and are_whole(sizes)
    return is_pair and sizes[1] in map(str, range(length - 2, length + 1))


def _has_units_first(body: Sequence[Sequence[str]], request: Request) -> bool:
    """Whether the first row has words such as mg and m/s over the numbers, and no number."""
    if len(body) < 2 or any(map(has_numbers, body[0])):
        return False
    first, numeric = body[0], numeric_columns(body[1:], len(body[0]))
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
    """Whether a row with no header below it may be data, and not a title."""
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
