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
# Spaces of three widths and apostrophes group thousands, and never mark decimals.
_SPACERS = "[ \u00a0\u202f'\u2019]"
_SPACED = f"[1-9][0-9]{{0,2}}({_SPACERS}[0-9]{{3}})+([.,][0-9]*)?"
_ANY_NUMBER = re.compile(
    f"[-+\u2212]?(([0-9][0-9.,]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|{_SPACED}|(?i:inf))"
)
_GROUPED = r"[+-]?[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+"


def looks_numeric(cell: str) -> bool:
    return _ANY_NUMBER.fullmatch(cell) is not None


def decimal_mark(file: str, cells: Iterable[tuple[int, str]], separator: str) -> str:
    """The mark that these numbered cells use. One that could group thousands settles nothing."""
    doubtful = None
    for line, cell in cells:
        marks = re.findall("[.,]", cell) if looks_numeric(cell) else []
        if not marks:
            continue
        if not re.fullmatch(_GROUPED.format(mark=re.escape(marks[-1])), cell):
            return str(marks[-1])
        # Points are the norm, except in the semicolon files of countries that group with them.
        if doubtful is None and (marks[-1] == "," or separator == ";"):
            doubtful = f"{file}, line {line}: {cell!r} could be a fraction or a thousand and more"
    if doubtful:
        raise InputError(f"{doubtful}; give --decimal . or --decimal ,")
    return "."


@dataclass(frozen=True)
class NotANumberError(Exception):
    index: int


def parse_numbers(cells: Sequence[str], decimal: str) -> NDArray[np.float64]:
    """NaN for an empty cell. Thousands may be grouped by the mark that is not `decimal`."""
    texts = pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))
    texts = pc.if_else(pc.is_in(texts, pa.array(sorted(EMPTY), texts.type)), None, texts)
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
