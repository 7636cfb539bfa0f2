"""Conditional view entropy, from Gaussian kernels on reference rows that have both views."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from mvdist.arrays import Array
from mvdist.records import storable

_CELLS_AT_ONCE = 2**17
# Kernels stop at exp(-300), so that no product of two underflows and every logarithm is finite.
_LOWEST_EXPONENT = -300.0


@storable("references")
@dataclass(frozen=True)
class References:
    """One view of the reference rows, (m, columns). Queries may have further columns.

    If `corrected`, a row's nearest reference counts no more than the next. In many columns, a row
    that is itself a reference would otherwise see little else.
    """

    points: Array
    bandwidth: float
    corrected: bool

    @classmethod
    def of(cls, points: Array, joint_width: int, corrected: bool) -> "References":
        """Return references with Silverman's bandwidth for two views of `joint_width` columns."""
        spread = float(np.sqrt(points.var(axis=0).mean())) or 1.0
        factor = (4 / ((joint_width + 2) * len(points))) ** (1 / (joint_width + 4))
        return cls(points, spread * factor, corrected)

    def weights(self, rows: Array) -> Array:
        """Return kernel values (rows, m) that add up to 1, even far from every reference."""
        exponents = cdist(rows[:, : self.points.shape[1]], self.points, "sqeuclidean")
        nearest = np.arange(len(rows)), exponents.argmin(axis=1)
        if self.corrected:
            exponents[nearest] = np.inf
        exponents -= exponents.min(axis=1, keepdims=True)
        exponents[nearest] = 0
        exponents *= -0.5 / self.bandwidth**2
        weights = np.exp(np.maximum(exponents, _LOWEST_EXPONENT, out=exponents), out=exponents)
        return np.divide(weights, weights.sum(axis=1, keepdims=True), out=weights)

    def windows(self, n_rows: int) -> list[slice]:
        """Return slices of the rows whose kernel values fit the cache."""
        step = max(1, _CELLS_AT_ONCE // len(self.points))
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def average(self, rows: Array, values: Array) -> Array:
        """Return, at each row, the kernel-weighted mean of `values`, one for each reference."""
        parts = (self.weights(rows[window]) @ values for window in self.windows(len(rows)))
        return np.concatenate([np.empty(0), *parts])


def conditional_entropies(rows: Array, given: References, other: References) -> Array:
    """Return the entropy in nats of p(t | k), over the references t of `other`, for each row k.

    p(t | k) is proportional to Σ_l K_other(t, l) K_given(k, l). The references are themselves
    drawn from the other view's density, so that sum counts the density twice. Corrected, it is
    divided by Σ_l K_other(t, l), and the entropy is ln m less what the row tells of that view.
    """
    spreading = other.weights(other.points)
    if not other.corrected:
        spreading /= spreading.diagonal().copy()[:, None]
    entropies = np.empty(len(rows))
    for window in given.windows(len(rows)):
        probabilities = given.weights(rows[window]) @ spreading.T
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        entropies[window] = -np.vecdot(probabilities, np.log(probabilities))
    return entropies
