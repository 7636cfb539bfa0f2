"""A corpus over arrays that the user already has."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from dask.base import is_dask_collection
from numpy.typing import NDArray

from mvdist.data.base import Corpus, ImageSpec, Part, ViewSpec, patterns_of
from mvdist.data.block import Block
from mvdist.data.rows import ViewRows, as_matrix
from mvdist.data.shared_gaps import FilledPair, check_shared_gaps
from mvdist.errors import InputError

BLOCK_BYTES = 32 * 2**20
MAX_BLOCK_ROWS = 65_536
# An image network spends a thousand times as long on a pixel as it takes to read.
_BLOCK_PIXELS = 2**20
# A task's Dask inputs are all in memory at once, unlike the blocks that it reads by itself.
_LAZY_BLOCKS_PER_PART = 2


@dataclass(frozen=True)
class AlignedRows:
    """Views, ids, labels and groups that are already row for row. Ids are a range if made up."""

    views: dict[str, ViewRows]
    ids: range | pd.Index
    labels: NDArray[np.object_] | None = None
    groups: NDArray[np.object_] | None = None
    # Integers in an unnamed index may be no more than what a filter left of the row numbers.
    unnamed_ids: bool = False

    def window(self, start: int, stop: int) -> "AlignedRows":
        return AlignedRows(
            {view: rows.window(start, stop) for view, rows in self.views.items()},
            self.ids[start:stop],
            None if self.labels is None else self.labels[start:stop],
            None if self.groups is None else self.groups[start:stop],
        )

    def read(self) -> Block:
        ids = pd.Index(self.ids).to_numpy()
        values, present = {}, {}
        for view, rows in self.views.items():
            values[view], present[view] = rows.read(view, ids)
        return Block(ids, values, present, self.labels, self.groups)


class ArrayCorpus(Corpus):
    """NumPy, SciPy sparse, Zarr or Dask arrays, cut into blocks of equal height."""

    def __init__(
        self, rows: AlignedRows, block_rows: int | None = None, pairing_error: str | None = None
    ) -> None:
        self.rows = rows
        self.pairing_error = pairing_error
        self.views = {view: source.spec for view, source in rows.views.items()}
        self.n_rows = len(rows.ids)
        row_bytes = sum(source.row_bytes for source in rows.views.values())
        if block_rows is None:
            block_rows = _block_rows(rows, row_bytes)
        elif not (isinstance(block_rows, Integral) and block_rows > 0):
            raise InputError(f"block_rows must be a positive whole number, got {block_rows!r}")
        self.block_rows = max(1, min(int(block_rows), self.n_rows))
        self.n_blocks = ceil(self.n_rows / self.block_rows)
        self.block_bytes = int(self.block_rows * row_bytes)
        self.text_ids = not isinstance(rows.ids, range) and rows.ids.dtype.kind != "i"
        self.has_labels = rows.labels is not None
        self.has_groups = rows.groups is not None

    @property
    def has_ids(self) -> bool:
        return not isinstance(self.rows.ids, range)

    @property
    def is_lazy(self) -> bool:
        return any(is_dask_collection(source.data) for source in self.rows.views.values())

    def filled_like(
        self, fitted: Mapping[str, ViewSpec], means_of: Callable[[str], NDArray[np.float64]]
    ) -> "ArrayCorpus":
        refilled = {}
        for view, rows in self.rows.views.items():
            if rows.gaps and view in fitted:
                gaps = rows.gaps.as_fitted(view, fitted[view], means_of(view))
                refilled[view] = replace(rows, spec=gaps.spec, gaps=gaps)
        return self._with_views(refilled)

    def with_missing_cells(
        self, kept: Collection[str], unfilled: Collection[str] = ()
    ) -> "ArrayCorpus":
        return self._with_views(
            {
                view: rows.with_missing_cells()
                for view, rows in self.rows.views.items()
                if view in kept or (view in unfilled and rows.gaps and rows.gaps.fills)
            }
        )

    def check_filling(self) -> tuple[str, ...]:
        views = self.rows.views
        filled = {view: rows.filled_cells for view, rows in views.items() if rows.filled_cells}
        pairs = []
        for pair in combinations(filled, 2):
            rows = np.array([views[view].positions for view in pair], np.intp)
            cells = {view: filled[view] for view in pair}
            pairs.append(FilledPair(cells, rows[:, (rows >= 0).all(axis=0)]))
        return check_shared_gaps(pairs)

    def presence_patterns(self) -> set[frozenset[str]]:
        return patterns_of({view: rows.known_presence() for view, rows in self.rows.views.items()})

    def _with_views(self, changed: dict[str, ViewRows]) -> "ArrayCorpus":
        if not changed:
            return self
        aligned = replace(self.rows, views=self.rows.views | changed)
        return ArrayCorpus(aligned, self.block_rows, self.pairing_error)

    def rows_from(self, start: int, count: int) -> Block:
        rows = self.rows.window(start, start + count)
        lazy = {
            view: _computed(source.spec, as_matrix(source.data[start : start + count].compute()))
            for view, source in rows.views.items()
            if is_dask_collection(source.data)
        }
        return replace(rows, views=rows.views | lazy).read()

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        sources = {view: self.rows.views[view] for view in views}
        lazy = {view: rows.data for view, rows in sources.items() if is_dask_collection(rows.data)}
        if lazy:
            blocks_per_part = min(blocks_per_part, _LAZY_BLOCKS_PER_PART)
        height = blocks_per_part * self.block_rows
        chunks = {view: data.rechunk((height, -1)).to_delayed() for view, data in lazy.items()}
        sources |= {view: replace(sources[view], data=None) for view in lazy}
        rows = replace(self.rows, views=sources)
        return [
            Part(
                _ArrayReader(rows.window(start, start + height), self.block_rows),
                min(height, self.n_rows - start),
                {view: chunks[view][index, 0] for view in lazy},
            )
            for index, start in enumerate(range(0, self.n_rows, height))
        ]


def tallest_block(specs: Iterable[ViewSpec], row_bytes: float) -> int:
    """The most rows that a block of these views has by default."""
    tallest = min(MAX_BLOCK_ROWS, max(1, int(BLOCK_BYTES / row_bytes)))
    if n_pixels := sum(spec.width for spec in specs if isinstance(spec, ImageSpec)):
        tallest = min(tallest, max(1, _BLOCK_PIXELS // n_pixels))
    return tallest


def _block_rows(rows: AlignedRows, row_bytes: float) -> int:
    n_rows = len(rows.ids)
    tallest = tallest_block((source.spec for source in rows.views.values()), row_bytes)
    chunk_rows = max(getattr(source.data, "chunk_rows", 1) for source in rows.views.values())
    # A Zarr chunk is decoded whole, so a block should not end inside one.
    if chunk_rows > 1 and chunk_rows * row_bytes <= 8 * BLOCK_BYTES:
        return max(1, tallest // chunk_rows) * chunk_rows
    return ceil(n_rows / max(1, ceil(n_rows / tallest)))


def _computed(spec: ViewSpec, values: Any) -> ViewRows:
    """A Dask array's chunk may be sparse, or of another dtype than the array declares."""
    rows = ViewRows.whole(values)
    return replace(rows, spec=replace(spec, dtype=rows.spec.dtype, sparse=rows.spec.sparse))


@dataclass(frozen=True)
class _ArrayReader:
    rows: AlignedRows
    block_rows: int

    def __call__(self, inputs: Mapping[str, Any]) -> Iterator[Block]:
        computed = {
            view: _computed(self.rows.views[view].spec, as_matrix(chunk))
            for view, chunk in inputs.items()
        }
        rows = replace(self.rows, views=self.rows.views | computed)
        for start in range(0, len(rows.ids), self.block_rows):
            yield rows.window(start, start + self.block_rows).read()
