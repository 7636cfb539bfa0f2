"""All the files of one source, read into one view."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from mvdist.corpus.base import ImageSpec, ViewSpec
from mvdist.corpus.block import Mask
from mvdist.corpus.foreign_zarr import ForeignZarr
from mvdist.corpus.rows import ViewRows
from mvdist.errors import InputError, warn
from mvdist.ingestion.sources.formats import open_piece
from mvdist.ingestion.sources.identifiers import Whereabouts, are_row_numbers, checked_file_ids
from mvdist.ingestion.sources.labels import file_labels
from mvdist.ingestion.sources.missing import absent_rows, column_totals, filled, without_codes
from mvdist.ingestion.sources.request import Request, partition_keys
from mvdist.ingestion.sources.table import Batch, EmptyFileError, Table, batch_rows
from mvdist.ingestion.spill import SparseSpill, Spill, spill_for
from mvdist.storage.location import Location


@dataclass(frozen=True)
class Collected:
    """A view with its ids, labels and groups. `blank` marks rows with no cell filled."""

    source: Location
    rows: ViewRows
    ids: pd.Index | None
    side: dict[str, NDArray[np.object_]]
    blank: Mask
    first: Table
    empty_cells_are_meant: bool = False
    # Partitioning by a column has changed the rows' order.
    regrouped: bool = False

    def without(self, rows: Mask) -> "Collected":
        if not rows.any():
            return self
        kept = np.flatnonzero(~rows)
        return replace(
            self,
            rows=self.rows.take(kept),
            side={role: column[kept] for role, column in self.side.items()},
            blank=self.blank[kept],
        )


def collect(view: str, source: Location, request: Request, files: list[Location]) -> Collected:
    reader = _Reader(view, request)
    for file in files:
        with suppress(*[EmptyFileError] * (len(files) > 1)), open_piece(file, request) as table:
            reader.read(table, _from_folder_names(source, file, request), alone=len(files) == 1)
    if not reader.tables:
        raise InputError(f"the files at {source} are empty")
    partitions = {tuple(partition_keys(source, file).items()) for file in files}
    return replace(reader.finish(source), regrouped=len(partitions) > 1)


def _from_folder_names(source: Location, file: Location, request: Request) -> dict[str, str]:
    keys = {key.casefold(): value for key, value in partition_keys(source, file).items()}
    wanted = {role: name.casefold() for role, name in request.roles.items() if role != "id"}
    return {role: keys[name] for role, name in wanted.items() if name in keys}


@dataclass
class _Reader:
    view: str
    request: Request
    tables: list[Table] = field(default_factory=list)
    where: Whereabouts = field(default_factory=Whereabouts)
    side: dict[str, list[pd.Series]] = field(default_factory=dict)
    # For each batch: its rows' positions in the data or -1, and which rows have no cell filled.
    positions: list[NDArray[np.intp]] = field(default_factory=lambda: [np.zeros(0, np.intp)])
    blank: list[Mask] = field(default_factory=lambda: [np.zeros(0, bool)])
    whole: Any = None
    spill: Spill | SparseSpill | None = None
    n_stored: int = 0
    totals: Any = 0
    n_to_fill: int = 0
    only_row_numbers: bool = True

    @property
    def first(self) -> Table:
        """The file that sets the columns. One with nothing but null vectors has none."""
        return next((table for table in self.tables if table.positions), self.tables[0])

    def read(self, table: Table, constants: dict[str, str], alone: bool) -> None:
        self.tables.append(replace(table, batches=(), whole=None))
        if alone and not table.missing_codes:
            self.whole = table.whole
        if isinstance(self.whole, ForeignZarr):
            if not self.request.roles and not table.own_ids and self.request.missing == "refuse":
                # Left for the workers to read and check.
                self.positions.append(np.arange(self.whole.shape[0]))
                self.blank.append(np.zeros(self.whole.shape[0], bool))
                return
            self.whole = None
        order, own_ids = self._column_order(table) if table.positions else None, []
        n_before = self.where.n_rows
        for batch in table.batches:
            side = {role: _repeat(value, len(batch.places)) for role, value in constants.items()}
            values = without_codes(batch.values, table.missing_codes)
            self._add(table, replace(batch, values=values, side=side | batch.side), order)
            if table.counts_from:
                own_ids.append(batch.side["id"].dropna())
        if table.id_column is not None and not table.counts_from:
            self.only_row_numbers = False
        elif own_ids:
            # The files of a folder count afresh, or on from the one before.
            starts = (*table.counts_from, *(own + n_before for own in table.counts_from))
            self.only_row_numbers &= are_row_numbers(pd.concat(own_ids), starts)

    def _column_order(self, table: Table) -> NDArray[np.intp] | None:
        first, given = (
            ImageSpec(len(own.positions), "", shape=own.image_shape)
            if own.image_shape
            else ViewSpec(len(own.positions), "", own.columns)
            for own in (self.first, table)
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
        absent, n_to_fill = absent_rows(table, batch, self.request.missing)
        self.positions.append(np.where(absent, -1, self.n_stored + np.arange(n_rows)))
        self.blank.append(np.zeros(n_rows, bool) if batch.blank is None else batch.blank)
        self.n_to_fill += n_to_fill
        if not table.positions:
            return
        values = batch.values if order is None else batch.values[:, order]
        self.n_stored += n_rows
        if self.request.missing == "mean":
            self.totals = self.totals + column_totals(values)
        if self.whole is None:
            self.spill = self.spill or spill_for(
                values.shape[1], values.dtype, sparse.issparse(values)
            )
            self.spill.append(values)

    def finish(self, source: Location) -> Collected:
        first, data = self.first, self.whole
        if data is None:
            data = (
                self.spill.finished() if self.spill else np.empty((0, len(first.positions)), "f4")
            )
        if self.request.wants_values and not data.shape[1]:
            raise InputError(f"{first.name} has no values")
        rows = ViewRows.whole(self._filled(data) if self.n_to_fill else data, first.columns)
        rows = rows.as_images(first.image_shape)
        rows, blank = rows.take(np.concatenate(self.positions)), np.concatenate(self.blank)
        side = {
            role: file_labels(np.concatenate([own.to_numpy(object) for own in columns]))
            for role, columns in self.side.items()
            if role != "id"
        }
        meant = self.request.missing == "absent"
        collected = Collected(source, rows, None, side, blank, first, meant)
        if not len(rows):
            return replace(collected, ids=pd.Index([], dtype="int64") if self.request.id else None)
        if self.only_row_numbers:
            if self.request.id is not None:
                raise InputError(f"{first.name} has no id column {self.request.id!r}")
            return collected
        return replace(collected.without(blank), ids=self._ids(np.flatnonzero(~blank)))

    def _ids(self, rows: NDArray[np.intp]) -> pd.Index:
        columns = self.side["id"]
        if len({str(own.dtype) for own in columns}) > 1:
            columns = [own.astype(object) for own in columns]
        column = pd.concat(columns, ignore_index=True)
        column = column if len(rows) == len(column) else column.iloc[rows]
        remedy = "ids must be unique" + ", or give --by-position" * self.first.own_ids
        from_text = all(own.from_text for own in self.tables)
        return checked_file_ids(column, rows, self.where, from_text, remedy)

    def _filled(self, data: Any) -> Any:
        first = self.first
        if self.request.missing == "mean":
            sums, counts = self.totals
            if not counts.all():
                place = first.cell(1, int(np.argmin(counts)))
                raise InputError(f"{place} is empty in every row, so it has no mean to fill in")
            fills = sums / counts
        else:
            fills = np.full(data.shape[1], self.request.missing)
        warn(f"filled {self.n_to_fill:,} empty cells of view {self.view!r}")
        spill = spill_for(data.shape[1], data.dtype, sparse.issparse(data))
        step = data.shape[0] if sparse.issparse(data) else batch_rows(8 * data.shape[1])
        for start in range(0, data.shape[0], step):
            spill.append(filled(data[start : start + step], fills))
        return spill.finished()


def _repeat(value: str | None, n_rows: int) -> pd.Series:
    return pd.Series([value] * n_rows, dtype=object)
