"""Kernels between rows and landmarks, in their own precision.

Dense rows go through the array API standard, except for the Laplacian kernel.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import manhattan_distances
from sklearn.utils.extmath import row_norms

from mvdist.arrays import Array, Matrix, dense, namespace_of
from mvdist.data.hashing import digest_rows
from mvdist.errors import InputError
from mvdist.records import storable

KERNELS = ("rbf", "laplacian", "polynomial", "cosine", "linear")
PRECOMPUTED = "precomputed"
WITH_GAMMA = ("rbf", "laplacian", "polynomial")
# Centring the rows changes nothing for these, and saves the digits that a large mean would take.
SHIFT_INVARIANT = ("rbf", "laplacian", "linear")
# The kernel of a typical row with its nearest landmark stays above exp(-_REACH).
_REACH = 2.0


@storable("kernel")
@dataclass(frozen=True)
class Kernel:
    """The kernels of `sklearn.metrics.pairwise`, with the same parameters."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0

    def __call__(self, rows: Matrix, landmarks: Matrix) -> Array:
        if self.name in ("rbf", "laplacian"):
            exponents = self._distances(rows, landmarks, -self.gamma)
            if isinstance(exponents, np.ndarray):
                return np.exp(exponents, out=exponents)
            return namespace_of(exponents).exp(exponents)
        if self.name == "cosine":
            first, second = map(_inverse_lengths, (rows, landmarks))
            return _products(rows, landmarks) * (first[:, None] * second)
        products = _products(rows, landmarks)
        if self.name == "polynomial":
            return (self.gamma * products + self.coef0) ** self.degree
        return products

    def natural_gamma(self, rows: Matrix) -> float:
        """Return 1 over the median of what gamma multiplies: distances, or squared lengths."""
        if self.name == "polynomial":
            sizes = _squared_lengths(rows)
        else:
            sizes = self._distances(rows, rows)[np.triu_indices(rows.shape[0], 1)]
        sizes = sizes[sizes > 0]
        return float(1 / np.median(sizes)) if len(sizes) else 1.0

    def largest_gamma(self, rows: Matrix, n_landmarks: int) -> float:
        """Return the gamma above which a typical one of these distinct rows is near no landmark."""
        if self.name == "polynomial" or rows.shape[0] < 2:
            return 64 * self.natural_gamma(rows)
        distances = self._distances(rows, rows[: max(2, n_landmarks)])
        np.fill_diagonal(distances, np.inf)
        return _REACH / max(float(np.median(distances.min(axis=1))), np.finfo(float).tiny * 1e9)

    def _distances(self, rows: Matrix, landmarks: Matrix, factor: float = 1.0) -> Array:
        """Return the distances that gamma multiplies, times the factor."""
        if self.name == "laplacian":
            return factor * manhattan_distances(*map(_with_short_indices, (rows, landmarks)))
        of_rows, of_landmarks = (_squared_lengths(both)[:, None] for both in (rows, landmarks))
        if sparse.issparse(rows) or sparse.issparse(landmarks):
            values = _products(rows, landmarks)
            values *= -2 * factor
            values += factor * of_rows
            values += factor * of_landmarks.T
        else:
            # With the lengths as columns, one product gives the sum, which is written only once.
            xp = namespace_of(rows)
            left = xp.concat([rows, of_rows, xp.ones_like(of_rows)], axis=1)
            right = xp.concat([-2 * landmarks, xp.ones_like(of_landmarks), of_landmarks], axis=1)
            right *= factor
            values = left @ right.T
        values[values > 0 if factor < 0 else values < 0] = 0
        return values


@storable("precomputed_kernel")
@dataclass(frozen=True)
class PrecomputedKernel(Kernel):
    """For rows that hold their kernel value with each training row, whose hashes it has in turn.

    Landmarks must be training rows, as they were given. Only their columns are read.
    """

    name: str = PRECOMPUTED
    row_digests: tuple[int, ...] = field(default=(), repr=False)

    def __call__(self, rows: Matrix, landmarks: Matrix) -> Array:
        column_of = {digest: column for column, digest in enumerate(self.row_digests)}
        columns = [column_of.get(digest) for digest in digest_rows(landmarks).tolist()]
        if None in columns:
            raise InputError("a precomputed kernel can be fitted only to the rows of its columns")
        return dense(rows[:, columns]).astype(np.float64, copy=False)


@storable("kernel_columns")
@dataclass(frozen=True)
class KernelColumns:
    """A row's kernel value with every landmark."""

    kernel: Kernel
    landmarks: Matrix

    def __call__(self, rows: Matrix) -> Array:
        return self.kernel(rows, self.landmarks)

    @property
    def width(self) -> int:
        return self.landmarks.shape[0]


def _products(rows: Matrix, landmarks: Matrix) -> Any:
    return dense(rows @ landmarks.T)


def _inverse_lengths(rows: Matrix) -> Array:
    squares = _squared_lengths(rows)
    squares[squares == 0] = np.inf
    return squares**-0.5


def _squared_lengths(rows: Matrix) -> Array:
    if sparse.issparse(rows):
        return row_norms(rows, squared=True)
    return namespace_of(rows).vecdot(rows, rows)


def _with_short_indices(rows: Matrix) -> Matrix:
    """Copy sparse rows with int32 indices, which scikit-learn needs and sorts in place."""
    if sparse.issparse(rows):
        rows = rows.copy()
        rows.indices, rows.indptr = sparse.safely_cast_index_arrays(rows)
    return rows
