"""The covariance of views that not every row has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from mvdist.linalg.covariance import Array, Covariance, mean_pair_correlations
from mvdist.linalg.moments import Moments

# The positions of the views that some rows have.
Pattern = tuple[int, ...]
# Two rows correlate perfectly whatever they hold.
_FEWEST_ROWS = 3


def columns_of(pattern: Pattern, widths: Sequence[int]) -> NDArray[np.intp]:
    return np.flatnonzero(np.repeat(np.isin(range(len(widths)), pattern), widths))


def filled(groups: Mapping[Pattern, Moments], widths: Sequence[int]) -> Moments:
    """The moments of all rows, with each absent view set to its mean."""
    width = sum(widths)
    counts, mean, scatter = np.zeros(width), np.zeros(width), np.zeros((width, width))
    for pattern, group in groups.items():
        columns = columns_of(pattern, widths)
        counts[columns] += group.n_rows
        mean[columns] += (group.mean - mean[columns]) * (group.n_rows / counts[columns])
    for pattern, group in groups.items():
        columns = columns_of(pattern, widths)
        gap = group.mean - mean[columns]
        scatter[np.ix_(columns, columns)] += group.scatter + group.n_rows * np.outer(gap, gap)
    return Moments(sum(group.n_rows for group in groups.values()), mean, scatter)


def overlap_counts(groups: Mapping[Pattern, Moments], n_views: int) -> Array:
    """How many rows have each pair of views."""
    counts = np.zeros((n_views, n_views))
    for pattern, group in groups.items():
        counts[np.ix_(pattern, pattern)] += group.n_rows
    return counts


@dataclass(frozen=True)
class OverlapCovariance(Covariance):
    """`matrix` is that of the filled rows, but scores are compared only where both exist."""

    groups: Mapping[Pattern, Moments]

    def of_scores(self, weights: Sequence[Array]) -> Array:
        """Correlations. A pair that hardly meets takes the others' mean, and so changes nothing."""
        scores = {pattern: self._scores(pattern, weights) for pattern in self.groups}
        found = {}
        for pair in combinations(range(len(weights)), 2):
            shared = [pattern for pattern in self.groups if set(pair) <= set(pattern)]
            counts = np.array([self.groups[pattern].n_rows for pattern in shared])
            if counts.sum() >= _FEWEST_ROWS:
                means = np.array([scores[pattern][0][:, pair] for pattern in shared])
                gaps = means - np.average(means, 0, counts)
                scatter = sum(scores[pattern][1][:, pair][:, :, pair] for pattern in shared)
                scatter += np.einsum("g,gki,gkj->kij", counts, gaps, gaps)
                found[pair] = mean_pair_correlations(scatter)
        result = np.zeros((weights[0].shape[1], len(weights), len(weights)))
        if found:
            result += np.mean(list(found.values()), axis=0)[:, None, None]
        for (i, j), own in found.items():
            result[:, i, j] = result[:, j, i] = own
        result[:, range(len(weights)), range(len(weights))] = 1
        return result

    def _scores(self, pattern: Pattern, weights: Sequence[Array]) -> tuple[Array, Array]:
        """The mean (components, views) and scatter (components, views, views) of one group."""
        group, count = self.groups[pattern], weights[0].shape[1]
        own = Covariance(group.n_rows, group.scatter, tuple(self.widths[v] for v in pattern))
        mean, scatter = np.zeros((count, len(weights))), np.zeros((count, *[len(weights)] * 2))
        for place, view in enumerate(pattern):
            mean[:, view] = group.mean[own.span(place)] @ weights[view]
        rows, columns = np.ix_(pattern, pattern)
        scatter[:, rows, columns] = own.of_scores([weights[v] for v in pattern])
        return mean, scatter
