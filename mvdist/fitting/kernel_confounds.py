"""Take confounds out of views before a kernel sees them.

A kernel finds any function of the confounds that two views share, so removing a linear effect is
not enough. Each view is regressed on a spline basis of the confounds twice. Here its columns are,
since a shift of the columns would bend every kernel feature. Afterwards its features are, fold by
fold, which removes what is left, such as a spread that differs between batches.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mvdist.arrays import Array, dense
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.features.maps import Chain, Confounding, FeatureMap, Projection
from mvdist.features.splines import SplineBasis
from mvdist.fitting.confound_jumps import with_steps
from mvdist.linalg.confounds import EXPLAINED, Regression
from mvdist.records import storable


@storable("column_adjustment")
@dataclass(frozen=True)
class ColumnAdjustment:
    """Changes a block: the confounds become their basis, and the views lose that basis's part.

    Attributes
    ----------
    confounds : str
        The view that holds the confounds.
    basis : SplineBasis
    parts : dict of Projection
        By view, from the basis to its part in the columns. A wide sparse view has none, because
        it would become dense.
    levels : dict of arrays of shape (columns,)
        By view, the mean of each column that is all confound, and NaN for the others.
    """

    confounds: str
    basis: SplineBasis
    parts: dict[str, Projection]
    levels: dict[str, Array]

    @classmethod
    def fit(cls, sample: Block, confounds: str, skipped: Sequence[str] = ()) -> "ColumnAdjustment":
        """Regress each dense view but the `skipped` on the basis. All rows have the confounds."""
        basis = with_steps(SplineBasis.fit(sample.values[confounds]), sample, confounds)
        terms, parts, levels = basis(sample.values[confounds]), {}, {}
        for view, values in sample.values.items():
            if view in (confounds, *skipped) or sparse.issparse(values):
                continue
            rows, given = values[sample.present[view]], terms[sample.present[view]]
            mean, terms_mean = rows.mean(axis=0, dtype=np.float64), given.mean(axis=0)
            rows, given = rows - mean, (given - terms_mean) * (np.ptp(given, axis=0) > 0)
            slopes, left = _best_regression(given, rows, basis.nested_widths)
            parts[view] = Projection(terms_mean, slopes)
            levels[view] = np.where(left > EXPLAINED * np.square(rows).sum(axis=0), np.nan, mean)
        return cls(confounds, basis, parts, levels)

    def __call__(self, block: Block) -> Block:
        # Rows keep the folds that their measured values give them.
        block, has_confounds = block.with_digests(), block.present[self.confounds]
        terms = self.basis(np.where(has_confounds[:, None], dense(block.values[self.confounds]), 0))
        values = block.values | {self.confounds: terms}
        for view, part in self.parts.items():
            # Only rounding is left of a column that is all confound, which scaling would blow up.
            residuals, levels = dense(values[view]) - part(terms), self.levels[view]
            values[view] = np.where(np.isnan(levels), residuals, levels)
        return replace(block, values=values)

    def specs(self, views: Mapping[str, ViewSpec]) -> dict[str, ViewSpec]:
        """Return the views of a changed block, given those of the block."""
        widths = {view: views[view].width for view in self.parts}
        widths[self.confounds] = self.basis.width
        return {**views, **{view: ViewSpec(width, "float64") for view, width in widths.items()}}

    def confounding(self, in_scores: Mapping[str, FeatureMap]) -> Confounding:
        """Return both steps for new rows, given each view's map from the basis to its scores."""

        def after_basis(maps: Mapping[str, FeatureMap]) -> dict[str, FeatureMap]:
            return {view: Chain((self.basis, part)) for view, part in maps.items()}

        return Confounding(self.confounds, after_basis(in_scores), after_basis(self.parts))


def _best_regression(terms: Array, rows: Array, widths: Sequence[int]) -> tuple[Array, Array]:
    """Regress centred rows on leading terms, and return the slopes and residual sums of squares.

    Each column takes the one of the `widths` that generalised cross-validation prefers. Needless
    terms would make the size of the residuals depend on the confounds, in all the views alike.
    """
    slopes = np.zeros((terms.shape[1], rows.shape[1]))
    left, lowest = np.square(rows).sum(axis=0), np.inf
    for width in sorted(set(widths)):
        used = terms[:, :width]
        found, rank = Regression.of(used.T @ used, used.T @ rows)
        squares = np.square(rows - used @ found).sum(axis=0)
        errors = squares / max(len(rows) - 1 - rank, 1) ** 2
        better = errors < lowest
        slopes[:width, better], left[better] = found[:, better], squares[better]
        lowest = np.minimum(lowest, errors)
    return slopes, left
