"""Whiten kernel columns, and precondition their covariance, from the landmarks' kernel alone."""

import numpy as np
from scipy import linalg

from mvdist.arrays import Array
from mvdist.linalg.ascent import unit_columns
from mvdist.linalg.whitening import RANK_TOLERANCE

# A preconditioner serves any ridge within this factor of the one that it was made for.
_RIDGE_REACH = 30


class LandmarkFactor:
    """The Cholesky factor T of the landmarks' kernel matrix. A row's features are T⁻¹ k(L, x).

    It holds one square matrix in float64 and one in float32, and makes no copy of either.

    Parameters
    ----------
    gram : array of shape (landmarks, landmarks)
        The kernel between the landmarks, positive semi-definite. It is overwritten.

    Attributes
    ----------
    kept : array of shape (rank,)
        The positions of the landmarks L, in the factor's order. The others add no feature.
    column_means : array of shape (rank,)
        The mean of k(L, x) over all the landmarks.
    """

    def __init__(self, gram: Array) -> None:
        means, tolerance = gram.mean(axis=0), RANK_TOLERANCE * np.trace(gram)
        factor, order, rank, _ = linalg.lapack.dpstrf(gram.T, tolerance, lower=1, overwrite_a=1)
        self.kept = order[:rank] - 1
        self.column_means = means[self.kept]
        # The rows of the factor are the landmarks' own features.
        self._lower = np.asfortranarray(factor[:rank, :rank])
        self._other_rows = (factor[rank:, :rank] / factor[0, 0]).astype(np.float32)
        self._ridge, self._preconditioner = np.nan, np.empty(0)

    @property
    def rank(self) -> int:
        return len(self.kept)

    def whiten(self, sums: Array) -> Array:
        """Turn sums of kernel columns (rank, ...) into the same sums of features."""
        return linalg.solve_triangular(self._lower, sums, lower=True, check_finite=False)

    def dual(self, weights: Array) -> Array:
        """Turn weights on the features (rank, count) into weights on the kernel columns."""
        return linalg.solve_triangular(
            self._lower, weights, lower=True, trans="T", check_finite=False
        )

    def smooth_directions(self, count: int, rng: np.random.Generator) -> Array:
        """Return random mixtures (rank, count) of the landmarks' features."""
        mixtures = rng.standard_normal((self.rank, count))
        return linalg.blas.dtrmm(1.0, self._lower, mixtures, lower=1, trans_a=1)

    def precondition(self, residuals: Array, ridge: float) -> Array:
        """Return about (S + ridge I)⁻¹ times `residuals`, up to a factor.

        As in Falkon, the covariance of the landmarks' features stands in for that of all rows, S.
        """
        if not 1 / _RIDGE_REACH <= ridge / self._ridge <= _RIDGE_REACH:
            self._preconditioner = np.empty(0)
            self._ridge, self._preconditioner = ridge, self._factor_covariance(ridge)
        unit = unit_columns(residuals).astype(np.float32)
        return linalg.cho_solve((self._preconditioner, True), unit, check_finite=False)

    def _factor_covariance(self, ridge: float) -> Array:
        # In units of the largest feature, so that float32 holds it whatever the kernel's size.
        unit, n_landmarks = self._lower[0, 0], self.rank + len(self._other_rows)
        scatter = np.empty_like(self._lower, np.float32)
        np.divide(self._lower, unit, out=scatter, casting="same_kind")
        scatter = linalg.lapack.slauum(scatter, lower=1, overwrite_c=1)[0]
        if len(self._other_rows):
            scatter = linalg.blas.ssyrk(1, self._other_rows.T, 1, scatter, lower=1, overwrite_c=1)
        # More than rounding can take from an eigenvalue, so that the factorisation cannot fail.
        margin = (n_landmarks + 16) * np.finfo(np.float32).eps * np.diag(scatter)
        mean = self.whiten(self.column_means) / unit
        scatter = linalg.blas.ssyr(-n_landmarks, mean, lower=1, a=scatter, overwrite_a=1)
        scatter[np.diag_indices(self.rank)] += margin + min(n_landmarks * ridge / unit**2, 1e30)
        return linalg.cholesky(scatter, lower=True, overwrite_a=True, check_finite=False)
