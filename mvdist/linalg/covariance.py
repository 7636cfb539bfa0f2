"""The joint covariance of several views, which is all that the correlation solvers see."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

TOO_EXTREME = (
    "some values are too large or too small to square in float64 (beyond about 1e140 or 1e-140); "
    "rescale their columns"
)


@dataclass(frozen=True)
class Covariance:
    """`matrix` has divisor `n_rows - 1`, and exact zeros for a constant column."""

    n_rows: int
    matrix: Array
    widths: tuple[int, ...]

    def span(self, view: int) -> slice:
        start = sum(self.widths[:view])
        return slice(start, start + self.widths[view])

    def block(self, first: int, second: int) -> Array:
        return self.matrix[self.span(first), self.span(second)]

    def deviations(self, view: int) -> Array:
        return np.sqrt(np.diag(self.block(view, view)))

    def of_scores(self, weights: Sequence[Array]) -> Array:
        """The covariances between the views' scores, (components, views, views)."""
        result = np.empty((weights[0].shape[1], len(weights), len(weights)))
        for i, left in enumerate(weights):
            for j, right in enumerate(weights[: i + 1]):
                product = np.sum(left * (self.block(i, j) @ right), axis=0)
                result[:, i, j] = result[:, j, i] = product
        return result


def mean_pair_correlations(score_covariances: Array) -> Array:
    """Pearson correlations averaged over pairs of views; a constant score counts as 0."""
    inverse = reciprocal(np.sqrt(np.einsum("kii->ki", score_covariances).clip(min=0)))
    correlations = [
        score_covariances[:, i, j] * inverse[:, i] * inverse[:, j]
        for i, j in combinations(range(score_covariances.shape[1]), 2)
    ]
    return np.mean(np.clip(correlations, -1, 1), axis=0)


def reciprocal(values: Array) -> Array:
    """1/x, and 0 for 0, so that a constant column drops out."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)
