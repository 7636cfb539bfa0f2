"""Turn blocks into centred cells, and the reductions that a fit runs on those."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from mvdist.arrays import Array, Mask, dense
from mvdist.data.block import Block
from mvdist.features.filling import Fill
from mvdist.methods.factor_analysis.posterior import Cells, FactorSums, Loadings, RowFactors
from mvdist.records import storable

# The numbers that one array of a slice of rows may hold.
_SLICE_CELLS = 2**21


@storable("factor_centring")
@dataclass(frozen=True)
class Centring:
    """What each view's cells are expected to be without the factors.

    Attributes
    ----------
    regressions : for each view, its columns' means and their slopes on the confounds
    confounds : the name of the view of confounds, if there is one
    """

    regressions: Mapping[str, Fill]
    confounds: str | None = None

    def expected(self, view: str, block: Block) -> Array:
        """Return (rows, columns) or, without confounds, (columns,); NaN where a row lacks them."""
        regression = self.regressions[view]
        if not self.confounds:
            return regression.means
        shifts: Array = np.subtract(dense(block.values[self.confounds]), regression.centre)
        shifts[~block.present[self.confounds]] = np.nan
        return regression.means + shifts @ regression.slopes

    def present(self, view: str, block: Block) -> Mask:
        """Return which rows have the view and any confounds."""
        return block.present[view] & block.present[self.confounds or view]

    def centred(self, view: str, block: Block) -> Array:
        """Return a new array (rows, columns), with NaN in the missing cells."""
        return np.subtract(dense(block.values[view]), self.expected(view, block))

    def slices(self, block: Block, n_factors: int) -> Iterator[Block]:
        """Yield the rows in at least one slice, each few enough to hold dense."""
        width = sum(len(regression.means) for regression in self.regressions.values())
        yield from (
            block.slices(1 + _SLICE_CELLS // max(width, n_factors**2)) if len(block) else [block]
        )


@storable("factor_standardiser")
@dataclass(frozen=True)
class Standardiser:
    """Gives the centred columns that vary, each divided by its scale.

    `scales` has (columns,) for each view, with 0 for a column that is left out.
    """

    centring: Centring
    scales: Mapping[str, Array]

    def __call__(self, block: Block) -> list[Cells]:
        views = []
        for view, scales in self.scales.items():
            centred = self.centring.centred(view, block)
            if not scales.all():
                centred = centred[:, scales > 0]
            centred /= scales[scales > 0]
            views.append(Cells.of(centred, self.centring.present(view, block)))
        return views

    def in_measured_units(self, view: str, loadings: Loadings) -> Loadings:
        """Return the loadings for all of a view's centred columns. Those left out have zeros."""
        scales = self.scales[view]
        varies = scales > 0

        def widened(values: Array, power: int) -> Array:
            whole = np.zeros((len(scales), *values.shape[1:]))
            whole[varies] = (values.T * scales[varies] ** power).T
            return whole

        return Loadings(
            widened(loadings.mean, 1),
            loadings.axes,
            widened(loadings.variances, 2),
            widened(loadings.precisions, -2),
        )


@storable("sum_factors")
@dataclass(frozen=True)
class SumFactors:
    """A reduction that gives the `FactorSums` of the rows under a model.

    `n_gapped_columns` is how many columns are in views that may have missing cells.
    """

    standardiser: Standardiser
    model: tuple[Loadings, ...]
    n_gapped_columns: int

    @property
    def summary_bytes(self) -> int:
        n_cells = sum(view.mean.size + 2 * len(view.mean) for view in self.model)
        return 8 * (n_cells + self.n_gapped_columns * self._n_factors**2)

    @property
    def scratch_bytes(self) -> int:
        return 2 * self.summary_bytes + 6 * 8 * _SLICE_CELLS

    def summarise(self, block: Block) -> FactorSums:
        slices = map(self.standardiser, self.standardiser.centring.slices(block, self._n_factors))
        return reduce(add, (sums_under(self.model, views) for views in slices))

    def merge(self, first: FactorSums, second: FactorSums) -> FactorSums:
        return first + second

    @property
    def _n_factors(self) -> int:
        return self.model[0].mean.shape[1]


def sums_under(model: tuple[Loadings, ...], views: list[Cells]) -> FactorSums:
    """Return the sums of these rows, with their factors estimated by the model."""
    return FactorSums.of(views, RowFactors.of(model, views))
