"""One view's Nyström features on the subspace route, which never forms them for any row.

A pass works on the kernel columns, and the landmarks' Cholesky factor converts between directions
or sums in those and in the features.
"""

from dataclasses import dataclass, replace

import numpy as np

from mvdist.arrays import Array, Matrix
from mvdist.features.kernels import KernelColumns
from mvdist.features.maps import Projection
from mvdist.features.nystroem import KernelMap, Nystroem
from mvdist.linalg.ascent import unit_columns
from mvdist.linalg.krylov import new_directions
from mvdist.linalg.landmark_factor import LandmarkFactor

# Float32 serves while its errors are below this share of the scores' spread. They are independent
# from row to row, so a correlation moves by the square of that.
_FLOAT32_ERROR = 1e-2


@dataclass(frozen=True)
class CentredColumns:
    """A row's kernel columns less their `means`, computed in the type of those."""

    kernel_map: KernelMap
    means: Array

    def __call__(self, rows: Matrix) -> Array:
        columns, dtype = self.kernel_map.columns, self.means.dtype
        scaled = self.kernel_map.scaling(rows).astype(dtype, copy=False)
        values = columns.kernel(scaled, columns.landmarks.astype(dtype, copy=False))
        values -= self.means
        return values

    @property
    def width(self) -> int:
        return len(self.means)


class FactoredKernel:
    """One view's kernel, with the factor of its landmarks' kernel matrix.

    Parameters
    ----------
    kernel_map : the view's scaling, kernel and landmarks
    rows : (rows, columns), some rows of the view on which to check float32

    Attributes
    ----------
    factor : the `LandmarkFactor`
    kernel_map : the given one, less the landmarks that add no feature
    exact_columns : the map from rows to their centred kernel columns, in float64
    """

    def __init__(self, kernel_map: KernelMap, rows: Matrix) -> None:
        self.factor = LandmarkFactor(kernel_map.gram())
        columns = kernel_map.columns
        kept = KernelColumns(columns.kernel, columns.landmarks[self.factor.kept])
        self.kernel_map = KernelMap(kernel_map.scaling, kept)
        self.exact_columns = CentredColumns(self.kernel_map, self.factor.column_means)
        with np.errstate(all="ignore"):
            self._float32_columns = replace(
                self.exact_columns, means=self.exact_columns.means.astype(np.float32)
            )
            self._errors = self._float32_columns(rows) - self.exact_columns(rows)
        self._checked_columns = self.exact_columns(rows)

    def first_basis(
        self, columns: KernelColumns, weights: Array, size: int, rng: np.random.Generator
    ) -> Array:
        """Return a basis for the scores that weights on fewer columns give, filled up at random."""
        start = self.factor.whiten(columns(self.kernel_map.columns.landmarks) @ weights)
        filling = self.factor.smooth_directions(size - start.shape[1], rng)
        return orthonormal(np.hstack([start, filling]))

    def columns_for(self, dual_weights: Array) -> CentredColumns:
        """Return the columns in the quickest type that is precise enough for these weights."""
        with np.errstate(all="ignore"):
            errors = np.linalg.norm(self._errors @ dual_weights, axis=0)
        sizes = np.linalg.norm(self._checked_columns @ dual_weights, axis=0)
        is_precise = (errors <= _FLOAT32_ERROR * sizes).all()
        return self._float32_columns if is_precise else self.exact_columns

    def along(self, basis: Array) -> Nystroem:
        """Return the map from rows to their features' coordinates in a basis (rank, count)."""
        projection = Projection(self.factor.column_means, self.factor.dual(basis))
        return Nystroem(self.kernel_map.scaling, self.kernel_map.columns, projection)


def orthonormal(directions: Array, basis: Array | None = None) -> Array:
    """Return an orthonormal basis for what these columns, of any lengths, add to a `basis`."""
    unit = unit_columns(directions.astype(np.float64))
    return new_directions(unit, np.empty(0) if basis is None else basis)
