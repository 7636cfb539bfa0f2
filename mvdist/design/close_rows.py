"""Rows that are far closer in every view than chance allows.

Among independent rows in m dimensions, the distances from a row to its k-th and its next nearest
neighbour have a ratio below r with probability r^(mk). A row's copies lie before a gap that this
cannot explain. The dimension is measured on farther neighbours, so that rows which are close only
because the views have few dimensions are no copies.

Real data have a few rather similar rows anyway, so a row's own gap must be wide. Noisy replicates
leave narrow gaps, and are known by most rows having one after the same number of neighbours.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, gammainc
from scipy.stats import false_discovery_control

from mvdist.arrays import Array, Codes, Mask, Positions
from mvdist.compute.neighbours import nearest_rows
from mvdist.design.units import MOST_REPEATS, linked_sets
from mvdist.reductions.folds import N_FOLDS

_FEWEST_ROWS, _PROBED_ROWS = 12, 256
# Before a wide gap, or a narrow one, a distance is at most this share of the next.
_WIDE, _NARROW = 0.75, 0.95
# How seldom chance may give as many gaps, and what share of the links may then be false.
_CHANCE, _FALSE_LINKS = 1e-6, 0.1
# The share of rows with copies that changes a result, if there are as many rows as columns.
_HARMFUL_SHARE = 0.01


def close_sets(views: Sequence[Array], width: int) -> Codes | None:
    """Number the rows so that near copies share a number, or return None if too few have one.

    Parameters
    ----------
    views : list of arrays (rows, columns)
        Some standardised columns of each view. No two rows are exact copies.
    width : int
        How many columns the views have in all.
    """
    if (n_rows := len(views[0])) < _FEWEST_ROWS:
        return None
    # Short rows are close to all others, which would blur the gaps. So all get the same length,
    # after a constant column that keeps a row apart from its multiples.
    points = np.column_stack([*(view / np.sqrt(view.shape[1]) for view in views), np.ones(n_rows)])
    points /= np.sqrt(np.vecdot(points, points))[:, None]
    # Sets that are larger, or fewer than twice their size, are classes.
    largest = min(MOST_REPEATS, int(np.sqrt(n_rows / 2)))
    probes = np.unique(np.arange(_PROBED_ROWS) * n_rows // _PROBED_ROWS)
    gaps = _Gaps.of(points, probes, largest)
    n_replicates = gaps.n_replicates()
    has_copies = gaps.n_beyond_chance() >= _HARMFUL_SHARE * np.sqrt(n_rows / width) * len(probes)
    if not (n_replicates or has_copies):
        return None
    if len(probes) < n_rows:
        gaps = _Gaps.of(points, np.arange(n_rows), largest)
    links, sets = gaps.links_to_copies(), None
    if n_replicates:
        sets = _sets_of(links | gaps.links_to_replicates(n_replicates), gaps, views, _NARROW)
    return _sets_of(links, gaps, views, _WIDE) if sets is None and has_copies else sets


def _sets_of(links: Mask, gaps: "_Gaps", views: Sequence[Array], closer: float) -> Codes | None:
    """Return the sets of linked rows, or None unless they are small and `closer` in every view."""
    (n_rows, largest), (first, place) = links.shape, np.nonzero(links)
    sets = linked_sets(n_rows, first, gaps.neighbours[first, place])
    is_small = np.bincount(sets)[sets] <= largest
    if 2 * np.count_nonzero(is_small[first]) <= len(first):
        return None
    first, place = first[is_small[first]], place[is_small[first]]
    usual = np.median(gaps.distances[first, place])
    # A small cluster that lies apart also ends in a gap, but its rows are no closer than others.
    if usual > closer * np.median(gaps.distances[:, largest]):
        return None
    for view in views:
        one, other = view[first], view[gaps.neighbours[first, place]]
        if np.sum((one - other) ** 2) > closer**2 * np.sum(one**2 + other**2):
            return None
    # A subject with more rows than the others shows no gap. Now that there are copies, such rows
    # are linked to any that are about as close, in sets of any size that a fold can hold.
    beyond = np.median(gaps.distances[first, links.sum(axis=1)[first]])
    radius = min(usual / closer, np.sqrt(usual * beyond))
    has_links = links.any(axis=1, keepdims=True)
    first, place = np.nonzero(np.where(has_links, links, gaps.distances[:, :largest] <= radius))
    whole = linked_sets(n_rows, first, gaps.neighbours[first, place])
    small = np.where(is_small, sets, n_rows + np.arange(n_rows))
    return np.where(np.bincount(whole)[whole] <= n_rows / (2 * N_FOLDS), 2 * n_rows + whole, small)


@dataclass(frozen=True)
class _Gaps:
    """Some rows' nearest `neighbours` and their `distances`, with the gap after each of the first.

    `ratios` and `pvalues` are (rows, ranks): how wide a gap is, and how often chance gives that.
    """

    neighbours: Positions
    distances: Array
    ratios: Array
    pvalues: Array

    @classmethod
    def of(cls, points: Array, asking: Positions, largest: int) -> "_Gaps":
        count = min(len(points) - 1, 3 * largest + 2)
        neighbours, squares = nearest_rows(points, count + 1, points[asking])
        # Rounding may put a row after its copies, so it is found by its position.
        others = np.argsort(neighbours == asking[:, None], axis=1, kind="stable")[:, :count]
        neighbours = np.take_along_axis(neighbours, others, axis=1)
        distances = np.sqrt(np.take_along_axis(squares, others, axis=1)).clip(min=1e-6)
        growth = np.median(np.log(distances[:, -1] / distances[:, largest]))
        dimension = min(points.shape[1] - 1, np.log(count / (largest + 1)) / max(growth, 1e-6))
        # Copies are as close to each other as to the row. Its two neighbours in a series are not.
        reach, nearest = distances[:, : largest - 1].copy(), points[neighbours[:, 0]]
        for rank in range(1, largest - 1):
            rows = np.flatnonzero(reach[:, rank] < _NARROW * distances[:, rank + 1])
            apart = np.linalg.norm(points[neighbours[rows, rank]] - nearest[rows], axis=1)
            reach[rows, rank] = np.maximum(reach[rows, rank], apart)
        ratios = reach / distances[:, 1:largest]
        # Beyond a gap, neighbours come in sets like the row's own, and each set counts once.
        sizes = np.broadcast_to(np.arange(2, largest + 1), ratios.shape)
        inner = np.maximum.accumulate(np.where(ratios < _WIDE**2, sizes, 1), axis=1)
        n_independent = sizes / np.c_[np.ones(len(inner)), inner[:, :-1]] - 1
        pvalues = ratios.clip(max=1) ** (dimension * n_independent)
        return cls(neighbours, distances, ratios, pvalues)

    def n_beyond_chance(self) -> int:
        """Return how many rows have a wide gap, counting a rank's only if chance gives fewer."""
        n_rows, n_ranks = self.pvalues.shape
        counts = np.arange(1, n_rows + 1)[:, None]
        expected = n_rows * np.sort(self._pvalues_below(_WIDE), axis=0)
        # The tail of a Poisson count, in which the two rows of a pair are one event.
        chances = gammainc(np.ceil(counts / 2), expected / 2) * n_ranks
        is_beyond = (chances < _CHANCE) & (expected < _FALSE_LINKS * counts)
        return int(np.max(is_beyond * counts, axis=0).sum())

    def n_replicates(self) -> int:
        """Return after how many neighbours most rows have a gap, or 0 if there is no such rank."""
        counts = np.sum(self._pvalues_below(_NARROW) < _FALSE_LINKS, axis=0)
        n_pairs, n_gaps = len(self.pvalues) // 2, counts.max() // 2
        is_usual = 2 * n_gaps > n_pairs and bdtrc(n_gaps - 1, n_pairs, _FALSE_LINKS) < _CHANCE
        return 1 + int(counts.argmax()) if is_usual else 0

    def links_to_copies(self) -> Mask:
        """Return which neighbours (rows, ranks + 1) lie before a wide gap that is no chance."""
        is_gap = false_discovery_control(self._pvalues_below(_WIDE)) < _FALSE_LINKS
        ranks = np.arange(is_gap.shape[1] + 1)
        return ranks < np.max(is_gap * ranks[1:], axis=1, keepdims=True)

    def links_to_replicates(self, count: int) -> Mask:
        """Return which neighbours (rows, ranks + 1) and their row are among each other's `count`.

        A gap of its own is not asked of each row, as a missed replicate does more harm than a false
        one. But rows that are twice as far apart as is usual are none.
        """
        nearest, distances = self.neighbours[:, :count], self.distances[:, :count]
        is_mutual = (nearest[nearest] == np.arange(len(nearest))[:, None, None]).any(axis=2)
        # Rows that share few of their other neighbours lie at the edges of two sets.
        n_shared = (nearest[nearest][..., None] == nearest[:, None, None]).sum(axis=(2, 3))
        links = is_mutual & (2 * n_shared >= count - 1) & (distances <= 2 * np.median(distances))
        return np.pad(links, [(0, 0), (0, self.pvalues.shape[1] + 1 - count)])

    def _pvalues_below(self, ratio: float) -> Array:
        return np.where(self.ratios < ratio, self.pvalues, 1)
