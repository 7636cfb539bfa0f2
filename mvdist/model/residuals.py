"""Confounds for any method: regress them out of the rows, and fit the method to what is left."""

from dataclasses import dataclass, replace

import numpy as np

from mvdist.arrays import Array, dense
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.features.maps import Confounding, Projection
from mvdist.linalg.confounds import ColumnRegression
from mvdist.reductions.combined import Together
from mvdist.reductions.cross_moments import beside_confounds


def regress_out_confounds(passes: PassRunner) -> tuple[PassRunner, Confounding]:
    """Regress each view on the confounds, in one pass over the rows that have both.

    Returns
    -------
    residuals : PassRunner
        Reads the views less the confounds' part, with their means kept, and without the view of
        confounds. A row that lacks the confounds has no view.
    confounding : Confounding
        The part that was taken from the columns, which new rows must lose too.
    """
    name = passes.confounds
    assert name is not None
    moments = {view: beside_confounds(passes.all_widths, view, name) for view in passes.views}
    maps, constants = {}, {}
    for view, found in passes.run(Together(moments), "Confounds").items():
        if found.n_rows < 2:
            raise InputError(f"fewer than 2 rows have both view {view!r} and the confounds")
        slopes, deviations = ColumnRegression.on_last_view(found, 0)
        maps[view] = Projection(found.means[1], slopes)
        constants[view] = np.where(deviations > 0, np.nan, found.means[0])
    confounding = Confounding(name, {}, column_maps=maps)
    views = {
        view: replace(spec, dtype="float64", sparse=False) for view, spec in passes.views.items()
    }
    return passes.uncached().changed(_Residuals(confounding, constants), views), confounding


@dataclass(frozen=True)
class _Residuals:
    """`constants` has the mean of each column that is all confound, and NaN for the others."""

    confounding: Confounding
    constants: dict[str, Array]

    def __call__(self, block: Block) -> Block:
        # Rows keep the folds that their measured values give them.
        block, name = block.with_digests(), self.confounding.confounds
        has_confounds = block.present[name]
        confounds = np.where(has_confounds[:, None], dense(block.values[name]), 0)
        values, present = {}, {}
        for view, part in self.confounding.column_maps.items():
            values[view] = dense(block.values[view]) - part(confounds)
            # Only rounding is left of these, which a method that standardises would blow up.
            explained = ~np.isnan(self.constants[view])
            values[view][:, explained] = self.constants[view][explained]
            present[view] = block.present[view] & has_confounds
        return replace(block, values=values, present=present)
