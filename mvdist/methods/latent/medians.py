"""Where the robust models start: a sample of the rows, and its medians and spreads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array, dense, reciprocal
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.maps import Confounding, Projection
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.linalg.confounds import EXPLAINED
from mvdist.linalg.covariance import TOO_EXTREME
from mvdist.methods.latent.density import Density
from mvdist.methods.latent.like_outliers import LikeOutliers
from mvdist.model.complete_rows import require_complete_rows
from mvdist.reductions.samples import RowSample

_SAMPLE_ROWS_PER_COLUMN = 10


class Start(NamedTuple):
    """Sampled rows, a density around their medians, and each view's median absolute deviations.

    With confounds, all are of the residuals under each view's `slopes`. The sample has none of the
    `like_outliers`.
    """

    sample: Block
    density: Density
    spreads: list[Array]
    slopes: Sequence[Array] = ()
    like_outliers: LikeOutliers | None = None


def sampled_start(passes: PassRunner, size: int, seed: int) -> Start:
    """Start from the medians of a sample of `size` complete rows, or more if the views are wide."""
    size = max(size, _SAMPLE_ROWS_PER_COLUMN * sum(passes.widths.values()))
    sampling = RowSample(passes.all_widths, min(size, passes.n_rows), seed)
    sample = passes.run(sampling, "Sampling").rows
    require_complete_rows(len(sample), passes)
    start = around_medians(passes, sample)
    if len(sample) < size:
        refuse_constant_views(passes.views, start.spreads)
    return start


def around_medians(passes: PassRunner, sample: Block, slopes: Sequence[Array] = ()) -> Start:
    """Independent columns with the sample's medians and spreads, which no outlier can move."""
    name, spreads, maps, loadings, parts = str(passes.confounds), [], {}, {}, {}
    for index, view in enumerate(passes.views):
        rows = np.asarray(dense(sample.values[view]), np.float64)
        if slopes:
            parts[view] = Projection(sample.values[name].mean(axis=0), slopes[index])
            residuals = rows - parts[view](sample.values[name])
            # Only rounding is left of a column that is all confound.
            rows = residuals * (residuals.var(axis=0) > EXPLAINED * rows.var(axis=0))
        medians = np.median(rows, axis=0)
        gaps = np.ma.masked_less_equal(np.abs(rows - medians), 8 * np.spacing(np.abs(rows)))
        spreads.append(spread := np.ma.filled(np.ma.median(gaps, axis=0), 0))
        if ((spread > 1e140) | ((spread > 0) & (spread < 1e-140))).any():
            raise InputError(TOO_EXTREME)
        maps[view] = Projection(medians, np.diag(reciprocal(spread)))
        loadings[view] = np.zeros((len(spread), 0))
    confounding = Confounding(name, {}, parts) if slopes else None
    density = Density(maps, loadings, dict.fromkeys(maps, 0.0), confounding)
    return Start(sample, density, spreads, slopes)
