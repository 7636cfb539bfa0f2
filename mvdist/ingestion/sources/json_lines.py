"""JSON Lines: on each line an object of fields, or a list of numbers."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Any

from mvdist.errors import InputError, listing
from mvdist.ingestion.sources.cells import read_cells
from mvdist.ingestion.sources.header import Frame, Row, take_head
from mvdist.ingestion.sources.lines import read_lines
from mvdist.ingestion.sources.request import Request
from mvdist.ingestion.sources.table import EmptyFileError, Table
from mvdist.storage.location import Location

_HEAD_LENGTH = 1_000_000
# Numbers stay text, so that long ids lose no digit and one parser reads every format's numbers.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)

Record = tuple[int, dict[str, str]]


def read_json_lines(file: Location, request: Request, stack: ExitStack) -> Table:
    records = _records(str(file), read_lines(file, request, stack))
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

    frame = Frame(0, len(names), 0, names, has_comments=False)
    request = replace(request, separator=",", decimal=".", header=None)
    return read_cells(str(file), "line", rows(), request, frame)


def _records(file: str, lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = _DECODER.decode(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{file}, line {number}, character {error.colno}: {error.msg}; JSON Lines has one "
                "whole value on each line"
            ) from None
        yield number, dict(_fields("", value if isinstance(value, dict) else {"0": value}))


def _fields(prefix: str, record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The fields as text cells. Those of an inner object are named as "outer.inner"."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _fields(f"{prefix}{name}.", value)
        elif isinstance(value, list):
            yield prefix + name, f"[{','.join(['NaN' if at is None else str(at) for at in value])}]"
        else:
            yield prefix + name, "" if value is None else str(value)
