"""Confounds as the last columns of every view, so that any summary of a view has them too."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mvdist.arrays import dense
from mvdist.data.block import Block
from mvdist.records import storable


@storable("confounds_appended")
@dataclass(frozen=True)
class AppendConfounds:
    """Moves the confounds into the other views. A row that lacks them is left with no view.

    With `keep_folds` the rows are first hashed, so that their measured values decide their folds.
    """

    confounds: str
    keep_folds: bool = True

    def __call__(self, block: Block) -> Block:
        block = block.with_digests() if self.keep_folds else block
        has_confounds = block.present[self.confounds]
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
