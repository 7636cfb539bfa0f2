"""Orthonormal bases that grow a block of directions at a time."""

import numpy as np
from scipy import linalg

from mvdist.solvers.covariance import Array

# What is left of a direction below this share of the block's size is rounding.
_SPENT = 1e-10


def new_directions(block: Array, basis: Array) -> Array:
    """An orthonormal basis of what the block's columns add to the orthonormal `basis`."""
    size = np.linalg.norm(block)
    # Once leaves rounding errors along the basis that can outweigh what is new.
    for _ in range(2 if basis.size else 0):
        block = block - basis @ (basis.T @ block)
    orthonormal, upper = linalg.qr(block, mode="economic", check_finite=False)
    rotation, values, _ = np.linalg.svd(upper, full_matrices=False)
    return orthonormal @ rotation[:, values > _SPENT * size]
