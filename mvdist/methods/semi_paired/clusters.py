"""A neighbour graph that is learned until it falls into a given number of clusters."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from mvdist.arrays import Array
from mvdist.features.graphs import Graph, Neighbours

_ROUNDS = 30
_MOST_GUESSED = 30
# Makes the Laplacian invertible, and lies below the eigenvalues that matter.
_SHIFT = 1e-6


def clustered_graph(neighbours: Neighbours, n_clusters: int | None) -> Graph:
    """Return the graph W of clustering with adaptive neighbours (Nie, Wang and Huang, 2014).

    Minimises Σ (e_ij s_ij + r s_ij²) + 2λ tr(F'LF) over rows of s on the simplex, and moves λ
    until W = (s + s') / 2 has `n_clusters` connected components; None guesses their number. Edges
    are only ever cut. If no round reaches the number, the graph that came closest is returned.
    """
    gaps = neighbours.beyond[:, None] - neighbours.distances
    spread = gaps.sum(axis=1).mean() / 2
    gaps[gaps.sum(axis=1) == 0] = 1
    graph = _symmetric(neighbours, gaps / gaps.sum(axis=1, keepdims=True))
    wanted = min(n_clusters or _widest_gap(graph, gaps.shape[1]), len(gaps) // 2)
    closest, miss = graph, wanted - count_clusters(graph)
    if miss <= 0 or not spread:
        return graph
    embedding, strength = _smoothest(graph, wanted)[1], spread
    for _ in range(_ROUNDS):
        apart = np.sum((embedding[:, None] - embedding[neighbours.indices]) ** 2, axis=2)
        costs = neighbours.distances + strength * apart
        graph = _symmetric(neighbours, _onto_simplex(-costs / (2 * spread)))
        lacking = wanted - count_clusters(graph)
        if abs(lacking) < miss:
            closest, miss = graph, abs(lacking)
        if not lacking:
            break
        if lacking > 0:
            embedding = _smoothest(graph, wanted)[1]
        strength *= 2 if lacking > 0 else 0.5
    return closest


def count_clusters(graph: Graph) -> int:
    """Return the number of connected components."""
    return connected_components(graph, directed=False, return_labels=False)


def _symmetric(neighbours: Neighbours, weights: Array) -> Graph:
    directed = neighbours.graph(weights)
    return (directed + directed.T) / 2


def _onto_simplex(points: Array) -> Array:
    points = points - points.max(axis=1, keepdims=True)
    falling = -np.sort(-points, axis=1)
    thresholds = (np.cumsum(falling, axis=1) - 1) / np.arange(1, points.shape[1] + 1)
    return np.maximum(points - thresholds.max(axis=1, keepdims=True), 0)


def _widest_gap(graph: Graph, n_neighbours: int) -> int:
    """The number of clusters after which the Laplacian's eigenvalues rise most."""
    most = min(_MOST_GUESSED, graph.shape[0] // (n_neighbours + 1))
    if count_clusters(graph) >= most:
        return 1
    return int(np.argmax(np.diff(_smoothest(graph, most + 1)[0]))) + 1


def _smoothest(graph: Graph, count: int) -> tuple[Array, Array]:
    """The Laplacian's `count` lowest eigenpairs, of a graph with fewer components than that."""
    size = graph.shape[0]
    n_components, labels = connected_components(graph, directed=False)
    # Lanczos can miss copies of a repeated eigenvalue, so the known null space is taken out.
    null = np.eye(n_components)[labels] / np.sqrt(np.bincount(labels))
    shifted = sparse.csc_array(laplacian(graph) + _SHIFT * sparse.eye_array(size))
    factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def inverse(vector: Array) -> Array:
        solved = factors.solve(vector - null @ (null.T @ vector))
        return solved - null @ (null.T @ solved)

    start = np.random.default_rng(0).normal(size=size)
    operator = LinearOperator((size, size), inverse, dtype=np.float64)
    values, vectors = eigsh(operator, count - n_components, v0=start)
    return (
        np.append(np.zeros(n_components), 1 / values[::-1] - _SHIFT),
        np.hstack([null, vectors[:, ::-1]]),
    )
