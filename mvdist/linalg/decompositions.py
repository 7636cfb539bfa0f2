"""The package's SVD and symmetric eigensolver, which do not fail on finite matrices.

LAPACK's divide-and-conquer drivers, which NumPy uses, are the fastest, but on rare finite matrices
they do not converge. Each function here then repeats the work by QR iteration. All but `lstsq`
and `largest_eigenpairs` also take a stack of matrices, whose leading axes the results keep.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from mvdist.arrays import Array

# Finding only some eigenvectors is quicker than finding all while they are under this share.
_FEW_EIGENPAIRS = 1 / 8


def svd(matrix: Array, full_matrices: bool = False) -> tuple[Array, Array, Array]:
    """Return U (m, k), the falling singular values (k,) and V' (k, n) of an (m, n) matrix.

    k is min(m, n). With `full_matrices`, U and V' are square.
    """
    fast = partial(np.linalg.svd, full_matrices=full_matrices)
    safe = partial(linalg.svd, full_matrices=full_matrices, lapack_driver="gesvd")
    return _guarded(fast, safe, matrix, "(m,n)->(m,i),(k),(j,n)")


def svdvals(matrix: Array) -> Array:
    """Return the singular values of a matrix, largest first."""
    safe = partial(linalg.svd, compute_uv=False, lapack_driver="gesvd")
    return _guarded(np.linalg.svdvals, safe, matrix, "(m,n)->(k)")


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Return the rising eigenvalues of a symmetric matrix, and its eigenvectors as columns.

    Only the lower triangle is read.
    """
    return _guarded(np.linalg.eigh, partial(linalg.eigh, driver="ev"), matrix, "(n,n)->(n),(n,n)")


def eigvalsh(matrix: Array) -> Array:
    """Return the rising eigenvalues of a symmetric matrix. Only the lower triangle is read."""
    return _guarded(np.linalg.eigvalsh, partial(linalg.eigvalsh, driver="ev"), matrix, "(n,n)->(n)")


def largest_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """Return the `count` largest eigenvalues of one symmetric matrix, falling, and their vectors.

    Only the lower triangle is read. For a few of many, this is faster than `eigh`.
    """
    size, values = len(matrix), np.zeros(0)
    if count <= max(1, _FEW_EIGENPAIRS * size):
        with suppress(linalg.LinAlgError):
            values, vectors = linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
    # LAPACK's bisection can also return too few, when the range ends inside a cluster of ties.
    if len(values) != count:
        values, vectors = eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def pinv(matrix: Array, rtol: float = 1e-15, hermitian: bool = False) -> Array:
    """Return the pseudo-inverse. Singular values up to `rtol` times the largest count as zero."""
    if hermitian:
        values, left = eigh(matrix)
        right = left.mT
    else:
        left, values, right = svd(matrix)
    sizes = np.abs(values)
    kept = sizes > rtol * sizes.max(axis=-1, keepdims=True, initial=0)
    inverses = np.divide(1, values, out=np.zeros_like(values), where=kept)
    return right.mT @ (inverses[..., None] * left.mT)


def lstsq(matrix: Array, targets: Array) -> Array:
    """Return the shortest x that brings `matrix @ x` nearest to `targets`."""
    return pinv(matrix, float(np.finfo(np.float64).eps) * max(matrix.shape)) @ targets


def _guarded(
    fast: Callable[[Array], Any], safe: Callable[[Array], Any], matrix: Array, signature: str
) -> Any:
    """Return `fast(matrix)` or, if that fails, `safe` of each matrix in the stack."""
    try:
        return fast(matrix)
    except np.linalg.LinAlgError:
        if not np.isfinite(matrix).all():
            raise
    return np.vectorize(safe, signature=signature)(matrix)
