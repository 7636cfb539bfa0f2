"""Confounds, carried as the last columns of every view.

Every summary then has the confounds in it, so any fit can remove them with the slopes of its own
training rows. Residuals that were made once, for all folds, would tie each held-out pair to the
training pairs of its batch, and noise would seem to correlate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from mvdist.arrays import Array, Mask, Matrix, dense
from mvdist.compute.products import centred_products
from mvdist.engine.runner import PassRunner
from mvdist.features.maps import FeatureMap, Projection
from mvdist.linalg.confounds import ColumnRegression, Regression
from mvdist.linalg.covariance import Covariance
from mvdist.reductions.appended_confounds import AppendConfounds


def with_confounds_appended(passes: PassRunner) -> tuple[PassRunner, int]:
    """Return a runner whose views end in the confounds' columns, and how many those are."""
    if not passes.confounds:
        return passes, 0
    count = passes.all_widths[passes.confounds]
    views = {
        view: replace(spec, width=spec.width + count, dtype="float64", columns=None)
        for view, spec in passes.views.items()
    }
    return passes.changed(AppendConfounds(passes.confounds), views), count


def residual(covariance: Covariance, slopes: Sequence[Array]) -> Covariance:
    """Return the covariance of the views' residuals, given each one's (confounds, columns)."""
    count = len(slopes[0])
    if not count:
        return covariance
    widths = [width - count for width in covariance.widths]
    is_confound = np.concatenate([np.arange(width + count) >= width for width in widths])
    order = np.argsort(is_confound, kind="stable")
    matrix = covariance.matrix[np.ix_(order, order)]
    confounds_last = Covariance(covariance.n_rows, matrix, (*widths, count * len(widths)))
    return Regression(linalg.block_diag(*slopes), count).residual(confounds_last)


@dataclass(frozen=True)
class Residuals:
    """Maps a view's rows to its columns less the confounds' `part`, for distances and kernels.

    A column that is all confound is not among those that `vary`. It is set to its `mean`, since
    standardising would blow up the rounding that is left of it.
    """

    part: Projection
    mean: Array
    vary: Mask

    @classmethod
    def fit(cls, rows: Array, n_confounds: int) -> "Residuals":
        """Regress the other columns of these rows on their last `n_confounds`."""
        moments = centred_products(np.hsplit(rows, [-n_confounds]), pairs=[(1, 0), (1, 1)])
        slopes, deviations = ColumnRegression.on_last_view(moments, 0)
        return cls(Projection(moments.means[1], slopes), moments.means[0], deviations > 0)

    @property
    def width(self) -> int:
        return len(self.mean)

    def __call__(self, rows: Matrix) -> Array:
        columns, confounds = np.hsplit(dense(rows), [self.width])
        return np.where(self.vary, columns - self.part(confounds), self.mean)


@dataclass(frozen=True)
class KeepingConfounds:
    """A feature map whose result still ends in the rows' last `n_confounds` columns."""

    features: FeatureMap
    n_confounds: int

    @property
    def width(self) -> int:
        return self.features.width + self.n_confounds

    def __call__(self, rows: Matrix) -> Array:
        return np.hstack([self.features(rows), dense(rows[:, -self.n_confounds :])])
