"""Confounds, carried as the last columns of every view.

Every summary then has the confounds in it, so any fit can remove them with the slopes of its own
training rows. Residuals that were made once, for all folds, would tie each held-out pair to the
training pairs of its batch, and noise would seem to correlate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from mvdist.arrays import Array, Mask, Matrix, dense
from mvdist.compute.products import centred_products
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.features.maps import FeatureMap, Projection
from mvdist.linalg.confounds import ColumnRegression, Regression
from mvdist.linalg.covariance import Covariance
from mvdist.records import storable


def with_confounds_appended(passes: PassRunner) -> tuple[PassRunner, int]:
    """Return a runner whose views end in the confounds' columns, and how many those are."""
    if not passes.confounds:
        return passes, 0
    count = passes.all_views[passes.confounds].width
    views = {
        view: replace(spec, width=spec.width + count, dtype="float64", columns=None)
        for view, spec in passes.views.items()
    }
    return passes.changed(_Appending(passes.confounds), views), count


@storable("confounds_appended")
@dataclass(frozen=True)
class _Appending:
    """Moves the confounds into the other views. A row that lacks them is left with no view."""

    confounds: str

    def __call__(self, block: Block) -> Block:
        # Rows keep the folds that their measured values give them.
        block, has_confounds = block.with_digests(), block.present[self.confounds]
        confounds = np.where(has_confounds[:, None], dense(block.values[self.confounds]), 0.0)
        values = {
            view: sparse.hstack([rows, sparse.csr_array(confounds)], "csr", np.float64)
            if sparse.issparse(rows)
            else np.hstack([rows, confounds], dtype=np.float64)
            for view, rows in block.values.items()
            if view != self.confounds
        }
        present = {view: block.present[view] & has_confounds for view in values}
        return replace(block, values=values, present=present)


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
