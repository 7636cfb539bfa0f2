"""The first pass of a fit: how many rows have each view, and a sample of them."""

from dataclasses import replace
from typing import NamedTuple

from mvdist.arrays import Matrix
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.reductions.classes import ClassCounts
from mvdist.reductions.combined import After, OnViews, Together
from mvdist.reductions.samples import RowSample
from mvdist.reductions.usable_rows import count_views

_SAMPLE_ROWS = 5_000
_SAMPLE_CELLS = 2**25
_FEWEST_SAMPLED = 300


class ViewSamples(NamedTuple):
    """A sample of each view's rows, how many rows have any view, and how many have several."""

    samples: dict[str, Matrix]
    n_rows: int
    n_paired: int


def sample_views(passes: PassRunner, seed: int) -> ViewSamples:
    """Count the rows and sample each view in one pass, or raise if no row has some view."""
    views = list(passes.views)
    parts: dict[str | None, object] = {None: After(ClassCounts(views), _by_number_of_views)}
    for view, spec in passes.views.items():
        size = min(_SAMPLE_ROWS, passes.n_rows)
        if not spec.sparse:
            size = min(size, max(_FEWEST_SAMPLED, _SAMPLE_CELLS // spec.width))
        row_bytes = passes.row_bytes if spec.sparse else None
        parts[view] = OnViews(RowSample({view: spec.width}, size, seed, row_bytes), (view,))
    found = passes.run(Together(parts), "Sampling rows")
    for view in views:
        if not len(found[view].rows):
            raise InputError(f"no row has the view {view!r}; leave it out")
    counts = {n_views: int(sizes[-1]) for n_views, sizes in found[None].items()}
    samples = {view: found[view].rows.values[view] for view in views}
    return ViewSamples(samples, sum(counts.values()), sum(counts.values()) - counts.get(1, 0))


def _by_number_of_views(block: Block) -> Block:
    return replace(block, labels=count_views(block).astype(object))
