"""The bounded sample of rows that the plots and the report are made from."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mvdist.data.base import Corpus, Part, ViewSpec
from mvdist.data.block import Block, Mask
from mvdist.data.patterns import patterns_in
from mvdist.data.store.stored import StoredCorpus
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, listing
from mvdist.reductions.combined import After
from mvdist.reductions.samples import SampleByPresence, row_cells

MOST_ROWS = 10_000
_FEWEST_ROWS = 500
_SAMPLE_CELLS = 2**25
# Of a corpus that is larger by both measures, only evenly spaced blocks are read.
_READ_BLOCKS = 16
_READ_BYTES = 2**29

Overlaps = Counter[tuple[str, ...]]


class RowsAtHand(Corpus):
    """These views of one block. `n_drawn_from` is how many rows it is a sample of, if it is one."""

    def __init__(
        self, block: Block, views: Mapping[str, ViewSpec], n_drawn_from: int | None = None
    ) -> None:
        self.block, self.views, self.n_drawn_from = (
            _only(block, list(views)),
            dict(views),
            n_drawn_from,
        )
        self.n_rows, self.n_blocks = len(block), 1
        self.block_bytes = 8 * len(block) * row_cells(views)
        self.text_ids = block.ids.dtype == object
        self.has_labels, self.has_groups = block.labels is not None, block.groups is not None

    def take(self, rows: Mask) -> "RowsAtHand":
        return RowsAtHand(self.block.take(rows), self.views)

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        return [Part(partial(_read, _only(self.block, views)), self.n_rows)] if self.n_rows else []


class SomeBlocks(Corpus):
    """So many blocks of a corpus, evenly spaced."""

    def __init__(self, whole: Corpus, count: int) -> None:
        self._whole, self.views, self.block_bytes = whole, whole.views, whole.block_bytes
        self.text_ids, self.has_labels = whole.text_ids, whole.has_labels
        self.has_groups, self.n_blocks = whole.has_groups, count
        parts = self.split(list(self.views), 1)
        self.n_rows, self.n_blocks = sum(part.n_rows for part in parts), len(parts)

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        parts = self._whole.split(views, 1)
        places = np.linspace(0, len(parts) - 1, min(len(parts), self.n_blocks))
        return [parts[place] for place in places.round().astype(int)]


def sample_rows(
    corpus: Corpus,
    views: Sequence[str],
    size: int = MOST_ROWS,
    keep: Callable[[Block], Mask] | None = None,
) -> RowsAtHand:
    """Those of `views` that the corpus has, in that order. `keep` sees every view of a block."""
    specs = {view: corpus.views[view] for view in views if view in corpus.views}
    if not specs:
        raise InputError(
            f"the corpus has the views {listing(corpus.views)}, and none is among the model's "
            f"{listing(views)}"
        )
    if corpus.pairing_error and len(specs) > 1:
        raise InputError(corpus.pairing_error)
    if isinstance(corpus, RowsAtHand) and corpus.n_rows <= size and keep is None:
        return RowsAtHand(corpus.block, specs, corpus.n_drawn_from)
    size = min(size, max(_FEWEST_ROWS, _SAMPLE_CELLS // row_cells(specs)))
    sampling = SampleByPresence(min(size, corpus.n_rows), row_cells(specs))
    read, names = _bounded(corpus), list(corpus.views if keep else specs)
    reduction = After(sampling, partial(_eligible, list(specs), keep))
    rows = reduce(read, names, reduction, "Sampling").rows
    is_whole = read is corpus and (len(rows) < size or size >= corpus.n_rows)
    return RowsAtHand(rows, specs, None if is_whole else corpus.n_rows)


def count_overlaps(corpus: Corpus) -> tuple[Overlaps, int]:
    """How many rows have each set of views, and how many rows were looked at."""
    views = list(corpus.views)
    if isinstance(corpus, StoredCorpus):
        counts: Overlaps = Counter()
        for segment in corpus.manifest.segments:
            for pattern, count in segment.patterns.items():
                counts[tuple(view for view in views if view in pattern.split("/"))] += count
        return +counts, corpus.n_rows
    read = _bounded(corpus)
    return reduce(read, views, CountOverlaps(tuple(views)), "Counting rows"), read.n_rows


def without_pairing_error(corpus: Corpus) -> Corpus:
    """For a model that needs no pairs, to which views with no id in common are nothing odd."""
    trusted = copy(corpus)
    trusted.pairing_error = None
    return trusted


@dataclass(frozen=True)
class CountOverlaps:
    views: tuple[str, ...]
    summary_bytes: int = 2**16
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> Overlaps:
        found = patterns_in(block, self.views)
        return Counter({tuple(names): int(rows.sum()) for names, rows in found})

    def merge(self, first: Overlaps, second: Overlaps) -> Overlaps:
        return first + second


def _bounded(corpus: Corpus) -> Corpus:
    count = max(_READ_BLOCKS, _READ_BYTES // max(1, corpus.block_bytes))
    return corpus if corpus.n_blocks <= count else SomeBlocks(corpus, count)


def _eligible(views: list[str], keep: Callable[[Block], Mask] | None, block: Block) -> Block:
    has_one = np.any([block.present[view] for view in views], axis=0)
    return _only(block, views).take(has_one & keep(block) if keep else has_one)


def _only(block: Block, views: Sequence[str]) -> Block:
    return replace(
        block,
        values={view: block.values[view] for view in views},
        present={view: block.present[view] for view in views},
        digests={view: block.digests[view] for view in views if view in block.digests},
    )


def _read(block: Block, inputs: Mapping[str, Any]) -> Iterator[Block]:
    yield block
