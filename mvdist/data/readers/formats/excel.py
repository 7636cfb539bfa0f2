"""One sheet of an xlsx workbook."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Any

from mvdist.data.readers.opening import open_bytes
from mvdist.data.readers.request import Request
from mvdist.data.readers.table import Table
from mvdist.data.readers.text.cells import read_cells
from mvdist.data.readers.text.layout import Row
from mvdist.errors import InputError, listing
from mvdist.storage.location import Location


def read_excel(file: Location, request: Request, stack: ExitStack) -> Table:
    book = _open(file, stack, results=True)
    sheets = {sheet.title.casefold(): sheet for sheet in book.worksheets}
    if request.selectors and request.selectors[0].casefold() in sheets:
        sheet, request = sheets[request.selectors[0].casefold()], request.after_first_selector()
    else:
        used = [other for other in sheets.values() if any(cells for _, cells in _rows(other))]
        if len(used) > 1:
            titles = listing(other.title for other in used)
            raise InputError(f"{file} has the sheets {titles}; pick one with FILE#SHEET")
        sheet = used[0] if used else book.worksheets[0]
    name = f"{file}#{sheet.title}" if len(sheets) > 1 else str(file)
    # The decimal mark matters only for numbers that were typed as text.
    decimal = request.decimal or "."
    request = replace(request, decimal=decimal, separator=None)
    blanks: set[str] = set()
    table = read_cells(name, "row", _rows(sheet, decimal, blanks), request)
    if blanks:
        _refuse_formulas(name, _open(file, stack, results=False)[sheet.title], blanks)
    return table


def _open(file: Location, stack: ExitStack, *, results: bool) -> Any:
    from openpyxl import load_workbook

    with warnings.catch_warnings():
        # They concern styles and extensions, which hold no values.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = load_workbook(stack.enter_context(open_bytes(file)), True, data_only=results)
    stack.callback(book.close)
    return book


def _refuse_formulas(name: str, sheet: Any, blanks: set[str]) -> None:
    """A row of formulas that were never calculated would pass for an item that lacks the view."""
    sheet.reset_dimensions()
    for cell in chain.from_iterable(sheet.iter_rows()):
        if cell.data_type == "f" and cell.coordinate in blanks:
            raise InputError(
                f"{name} has a formula without a saved result in {cell.coordinate}; open it in a "
                "spreadsheet and save it again"
            )


def _rows(sheet: Any, decimal: str = ".", blanks: set[str] | None = None) -> Iterator[Row]:
    """Yield a sheet's rows as text, and add to `blanks` the stored cells that have no value."""
    # The size that a sheet declares can be wrong, and would cut the rows short.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(), 1):
        if blanks is not None:
            empty = (cell for cell in row if cell.value is None and cell.data_type == "n")
            blanks.update(cell.coordinate for cell in empty if hasattr(cell, "coordinate"))
        cells = [_text(cell.value, decimal) for cell in row]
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
