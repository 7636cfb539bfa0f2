"""The two passes of spectral clustering: a sample of rows, and a larger one of coordinates."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.maps import FeatureMap
from mvdist.fitting.kernel_sample import LandmarkSample
from mvdist.model.complete_rows import report_left_out
from mvdist.model.scores import Scorer
from mvdist.reductions.classes import ViewCounts
from mvdist.reductions.combined import After, Together
from mvdist.reductions.samples import is_drawn
from mvdist.reductions.training_notes import sample_size
from mvdist.reductions.usable_rows import UsableRows, count_views

_SAMPLE_BYTES = 2**26
_GRAPH_ROWS, _ROWS_PER_ANCHOR = 30_000, 15
_ANY_VIEW = UsableRows(1, None)


def sample_rows(passes: PassRunner, seed: int) -> tuple[Block, int]:
    """Return a sample with every combination of views that occurs, and how many rows have any."""
    size, row_bytes = sample_size(passes.views, _SAMPLE_BYTES)
    sampling = LandmarkSample(min(size, passes.n_rows), row_bytes // 8, _ANY_VIEW, seed)
    both = Together({"sample": sampling, "counts": ViewCounts(tuple(passes.views))})
    found = passes.uncached().run(both, "Sampling")
    rows, n_rows = found["sample"].rows, int(found["counts"][-1])
    for view, present in rows.present.items():
        if not (present & (count_views(rows) > 1)).any():
            raise InputError(
                f"no row has view {view!r} and another; check that the views share their ids"
            )
    report_left_out(n_rows, passes, "have no view, or no confounds")
    return rows, n_rows


def sample_coordinates(
    passes: PassRunner,
    coordinates: Mapping[str, FeatureMap],
    first_sample: Block,
    n_rows: int,
    n_anchors: int,
    seed: int,
) -> Block:
    """Return the coordinates of enough of the `n_rows` for graphs on so many anchors.

    The rows of the `first_sample` are among them, because the views may have few rows in common.
    """
    size = min(max(_GRAPH_ROWS, _ROWS_PER_ANCHOR * n_anchors), n_rows)
    width = sum(to_coordinates.width for to_coordinates in coordinates.values())
    sampling = LandmarkSample(size + len(first_sample), width, _ANY_VIEW, seed)
    # Drawing first spares the other rows their projection, and keeps a block's summary small.
    draw = partial(_drawn, size / n_rows, seed, first_sample.ids)
    drawing = After(After(sampling, Scorer(coordinates).scored), draw)
    return passes.uncached().run(drawing, "Coordinates").rows


def _drawn(share: float, seed: int, ids: NDArray[Any], block: Block) -> Block:
    by_chance = is_drawn(block.ids, share, seed, LandmarkSample.purpose)
    return block.take(by_chance | pd.Index(block.ids).isin(ids))
