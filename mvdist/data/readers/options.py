"""The options of `open_files`, checked, as one source's `Request`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import webencodings

from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.empty_cells import checked_policy
from mvdist.errors import InputError, listing

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_LISTS = ("na", "real")


def check_view_names(options: Mapping[str, Any], views: Collection[str]) -> None:
    for name, value in options.items():
        if isinstance(value, Mapping) and (unknown := value.keys() - {*views, None}):
            raise InputError(
                f"--{name} names {listing(unknown)}, but the views are {listing(views)}"
            )


def for_view(value: Any, view: str | None) -> Any:
    """An option's value for a view. A dict's entry for None is for the views that it omits."""
    return value.get(view, value.get(None)) if isinstance(value, Mapping) else value


def as_words(value: Any) -> tuple[str, ...]:
    """None, one value or a list of them, as text."""
    values = value if isinstance(value, list | tuple | set) else [value]
    return tuple(str(word).strip() for word in values if word is not None)


def request_for(base: Request, options: Mapping[str, Any], view: str | None) -> Request:
    values = {name: for_view(value, view) for name, value in options.items() if name not in _LISTS}
    given = {name: str(value) for name, value in values.items() if value is not None}
    checked: dict[str, Any] = dict(given)
    for name in _LISTS:
        # What is said of one view adds to what is said of all.
        checked[name] = as_words(for_view(options[name], None))
        checked[name] += as_words(for_view(options[name], view))
    if "missing" in given:
        checked["missing"] = checked_policy(given["missing"])
    if "separator" in given:
        checked["separator"] = _SEPARATOR_NAMES.get(given["separator"], given["separator"])
        if len(checked["separator"]) != 1 or checked["separator"] in '"\r\n':
            raise InputError(
                f"--separator must be one character, tab or space, got {given['separator']!r}"
            )
    if given.get("decimal", ".") not in (".", ","):
        raise InputError(f"--decimal must be . or , but got {given['decimal']!r}")
    if given.get("items", "rows") not in ("rows", "columns"):
        raise InputError(f"--items must be rows or columns, got {given['items']!r}")
    if "header" in given:
        checked["header"], checked["below_header"] = _header_lines(given["header"])
    if "encoding" in given and webencodings.lookup(given["encoding"]) is None:
        raise InputError(
            f"--encoding {given['encoding']!r} is unknown; try utf-8, cp1252, latin1 or macintosh"
        )
    return replace(base, **checked)


def _header_lines(header: str) -> tuple[int, int]:
    lines = re.fullmatch("([0-9]{1,9})(?:-([0-9]{1,9}))?", header)
    if lines is None or (lines[2] and not 0 < int(lines[1]) <= int(lines[2])):
        raise InputError(
            f"--header must be a line number, lines such as 1-2, or 0 for none, got {header!r}"
        )
    return int(lines[1]), int(lines[2] or lines[1]) - int(lines[1])
