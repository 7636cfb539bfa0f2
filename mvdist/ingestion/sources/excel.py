"""One sheet of an xlsx workbook."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from mvdist.errors import InputError, listing
from mvdist.ingestion.sources.cells import read_cells
from mvdist.ingestion.sources.header import Row
from mvdist.ingestion.sources.piece import Piece
from mvdist.ingestion.sources.request import Request, open_bytes
from mvdist.storage.location import Location


def read_excel(file: Location, request: Request, stack: ExitStack) -> Piece:
    from openpyxl import load_workbook

    with warnings.catch_warnings():
        # They concern styles and extensions, which hold no values.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = load_workbook(stack.enter_context(open_bytes(file)), read_only=True, data_only=True)
    stack.callback(book.close)
    sheets = {sheet.title.casefold(): sheet for sheet in book.worksheets}
    if request.selectors and request.selectors[0].casefold() in sheets:
        sheet, request = sheets[request.selectors[0].casefold()], request.after_first_selector()
    else:
        used = [own for own in sheets.values() if any(cells for _, cells in _rows(own))]
        if len(used) > 1:
            titles = listing(own.title for own in used)
            raise InputError(f"{file} has the sheets {titles}; pick one with FILE#SHEET")
        sheet = used[0] if used else book.worksheets[0]
    name = f"{file}#{sheet.title}" if len(sheets) > 1 else str(file)
    # The decimal mark matters only for numbers that were typed as text.
    decimal = request.decimal or "."
    request = replace(request, decimal=decimal, separator=None)
    return read_cells(name, "row", _rows(sheet, decimal), request)


def _rows(sheet: Any, decimal: str = ".") -> Iterator[Row]:
    # The size that a sheet declares can be wrong, and would cut the rows short.
    sheet.reset_dimensions()
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [_text(value, decimal) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        yield number, cells


def _text(value: object, decimal: str) -> str:
    if isinstance(value, int | float) and abs(value) >= 1e15:
        # Excel keeps 15 digits, so this must not pass for an exact id.
        return f"{value:.16E}".replace(".", decimal)
    if isinstance(value, float):
        return str(value).replace(".", decimal)
    return "" if value is None else str(value)
