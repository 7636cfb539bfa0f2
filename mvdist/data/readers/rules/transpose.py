"""A table with its items in columns, given as one with its items in rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from mvdist.arrays import Matrix
from mvdist.data.block import stack
from mvdist.data.pairing import TEXT_DTYPE, plain_names
from mvdist.data.readers import spill
from mvdist.data.readers.rules.identifiers import are_row_numbers
from mvdist.data.readers.table import (
    MAX_ARRAY_COLUMNS,
    Batch,
    EmptyFileError,
    Table,
    batch_rows,
    check_width,
)
from mvdist.errors import listing, warn


def transposed(table: Table, with_ids: bool = True) -> Table:
    """Read the whole table, and give its columns as rows.

    The column names become the ids, if `with_ids`, and the row keys become the column names.
    Dense values wait in a scratch file, so the table need not fit in memory.
    """
    n_items = len(table.positions)
    tiles, keys = _Tiles(n_items), []
    for batch in table.batches:
        kept = slice(None) if batch.blank is None else ~batch.blank
        tiles.append(batch.values[kept])
        keys += [batch.side["id"][kept]] if "id" in batch.side else []
        check_width(f"{table.name}, transposed,", tiles.n_rows, MAX_ARRAY_COLUMNS)
    if not tiles.n_rows:
        raise EmptyFileError(f"{table.name} has no rows")
    if table.annotation:
        warn(f"passed over the columns {listing(table.annotation)} of {table.name} as annotation")
    side = dict(table.column_side)
    if with_ids and table.columns:
        side["id"] = pd.Series([name or None for name in table.columns], dtype=TEXT_DTYPE)
    read_items = tiles.finished()

    def batches() -> Iterator[Batch]:
        step = batch_rows(tiles.n_bytes // max(1, n_items))
        for start in range(0, n_items, step):
            items = slice(start, min(start + step, n_items))
            places = np.asarray(table.positions[items])
            yield Batch(read_items(items), places, {role: side[role][items] for role in side})

    return replace(
        table,
        unit="column",
        columns=_feature_names(keys),
        positions=range(tiles.n_rows),
        batches=batches(),
        id_column="names" if "id" in side else None,
        own_ids="id" in side,
        counts_from=(),
        id_like=None,
        from_text=True,
        whole=None,
        items="columns",
        one_axis=False,
        column_side={},
    )


def _feature_names(keys: list[pd.Series]) -> tuple[str, ...] | None:
    if not keys or are_row_numbers(names := pd.concat(keys), (0,)):
        return None
    return tuple(map(str, plain_names(pd.Index(names.astype(object).where(names.notna(), "")))))


class _Tiles:
    """Runs of rows, each stored transposed, so that some columns take one read for each run."""

    def __init__(self, width: int) -> None:
        self.width, self.n_rows, self.n_bytes = width, 0, 0
        self._height = max(1, spill.RUN_BYTES // (8 * max(1, width)))
        self._stored: spill.Spill | None = None
        # Sparse rows all stay here.
        self._waiting: list[Matrix] = []

    def append(self, rows: Matrix) -> None:
        self._waiting.append(rows)
        self.n_rows += rows.shape[0]
        self.n_bytes += 12 * rows.nnz if sparse.issparse(rows) else rows.nbytes
        if sparse.issparse(rows) or sum(map(len, self._waiting)) < self._height:
            return
        waiting = np.concatenate(self._waiting)
        self._stored = self._stored or spill.Spill(self._height, waiting.dtype)
        while len(waiting) >= self._height:
            self._stored.append(waiting[: self._height].T)
            waiting = waiting[self._height :]
        self._waiting = [waiting.copy()]

    def finished(self) -> Callable[[slice], Matrix]:
        """Return a function that gives a slice of the columns as rows."""
        stored, last = self._stored, stack(self._waiting).T
        self._waiting = []
        if sparse.issparse(last):
            return last.tocsr().__getitem__  # type: ignore[no-any-return]
        if stored is None:
            return lambda columns: np.ascontiguousarray(last[columns])
        return lambda columns: np.hstack(
            [
                stored[start + columns.start : start + columns.stop]
                for start in range(0, stored.shape[0], self.width)
            ]
            + [last[columns]]
        )
