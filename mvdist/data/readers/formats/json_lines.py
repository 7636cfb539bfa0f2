"""JSON Lines: on each line an object of fields, or a list of numbers."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from mvdist.data.readers.request import Request
from mvdist.data.readers.table import EmptyFileError, Table
from mvdist.data.readers.text.cells import read_cells
from mvdist.data.readers.text.layout import Layout, Row, take_head
from mvdist.data.readers.text.lines import read_lines
from mvdist.errors import InputError, listing
from mvdist.storage.location import Location

_HEAD_LENGTH = 1_000_000
# Numbers stay text, so that long ids lose no digit and one parser reads every format's numbers.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_ONLY_LINES = "mvdist reads only JSON Lines, with one whole value on each line for each item"

Record = tuple[int, dict[str, str]]


def read_json_lines(file: Location, request: Request, stack: ExitStack) -> Table:
    records = _records(str(file), read_lines(file, request, stack), request.wants_values)
    head = take_head(records, lambda record: ("{", len(str(record))), _HEAD_LENGTH)
    names = list(dict.fromkeys(name for _, fields in head for name in fields))
    if not names:
        raise EmptyFileError(f"{file} is empty")

    def rows() -> Iterator[Row]:
        known = set(names)
        for number, fields in chain(head, records):
            if not request.selectors and (others := fields.keys() - known):
                raise InputError(
                    f"{file}, line {number} has the fields {listing(sorted(others))}, which the "
                    "first lines lack; pick the values with FILE#FIELD"
                )
            yield number, [fields.get(name, "") for name in names]

    layout = Layout(0, len(names), 0, names, has_comments=False)
    request = replace(request, separator=",", decimal=".", header=None)
    return read_cells(str(file), "line", rows(), request, layout)


def _records(file: str, lines: Iterable[str], wants_values: bool) -> Iterator[Record]:
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    first = list(islice(filled, 2))
    for number, line in chain(first, filled):
        try:
            value = _DECODER.decode(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{file}, line {number}, character {error.colno}: {error.msg}; {_ONLY_LINES}"
            ) from None
        if len(first) == 1 and _holds_a_table(value):
            raise InputError(f"{file} is one JSON document; {_ONLY_LINES}")
        # A file of ids or labels may be one list of them.
        is_a_list = len(first) == 1 and isinstance(value, list) and not wants_values
        for part in value if is_a_list else [value]:
            yield number, dict(_fields("", part if isinstance(part, dict) else {"0": part}))


def _holds_a_table(value: Any) -> bool:
    """Whether a value holds several lists or objects, as pandas' `to_json` gives by default."""
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    nested = [part for part in parts if isinstance(part, dict | list)]
    return len(nested) == len(parts) > 1 or any(map(_holds_a_table, nested))


def _fields(prefix: str, record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The fields as text cells. Those of an inner object are named as "outer.inner"."""
    for name, value in record.items():
        # Embedding services answer with a list that holds one object.
        if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
            value = value[0]
        if isinstance(value, dict):
            yield from _fields(f"{prefix}{name}.", value)
        elif isinstance(value, list):
            yield prefix + name, f"[{','.join(['NaN' if at is None else str(at) for at in value])}]"
        else:
            yield prefix + name, "" if value is None else str(value)
