"""Empty cells: refuse them, take the row's view as absent, or fill them."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.corpus.block import Mask, Matrix
from mvdist.errors import InputError
from mvdist.ingestion.sources.table import Batch, Table


def checked_policy(missing: Any) -> str | float:
    if missing in ("refuse", "absent", "mean"):
        return str(missing)
    try:
        if isfinite(float(missing)):
            return float(missing)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"--missing must be refuse, absent, mean or a number to fill in, got {missing!r}"
    )


def without_codes(values: Matrix, codes: Sequence[float]) -> Matrix:
    """The values with NaN in place of these codes. Integers become floats that can hold them."""
    if not len(codes):
        return values
    cells = values.data if sparse.issparse(values) else values
    # -99.9 is another number in float32 than in float64.
    with np.errstate(over="ignore"):
        coded = np.isin(cells, np.array(codes, cells.dtype if cells.dtype.kind == "f" else None))
    if not coded.any():
        return values
    values = values.astype(np.result_type(values.dtype, np.float32))
    (values.data if sparse.issparse(values) else values)[coded] = np.nan
    return values


def absent_rows(table: Table, batch: Batch, policy: str | float) -> tuple[Mask, int]:
    """Which rows lack the view, and how many cells of the other rows are left to fill."""
    n_rows, width = batch.values.shape
    rows, columns, cells = _non_finite(batch.values)
    absent = np.bincount(rows[np.isnan(cells)], minlength=n_rows) == width
    stray = ~absent[rows]
    refused = np.flatnonzero(stray if policy == "refuse" else np.isinf(cells))
    if len(refused):
        first = refused[0]
        fault = (
            "is infinite"
            if np.isinf(cells[first])
            else "is empty; give --missing absent to treat that row as lacking the view, or "
            "--missing mean or --missing 0 to fill such cells"
        )
        raise InputError(f"{table.cell(batch.places[rows[first]], columns[first])} {fault}")
    if policy == "absent":
        absent[rows] = True
        return absent, 0
    return absent, int(stray.sum())


def column_totals(values: Matrix) -> NDArray[np.float64]:
    """Each column's sum and count of filled cells."""
    empty = np.bincount(_non_finite(values)[1], minlength=values.shape[1])
    sums = filled(values, np.zeros(values.shape[1])).sum(axis=0, dtype=np.float64)
    return np.stack([sums, values.shape[0] - empty])


def filled(values: Matrix, fills: NDArray[np.float64]) -> Matrix:
    if not sparse.issparse(values):
        return np.where(np.isnan(values), fills.astype(values.dtype), values)
    values = values.copy()
    empty = np.isnan(values.data)
    values.data[empty] = fills[values.indices[empty]]
    return values


def _non_finite(values: Matrix) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[Any]]:
    if sparse.issparse(values):
        cells = values.tocoo()
        bad = ~np.isfinite(cells.data)
        return cells.row[bad], cells.col[bad], cells.data[bad]
    with np.errstate(over="ignore", invalid="ignore"):
        doubtful = np.flatnonzero(~np.isfinite(values.sum(axis=1)))
    rows, columns = np.nonzero(~np.isfinite(values[doubtful]))
    return doubtful[rows], columns, values[doubtful[rows], columns]
