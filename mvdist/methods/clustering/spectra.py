"""The smoothest vectors of anchor graphs, and how well clusters follow such a graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.stats import entropy

from mvdist.arrays import Array, Codes, reciprocal
from mvdist.features.graphs import Graph
from mvdist.linalg.decompositions import largest_eigenpairs
from mvdist.linalg.whitening import positive_eigenpairs

# Eigenvalues lie from 0 to 1, and are found this exactly.
_TOLERANCE = 1e-9
_ROUNDS = 20
_MOST_STEPS = 1000


class Spectrum(NamedTuple):
    """Falling eigenvalues (components,) and orthonormal eigenvectors (rows, components).

    The constant vector, which every graph has, is not among them.
    """

    values: Array
    vectors: Array

    def first(self, count: int) -> "Spectrum":
        """Return the leading `count` components."""
        return Spectrum(self.values[:count], self.vectors[:, :count])

    def damping(self, n_clusters: int) -> Array:
        """Return each component's weight in k-means: 1, unless there are spare components.

        n clusters need n - 1. With more, each counts as much as a random walk leaves of it in the
        time in which the first spare one falls to 1/e.
        """
        if len(self.values) < n_clusters:
            return np.ones(len(self.values))
        return self.values ** (1 / max(1 - self.values[n_clusters - 1], 1 / _MOST_STEPS))


def graph_spectrum(weights: Graph, count: int) -> Spectrum:
    """Return up to `count` eigenpairs of Z Λ⁻¹ Z', for Z whose rows add up to 1 or are zero."""
    n_rows, n_anchors = weights.shape
    roots = np.sqrt(weights.sum(axis=0))
    factor = weights @ sparse.diags_array(reciprocal(roots))
    # Each unconnected part has the eigenvalue 1, and Lanczos's method can miss such copies.
    edges = sparse.block_array([[None, weights], [sparse.csr_array((n_anchors, n_rows)), None]])
    part_of_anchor = connected_components(edges, directed=False)[1][n_rows:]
    parts = sparse.csc_array((roots, (np.arange(n_anchors), part_of_anchor)))
    sizes = (roots @ parts).round(6)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    parts = parts[:, order] @ sparse.diags_array(1 / np.sqrt((roots @ parts)[order]))
    indicators = (factor @ parts[:, 1 : count + 1]).toarray()
    vectors = np.linalg.qr(np.column_stack([factor @ roots, indicators]))[0][:, 1:]
    values = np.ones(vectors.shape[1])
    if (lacking := min(count - len(values), int(np.count_nonzero(roots)) - len(order))) > 0:
        transposed = sparse.csr_array(factor.T)

        # The identity is added because nothing may be left beside the parts, and ARPACK fails on 0.
        def times(vector: Array) -> Array:
            return vector + transposed @ (factor @ vector) - parts @ (vector @ parts)

        operator = LinearOperator((n_anchors, n_anchors), times, dtype=np.float64)
        start = np.random.default_rng(0).normal(size=n_anchors)
        shifted, by_anchor = eigsh(operator, lacking, which="LA", v0=start, tol=_TOLERANCE)
        found = shifted - 1
        kept = np.flatnonzero(found > _TOLERANCE)[::-1]
        values = np.append(values, found[kept].clip(max=1))
        vectors = np.hstack([vectors, factor @ by_anchor[:, kept] / np.sqrt(found[kept])])
    return Spectrum(values, vectors)


def coregularised(spectra: Sequence[Spectrum], count: int, coupling: float) -> Spectrum:
    """Return the `count` leading eigenpairs of the mean of U U' over the views.

    Each view's U in turn becomes the top `count` eigenvectors of N + `coupling` Σ U U', summed over
    the other views (Kumar, Rai and Daumé, 2011). Its graph N is that of its `spectra`.
    """
    # Every U lies in the span of these vectors, so the work is done in a basis of it.
    vectors = np.hstack([spectrum.vectors for spectrum in spectra])
    squares, axes = positive_eigenpairs(vectors.T @ vectors)
    ends = np.cumsum([len(spectrum.values) for spectrum in spectra])
    in_basis = np.split((axes * np.sqrt(squares)).T, ends[:-1], axis=1)
    graphs = [(part * s.values) @ part.T for part, s in zip(in_basis, spectra, strict=True)]
    projectors = [part[:, :count] @ part[:, :count].T for part in in_basis]
    count = min(count, len(squares))
    for _ in range(_ROUNDS):
        for view, graph in enumerate(graphs):
            others = np.sum(projectors, axis=0) - projectors[view]
            leading = largest_eigenpairs(graph + coupling * others, count)[1]
            projectors[view] = leading @ leading.T
    values, consensus = largest_eigenpairs(np.mean(projectors, axis=0), count)
    return Spectrum(values.clip(0, 1), vectors @ (axes / np.sqrt(squares) @ consensus))


def agreement(weights: Graph, clusters: Codes) -> float:
    """Return how much a row's cluster says about its neighbours' in the graph of these weights.

    That is their mutual information over the root of the clusters' entropy. The information alone
    would rather halve a large cluster than keep a small one, and its ratio to the entropy is
    greatest for a few stray rows.
    """
    members = sparse.csr_array((np.ones(len(clusters)), (np.arange(len(clusters)), clusters)))
    by_anchor = (weights.T @ members).toarray()
    edges = by_anchor.T @ (by_anchor * reciprocal(by_anchor.sum(axis=1))[:, None])
    alone = entropy(edges.sum(axis=1))
    return float((2 * alone - entropy(edges.ravel())) / np.sqrt(alone)) if alone else 0.0
