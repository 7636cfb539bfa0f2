"""Sparse graphs between rows and their nearest neighbours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mvdist.arrays import Array, Positions
from mvdist.compute.neighbours import EQUAL_DISTANCE, DistanceSearch, nearest_rows

# A SciPy CSR array.
Graph = Any


@dataclass(frozen=True)
class Neighbours:
    """Each row's nearest other rows, nearest first, and the squared distance to the next one."""

    indices: Positions
    distances: Array
    beyond: Array

    @classmethod
    def find(cls, rows: Array, count: int) -> "Neighbours":
        """Return `count` neighbours of three or more rows. In a tie, the earlier row is nearer."""
        count = min(count, len(rows) - 2)
        found, squared = nearest_rows(rows, count + 1)
        return cls(found[:, :-1], squared[:, :-1], squared[:, -1])

    def graph(self, weights: Array) -> Graph:
        """Return the directed graph with these weights from each row to its neighbours."""
        n_rows, count = self.indices.shape
        starts = np.arange(n_rows + 1) * count
        edges = weights.ravel(), self.indices.ravel(), starts
        graph = sparse.csr_array(edges, shape=(n_rows, n_rows), copy=True)
        graph.eliminate_zeros()
        return graph


class Nearest:
    """Maps rows to weights (rows, anchors) that sum to 1. Both must be about centred.

    Each of a row's `count` nearest anchors weighs as much as it is nearer than the next one. If
    none is nearer, all that tie share the weight, so that neither order nor rounding can matter.

    With `by_rank` it weighs as many as the anchors, up to that next one, that are farther away. A
    row that is itself an anchor then stays linked to the others, however far it lies from them.
    """

    def __init__(self, anchors: Array, count: int, *, by_rank: bool = False) -> None:
        self.anchors, self._count = anchors, min(count, len(anchors) - 1)
        self._search, self._by_rank = DistanceSearch(anchors), by_rank

    def __len__(self) -> int:
        return len(self.anchors)

    def __call__(self, rows: Array) -> Graph:
        row, column, distances = self._search.candidates(rows, self._count + 1)
        starts = np.searchsorted(row, np.arange(len(rows) + 1))
        rising, firsts = distances[np.lexsort((distances, row))], starts[row]
        limits = rising[firsts + self._count]
        gaps, slack = limits - distances, EQUAL_DISTANCE * limits
        weights = np.where(gaps > slack, gaps, 0)
        if self._by_rank:
            places = range(1, self._count + 1)
            weights = sum((rising[firsts + p] - distances > slack for p in places), 0 * weights)
        all_tie = np.bincount(row, weights)[row] == 0
        weights[all_tie] = (gaps >= -slack)[all_tie]
        weights /= np.bincount(row, weights)[row]
        graph = sparse.csr_array((weights, column, starts), (len(rows), len(self)))
        graph.eliminate_zeros()
        return graph


def heat_graph(neighbours: Neighbours) -> Graph:
    """Return D^(-1/2) K D^(-1/2), for the heat kernel K of each row with itself and neighbours."""
    bandwidth = 2 * neighbours.distances.mean() or 1.0
    directed = neighbours.graph(np.exp(-neighbours.distances / bandwidth))
    kernel = directed.maximum(directed.T) + sparse.eye_array(directed.shape[0])
    inverse_root = sparse.diags_array(kernel.sum(axis=1) ** -0.5)
    return sparse.csr_array(inverse_root @ kernel @ inverse_root)
