"""The principal axes of one view, without the directions in which it does not vary."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from mvdist.arrays import Array
from mvdist.linalg.decompositions import eigh, svd

# Relative to the largest eigenvalue. Rounding leaves a null direction near 1e-16, or near 1e-15
# if the rows were once float32.
RANK_TOLERANCE = 1e-13
_SIMILAR_VARIANCES = 1e3


@dataclass(frozen=True)
class Spectrum:
    """Rows times `axes` (width, rank) are uncorrelated, with these `variances`, largest first."""

    axes: Array
    variances: Array

    @property
    def rank(self) -> int:
        return len(self.variances)


def spectrum(covariance: Array, factors: Array) -> Spectrum:
    """Return the principal axes of a view whose columns are first multiplied by `factors`.

    The axes include the factors, so they apply to unscaled rows. Null directions are left out.
    """
    deviations = np.sqrt(np.diag(covariance)) * factors
    varying = np.flatnonzero(deviations)
    if not len(varying):
        return Spectrum(np.zeros((len(factors), 0)), np.zeros(0))
    deviations, kept_factors = deviations[varying], factors[varying]
    scaled = covariance[np.ix_(varying, varying)] * np.outer(kept_factors, kept_factors)
    if (deviations.max() / deviations.min()) ** 2 <= _SIMILAR_VARIANCES:
        variances, vectors = positive_eigenpairs(scaled)
    else:
        # One huge column would drown the small eigenvalues in rounding. The rank is judged on
        # the correlations instead, and a square root of the covariance is decomposed.
        shares, vectors = positive_eigenpairs(scaled / np.outer(deviations, deviations))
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
