"""All the files of one source, read into one view."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Mask, Matrix
from mvdist.data.base import ImageSpec, ViewSpec
from mvdist.data.foreign_zarr import ForeignZarr
from mvdist.data.missing_codes import (
    USUAL_CODES,
    Code,
    CodeSearch,
    find_code,
    largest_size,
    without_codes,
)
from mvdist.data.readers.folders.file_names import (
    as_one_item,
    file_name,
    one_item_a_file,
    open_items,
)
from mvdist.data.readers.folders.listing import partition_keys
from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.categories import with_indicators
from mvdist.data.readers.rules.empty_cells import EmptyCells
from mvdist.data.readers.rules.identifiers import (
    RowPlaces,
    are_row_numbers,
    checked_file_ids,
    find_repeats,
)
from mvdist.data.readers.rules.labels import file_labels
from mvdist.data.readers.source_view import SourceView
from mvdist.data.readers.spill import SparseSpill, Spill, spill_for
from mvdist.data.readers.table import Batch, EmptyFileError, Table, batch_rows
from mvdist.data.rows import ViewRows, column_totals, filled
from mvdist.data.shared_gaps import FilledCells
from mvdist.errors import InputError, listing, warn
from mvdist.storage.location import Location


def read_view(view: str, source: Location, request: Request, files: list[Location]) -> SourceView:
    """Read these files of a source, in order, and apply the rules for missing values."""
    for_items = one_item_a_file(source, files[0], request)
    by_file = for_items is not None
    names: list[str] = []

    def tables() -> Iterator[Table]:
        asked = for_items or request
        for file in files:
            with suppress(*[EmptyFileError] * (len(files) > 1)), open_items(file, asked) as table:
                names.append(file_name(source, file))
                constants = _from_folder_names(source, file, request)
                table = as_one_item(table, names[-1], request) if by_file else table
                yield replace(table, batches=_with_constants(table, constants))

    reader = _Reader(view, request)
    sizes = [
        reader.read(table, alone=len(files) == 1)
        for table in (
            with_indicators(tables(), request.expected) if request.categories else tables()
        )
    ]
    if not reader.tables:
        raise InputError(f"the files at {source} are empty")
    partitions = {tuple(partition_keys(source, file).items()) for file in files}
    return replace(
        reader.finish(source),
        regrouped=len(partitions) > 1,
        files=dict(zip(names, sizes, strict=True)),
        one_item_a_file=by_file,
    )


def _from_folder_names(source: Location, file: Location, request: Request) -> dict[str, str]:
    keys = {key.casefold(): value for key, value in partition_keys(source, file).items()}
    wanted = {role: name.casefold() for role, name in request.roles.items() if role != "id"}
    return {role: keys[name] for role, name in wanted.items() if name in keys}


def _with_constants(table: Table, constants: dict[str, str]) -> Iterator[Batch]:
    for batch in table.batches:
        side = {role: _repeat(value, len(batch.places)) for role, value in constants.items()}
        yield replace(batch, side=side | batch.side)


@dataclass
class _Reader:
    view: str
    request: Request
    tables: list[Table] = field(default_factory=list)
    where: RowPlaces = field(default_factory=RowPlaces)
    side: dict[str, list[pd.Series]] = field(default_factory=dict)
    # For each batch: its rows' positions in the data or -1, and which rows have no cell filled.
    positions: list[NDArray[np.intp]] = field(default_factory=lambda: [np.zeros(0, np.intp)])
    blank: list[Mask] = field(default_factory=lambda: [np.zeros(0, bool)])
    whole: Any = None
    spill: Spill | SparseSpill | None = None
    n_stored: int = 0
    totals: Any = 0
    only_row_numbers: bool = True

    def __post_init__(self) -> None:
        self.empty_cells = EmptyCells(self.request.missing, self.where)
        self.codes = CodeSearch(self.request.real_numbers, self.request.screened)

    @property
    def first(self) -> Table:
        """The file that sets the columns. One with nothing but null vectors has none."""
        return next((table for table in self.tables if table.positions), self.tables[0])

    def read(self, table: Table, alone: bool) -> int:
        """Add a file's rows, and return their number."""
        self.tables.append(replace(table, batches=(), whole=None))
        codes = (*table.missing_codes, *self.request.na_numbers)
        if alone and not codes:
            self.whole = table.whole
        if isinstance(self.whole, ForeignZarr):
            if not self.request.roles and not table.own_ids and self.request.missing == "refuse":
                return self._leave_in_place(table)
            self.whole = None
        if self.first is self.tables[-1]:
            self.empty_cells.needed = self._needed_columns()
        order, own_ids = self._column_order(table) if table.positions else None, []
        n_before = self.where.n_rows
        for batch in table.batches:
            self._add(table, replace(batch, values=without_codes(batch.values, codes)), order)
            if table.counts_from:
                own_ids.append(batch.side["id"].dropna())
        if table.id_column is not None and not table.counts_from:
            self.only_row_numbers = False
        elif own_ids:
            # The files of a folder count afresh, or on from the one before.
            starts = (*table.counts_from, *(start + n_before for start in table.counts_from))
            self.only_row_numbers &= are_row_numbers(pd.concat(own_ids), starts)
        return self.where.n_rows - n_before

    def _leave_in_place(self, table: Table) -> int:
        """Leave the rows for the workers to read and check. Search only the first for codes."""
        n_rows, width = self.whole.shape
        self.where.add(table, range(1, n_rows + 1))
        self.positions.append(np.arange(n_rows))
        self.blank.append(np.zeros(n_rows, bool))
        self.empty_cells.counts.append(np.zeros(n_rows, np.int32))
        if not table.image_shape:
            head = self.whole[0 : batch_rows(8 * width)]
            self._refuse_code(find_code(head, self.codes.real, self.codes.screened))
        return int(n_rows)

    def _needed_columns(self) -> Any:
        """Which columns stay even if they are empty in every row."""
        first, expected = self.first, self.request.expected
        if first.image_shape or not isinstance(self.request.missing, str):
            return True
        if expected is None or expected.columns is None:
            return expected is not None
        names = {name.casefold() for name in expected.columns}
        columns = range(len(first.positions))
        return np.array([first.column_name(column).casefold() in names for column in columns], bool)

    def _column_order(self, table: Table) -> NDArray[np.intp] | None:
        first, given = (
            ImageSpec(len(file.positions), "", shape=file.image_shape)
            if file.image_shape
            else ViewSpec(len(file.positions), "", file.columns)
            for file in (self.first, table)
        )
        try:
            return first.order_of(given, self.view)
        except InputError as error:
            raise InputError(
                f"{table.name}, {table.unit} 1 differs from {self.first.name}: {error}"
            ) from None

    def _add(self, table: Table, batch: Batch, order: NDArray[np.intp] | None) -> None:
        n_rows = len(batch.places)
        for role in batch.side.keys() - self.side.keys():
            self.side[role] = [_repeat(None, self.where.n_rows)] if self.where.n_rows else []
        for role, columns in self.side.items():
            columns.append(batch.side[role] if role in batch.side else _repeat(None, n_rows))
        self.where.add(table, batch.places)
        self.blank.append(np.zeros(n_rows, bool) if batch.blank is None else batch.blank)
        if not table.positions:
            self.positions.append(np.full(n_rows, -1))
            self.empty_cells.add_absent(n_rows)
            return
        values = batch.values if order is None else batch.values[:, order]
        size = largest_size(values)
        self.empty_cells.add(self.first, values, isfinite(size))
        if not table.image_shape:
            self.codes.add(values, size)
        self.positions.append(self.n_stored + np.arange(n_rows))
        self.n_stored += n_rows
        if self.request.missing == "mean":
            self.totals = self.totals + column_totals(values)
        if self.whole is None:
            self.spill = self.spill or spill_for(
                values.shape[1], values.dtype, sparse.issparse(values)
            )
            self.spill.append(values)

    def finish(self, source: Location) -> SourceView:
        first, rows = self._view_rows()
        blank = np.concatenate(self.blank)
        id_role = "label" if self.request.labels_are_ids else "id"
        side = {role: self._labels(role) for role in self.side.keys() - {"id", id_role}}
        view = SourceView(source, rows, None, side, blank, first, self.request)
        if not len(rows):
            return replace(view, ids=pd.Index([], dtype="int64") if self.request.id else None)
        if id_role not in self.side or (id_role == "id" and self.only_row_numbers):
            if self.request.id is not None:
                raise InputError(f"{first.name} has no id column {self.request.id!r}")
            return view
        kept = np.flatnonzero(~blank)
        from_text = all(table.from_text for table in self.tables)
        ids = checked_file_ids(self.side[id_role], kept, self.where, from_text)
        repeats = find_repeats(ids, kept, self.where)
        return replace(view.without(blank), ids=ids, repeats=repeats)

    def _view_rows(self) -> tuple[Table, ViewRows]:
        """The rows with their empty cells dealt with, and the first file with their columns."""
        first, data, policy = self.first, self.whole, self.request.missing
        width = len(first.positions)
        if data is None:
            data = self.spill.finished() if self.spill else np.empty((0, width), "f4")
        if self.request.wants_values and not width:
            raise InputError(f"{first.name} has no values")
        self._refuse_code(self.codes.find(data))
        absent, n_empty = self.empty_cells.outcome(width)
        n_to_fill = 0 if policy == "keep" else n_empty
        if n_to_fill:
            warn(f"filled {n_to_fill:,} empty cells of view {self.view!r}")
        empty = self.empty_cells.empty_columns(width)
        if policy == "keep" and empty.any():
            # A model that has one of the empty columns can then still get it.
            rows = ViewRows.whole(data, first.columns)
            rows = rows.with_gaps(np.where(empty, np.nan, 0), fills=False)
            first = _without_columns(first, empty)
        elif policy == "mean" and (n_empty or empty.any()) and not absent.all():
            sums, counts = self.totals
            rows = ViewRows.whole(data, first.columns).as_images(first.image_shape)
            rows = rows.with_gaps(sums / np.where(counts, counts, np.nan))
            first = _without_columns(first, counts == 0)
        else:
            unfilled = data
            if empty.any():
                data = _rewritten(data, width - empty.sum(), lambda run: run[:, ~empty])
            elif n_to_fill:
                data = _rewritten(data, width, lambda run: filled(run, float(policy)))
            first = _without_columns(first, empty)
            rows = ViewRows.whole(data, first.columns).as_images(first.image_shape)
            if n_to_fill and policy not in self.request.real_numbers:
                runs = zip(_runs(unfilled), _runs(data), strict=True)
                rows = replace(rows, filled_cells=FilledCells.of(float(policy), runs))
        if policy == "keep" and n_empty:
            rows = rows.with_missing_cells()
        if empty.any():
            names = listing(map(self.first.column_name, np.flatnonzero(empty).tolist()))
            warn(f"left out the columns of view {self.view!r} that are empty in every row: {names}")
        return first, rows.take(np.where(absent, -1, np.concatenate(self.positions)))

    def _refuse_code(self, code: Code | None) -> None:
        if code is None:
            return
        row = int(np.argmax(np.concatenate(self.positions) == code.row))
        raise InputError(
            f"{self.where.of(row)}, {self.first.column(code.column)}: {code.fault}; give "
            f"--na {code.text} if it is one, or --real {code.text} if it is a measurement"
        )

    def _labels(self, role: str) -> NDArray[np.object_]:
        labels = file_labels(np.concatenate([cells.to_numpy(object) for cells in self.side[role]]))
        # --na 0 is about measurements, and must not take a class away.
        codes = [code for code in self.request.na_numbers if code in USUAL_CODES]
        labels[pd.Series(labels).isin([*codes, *self.request.na_words])] = None
        return labels


def _without_columns(table: Table, unwanted: Mask) -> Table:
    """Drop columns, and name the rest, so that another file cannot lack others unnoticed."""
    if not unwanted.any():
        return table
    kept = np.flatnonzero(~unwanted).tolist()
    positions = [table.positions[column] for column in kept]
    return replace(table, columns=tuple(map(table.column_name, kept)), positions=positions)


def _rewritten(data: Any, width: int, change: Callable[[Matrix], Matrix]) -> Any:
    spill = spill_for(int(width), data.dtype, sparse.issparse(data))
    for run in _runs(data):
        spill.append(change(run))
    return spill.finished()


def _runs(data: Any) -> Iterator[Matrix]:
    step = data.shape[0] if sparse.issparse(data) else batch_rows(8 * data.shape[1])
    return (data[start : start + step] for start in range(0, data.shape[0], step))


def _repeat(value: str | None, n_rows: int) -> pd.Series:
    return pd.Series([value] * n_rows, dtype=object)
