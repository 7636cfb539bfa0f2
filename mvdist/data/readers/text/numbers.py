"""Numbers written as text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mvdist.errors import InputError

EMPTY = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"])
TRUTH_VALUES = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}
# Spaces of three widths and apostrophes group thousands, and never mark decimals.
_SPACERS = "[ \u00a0\u202f'\u2019]"
_SPACED = f"[1-9][0-9]{{0,2}}({_SPACERS}[0-9]{{3}})+([.,][0-9]*)?"
_ANY_NUMBER = re.compile(
    f"[-+\u2212]?(([0-9][0-9.,]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|{_SPACED}|(?i:inf(inity)?))"
)
_GROUPED = r"[+-]?[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+"
_ONE_NUMBER = re.compile(rf"[-+]?([0-9.eE+-]*|{_SPACED})|{_GROUPED.format(mark=',')}(\.[0-9]*)?")
# What Python, NumPy, PyTorch, R and SQL print round a vector's numbers.
_WRAPPING = re.compile(r"[][{}()']|np\.[a-z]+[0-9]+|^[A-Za-z]+(?=\()|, *[a-z_]{1,20}=[^,)]*")
_VECTOR_START = re.compile(r"[-+.0-9[{(]|[A-Za-z]+\(\[|c\(")
# Spark's sparse vector: its length, its indexes and their values.
_SPARSE = re.compile(r"\(([0-9]{1,6}), ?\[([0-9, ]*)\], ?\[([^][]*)\]\)")
_IN_VECTORS = {"...", "None", *(EMPTY - {""})}


def looks_numeric(cell: str) -> bool:
    return _ANY_NUMBER.fullmatch(cell) is not None or cell in TRUTH_VALUES


def vector_cells(cell: str) -> list[str]:
    """The parts of a cell such as "[0.1, 0.2]", "array([1. 2.])" or "1;2;3", if any."""
    if sparse := _SPARSE.fullmatch(cell):
        indexes, values = (part.replace(",", " ").split() for part in sparse.group(2, 3))
        filled = dict(zip(indexes, values, strict=False))
        cells = [filled.pop(str(index), "0") for index in range(int(sparse[1]))]
        return [cell] if filled or len(indexes) != len(values) else cells
    text = _WRAPPING.sub("", cell).strip(" \n,")
    if text in EMPTY:
        return []
    return text.split(next((mark for mark in ";|," if mark in text), None))


def is_vector(cell: str) -> bool:
    """Whether the cell holds numbers in brackets, or three or more that are no grouped number."""
    if _ONE_NUMBER.fullmatch(cell) or not _VECTOR_START.match(cell):
        return False
    parts = [part.strip() for part in vector_cells(cell)]
    enough = 1 if cell.startswith(("[", "{")) else 2 if cell.endswith(")") else 3
    are_numbers = (looks_numeric(part) or part in _IN_VECTORS for part in parts[:8] + parts[-8:])
    return len(parts) >= enough and all(are_numbers)


def has_numbers(cell: str) -> bool:
    return looks_numeric(cell) or is_vector(cell)


def whole_number(cell: str) -> int | None:
    """Parse 7, 7.0, or 1e+05 where that has lost no digit. Other cells, such as 007, give None."""
    if plain := re.fullmatch(r"(0|-?[1-9][0-9]{0,18})([.,]0+)?", cell):
        return int(plain[1])
    if not (short := re.fullmatch(r"-?[0-9](?:\.([0-9]+))?e\+(0[0-9]|1[0-4])", cell)):
        return None
    # Five decimals are what %g rounds to.
    rounded = len(short[1] or "") == 5 < int(short[2])
    return int(float(cell)) if float(cell).is_integer() and not rounded else None


def decimal_mark(file: str, cells: Iterable[tuple[int, str]], separator: str | None) -> str | None:
    """The mark that these numbered cells use, if any. One that could group settles nothing."""
    ambiguous, bare, padded = None, False, False
    for line, cell in cells:
        if not looks_numeric(cell):
            continue
        if not (marks := re.findall("[.,]", cell)):
            bare = True
        elif not re.fullmatch(_GROUPED.format(mark=re.escape(marks[-1])), cell):
            return str(marks[-1])
        else:
            ambiguous, padded = ambiguous or (line, cell), padded or cell.endswith("0")
    if ambiguous is None:
        return None
    # Points are the norm, except in the semicolon files of countries that group with them, and
    # where 950 stands beside 12.500, which no one way of printing fractions gives.
    if "," in ambiguous[1] or separator == ";" or (bare and padded):
        raise InputError(
            f"{file}, line {ambiguous[0]}: {ambiguous[1]!r} could be a fraction or a thousand and "
            "more; give --decimal . or --decimal ,"
        )
    return "."


@dataclass(frozen=True)
class NotANumberError(Exception):
    index: int


def parse_numbers(cells: Sequence[str], decimal: str, empty: Iterable[str]) -> NDArray[np.float64]:
    """Parse cells as floats, with NaN for the `empty` words.

    Thousands may be grouped by the mark that is not `decimal`.
    """
    texts = pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))
    texts = pc.if_else(pc.is_in(texts, pa.array(sorted(empty), texts.type)), None, texts)
    if decimal == ".":
        try:
            return _cast(texts)
        except pa.ArrowInvalid:
            pass
    texts = _with_plain_points(texts, decimal)
    try:
        return _cast(texts)
    except pa.ArrowInvalid:
        raise NotANumberError(_first_failure(texts)) from None


def _with_plain_points(texts: Any, decimal: str) -> Any:
    grouping = "," if decimal == "." else "."
    texts = pc.replace_substring(texts, "\u2212", "-")
    for word, digit in TRUTH_VALUES.items():
        texts = pc.if_else(pc.equal(texts, word), pa.scalar(digit, texts.type), texts)
    spaced = pc.match_substring_regex(texts, f"^[-+]?{_SPACED}$")
    texts = pc.if_else(spaced, pc.replace_substring_regex(texts, _SPACERS, ""), texts)
    pattern = f"^{_GROUPED.format(mark=re.escape(grouping))}({re.escape(decimal)}[0-9]*)?$"
    # A grouping mark anywhere else is a mistake, and must not pass for a decimal point.
    return pc.replace_substring(
        pc.if_else(
            pc.match_substring_regex(texts, pattern),
            pc.replace_substring(texts, grouping, ""),
            pc.replace_substring(texts, grouping, "!"),
        ),
        decimal,
        ".",
    )


def _cast(texts: Any) -> NDArray[np.float64]:
    return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)


def _first_failure(texts: Any) -> int:
    if len(texts) == 1:
        return 0
    half = len(texts) // 2
    try:
        _cast(texts[:half])
    except pa.ArrowInvalid:
        return _first_failure(texts[:half])
    return half + _first_failure(texts[half:])
