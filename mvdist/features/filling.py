"""The step that fills a view's missing cells."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from mvdist.arrays import Array, Matrix, reciprocal
from mvdist.data.rows import column_totals
from mvdist.records import storable


@storable("fill")
@dataclass(frozen=True)
class Fill:
    """Gives a missing cell its column's mean, or its column's mean at the row's confounds.

    No other view has a say, so filling cannot make views agree. Nor can the confounds: a filled
    cell is exactly what regressing them out takes away again. A plain mean would leave the opposite
    of its batch's effect there, in every view that misses cells in that row.

    Attributes
    ----------
    means : (columns,), where the confounds are `centre`
    centre : (confounds,), which may be none
    slopes : (confounds, columns)
    """

    means: Array
    centre: Array
    slopes: Array

    name: ClassVar[str] = "fill"

    @classmethod
    def with_means(cls, means: Array) -> "Fill":
        return cls(means, np.zeros(0), np.zeros((0, len(means))))

    def __call__(self, rows: Matrix, confounds: Matrix | None = None) -> Matrix:
        """Return the rows (rows, columns) without NaN. Sparse rows stay sparse."""
        is_sparse = sparse.issparse(rows)
        is_missing = np.isnan(rows.data if is_sparse else rows)
        if not is_missing.any():
            return rows
        if is_sparse:
            places = np.flatnonzero(is_missing)
            at_rows = np.searchsorted(rows.indptr, places, "right") - 1
            at_columns = rows.indices[places]
        else:
            at_rows, at_columns = is_missing.nonzero()
        expected = self.means[at_columns]
        if confounds is not None:
            for shifts, slopes in zip((confounds - self.centre).T, self.slopes, strict=True):
                expected += shifts[at_rows] * slopes[at_columns]
        filled = rows.copy()
        (filled.data if is_sparse else filled)[is_missing] = expected
        return filled


def mean_filled(rows: Matrix) -> Matrix:
    """Return a sample of rows with its own column means in any missing cells."""
    if not np.isnan(rows.data if sparse.issparse(rows) else rows).any():
        return rows
    sums, counts = column_totals(rows)
    return Fill.with_means(sums * reciprocal(counts))(rows)
