"""Whether the first row of a table of text cells is names or values."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np

from mvdist.data.key_names import NAMED_LIKE_A_KEY
from mvdist.data.readers.request import Request
from mvdist.data.readers.text.numbers import EMPTY, has_numbers, is_vector, looks_numeric

_WHOLE = re.compile("[+-]?[0-9]+")
_KEY_NAME = re.compile(f"{NAMED_LIKE_A_KEY.pattern}|(?i:name|gene|probe|feature|symbol)")
_COLUMNS_TO_JUDGE = 100
# So many cells are not in order by chance.
_MANY = 8


def is_header(first: Sequence[str], body: Sequence[Sequence[str]], request: Request) -> bool | None:
    """Whether the first row holds column names. None if it could be names or values."""
    wanted = {name.strip().casefold() for name in request.roles.values() if not name.isdigit()}
    if wanted & {cell.casefold() for cell in first}:
        return True
    if any(map(is_vector, first)):
        return False
    if _has_row_names(first, body):
        return True
    if not (numeric := numeric_columns(body, len(first))):
        return not any(map(looks_numeric, first)) and list(first) not in body
    cells, *rows = ([row[at] for at in numeric if row[at] not in EMPTY] for row in (first, *body))
    numbers, rows = [cell for cell in cells if looks_numeric(cell)], list(filter(None, rows))
    above_fractions = len(numbers) > 1 and not any(map(are_whole, rows))
    if len(numbers) < len(cells):
        # Words above numbers: names, or else a row of values with a mistake in it.
        are_names = 2 * len(numbers) <= len(cells) or (above_fractions and len(numbers) >= _MANY)
        return True if are_whole(numbers) and are_names else None

    beside_row_names = first[0] == "" and len(numbers) == len(first) - 1 > 0
    # pandas numbers the columns of a frame that has no names.
    if numbers == [*map(str, range(len(numbers)))]:
        are_ranks = any(sorted(row) == sorted(numbers) for row in rows)
        if above_fractions or beside_row_names or (len(numbers) >= _MANY and not are_ranks):
            return True
    if numbers == ["0"] and any(map(is_vector, body[0])):
        return True
    beside_row_names &= all(are_whole(row[:1]) or not looks_numeric(row[0]) for row in body)
    beside_a_name = _KEY_NAME.fullmatch(first[0]) is not None
    like_codes = are_whole(numbers) and (above_fractions or beside_row_names or beside_a_name)
    distinct = 2 * len(set(numbers)) > max(2, len(numbers))
    return None if distinct and (like_codes or _is_unlike(numbers, rows)) else False


def numeric_columns(body: Sequence[Sequence[str]], width: int) -> list[int]:
    """Return the columns in which at least half of the first filled cells are numbers."""
    columns = []
    for column in range(width):
        cells = list(islice((row[column] for row in body if row[column] not in EMPTY), 8))
        if cells and 2 * sum(map(has_numbers, cells)) >= len(cells):
            columns.append(column)
    return columns


def _has_row_names(first: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Whether an empty corner stands above distinct words or above the rows' numbers."""
    keys = [row[0] for row in body]
    if first[0] or not all(first[1:]) or not all(keys) or not 2 < len(set(keys)) == len(keys):
        return False
    return not any(map(has_numbers, keys)) or keys == [*map(str, range(len(keys)))]


def _is_unlike(first: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether a row of numbers has a pattern that names would have, and no other row has."""
    if any(has(first) and not any(map(has, rows)) for has in (_has_a_scale, _counts_from_zero)):
        return True
    if _is_far(first, rows):
        return True
    if len(rows) < _MANY or not _is_in_order(first):
        return False
    # Doses and masses go up unevenly, but are not written as the measurements are.
    is_short = 2 * np.mean([*map(len, first)]) < min(np.mean([*map(len, row)]) for row in rows)
    return bool(is_short or (not are_whole(first) and all(map(are_whole, rows))))


def _counts_from_zero(cells: Sequence[str]) -> bool:
    """Whether the cells count like 0, 1, 2, 0, 1, the header of two frames side by side."""
    if len(cells) < 4 or cells[0] != "0" or not are_whole(cells):
        return False
    return all(cell == "0" or float(cell) == float(last) + 1 for last, cell in pairwise(cells))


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
    """Whether the cells are a scale, but perhaps for one at either end, such as the class."""
    return _is_a_scale(cells) or (
        len(cells) > 4 and (_is_a_scale(cells[1:]) or _is_a_scale(cells[:-1]))
    )


def are_whole(cells: Sequence[str]) -> bool:
    return all(map(_WHOLE.fullmatch, cells))


def _is_in_order(cells: Sequence[str]) -> bool:
    try:
        with np.errstate(all="ignore"):
            steps = np.diff(_floats(cells))
    except ValueError:
        return False
    return bool(len(steps) and ((steps > 0).all() or (steps < 0).all()))


def _is_a_scale(cells: Sequence[str]) -> bool:
    """Whether the cells go in even steps, or are many and in order, as years or wavelengths."""
    if not _is_in_order(cells):
        return False
    with np.errstate(all="ignore"):
        steps = np.diff(_floats(cells))
        return len(cells) >= _MANY or np.allclose(steps, steps[0] if len(steps) > 1 else 1, atol=0)
