"""Bases that grow by products with a matrix, for when only a few directions are wanted."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from mvdist.arrays import Array
from mvdist.linalg.decompositions import svd

# What is left of a direction below this share of the block's size is rounding.
_ROUNDING = 1e-10
_MOST_RESTARTS = 30


def new_directions(block: Array, basis: Array) -> Array:
    """Return an orthonormal basis of what the block's columns add to the orthonormal `basis`."""
    size = np.linalg.norm(block)
    # Once leaves rounding errors along the basis that can outweigh what is new.
    for _ in range(2 if basis.size else 0):
        block = block - basis @ (basis.T @ block)
    orthonormal, upper = linalg.qr(block, mode="economic", check_finite=False)
    rotation, values, _ = svd(upper)
    return orthonormal @ rotation[:, values > _ROUNDING * size]


def top_by_lanczos(lower: Array, count: int) -> tuple[Array, Array] | None:
    """Return a symmetric matrix's largest eigenvalues, falling, and their vectors as columns.

    Only the `lower` triangle is read. The result is None unless it is proved that no eigenvalue was
    missed, which Lanczos's method can do with ties.
    """
    upper, start = np.asfortranarray(lower.T), np.random.default_rng(0).normal(size=len(lower))
    times = LinearOperator(
        upper.shape, lambda vector: linalg.blas.dsymv(1, upper, vector), dtype=float
    )
    try:
        values, vectors = eigsh(times, count, which="LA", v0=start, maxiter=_MOST_RESTARTS)
        if not values[0] > 0:
            return None
        # This is positive definite only if nothing that is left is above the last one found.
        remainder = (vectors * values) @ vectors.T - lower
        remainder[np.diag_indices_from(remainder)] += values[0] + _ROUNDING * values[-1]
        linalg.cholesky(remainder.T, overwrite_a=True, check_finite=False)
    except (ArpackError, linalg.LinAlgError):
        return None
    return values[::-1], vectors[:, ::-1]
