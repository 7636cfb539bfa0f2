"""Kernels between rows and landmarks, in float64."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from mvdist.solvers.covariance import Array, reciprocal

KERNELS = ("rbf", "laplacian", "polynomial", "cosine", "linear")
WITH_GAMMA = ("rbf", "laplacian", "polynomial")
# Centring the rows changes nothing for these, and saves the digits that a large mean would take.
SHIFT_INVARIANT = ("rbf", "laplacian", "linear")
# The kernel of a typical row with its nearest landmark stays above exp(-_REACH).
_REACH = 2.0


@dataclass(frozen=True)
class Kernel:
    """The kernels of `sklearn.metrics.pairwise`, with the same parameters."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0

    def __call__(self, rows: Array, landmarks: Array) -> Array:
        if self.name in ("rbf", "laplacian"):
            values = self._distances(rows, landmarks)
            values *= -self.gamma
            return np.exp(values, out=values)
        if self.name == "cosine":
            return _unit_rows(rows) @ _unit_rows(landmarks).T
        products = rows @ landmarks.T
        if self.name == "polynomial":
            return (self.gamma * products + self.coef0) ** self.degree
        return products

    def natural_gamma(self, rows: Array) -> float:
        """The reciprocal of the median distance, or squared length, that gamma multiplies."""
        if self.name == "polynomial":
            sizes = np.sum(rows**2, axis=1)
        else:
            sizes = self._distances(rows, rows)[np.triu_indices(len(rows), 1)]
        sizes = sizes[sizes > 0]
        return float(1 / np.median(sizes)) if len(sizes) else 1.0

    def largest_gamma(self, rows: Array, n_landmarks: int) -> float:
        """Beyond this, a typical one of these distinct rows is near no landmark at all."""
        if self.name == "polynomial" or len(rows) < 2:
            return 64 * self.natural_gamma(rows)
        distances = self._distances(rows, rows[: max(2, n_landmarks)])
        np.fill_diagonal(distances, np.inf)
        return _REACH / max(float(np.median(distances.min(axis=1))), np.finfo(float).tiny * 1e9)

    def _distances(self, rows: Array, landmarks: Array) -> Array:
        if self.name == "laplacian":
            return cdist(rows, landmarks, "cityblock")
        squared = rows @ landmarks.T
        squared *= -2
        squared += np.einsum("ij,ij->i", rows, rows)[:, None]
        squared += np.einsum("ij,ij->i", landmarks, landmarks)
        return np.maximum(squared, 0, out=squared)


@dataclass(frozen=True)
class KernelColumns:
    """A row's kernel value with every landmark."""

    kernel: Kernel
    landmarks: Array

    def __call__(self, rows: Array) -> Array:
        return self.kernel(rows, self.landmarks)

    @property
    def width(self) -> int:
        return len(self.landmarks)


def _unit_rows(rows: Array) -> Array:
    return rows * reciprocal(np.linalg.norm(rows, axis=1, keepdims=True))
