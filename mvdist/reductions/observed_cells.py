"""Regress each column of a view on the confounds, over the rows in which it is not missing."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mvdist.arrays import Array, dense, reciprocal
from mvdist.data.block import Block
from mvdist.features.filling import Fill
from mvdist.linalg.confounds import EXPLAINED, Regression
from mvdist.records import storable

# With D a row's design, which is 1 and then its centred confounds, and x its cell in a column: the
# sums of D D' (columns, 1 + confounds, 1 + confounds) and of x D (columns, 1 + confounds).
Products = tuple[Array, Array]


@storable("observed_products")
@dataclass(frozen=True)
class ObservedProducts:
    """Gives the `Products` of each column of `view`, over the rows that have that cell.

    `centre` (confounds,) lies near the mean of the view `confounds`, and is empty without one.
    """

    view: str
    width: int
    confounds: str | None
    centre: Array

    @property
    def summary_bytes(self) -> int:
        return 8 * self.width * (2 + len(self.centre)) ** 2

    @property
    def scratch_bytes(self) -> int:
        return self.summary_bytes

    def summarise(self, block: Block) -> Products:
        rows = block.take(block.present[self.view] & block.present[self.confounds or self.view])
        design, values = np.ones((len(rows), 1)), rows.values[self.view].astype(np.float64)
        if self.confounds:
            design = np.hstack([design, dense(rows.values[self.confounds]) - self.centre])
        cells = values.data if sparse.issparse(values) else values
        missing = sparse.csr_array(values != values, dtype=np.float64)
        cells[np.isnan(cells)] = 0
        # All the rows less the missing ones, so that the work follows the number of missing cells.
        lost = np.stack([missing.T @ (design * column[:, None]) for column in design.T], axis=1)
        return design.T @ design - lost, values.T @ design

    def merge(self, first: Products, second: Products) -> Products:
        return first[0] + second[0], first[1] + second[1]

    def fill(self, products: Products) -> Fill:
        """Return the regressions as a `Fill`. A column that has no cell is filled with 0."""
        squares, with_cells = products
        weights = reciprocal(squares[:, 0, 0])
        centres, means = squares[:, 0, 1:] * weights[:, None], with_cells[:, 0] * weights
        slopes = np.zeros((len(self.centre), self.width))
        if self.confounds:
            within = squares[:, 1:, 1:] - squares[:, 1:, :1] * centres[:, None, :]
            between = with_cells[:, 1:] - centres * with_cells[:, :1]
            # A confound that is constant in a column's rows leaves only rounding there.
            sizes = np.einsum("cii->ci", squares)[:, 1:].max(axis=0)
            varies = np.einsum("cii->ci", within) > EXPLAINED * sizes
            within *= varies[:, :, None] & varies[:, None, :]
            # Columns that miss the same rows, or none, share one solve.
            kinds, kind_of_column = np.unique(within, axis=0, return_inverse=True)
            for kind, covariance in enumerate(kinds):
                columns = np.flatnonzero(kind_of_column.ravel() == kind)
                slopes[:, columns] = Regression.of(covariance, between[columns].T).slopes
        return Fill(means - np.sum(centres.T * slopes, axis=0), self.centre, slopes)
