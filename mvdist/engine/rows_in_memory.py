"""A corpus of rows that are already in memory, such as a sample or a fold of one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

from mvdist.arrays import Mask
from mvdist.data.base import Corpus, Part, ViewSpec, patterns_of
from mvdist.data.block import Block
from mvdist.reductions.samples import row_cells

_BLOCK_CELLS = 2**23


class RowsInMemory(Corpus):
    """These views of one `block`. If it is a sample, `n_sampled_from` says of how many rows.

    `for_scores` says that a model of these rows will only give scores, and never predict a view.
    `is_judged_elsewhere` says that other rows will judge those scores, and that nothing will read
    the model's `cv_correlations_`: not even `embed` or `match`, which weight by them.
    """

    for_scores = False
    is_judged_elsewhere = False

    def __init__(
        self, block: Block, views: Mapping[str, ViewSpec], n_sampled_from: int | None = None
    ) -> None:
        self.block, self.views = only_views(block, list(views)), dict(views)
        self.n_rows, self.n_sampled_from = len(block), n_sampled_from
        self._block_rows = max(1, min(len(block), _BLOCK_CELLS // row_cells(views)))
        self.n_blocks = ceil(len(block) / self._block_rows)
        self.block_bytes = 8 * self._block_rows * row_cells(views)
        self.text_ids = block.ids.dtype == object
        self.has_labels, self.has_groups = block.labels is not None, block.groups is not None

    def take(self, rows: Mask) -> "RowsInMemory":
        return RowsInMemory(self.block.take(rows), self.views)

    def presence_patterns(self) -> set[frozenset[str]]:
        return patterns_of(self.block.present)

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        blocks = only_views(self.block, views).slices(self._block_rows)
        return [Part(partial(_read, block), len(block)) for block in blocks]


def only_views(block: Block, views: Sequence[str]) -> Block:
    return replace(
        block,
        values={view: block.values[view] for view in views},
        present={view: block.present[view] for view in views},
        digests={view: block.digests[view] for view in views if view in block.digests},
    )


def _read(block: Block, inputs: Mapping[str, Any]) -> Iterator[Block]:
    yield block
