"""The semi-paired objectives with rows-by-rows matrices and loops, sharing no code with mvdist.

A view is an array with rows of NaN where the item lacks it.
"""

from itertools import combinations

import numpy as np
from scipy import linalg
from scipy.optimize import brentq
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist


def has(view):
    return ~np.isnan(view[:, 0])


def standardised(view):
    return (view - np.nanmean(view, axis=0)) / np.nanstd(view, axis=0, ddof=1)


def adaptive_weights(squared, count):
    weights = np.zeros_like(squared)
    for row, distances in zip(weights, squared, strict=True):
        order = np.argsort(distances)
        row[order[:count]] = distances[order[count]] - distances[order[:count]]
    return weights / weights.sum(axis=1, keepdims=True)


def to_other_rows(rows):
    return cdist(rows, rows, "sqeuclidean") + np.diag(np.full(len(rows), np.inf))


def heat_graph(rows, count=15):
    """The weights between rows, and the scaled Laplacian."""
    squared = to_other_rows(rows)
    near = squared <= np.sort(squared, axis=1)[:, [count - 1]]
    kernel = np.exp(-squared / (2 * squared[near].mean())) * (near | near.T) + np.eye(len(rows))
    graph = kernel / np.sqrt(np.outer(kernel.sum(axis=1), kernel.sum(axis=1)))
    return graph, (np.eye(len(rows)) - graph) / len(rows)


def onto_simplex(point):
    def excess(level):
        return np.maximum(point - level, 0).sum() - 1

    return np.maximum(point - brentq(excess, point.max() - 2, point.max(), xtol=1e-15), 0)


def learned_graph(rows, n_clusters, count=15):
    squared = to_other_rows(rows)
    ordered, nearest = np.sort(squared, axis=1), np.argsort(squared, axis=1)[:, :count]
    r = strength = np.mean(count * ordered[:, count] - ordered[:, :count].sum(axis=1)) / 2
    s = adaptive_weights(squared, count)
    while (found := connected_components(s + s.T > 0)[0]) != n_clusters:
        if found < n_clusters:
            graph = (s + s.T) / 2
            smoothest = linalg.eigh(np.diag(graph.sum(axis=1)) - graph)[1][:, :n_clusters]
        costs = squared + strength * cdist(smoothest, smoothest, "sqeuclidean")
        s = np.zeros_like(s)
        for row, closest in enumerate(nearest):
            s[row, closest] = onto_simplex(-costs[row, closest] / (2 * r))
        strength *= 2 if connected_components(s + s.T > 0)[0] < n_clusters else 0.5
    graph = (s + s.T) / 2
    return graph + np.diag(graph.max(axis=1)), (np.diag(graph.sum(axis=1)) - graph) / graph.sum()


def exact(make_graph):
    """For a view's rows and a mask of the paired ones: the weights E, and the Laplacian."""

    def build(view, rows, paired):
        graph, laplacian = make_graph(rows)
        return graph[:, paired], laplacian

    return build


def anchored(landmarks, clusters=None):
    def build(view, rows, paired):
        z = adaptive_weights(cdist(rows, landmarks[view], "sqeuclidean"), 5)
        e = adaptive_weights(cdist(rows, rows[paired], "sqeuclidean"), 5)
        if clusters:
            labels = clusters[view][z.argmax(axis=1)]
            e *= labels[:, None] == labels[paired]
            e /= np.maximum(e.sum(axis=1, keepdims=True), 1e-300)
        return e, (np.eye(len(rows)) - z @ np.diag(1 / z.sum(axis=0)) @ z.T) / len(rows)

    return build


def couple_covariance(x, y, weights):
    """Of every x beside every y."""
    i, j = np.nonzero(weights)
    return np.cov(np.hstack([x[i], y[j]]).T, aweights=weights[i, j], ddof=0)


def solve(
    views, shrinkage, count, graph=None, shared=False, smoothness=0, pca=False, features=None
):
    """The objective and each view's scores, on the rows that have it."""
    points = [standardised(view)[has(view)] for view in views]
    xs = [values - values.mean(axis=0) for values in features or points]
    if pca:
        xs = [x / np.sqrt(linalg.eigvalsh(np.cov(x.T))[-1]) for x in xs]
    edges = np.cumsum([0, *(x.shape[1] for x in xs)])
    spans = [np.arange(edges[view], edges[view + 1]) for view in range(len(xs))]
    a, b = np.zeros((2, edges[-1], edges[-1]))
    n_pairs = np.array([[np.sum(has(u) & has(v)) * (u is not v) for v in views] for u in views])
    totals = n_pairs.sum(axis=1)
    strongest = (n_pairs / np.sqrt(np.outer(totals, totals))).max()
    for u, v in combinations(range(len(xs)), 2):
        if not (p := n_pairs[u, v]):
            continue
        masks = [(has(views[u]) & has(views[v]))[has(views[end])] for end in (u, v)]
        e = [np.eye(len(mask))[:, mask] for mask in masks]
        if shared:
            e = [graph(end, points[end], mask)[0] for end, mask in zip((u, v), masks, strict=True)]
        both = np.r_[spans[u], spans[v]]
        joint = np.zeros_like(a)
        joint[np.ix_(both, both)] = couple_covariance(xs[u], xs[v], e[0] @ e[1].T) * p / (p - 1)
        for end, other in ((u, v), (v, u)):
            within, cross = np.ix_(spans[end], spans[end]), np.ix_(spans[end], spans[other])
            a[cross] = p * joint[cross] / strongest * (1 - shrinkage * pca)
            b[within] += p * joint[within] * (1 - shrinkage)
    for view, x in enumerate(xs):
        within = np.ix_(spans[view], spans[view])
        b[within] += totals[view] * shrinkage * np.eye(x.shape[1])
        a[within] = totals[view] * shrinkage * pca * np.cov(x.T)
        if smoothness:
            laplacian = graph(view, points[view], np.ones(len(x), bool))[1]
            b[within] += totals[view] * (1 - shrinkage) * smoothness * x.T @ laplacian @ x
    values, vectors = linalg.eigh(a / totals.max(), b / totals.max())
    vectors = vectors[:, ::-1][:, :count] * np.sqrt(len(xs))
    scores = [x @ vectors[span] for x, span in zip(xs, spans, strict=True)]
    return values[::-1][:count] / (len(xs) - 1), scores
