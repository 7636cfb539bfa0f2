"""A corpus whose blocks a function makes, or reads, in the task that needs them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from numbers import Integral
from typing import Any

from mvdist.corpus.arrays import AlignedRows
from mvdist.corpus.base import Corpus, Part, ViewSpec
from mvdist.corpus.block import Block
from mvdist.corpus.inputs import named_views, view_rows
from mvdist.corpus.rows import ViewRows
from mvdist.errors import InputError

RowMaker = Callable[[int, int], Any]


def from_function(rows: RowMaker, n_rows: int, *, block_rows: int = 65_536) -> Corpus:
    """A corpus of the views that `rows(start, stop)` gives, as a list or dict of arrays.

    The function is sent to the workers and called for each block in every pass, so it must give
    the same rows each time. Rows are paired by position, and their ids are their numbers.
    """
    for name, count in (("n_rows", n_rows), ("block_rows", block_rows)):
        if not (isinstance(count, Integral) and count > 0):
            raise InputError(f"{name} must be a positive whole number, got {count!r}")
    return ComputedCorpus(rows, int(n_rows), int(min(block_rows, n_rows)))


class ComputedCorpus(Corpus):
    text_ids = has_labels = has_groups = False

    def __init__(self, rows: RowMaker, n_rows: int, block_rows: int) -> None:
        first = _made(rows, 0, block_rows)
        self._rows, self._block_rows = rows, block_rows
        self.views = {view: own.spec for view, own in first.items()}
        self.n_rows, self.n_blocks = n_rows, ceil(n_rows / block_rows)
        self.block_bytes = int(block_rows * sum(own.row_bytes for own in first.values()))

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        whole = _Reader(self._rows, self.views, tuple(views), range(self.n_rows), self._block_rows)
        height = blocks_per_part * self._block_rows
        runs = (whole.ids[start : start + height] for start in range(0, self.n_rows, height))
        return [Part(replace(whole, ids=run), len(run)) for run in runs]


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
            made = _made(self.rows, ids.start, ids.stop)
            if {view: own.spec for view, own in made.items()} != self.specs:
                raise InputError(
                    f"rows({ids.start}, {ids.stop}) gave other views, columns or dtypes than the "
                    "first block has"
                )
            yield AlignedRows({view: made[view] for view in self.views}, ids).read()


def _made(rows: RowMaker, start: int, stop: int) -> dict[str, ViewRows]:
    views = {view: view_rows(view, own) for view, own in named_views(rows(start, stop)).items()}
    for view, own in views.items():
        if len(own) != stop - start:
            raise InputError(f"rows({start}, {stop}) gave {len(own):,} rows of view {view!r}")
    return views
