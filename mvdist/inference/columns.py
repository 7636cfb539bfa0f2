"""Linear algebra on the columns of arrays (rows, columns) that are held in memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, reciprocal
from mvdist.linalg.confounds import EXPLAINED
from mvdist.linalg.decompositions import eigh, svd
from mvdist.linalg.scaling import Scale, column_factors
from mvdist.linalg.whitening import RANK_TOLERANCE, spectrum

# Of a column of unit length. Confounds that were once float32 are collinear up to about 1e-7.
_NEGLIGIBLE = 1e-6


def squared_lengths(columns: Array) -> Array:
    return np.einsum("np,np->p", columns, columns)


def unit_length(columns: Array) -> Array:
    """Return the columns divided by their lengths. One that is zero stays so."""
    return columns * reciprocal(np.sqrt(squared_lengths(columns)))


def centred(columns: NDArray[Any]) -> Array:
    """Return them in float64, less their means. One that varies only by rounding becomes zero."""
    result = np.subtract(columns, columns[0], dtype=np.float64)
    result -= result.mean(axis=0)
    rounding = len(columns) * (4 * np.spacing(columns[0].astype(np.float64))) ** 2
    result[:, squared_lengths(result) <= rounding] = 0
    return result


def orthonormal(columns: Array) -> Array:
    """Return a basis of the span of columns that are at most about 1 long."""
    if not columns.size:
        return columns[:, :0]
    basis, lengths, _ = svd(columns)
    return basis[:, lengths > _NEGLIGIBLE]


def confound_basis(confounds: NDArray[Any]) -> Array:
    """Return an orthonormal basis of the constant and the confounds."""
    constant = np.full((len(confounds), 1), len(confounds) ** -0.5)
    return np.hstack([constant, orthonormal(unit_length(centred(confounds)))])


def without_rounding(residuals: Array, columns: Array) -> Array:
    """Return the residuals, with zeros for the columns that were explained up to rounding."""
    return residuals * (squared_lengths(residuals) > EXPLAINED * squared_lengths(columns))


def regressed_out(columns: Array, basis: Array) -> Array:
    """Return the columns' residuals on an orthonormal basis."""
    return without_rounding(columns - basis @ (basis.T @ columns), columns)


def scale_factors(columns: Array, scale: Scale) -> Array:
    """Return what an estimator's `scale` multiplies each centred column by."""
    return column_factors(np.sqrt(squared_lengths(columns) / (len(columns) - 1)), scale)


def principal_coordinates(columns: Array, scale: Scale) -> Array:
    """Return orthogonal columns, longest first, that give the products between the scaled rows."""
    factors = scale_factors(columns, scale)
    if columns.shape[1] <= len(columns):
        return columns @ spectrum(columns.T @ columns, factors).axes
    scaled = columns * factors
    squares, vectors = eigh(scaled @ scaled.T)
    kept = np.flatnonzero(squares > RANK_TOLERANCE * squares[-1])[::-1]
    return vectors[:, kept] * np.sqrt(squares[kept])


def correlations_between(first: Array, second: Array) -> Array:
    """Return the correlations of two sets of centred columns; 0 for one that is constant."""
    return reciprocal(np.sqrt(squared_lengths(first)))[:, None] * (first.T @ unit_length(second))
