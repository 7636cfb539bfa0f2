"""The principal axes of one view, without the directions in which it does not vary."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from mvdist.arrays import Array, Positions, reciprocal
from mvdist.linalg.criteria import top_singular_triplets
from mvdist.linalg.decompositions import eigh, svd

# Relative to the largest eigenvalue. Rounding leaves a null direction near 1e-16, or near 1e-15
# if the rows were once float32.
RANK_TOLERANCE = 1e-13
_SIMILAR_VARIANCES = 1e3
# With fewer rows for each column than this, it is quicker to find the axes within the rows' span.
_FEW_ROWS_PER_COLUMN = 0.75


@dataclass(frozen=True)
class Spectrum:
    """Rows times `axes` (width, rank) are uncorrelated, with these `variances`, largest first."""

    axes: Array
    variances: Array

    @property
    def rank(self) -> int:
        return len(self.variances)


def spectrum(covariance: Array, factors: Array, n_rows: float = np.inf) -> Spectrum:
    """Return the principal axes of a view whose columns are first multiplied by `factors`.

    The axes include the factors, so they apply to unscaled rows. Null directions are left out.
    `n_rows`, the number of rows behind the covariance, only decides how the axes are found.
    """
    deviations = np.sqrt(np.diag(covariance)) * factors
    varying = np.flatnonzero(deviations)
    if not len(varying):
        return Spectrum(np.zeros((len(factors), 0)), np.zeros(0))
    deviations, kept_factors = deviations[varying], factors[varying]
    scaled = covariance[np.ix_(varying, varying)] * np.outer(kept_factors, kept_factors)
    is_low_rank = n_rows < _FEW_ROWS_PER_COLUMN * len(varying)
    eigenpairs = _low_rank_eigenpairs if is_low_rank else positive_eigenpairs
    if (deviations.max() / deviations.min()) ** 2 <= _SIMILAR_VARIANCES:
        variances, vectors = eigenpairs(scaled)
    else:
        # One huge column would drown the small eigenvalues in rounding. The rank is judged on
        # the correlations instead, and a square root of the covariance is decomposed.
        shares, vectors = eigenpairs(scaled / np.outer(deviations, deviations))
        order = np.argsort(-deviations, kind="stable")
        root = deviations[:, None] * vectors * np.sqrt(shares)
        vectors[order], singular_values, _ = svd(root[order])
        variances = singular_values**2
    axes = np.zeros((len(factors), len(variances)))
    axes[varying] = kept_factors[:, None] * vectors
    return Spectrum(axes, variances)


def triangular_whitener(
    covariance: Array, factors: Array, retained: float, shrinkage: float
) -> Array | None:
    """Return W with W'(retained S + shrinkage I)W = I, by a Cholesky factorisation.

    S is the covariance of the columns times `factors`. The result includes the factors, so it
    applies to unscaled rows. It is None unless S surely has full rank, because only `spectrum` can
    leave out null directions.
    """
    scaled, diagonal = covariance * np.outer(factors, factors), np.diag_indices(len(factors))
    variances = scaled[diagonal]
    try:
        scaled[diagonal] = variances - RANK_TOLERANCE * variances.sum()
        linalg.cholesky(scaled.T, check_finite=False)
    except linalg.LinAlgError:
        return None
    scaled *= retained
    scaled[diagonal] = retained * variances + shrinkage
    upper = linalg.cholesky(scaled.T, overwrite_a=True, check_finite=False)
    return factors[:, None] * linalg.lapack.dtrtri(upper, overwrite_c=True)[0]


def positive_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """Return a semi-definite matrix's nonzero eigenvalues, largest first, and their vectors."""
    values, vectors = eigh(matrix)
    kept = np.flatnonzero(values > RANK_TOLERANCE * values[-1])[::-1]
    return values[kept], vectors[:, kept]


def pivoted_cholesky(covariance: Array) -> tuple[Array, Positions]:
    """Return U (rank, width) and an order of the columns, in which U'U is the covariance.

    U is upper triangular. The rank is judged on the correlations, so it does not depend on the
    columns' units. The covariance must be semi-definite.
    """
    deviations = np.sqrt(np.diag(covariance).clip(min=0))
    correlations = covariance * np.outer(reciprocal(deviations), reciprocal(deviations))
    upper, pivots, rank, _ = linalg.lapack.dpstrf(correlations.T, RANK_TOLERANCE, overwrite_a=True)
    order = pivots.astype(np.intp) - 1
    return np.triu(upper[:rank]) * deviations[order], order


def square_root(covariance: Array) -> Array:
    """Return R (rank, width) such that R'R is this semi-definite covariance."""
    upper, order = pivoted_cholesky(covariance)
    return upper[:, np.argsort(order)]


def _low_rank_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """Return `positive_eigenpairs` from a square root, whose size is that of the rank."""
    root = square_root(matrix)
    _, singular_values, vectors = top_singular_triplets(root, len(root))
    values = singular_values**2
    kept = values > RANK_TOLERANCE * values[0]
    return values[kept], vectors[:, kept]
