"""The first pass of a fit: how many rows have each view, and a sample of them."""

from dataclasses import dataclass, replace

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.block import Block, Matrix
from mvdist.engine.passes import reduce
from mvdist.errors import InputError
from mvdist.reductions.classes import ClassCounts
from mvdist.reductions.combined import After, OnViews, Together
from mvdist.reductions.samples import RowSample

_SAMPLE_ROWS = 5_000
_SAMPLE_CELLS = 2**25
_FEWEST_SAMPLED = 300


@dataclass(frozen=True)
class Survey:
    """`n_rows` have any view. `n_several` have two or more."""

    samples: dict[str, Matrix]
    n_rows: int
    n_several: int

    @classmethod
    def of(cls, corpus: Corpus, seed: int) -> "Survey":
        views = list(corpus.views)
        parts: dict[str | None, object] = {None: After(ClassCounts(views), _by_number_of_views)}
        for view, spec in corpus.views.items():
            size = _SAMPLE_ROWS
            if not spec.sparse:
                size = min(size, max(_FEWEST_SAMPLED, _SAMPLE_CELLS // spec.width))
            row_bytes = corpus.row_bytes if spec.sparse else None
            sample = RowSample({view: spec.width}, min(size, corpus.n_rows), seed, row_bytes)
            parts[view] = OnViews(sample, (view,))
        found = reduce(corpus, views, Together(parts), "Sampling rows")
        for view in views:
            if not len(found[view].rows):
                raise InputError(f"no row has the view {view!r}; leave it out")
        counts = {number: int(own[-1]) for number, own in found[None].items()}
        samples = {view: found[view].rows.values[view] for view in views}
        return cls(samples, sum(counts.values()), sum(counts.values()) - counts.get(1, 0))


def _by_number_of_views(block: Block) -> Block:
    return replace(block, labels=np.sum(list(block.present.values()), axis=0).astype(object))
