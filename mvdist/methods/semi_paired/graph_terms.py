"""The small matrices that a solver needs of the views' neighbour graphs, and exact graphs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mvdist.arrays import Array, reciprocal
from mvdist.compute.products import centred_products
from mvdist.data.block import Block
from mvdist.features.graphs import Graph, Neighbours, heat_graph
from mvdist.linalg.confounds import Regression
from mvdist.linalg.moments import Moments, total
from mvdist.linalg.scaling import Scale
from mvdist.methods.semi_paired.clusters import clustered_graph, count_clusters
from mvdist.methods.semi_paired.links import Ends, Link
from mvdist.methods.semi_paired.moments import PairMoments
from mvdist.methods.semi_paired.samples import Samples
from mvdist.methods.semi_paired.settings import GraphKind, SemiPairedSettings


class GraphKey(NamedTuple):
    """Names a graph: its view's position, the scale of its distances, and its kind."""

    view: int
    scale: Scale
    kind: GraphKind


# Two graphs of one kind, in linked views.
GraphPair = tuple[GraphKey, GraphKey]


@dataclass(frozen=True)
class NeighbourLink:
    """The link that two graphs give, by fold.

    Attributes
    ----------
    by_fold : the `Link` of each fold's pairs
    on_confounds : if there are confounds, each fold's weighted moments of the mean features of a
        pair's neighbours, beside the pair's own confounds
    """

    by_fold: Sequence[Link]
    on_confounds: Sequence[Moments] = ()

    def of_folds(self, folds: Collection[int]) -> Link:
        """Return the link of these folds' pairs.

        Graphs are made from the residuals of all rows, so a pair's neighbours are shifted by the
        held-out rows of its batch. If a fold is left out, what the batch explains is removed.
        """
        link = reduce(add, (self.by_fold[fold] for fold in folds))
        if not self.on_confounds or len(folds) == len(self.by_fold):
            return link
        moments, width = total(self.on_confounds[fold] for fold in folds), len(link.mean)
        covariance = moments.covariance([width, len(moments.mean) - width])
        explained = covariance.block(0, 1) @ Regression.on_last_view(covariance).slopes
        return replace(link, scatter=link.scatter - explained * (moments.n_rows - 1))


@dataclass(frozen=True)
class GraphTerms:
    """What is kept of the graphs.

    Attributes
    ----------
    route : "exact" or "anchors"
    roughness : X'LX for each graph's Laplacian L and its view's features X, scaled as a covariance
    links : for each pair of graphs
    n_clusters : for each clustered graph
    """

    route: str
    roughness: dict[GraphKey, Array]
    links: dict[GraphPair, NeighbourLink]
    n_clusters: dict[GraphKey, int]


def exact_graph_terms(
    moments: PairMoments,
    samples: Samples,
    scales: Sequence[Sequence[Scale]],
    settings: SemiPairedSettings,
) -> GraphTerms:
    """Return the terms of graphs between all rows of each view, which the samples must hold."""
    features = [moments.features(view, rows) for view, rows in samples.of_view.items()]
    graphs, roughness = {}, {}
    for view, rows in enumerate(features):
        centred = rows - rows.mean(axis=0)
        for scale in scales[view]:
            points = samples.geometry(view, scale)(samples.values(view))
            neighbours = Neighbours.find(points, settings.graphs.n_neighbors)
            for kind in settings.graph_kinds:
                key = GraphKey(view, scale, kind)
                graphs[key], laplacian = _exact_graph(neighbours, kind, settings.graphs.n_clusters)
                roughness[key] = centred.T @ (laplacian @ centred)
    counts = {key: count_clusters(graphs[key]) for key in graphs if key.kind == "clustered"}
    if not settings.shares_neighbours:
        return GraphTerms("exact", roughness, {}, counts)

    pairs = {}
    to_pairs: dict[tuple[GraphKey, int], Graph] = {}
    for i, j in moments.pairs:
        first, second = samples.of_view[i], samples.of_view[j]
        _, in_first, in_second = np.intersect1d(first.ids, second.ids, return_indices=True)
        pairs[i, j] = first.take(in_first)
        to_pairs |= {(key, j): graphs[key][:, in_first] for key in graphs if key.view == i}
        to_pairs |= {(key, i): graphs[key][:, in_second] for key in graphs if key.view == j}

    def multiply(loads: Mapping[GraphPair, Array]) -> dict[GraphPair, Array]:
        return {
            (key, other): weighted_products(to_pairs[key, other.view] @ load, features[key.view])
            for (key, other), load in loads.items()
        }

    sums = {(key, j): neighbour_sums(to_pairs[key, j], features[key.view]) for key, j in to_pairs}
    links = shared_neighbour_links(moments, pairs, sums, multiply)
    return GraphTerms("exact", roughness, links, counts)


def _exact_graph(
    neighbours: Neighbours, kind: GraphKind, n_clusters: int | None
) -> tuple[Graph, Graph]:
    """Return the weights between rows, and the Laplacian over its total weight."""
    if kind == "plain":
        graph = heat_graph(neighbours)
        return graph, (sparse.eye_array(graph.shape[0]) - graph) / graph.shape[0]
    graph = clustered_graph(neighbours, n_clusters)
    laplacian = (sparse.diags_array(graph.sum(axis=1)) - graph) / graph.sum()
    # A paired row is as near to itself as to its nearest neighbour.
    return graph + sparse.diags_array(graph.max(axis=1).toarray()), laplacian


def shared_neighbour_links(
    moments: PairMoments,
    pairs: Mapping[Ends, Block],
    sums: Mapping[tuple[GraphKey, int], Array],
    multiply: Callable[[Mapping[GraphPair, Array]], Mapping[GraphPair, Array]],
) -> dict[GraphPair, NeighbourLink]:
    """Return the links in which every x is coupled with every y by the weight S = E_x E_y'.

    E is a graph's weights from its rows to a link's pairs. S is a sum over the pairs, so it splits
    into a link for each fold. The weights are scaled to add up to the number of pairs.

    Parameters
    ----------
    pairs : for each link, the rows that the columns of E stand for
    sums : for each graph and each view linked to its own, the `neighbour_sums` of E
    multiply : given `loads` (pairs, folds) for pairs of graphs, returns the `weighted_products` of
        the first graph's features for the weights E @ loads. It is called once.
    """
    members = {ends: np.eye(moments.n_folds)[moments.folds_of(pairs[ends])] for ends in pairs}
    members |= {(j, i): members[i, j] for i, j in pairs}
    # With these loads, E @ loads is the row sums of each fold's S.
    loads = {
        (key, other): members[key.view, j] * sums[other, i][:, :1]
        for key, j in sums
        for other, i in sums
        if (key.view, j, key.kind) == (i, other.view, other.kind)
    }
    products = multiply(loads)

    def link(x: GraphKey, y: GraphKey) -> NeighbourLink:
        of_x, of_y, rows = sums[x, y.view], sums[y, x.view], pairs[x.view, y.view]
        weights, by_fold = of_x[:, 0] * of_y[:, 0], []
        factor = len(rows) / (weights.sum() or 1)
        folds = list(map(np.flatnonzero, members[x.view, y.view].T))
        for fold, x_products, y_products in zip(folds, products[x, y], products[y, x], strict=True):
            cross = of_x[fold].T @ of_y[fold]
            weight, between = cross[0, 0], cross[1:, 1:]
            mean = np.r_[cross[1:, 0], cross[0, 1:]] / (weight or 1)
            scatter = np.block([[x_products, between], [between.T, y_products]])
            scatter -= weight * np.outer(mean, mean)
            by_fold.append(Link(len(fold), mean, factor * scatter, factor * weight))
        if not moments.n_confounds:
            return NeighbourLink(by_fold)
        means = np.hstack([side[:, 1:] * reciprocal(side[:, :1]) for side in (of_x, of_y)])
        both = means, rows.values[moments.views[x.view]][:, -moments.n_confounds :]
        on_confounds = [centred_products(both, fold, weights=factor * weights) for fold in folds]
        return NeighbourLink(by_fold, on_confounds)

    return {(x, y): link(x, y) for x, y in loads if x.view < y.view}


def neighbour_sums(weights: Graph, rows: Array) -> Array:
    """Return [E'1, E'X] for the weights E and rows X, which must be about centred."""
    return np.column_stack([weights.sum(axis=0), weights.T @ rows])


def weighted_products(weights: Array, rows: Array) -> Array:
    """Return Σ w x x' for each column of non-negative weights, (columns, width, width)."""
    products = np.zeros((weights.shape[1], rows.shape[1], rows.shape[1]))
    for product, column in zip(products, weights.T, strict=True):
        if column.any():
            moments = centred_products([rows], np.flatnonzero(column), weights=column)
            product[:] = moments.scatter + moments.weight * np.outer(moments.mean, moments.mean)
    return products
