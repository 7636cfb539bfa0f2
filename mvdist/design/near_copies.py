"""Rows that are far closer in every view than chance allows, such as technical replicates.

Among independent rows in m dimensions, the distances from a row to its k-th and its next nearest
neighbour have a ratio below r with probability r^(mk). A row's copies lie before a gap that this
cannot explain. The dimension is measured on farther neighbours, so that rows which are close only
because the views have few dimensions are no copies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import gammainc
from scipy.stats import false_discovery_control

from mvdist.arrays import Array, Codes, Positions
from mvdist.compute.neighbours import nearest_rows
from mvdist.data.block import Block, FoldHashing
from mvdist.design.by_id import ById
from mvdist.design.columns import some_columns, standardised
from mvdist.design.repeated_study import rows_in_a_round
from mvdist.design.units import MOST_REPEATS
from mvdist.records import storable

# Of each view. Copies are close in any of their columns.
COMPARED_COLUMNS = 128
_FEWEST_ROWS, _PROBED_ROWS = 12, 256
# "Far closer" is at most this share of the distance that it is compared with.
_CLOSER = 0.75
# How seldom chance may give as many gaps, and what share of the links may then be false.
_CHANCE, _FALSE_LINKS = 1e-6, 0.1
# The share of rows with copies that changes a result, if there are as many rows as columns.
_HARMFUL_SHARE = 0.01


@storable("near_copies")
@dataclass(frozen=True, eq=False)
class NearCopies:
    """Sets of rows that are near copies of each other, and so count as groups.

    Attributes
    ----------
    n_rows, n_sets : how many rows have a near copy, and how many sets they form
    sets : the number of the set of each such row, and of any row that shares a group with one
    names : the name of each set as a group, which follows from its values
    """

    n_rows: int
    n_sets: int
    sets: ById
    names: NDArray[np.object_]

    def numbers(self, ids: NDArray[Any]) -> Codes:
        """Return the number of each row's set, or -1 for a row in none."""
        return self.sets.get(ids, -1)

    def grouped(self, rows: Block) -> Block:
        """Return the rows with each set as a group."""
        numbers = self.numbers(rows.ids)
        given = "" if rows.groups is None else rows.groups
        return replace(rows, groups=np.where(numbers < 0, given, self.names[numbers]))


def find_near_copies(rows: Block, views: Sequence[str], known: Array | None) -> NearCopies | None:
    """Find the near copies that the rows' groups do not already hold together.

    Parameters
    ----------
    rows : Block
        Rows that have every view, in their order.
    views : list of str
        The views in all of which copies are close.
    known : array (rows, rank), optional
        An orthonormal basis of the confounds, whose part does not count in a distance.
    """
    # Exact copies already share a fold, and are compared once.
    _, firsts, kinds = np.unique(rows.content_keys(views), return_index=True, return_inverse=True)
    if len(firsts) < _FEWEST_ROWS:
        return None
    columns = [standardised(some_columns(rows.values[v], COMPARED_COLUMNS), known) for v in views]
    columns = [values for values in columns if values.size]
    width = sum(rows.values[view].shape[1] for view in views)
    if len(columns) < 2:
        return None
    length = rows_in_a_round(columns)
    columns = [values[firsts] / np.sqrt(values.shape[1]) for values in columns]
    sets = _close_sets(columns, width)
    if length:
        sets = np.arange(len(firsts)) if sets is None else sets
        sets = _components(sets.max() + 1, sets[kinds[:-length]], sets[kinds[length:]])[sets]
    if sets is None:
        return None
    has_copy = (np.bincount(sets)[sets] > 1)[kinds]
    sets = sets[kinds]
    if rows.labels is not None and _are_classes(sets[has_copy], rows.labels[has_copy]):
        return None
    given = pd.factorize(replace(rows, present={v: rows.present[v] for v in views}).fold_keys())[0]
    joined = _components(len(rows), given, given.max() + 1 + sets)[given]
    is_new = (pd.Series(given).groupby(joined).transform("nunique") > 1).to_numpy()
    if not is_new.any():
        return None
    numbers = pd.factorize(joined[is_new])[0]
    keys = pd.Series(FoldHashing({}).row_keys(rows.take(is_new), views)).groupby(numbers).min()
    names = np.array([f"near copies {key:016x}" for key in keys], object)
    counted = sets[is_new & has_copy]
    table = ById.of(rows.ids[is_new], numbers)
    return NearCopies(len(counted), len(np.unique(counted)), table, names)


def _close_sets(points: Sequence[Array], width: int) -> Codes | None:
    """Number the rows so that near copies share a number, or return None if too few have one."""
    joint = np.hstack(points)
    n_rows = len(joint)
    # Sets that are larger, or fewer than twice their size, are classes.
    largest = min(MOST_REPEATS, int(np.sqrt(n_rows / 2)))
    probes = np.unique(np.arange(_PROBED_ROWS) * n_rows // _PROBED_ROWS)
    gaps = _Gaps.of(joint, probes, largest)
    harmful = _HARMFUL_SHARE * np.sqrt(n_rows / width) * len(probes)
    if gaps.n_beyond_chance() < harmful:
        return None
    if len(probes) < n_rows:
        gaps = _Gaps.of(joint, np.arange(n_rows), largest)
    first, place = np.nonzero(np.arange(largest) < gaps.n_copies()[:, None])
    sets = _components(n_rows, first, gaps.neighbours[first, place])[:n_rows]
    is_small = np.bincount(sets)[sets] <= largest
    if 2 * np.count_nonzero(is_small[first]) <= len(first):
        return None
    first, place = first[is_small[first]], place[is_small[first]]
    # A small cluster that lies apart also ends in a gap, but its rows are no closer than others.
    if np.median(gaps.distances[first, place]) > _CLOSER * np.median(gaps.distances[:, largest]):
        return None
    for view in points:
        one, other = view[first], view[gaps.neighbours[first, place]]
        if np.sum((one - other) ** 2) > _CLOSER**2 * np.sum(one**2 + other**2):
            return None
    return np.where(is_small, sets, n_rows + np.arange(n_rows))


@dataclass(frozen=True)
class _Gaps:
    """Some rows' nearest `neighbours`, their `distances`, and the `pvalues` of the gaps between."""

    neighbours: Positions
    distances: Array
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
        dimension = min(points.shape[1], np.log(count / (largest + 1)) / max(growth, 1e-6))
        # Copies are as close to each other as to the row. Its two neighbours in a series are not.
        reach, nearest = distances[:, : largest - 1].copy(), points[neighbours[:, 0]]
        for rank in range(1, largest - 1):
            rows = np.flatnonzero(reach[:, rank] < _CLOSER * distances[:, rank + 1])
            apart = np.linalg.norm(points[neighbours[rows, rank]] - nearest[rows], axis=1)
            reach[rows, rank] = np.maximum(reach[rows, rank], apart)
        ratios = reach / distances[:, 1:largest]
        # Beyond a gap, neighbours come in sets like the row's own, and each set counts once.
        sizes = np.broadcast_to(np.arange(2, largest + 1), ratios.shape)
        inner = np.maximum.accumulate(np.where(ratios < _CLOSER**2, sizes, 1), axis=1)
        n_independent = sizes / np.c_[np.ones(len(inner)), inner[:, :-1]] - 1
        pvalues = np.where(ratios < _CLOSER, ratios ** (dimension * n_independent), 1)
        return cls(neighbours, distances, pvalues)

    def n_beyond_chance(self) -> int:
        """Return how many rows have a gap, counting those of a rank only if chance gives fewer."""
        n_rows, n_ranks = self.pvalues.shape
        counts, expected = np.arange(1, n_rows + 1)[:, None], n_rows * np.sort(self.pvalues, axis=0)
        # The tail of a Poisson count, in which the two rows of a pair are one event.
        chances = gammainc(np.ceil(counts / 2), expected / 2) * n_ranks
        is_beyond = (chances < _CHANCE) & (expected < _FALSE_LINKS * counts)
        return int(np.max(is_beyond * counts, axis=0).sum())

    def n_copies(self) -> Codes:
        """Return how many neighbours of each row lie before its last gap that is no chance."""
        is_gap = false_discovery_control(self.pvalues) < _FALSE_LINKS
        return np.max(is_gap * np.arange(1, is_gap.shape[1] + 1), axis=1)


def _components(n_nodes: int, first: Codes, second: Codes) -> Codes:
    """Number the nodes, of which there are at least `n_nodes`, by their connected component."""
    size = max(n_nodes, first.max(initial=0) + 1, second.max(initial=0) + 1)
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (size, size))
    return connected_components(links, directed=False)[1]


def _are_classes(sets: Codes, labels: NDArray[np.object_]) -> bool:
    """Whether most sets have a label to themselves, so that no other rows could teach it."""
    sets_by_label = pd.Series(sets).groupby(labels).nunique()
    return bool(np.sum(sets_by_label == 1) > len(np.unique(sets)) / 2)
