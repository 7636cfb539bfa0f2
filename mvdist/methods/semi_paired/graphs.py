"""Sparse graphs between rows and their nearest neighbours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.linalg.covariance import Array

# A SciPy CSR array.
Graph = Any

_CELLS_AT_ONCE = 2**21
# Squared distances this close, relative to the squared lengths, differ only by rounding.
EQUAL_DISTANCE = 1e-10


@dataclass(frozen=True)
class Neighbours:
    """Each row's nearest other rows, nearest first, and the squared distance to the next one."""

    indices: NDArray[np.intp]
    distances: Array
    beyond: Array

    @classmethod
    def find(cls, rows: Array, count: int) -> "Neighbours":
        """Needs at least three rows. Of rows at the same distance, the earlier is nearer."""
        count = min(count, len(rows) - 2)
        step = max(1, _CELLS_AT_ONCE // len(rows))
        indices, distances = [], []
        for start in range(0, len(rows), step):
            squared = squared_distances(rows[start : start + step], rows)
            np.fill_diagonal(squared[:, start:], np.inf)
            limit = np.partition(squared, count, axis=1)[:, count, None]
            # Sorting is quick once all but the nearest are equal.
            squared[squared > limit] = np.inf
            indices.append(np.argsort(squared, axis=1, kind="stable")[:, : count + 1].copy())
            distances.append(np.take_along_axis(squared, indices[-1], axis=1))
        found, squared = np.vstack(indices), np.vstack(distances)
        return cls(found[:, :-1], squared[:, :-1], squared[:, -1])

    def graph(self, weights: Array) -> Graph:
        """The directed graph with these weights from each row to its neighbours."""
        n_rows, count = self.indices.shape
        starts = np.arange(n_rows + 1) * count
        edges = weights.ravel(), self.indices.ravel(), starts
        graph = sparse.csr_array(edges, shape=(n_rows, n_rows), copy=True)
        graph.eliminate_zeros()
        return graph


def squared_distances(rows: Array, others: Array) -> Array:
    """For rows that are about centred. Those of equal rows are exactly zero."""
    lengths = np.einsum("ij,ij->i", rows, rows)[:, None]
    squared = rows @ (-2 * others.T)
    squared += lengths
    squared += np.einsum("ij,ij->i", others, others)
    squared[squared <= EQUAL_DISTANCE * lengths] = 0
    return squared


def heat_graph(neighbours: Neighbours) -> Graph:
    """D^(-1/2) K D^(-1/2) for the heat kernel K between neighbours, and of a row with itself."""
    bandwidth = 2 * neighbours.distances.mean() or 1.0
    directed = neighbours.graph(np.exp(-neighbours.distances / bandwidth))
    kernel = directed.maximum(directed.T) + sparse.eye_array(directed.shape[0])
    inverse_root = sparse.diags_array(kernel.sum(axis=1) ** -0.5)
    return sparse.csr_array(inverse_root @ kernel @ inverse_root)
