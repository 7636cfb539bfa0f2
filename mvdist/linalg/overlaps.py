"""Moments and covariances of views that not every row has.

The rows come in groups, one for each pattern of present views, and a group's `Moments` have only
the columns of its views.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array
from mvdist.linalg.covariance import Covariance, mean_pair_correlations
from mvdist.linalg.moments import Moments, total

# The positions of the views that some rows have.
Pattern = tuple[int, ...]
# Two rows correlate perfectly whatever they hold.
FEWEST_SHARED_ROWS = 3


def columns_of(pattern: Pattern, widths: Sequence[int]) -> NDArray[np.intp]:
    """Return the positions of these views' columns among those of all the views."""
    return np.flatnonzero(np.repeat(np.isin(range(len(widths)), pattern), widths))


def mean_filled(groups: Mapping[Pattern, Moments], widths: Sequence[int]) -> Moments:
    """Return the moments of all the groups' rows, with each absent view set to its mean."""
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


def marginal(groups: Mapping[Pattern, Moments], widths: Sequence[int], views: Pattern) -> Moments:
    """The moments of these views, over the rows that have all of them."""
    parts = []
    for pattern, group in groups.items():
        if set(views) <= set(pattern):
            kept = np.repeat(np.isin(pattern, views), [widths[view] for view in pattern])
            scatter = group.scatter[np.ix_(kept, kept)]
            parts.append(replace(group, mean=group.mean[kept], scatter=scatter))
    return total(parts)


def overlap_counts(groups: Mapping[Pattern, Moments], n_views: int) -> Array:
    """Return how many rows have each pair of views, (views, views)."""
    counts = np.zeros((n_views, n_views))
    for pattern, group in groups.items():
        counts[np.ix_(pattern, pattern)] += group.n_rows
    return counts


@dataclass(frozen=True)
class OverlapCovariance(Covariance):
    """A covariance whose scores are compared only in the rows that have both views.

    `matrix` is that of the rows with absent views set to their means. `groups` has the moments of
    each pattern of views.
    """

    groups: Mapping[Pattern, Moments]

    def measured_pairs(self) -> list[tuple[int, int]]:
        counts = overlap_counts(self.groups, len(self.widths))
        return [pair for pair in super().measured_pairs() if counts[pair] >= FEWEST_SHARED_ROWS]

    def equivalent_rows(self) -> list[Array] | None:
        """Return None: no one set of rows serves every pair of views."""
        return None

    def of_scores(self, weights: Sequence[Array]) -> Array:
        """Return the correlations between the views' scores, (components, views, views).

        A pair of views that hardly any row has gets the other pairs' mean, and so changes no
        average.
        """
        scores = {pattern: self._scores(pattern, weights) for pattern in self.groups}
        by_pair = {}
        for pair in self.measured_pairs():
            shared = [pattern for pattern in self.groups if set(pair) <= set(pattern)]
            counts = np.array([self.groups[pattern].n_rows for pattern in shared])
            means = np.array([scores[pattern][0][:, pair] for pattern in shared])
            gaps = means - np.average(means, 0, counts)
            scatter = sum(scores[pattern][1][:, pair][:, :, pair] for pattern in shared)
            scatter += np.einsum("g,gki,gkj->kij", counts, gaps, gaps)
            by_pair[pair] = mean_pair_correlations(scatter)
        result = np.zeros((weights[0].shape[1], len(weights), len(weights)))
        if by_pair:
            result += np.mean(list(by_pair.values()), axis=0)[:, None, None]
        for (i, j), correlations in by_pair.items():
            result[:, i, j] = result[:, j, i] = correlations
        result[:, range(len(weights)), range(len(weights))] = 1
        return result

    def _scores(self, pattern: Pattern, weights: Sequence[Array]) -> tuple[Array, Array]:
        """The mean (components, views) and scatter (components, views, views) of one group."""
        group, count = self.groups[pattern], weights[0].shape[1]
        covariance = Covariance(group.n_rows, group.scatter, tuple(self.widths[v] for v in pattern))
        mean, scatter = np.zeros((count, len(weights))), np.zeros((count, *[len(weights)] * 2))
        for place, view in enumerate(pattern):
            mean[:, view] = group.mean[covariance.span(place)] @ weights[view]
        rows, columns = np.ix_(pattern, pattern)
        scatter[:, rows, columns] = covariance.of_scores([weights[v] for v in pattern])
        return mean, scatter
