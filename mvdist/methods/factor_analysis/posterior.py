"""The factors of rows, given their observed cells, and the sums from which loadings are updated.

A row has factors z ~ N(0, I), and its cell in column j is N(w_j'z, 1/τ_j).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mvdist.arrays import Array, Mask, Positions
from mvdist.records import storable


@storable("factor_loadings")
@dataclass(frozen=True)
class Loadings:
    """The posterior of one view's loadings, and its noise.

    Column j's loadings have the covariance `axes @ diag(variances[j]) @ axes.T`. Shared axes are
    exact without missing cells, and spare a wide view a matrix for each column.

    Attributes
    ----------
    mean : (columns, factors)
    axes : (factors, directions)
    variances : (columns, directions)
    precisions : (columns,), τ
    """

    mean: Array
    axes: Array
    variances: Array
    precisions: Array

    def times(self, matrix: Array) -> "Loadings":
        """Return the posterior of the loadings times a matrix (factors, new factors)."""
        return replace(self, mean=self.mean @ matrix, axes=matrix.T @ self.axes)

    def second_moment(self, weights: Array | float = 1.0) -> Array:
        """Return the sum over columns of E[w w'] (factors, factors), with a weight for each."""
        weights = np.broadcast_to(weights, len(self.mean))
        spread = (self.axes * (weights @ self.variances)) @ self.axes.T
        return (self.mean.T * weights) @ self.mean + spread

    def information(self, columns: Array) -> Array:
        """Return the sums of τ E[w w'] (sets, factors, factors) over some sets of columns.

        `columns` (sets, columns) is 1 for a member and 0 otherwise.
        """
        weights = columns * self.precisions
        # The means and the axes each add their outer product, so one matrix product sums them all.
        vectors = np.vstack([self.mean, self.axes.T])
        sums = np.hstack([weights, weights @ self.variances]) @ _outer(vectors)
        return sums.reshape(len(columns), len(self.axes), len(self.axes))


@dataclass(frozen=True)
class Cells:
    """Centred rows of one view.

    Attributes
    ----------
    values : (rows, columns), with 0 wherever nothing was observed
    present : (rows,), which rows have the view
    gap_rows : the positions of the rows that have it, but not all of its cells
    missing : (gap rows, columns), 1 for their missing cells and 0 for the others
    """

    values: Array
    present: Mask
    gap_rows: Positions
    missing: Array

    @classmethod
    def of(cls, centred: Array, present: Mask) -> "Cells":
        """Take over rows (rows, columns) with NaN in their missing cells, and overwrite those."""
        centred[~present] = 0
        gap_rows = np.flatnonzero(np.isnan(centred.sum(axis=1)))
        is_missing = np.isnan(centred[gap_rows])
        centred[gap_rows] = np.where(is_missing, 0, centred[gap_rows])
        return cls(centred, present, gap_rows, is_missing.astype(np.float64))

    @cached_property
    def counts(self) -> Array:
        """How many cells each column has."""
        return self.present.sum() - self.missing.sum(axis=0)

    @cached_property
    def squares(self) -> Array:
        """Each column's sum of squares."""
        return np.einsum("ij,ij->j", self.values, self.values)


@dataclass(frozen=True)
class RowFactors:
    """The posterior of some rows' factors. Rows with the same cells are of one kind.

    Attributes
    ----------
    mean : (rows, factors)
    covariances : (kinds, factors, factors)
    kinds : (rows,), each row's position among those
    """

    mean: Array
    covariances: Array
    kinds: Positions

    @classmethod
    def of(cls, loadings: Sequence[Loadings], views: Sequence[Cells]) -> "RowFactors":
        """Return the posterior given these views. A row without any has the prior."""
        # Each row with a gap is a kind of its own, and the others go by the views that they have.
        kinds = np.zeros(len(views[0].values), np.intp)
        for cells in views:
            kinds = np.unique(2 * kinds + cells.present, return_inverse=True)[1]
        for cells in views:
            kinds[cells.gap_rows] = -1 - cells.gap_rows
        _, examples, kinds = np.unique(kinds, return_index=True, return_inverse=True)

        n_factors = loadings[0].mean.shape[1]
        of_views = np.array([view.second_moment(view.precisions) for view in loadings])
        has_view = np.column_stack([cells.present[examples] for cells in views])
        precisions = np.tensordot(has_view, of_views, 1)
        precisions += np.eye(n_factors)
        evidence = np.zeros((len(kinds), n_factors))
        for view, cells in zip(loadings, views, strict=True):
            evidence += cells.values @ (view.mean * view.precisions[:, None])
            if len(cells.gap_rows):
                precisions[kinds[cells.gap_rows]] -= view.information(cells.missing)
        covariances = np.asarray(np.linalg.inv(precisions), np.float64)
        return cls(_each_times(covariances, kinds, evidence), covariances, kinds)

    def second_moment(self, rows: Mask) -> Array:
        """Return the sum of E[z z'] (factors, factors) over these rows."""
        counts = np.bincount(self.kinds[rows], minlength=len(self.covariances))
        mean = self.mean[rows]
        return mean.T @ mean + np.tensordot(counts, self.covariances, 1)


@storable("factor_view_sums")
@dataclass(frozen=True)
class ViewSums:
    """For each column of a view, sums over the rows that have its cell x.

    Attributes
    ----------
    counts : (columns,), of 1
    squares : (columns,), of x²
    products : (columns, factors), of x E[z]
    moments : (columns, factors, factors), of E[z z']; or one for all, if no cell is missing
    """

    counts: Array
    squares: Array
    products: Array
    moments: Array

    @classmethod
    def of(cls, cells: Cells, factors: RowFactors) -> "ViewSums":
        moments = factors.second_moment(cells.present)[None]
        if len(gap_rows := cells.gap_rows):
            of_rows = _outer(factors.mean[gap_rows])
            of_rows += factors.covariances[factors.kinds[gap_rows]].reshape(of_rows.shape)
            lost = (cells.missing.T @ of_rows).reshape(len(cells.counts), *moments.shape[1:])
            moments = np.subtract(moments, lost, out=lost)
        return cls(cells.counts, cells.squares, cells.values.T @ factors.mean, moments)

    def __add__(self, other: "ViewSums") -> "ViewSums":
        return ViewSums(*(getattr(self, name) + getattr(other, name) for name in vars(self)))


@storable("factor_sums")
@dataclass(frozen=True)
class FactorSums:
    """All that an update of the model needs to know of some rows. `+` joins two sets of rows.

    Attributes
    ----------
    views : the sums of each view
    n_rows : how many rows have a view
    moment : (factors, factors), their sum of E[z z']
    log_determinants : their sum of log |Cov(z)|
    """

    views: tuple[ViewSums, ...]
    n_rows: int
    moment: Array
    log_determinants: float

    @classmethod
    def of(cls, views: Sequence[Cells], factors: RowFactors) -> "FactorSums":
        used = np.any([cells.present for cells in views], axis=0)
        return cls(
            tuple(ViewSums.of(cells, factors) for cells in views),
            int(used.sum()),
            factors.second_moment(used),
            float(np.linalg.slogdet(factors.covariances)[1][factors.kinds[used]].sum()),
        )

    def __add__(self, other: "FactorSums") -> "FactorSums":
        return FactorSums(
            tuple(first + second for first, second in zip(self.views, other.views, strict=True)),
            self.n_rows + other.n_rows,
            self.moment + other.moment,
            self.log_determinants + other.log_determinants,
        )


def _outer(rows: Array) -> Array:
    """Return each row's product with itself, flattened: (rows, columns * columns)."""
    return np.einsum("ik,il->ikl", rows, rows).reshape(len(rows), rows.shape[1] ** 2)


def _each_times(matrices: Array, kinds: Positions, rows: Array) -> Array:
    """Return each row times the symmetric matrix of its kind, without a matrix for every row."""
    counts = np.bincount(kinds, minlength=len(matrices))
    result, alone = np.empty_like(rows), counts[kinds] == 1
    result[alone] = (matrices[kinds[alone]] @ rows[alone, :, None])[:, :, 0]
    for kind in np.flatnonzero(counts > 1):
        result[kinds == kind] = rows[kinds == kind] @ matrices[kind]
    return result
