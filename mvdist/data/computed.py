"""A corpus whose blocks a function makes, or reads, in the task that needs them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from math import ceil
from numbers import Integral
from typing import Any

from mvdist.data.arrays import BLOCK_BYTES, MAX_BLOCK_ROWS, AlignedRows
from mvdist.data.base import Corpus, Part, ViewSpec
from mvdist.data.block import Block, concatenate
from mvdist.data.inputs import named_views, view_rows
from mvdist.data.labelled import index_of
from mvdist.data.rows import ViewRows
from mvdist.errors import InputError

RowMaker = Callable[[int, int], Any]

_SAMPLE_ROWS = 64


def from_function(rows: RowMaker, n_rows: int, *, block_rows: int | None = None) -> Corpus:
    """Make a corpus whose blocks a function computes, or reads, on the workers.

    Parameters
    ----------
    rows : callable
        `rows(start, stop)` gives the views of those rows, as a list or dict of arrays
        (stop - start, columns). It is called here for the first few rows, to learn the columns. It
        is then sent to the workers and called for each block in every pass, so it must give the
        same rows each time.
    n_rows : int
        How many rows there are.
    block_rows : int, optional
        The rows in a block. By default as many as fit in 32 MiB, and at most 65,536.

    Returns
    -------
    Corpus
        Its rows are paired by position, and their ids are their numbers.

    Examples
    --------
    >>> import numpy as np
    >>> def rows(start, stop):
    ...     numbers = np.arange(start, stop, dtype=float)[:, None]
    ...     return {"sine": np.sin(numbers), "cosine": np.cos(numbers)}
    >>> len(from_function(rows, 10**9))
    1000000000
    """
    n_rows = _count("n_rows", n_rows)
    tallest = min(
        n_rows, MAX_BLOCK_ROWS if block_rows is None else _count("block_rows", block_rows)
    )
    # A whole block of wide rows might not fit the memory, which is only checked before a pass.
    sample = _views(rows(0, min(tallest, _SAMPLE_ROWS)))
    row_bytes = sum(view.row_bytes for view in sample.values())
    if block_rows is None:
        tallest = min(tallest, max(1, int(BLOCK_BYTES / max(1, row_bytes))))
    specs = {name: view.spec for name, view in sample.items()}
    return ComputedCorpus(rows, specs, n_rows, tallest, row_bytes)


def _count(name: str, value: Any) -> int:
    if not (isinstance(value, Integral) and int(value) > 0):
        raise InputError(f"{name} must be a positive whole number, got {value!r}")
    return int(value)


class ComputedCorpus(Corpus):
    text_ids = has_labels = has_groups = False

    def __init__(
        self,
        rows: RowMaker,
        views: dict[str, ViewSpec],
        n_rows: int,
        block_rows: int,
        row_bytes: float,
    ) -> None:
        self._rows, self._block_rows, self.views = rows, block_rows, views
        self.n_rows, self.n_blocks = n_rows, ceil(n_rows / block_rows)
        self.block_bytes = int(block_rows * row_bytes)

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        whole = _Reader(self._rows, self.views, tuple(views), range(self.n_rows), self._block_rows)
        height = blocks_per_part * self._block_rows
        runs = (whole.ids[start : start + height] for start in range(0, self.n_rows, height))
        return [Part(replace(whole, ids=run), len(run)) for run in runs]

    def with_missing_cells(self, kept: Collection[str], unfilled: Collection[str] = ()) -> Corpus:
        corpus = copy(self)
        corpus.views = {
            view: replace(spec, missing_cells="keep") if view in kept else spec
            for view, spec in self.views.items()
        }
        return corpus

    def rows_from(self, start: int, count: int) -> Block:
        # A whole block might not fit the memory, which is only checked before a pass.
        ids = range(start, min(start + count, self.n_rows))
        read = _Reader(self._rows, self.views, tuple(self.views), ids, self._block_rows)
        return concatenate(list(read({})))


@dataclass(frozen=True)
class _Reader:
    rows: RowMaker
    specs: dict[str, ViewSpec]
    views: tuple[str, ...]
    ids: range
    block_rows: int

    def __call__(self, inputs: Mapping[str, Any]) -> Iterator[Block]:
        for start in range(0, len(self.ids), self.block_rows):
            ids = self.ids[start : start + self.block_rows]
            # The ids alone are known without computing any row.
            made = _made(self.rows, ids.start, ids.stop) if self.views else {}
            if made and {name: view.spec for name, view in made.items()} != self.specs:
                raise InputError(
                    f"rows({ids.start}, {ids.stop}) gave other views, columns or dtypes than the "
                    "first rows have"
                )
            views = {view: replace(made[view], spec=self.specs[view]) for view in self.views}
            yield AlignedRows(views, ids).read()


def _views(arrays: Any) -> dict[str, ViewRows]:
    named = named_views(arrays)
    indexes = [index for data in named.values() if (index := index_of(data)) is not None]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError(
            "from_function pairs rows by position, but its views have different row keys; return "
            "the same rows of each, in one order"
        )
    return {name: view_rows(name, data) for name, data in named.items()}


def _made(rows: RowMaker, start: int, stop: int) -> dict[str, ViewRows]:
    views = _views(rows(start, stop))
    for name, view in views.items():
        if len(view) != stop - start:
            raise InputError(f"rows({start}, {stop}) gave {len(view):,} rows of view {name!r}")
    return views
