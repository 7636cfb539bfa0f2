"""Empty cells that are read as their column's mean."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Matrix
from mvdist.data.base import ViewSpec


@dataclass(frozen=True)
class Gaps:
    """How to fill a view's NaN cells. They are filled on reading, so that a model can say how.

    Attributes
    ----------
    stored : the columns as the data have them
    means : one for each of those. A column whose mean is NaN is left out.
    fills : False if a model's own step is to fill the cells, and only the columns are picked
    """

    stored: ViewSpec
    means: NDArray[np.float64]
    fills: bool = True

    @property
    def kept(self) -> NDArray[np.intp]:
        return np.flatnonzero(~np.isnan(self.means))

    @property
    def spec(self) -> ViewSpec:
        """The columns that are read. Unnamed ones keep their numbers if some are left out."""
        if len(self.kept) == self.stored.width:
            return self.stored
        names = self.stored.column_names
        columns = tuple(names[column] for column in self.kept)
        return ViewSpec(len(columns), self.stored.dtype, columns, self.stored.sparse)

    def filled(self, values: Matrix) -> Matrix:
        """The kept columns of some rows of the data, without NaN."""
        kept = self.kept
        if len(kept) < self.stored.width:
            values = values[:, kept]
        means = self.means[kept]
        if values.dtype.kind != "f" or not self.fills:
            return values
        if not sparse.issparse(values):
            return np.where(np.isnan(values), means.astype(values.dtype), values)
        values = values.copy()
        empty = np.isnan(values.data)
        values.data[empty] = means[values.indices[empty]]
        return values

    def as_fitted(self, view: str, fitted: ViewSpec, means: NDArray[np.float64]) -> "Gaps":
        """Return the same with a model's means, which are in the order of its `fitted` columns.

        A column that is empty in these rows is read after all if the model has it.
        """
        wanted = {name.strip().casefold() for name in fitted.column_names}
        names = self.stored.column_names
        by_position = fitted.width == self.stored.width and not (
            fitted.columns and self.stored.columns
        )
        known = np.array([by_position or name.strip().casefold() in wanted for name in names])
        reading = replace(self, means=np.where(known, 0.0, self.means))
        order = fitted.order_of(reading.spec, view)
        reading.means[reading.kept if order is None else reading.kept[order]] = means
        return reading
