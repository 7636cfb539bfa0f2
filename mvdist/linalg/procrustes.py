"""The orthogonal Procrustes problem."""

from mvdist.arrays import Array
from mvdist.linalg.decompositions import svd


def procrustes(cross_products: Array) -> Array:
    """Return the orthogonal R (p, q) that best turns X (rows, p) onto Y (rows, q), given X'Y.

    It maximises the trace of R'X'Y. Its rows are orthonormal if p <= q, and else its columns.
    """
    left, _, right = svd(cross_products)
    return left @ right
