"""The joint covariance of several views, which is all that the correlation solvers see."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mvdist.arrays import Array, reciprocal
from mvdist.linalg.whitening import square_root

# Pairs of views by their positions. None stands for every pair.
ViewPairs = Sequence[tuple[int, int]] | None

# How far a square root may miss the correlations of the columns.
_ROOT_TOLERANCE = 1e-11

TOO_EXTREME = (
    "some values are too large or too small to square in float64 (beyond about 1e140 or 1e-140); "
    "rescale their columns"
)


@dataclass(frozen=True)
class Covariance:
    """The covariance of several views' columns side by side.

    Attributes
    ----------
    n_rows : int
        How many rows it came from.
    matrix : ndarray of shape (columns, columns)
        With divisor `n_rows - 1`, and exact zeros for a constant column.
    widths : tuple of int
        How many of the columns each view has. The methods take a view's position among them.
    """

    n_rows: int
    matrix: Array
    widths: tuple[int, ...]

    def span(self, view: int) -> slice:
        """Return where a view lies among the columns."""
        start = sum(self.widths[:view])
        return slice(start, start + self.widths[view])

    def block(self, first: int, second: int) -> Array:
        """Return the covariance between two views' columns, without copying it."""
        return self.matrix[self.span(first), self.span(second)]

    def deviations(self, view: int) -> Array:
        """Return the standard deviations of a view's columns."""
        return np.sqrt(np.diag(self.block(view, view)))

    def correlations(
        self, weights: Sequence[Array] | None = None, pairs: ViewPairs = None
    ) -> Array:
        """Return each component's correlation between the views' scores, averaged over `pairs`.

        Without `weights`, the views' columns are the scores.
        """
        weights = list(map(np.eye, self.widths)) if weights is None else weights
        return mean_pair_correlations(self.of_scores(weights), pairs)

    def measured_pairs(self) -> list[tuple[int, int]]:
        """Return the pairs of views that enough of the rows have for a correlation."""
        return list(combinations(range(len(self.widths)), 2))

    def equivalent_rows(self) -> list[Array] | None:
        """Return rows (rank, width) by view, whose scores' products are what `of_scores` gives.

        The result is None if there are no such rows, as when the blocks come from different rows.
        """
        root, deviations = square_root(self.matrix), np.sqrt(np.diag(self.matrix).clip(min=0))
        errors = np.abs(root.T @ root - self.matrix)
        if np.any(errors > np.outer(_ROOT_TOLERANCE * deviations, deviations)):
            return None
        return [root[:, self.span(view)] for view in range(len(self.widths))]

    def of_all_scores(self, weights: Sequence[Array]) -> Array:
        """Return the covariance of all the views' scores side by side, the first view's first."""
        views = range(len(weights))
        return np.block(
            [[weights[i].T @ (self.block(i, j) @ weights[j]) for j in views] for i in views]
        )

    def of_scores(self, weights: Sequence[Array]) -> Array:
        """Return the covariances between the views' scores, (components, views, views).

        `weights` has an array (width, components) for each view.
        """
        result = np.empty((weights[0].shape[1], len(weights), len(weights)))
        for i, left in enumerate(weights):
            for j, right in enumerate(weights[: i + 1]):
                product = np.sum(left * (self.block(i, j) @ right), axis=0)
                result[:, i, j] = result[:, j, i] = product
        return result


def mean_pair_correlations(score_covariances: Array, pairs: ViewPairs = None) -> Array:
    """Return each component's Pearson correlation, averaged over these `pairs` of views, or all.

    `score_covariances` are (components, views, views). A constant score counts as 0.
    """
    return np.mean(pair_correlations(score_covariances, pairs), axis=0)


def pair_correlations(score_covariances: Array, pairs: ViewPairs = None) -> Array:
    """Return the Pearson correlations (pairs, components) of these `pairs` of views, or of all.

    `score_covariances` are (components, views, views). A constant score counts as 0.
    """
    inverse = reciprocal(np.sqrt(np.einsum("kii->ki", score_covariances).clip(min=0)))
    correlations = [
        score_covariances[:, i, j] * inverse[:, i] * inverse[:, j]
        for i, j in pairs or combinations(range(score_covariances.shape[1]), 2)
    ]
    return np.clip(correlations, -1, 1)
