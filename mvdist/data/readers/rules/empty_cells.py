"""Empty cells: refuse them, keep them, take the row's view as absent, or fill them."""

from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Mask, Matrix
from mvdist.data.readers.rules.identifiers import RowPlaces
from mvdist.data.readers.table import Table
from mvdist.data.rows import may_be_non_finite
from mvdist.errors import InputError

_NEVER = np.iinfo(np.int64).max


def checked_policy(missing: Any) -> str | float:
    if missing in ("refuse", "keep", "absent", "mean"):
        return str(missing)
    try:
        if isfinite(float(missing)):
            return float(missing)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"--missing must be refuse, keep, absent, mean or a number to fill in, got {missing!r}"
    )


@dataclass
class EmptyCells:
    """Counts the empty cells as a source's rows go by, and refuses those that the policy does.

    A row whose cells are all empty lacks the view, and its cells count for nothing. A column that
    is empty in every other row is no measurement, unless it is `needed`.
    """

    policy: str | float
    where: RowPlaces
    # Each is one value for all the columns, until a cell is empty.
    needed: Any = False
    has_value: Any = False
    first_empty_row: Any = _NEVER
    # For each batch, each row's number of empty cells.
    counts: list[NDArray[np.int32]] = field(default_factory=lambda: [np.zeros(0, np.int32)])

    def add(self, table: Table, values: Matrix, is_finite: bool) -> None:
        """Count the empty cells of the rows last added to `where`. `table` names their columns."""
        n_rows, width = values.shape
        if is_finite:
            self.counts.append(np.zeros(n_rows, np.int32))
            self.has_value = self.has_value | (n_rows > 0)
        else:
            rows, columns, cells = _non_finite(values)
            places = self.where.n_rows - n_rows + rows
            if len(infinite := np.flatnonzero(np.isinf(cells))):
                row, column = places[infinite[0]], columns[infinite[0]]
                raise InputError(
                    f"{self.where.of(row)}, {table.column(column)} is infinite; mend it, or give "
                    f"--na {cells[infinite[0]]} if it stands for an empty cell"
                )
            counts = np.bincount(rows, minlength=n_rows).astype(np.int32)
            self.counts.append(counts)
            stray = counts[rows] < width
            self.has_value |= np.bincount(columns[stray], minlength=width) < np.sum(counts < width)
            self.first_empty_row = np.full(width, self.first_empty_row)
            np.minimum.at(self.first_empty_row, columns[stray], places[stray])
        if self.policy == "refuse":
            self._refuse_strays(table, width)

    def add_absent(self, n_rows: int) -> None:
        self.counts.append(np.full(n_rows, np.iinfo(np.int32).max, np.int32))

    def empty_columns(self, width: int) -> Mask:
        never_filled = np.logical_not(self.has_value | self.needed)
        return np.broadcast_to(never_filled & (self.first_empty_row < _NEVER), width)

    def outcome(self, width: int) -> tuple[Mask, int]:
        """Return which rows lack the view, and how many cells of the others are empty."""
        counts, n_empty_columns = np.concatenate(self.counts), self.empty_columns(width).sum()
        absent = counts > n_empty_columns if self.policy == "absent" else counts >= width
        return absent, int((counts[~absent] - n_empty_columns).sum())

    def _refuse_strays(self, table: Table, width: int) -> None:
        rows = np.where(self.has_value | self.needed, self.first_empty_row, _NEVER)
        if rows.min() == _NEVER:
            return
        some_are_whole = np.concatenate(self.counts).min() <= self.empty_columns(width).sum()
        absent = "--missing absent to treat that row as lacking the view, or " * bool(
            some_are_whole
        )
        raise InputError(
            f"{self.where.of(rows.min())}, {table.column(int(rows.argmin()))} is empty; give "
            f"{absent}--missing mean or --missing 0 to fill such cells, or --missing keep to leave "
            "them to GroupFactorAnalysis or to preprocess=fill"
        )


def _non_finite(values: Matrix) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[Any]]:
    if sparse.issparse(values):
        cells = values.tocoo()
        bad = ~np.isfinite(cells.data)
        return cells.row[bad], cells.col[bad], cells.data[bad]
    suspect_rows = np.flatnonzero(may_be_non_finite(values))
    rows, columns = np.nonzero(~np.isfinite(values[suspect_rows]))
    return suspect_rows[rows], columns, values[suspect_rows[rows], columns]
