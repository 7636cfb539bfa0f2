"""A bounded sample of a corpus's rows, held in memory, for plots, reports and refits."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mvdist.arrays import Mask
from mvdist.data.base import Corpus, Part
from mvdist.data.block import Block
from mvdist.engine.passes import reduce
from mvdist.engine.row_order import corpus_order
from mvdist.engine.rows_in_memory import RowsInMemory, only_views
from mvdist.errors import InputError, listing
from mvdist.reductions.combined import After
from mvdist.reductions.samples import SampleByPresence, row_cells

MOST_ROWS = 10_000
_FEWEST_ROWS = 500
_SAMPLE_CELLS = 2**25
# Of a corpus that is larger by both measures, only evenly spaced blocks are read.
_READ_BLOCKS, _READ_BYTES = 16, 2**29


class _SpacedBlocks(Corpus):
    """So many blocks of a corpus, evenly spaced."""

    def __init__(self, whole: Corpus, count: int) -> None:
        self._whole, self.views, self.block_bytes = whole, whole.views, whole.block_bytes
        self.text_ids, self.has_labels = whole.text_ids, whole.has_labels
        self.has_groups, self.n_blocks = whole.has_groups, count
        parts = self.split(list(self.views), 1)
        self.n_rows, self.n_blocks = sum(part.n_rows for part in parts), len(parts)

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        parts = self._whole.split(views, 1)
        positions = np.linspace(0, len(parts) - 1, min(len(parts), self.n_blocks))
        return [parts[position] for position in positions.round().astype(int)]


def sample_rows(
    corpus: Corpus,
    views: Sequence[str],
    size: int = MOST_ROWS,
    keep: Callable[[Block], Mask] | None = None,
) -> RowsInMemory:
    """Sample those of `views` that the corpus has, and keep the rows' order.

    `keep` picks from blocks with every view.
    """
    specs = {view: corpus.views[view] for view in views if view in corpus.views}
    if not specs:
        raise InputError(
            f"the corpus has the views {listing(corpus.views)}, and none is among the model's "
            f"{listing(views)}"
        )
    if corpus.pairing_error and len(specs) > 1:
        raise InputError(corpus.pairing_error)
    if isinstance(corpus, RowsInMemory) and corpus.n_rows <= size and keep is None:
        return RowsInMemory(corpus.block, specs, corpus.n_sampled_from)
    size = min(size, max(_FEWEST_ROWS, _SAMPLE_CELLS // row_cells(specs)))
    sampler = SampleByPresence(min(size, corpus.n_rows), row_cells(specs))
    read, names = blocks_to_read(corpus), list(corpus.views if keep else specs)
    rows = reduce(read, names, After(sampler, partial(_eligible, [*specs], keep)), "Sampling").rows
    is_whole = read is corpus and (len(rows) < size or size >= corpus.n_rows)
    return RowsInMemory(in_corpus_order(rows, read), specs, None if is_whole else corpus.n_rows)


def in_corpus_order(rows: Block, corpus: Corpus) -> Block:
    """Return some rows of a corpus in the order that they have in it. Only its ids are read."""
    if not len(rows):
        return rows
    return rows.take(corpus_order(rows, corpus))


def blocks_to_read(corpus: Corpus) -> Corpus:
    """Return the corpus, or evenly spaced blocks of a large one."""
    count = max(_READ_BLOCKS, _READ_BYTES // max(1, corpus.block_bytes))
    return corpus if corpus.n_blocks <= count else _SpacedBlocks(corpus, count)


def _eligible(views: list[str], keep: Callable[[Block], Mask] | None, block: Block) -> Block:
    has_one = np.any([block.present[view] for view in views], axis=0)
    return only_views(block, views).take(has_one & keep(block) if keep else has_one)
