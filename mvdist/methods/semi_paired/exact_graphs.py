"""Neighbour graphs between all the rows of each view, for corpora that the sample holds whole."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mvdist.features.maps import apply
from mvdist.linalg.covariance import Array
from mvdist.linalg.scaling import Scale
from mvdist.methods.semi_paired.clusters import clustered_graph, count_clusters
from mvdist.methods.semi_paired.evidence import Evidence
from mvdist.methods.semi_paired.graphs import Graph, Neighbours, heat_graph
from mvdist.methods.semi_paired.links import neighbour_sums, weighted_products
from mvdist.methods.semi_paired.neighbourhoods import (
    GraphName,
    Neighbourhoods,
    Reach,
    affinities_of,
)
from mvdist.methods.semi_paired.plan import GraphRequest
from mvdist.methods.semi_paired.samples import Samples


def exact_neighbourhoods(
    evidence: Evidence, samples: Samples, scales: Sequence[Sequence[Scale]], request: GraphRequest
) -> Neighbourhoods:
    features = [apply(evidence.features(view), samples.values(view)) for view in range(len(scales))]
    graphs, roughness = {}, {}
    for view, own in enumerate(features):
        centred = own - own.mean(axis=0)
        for scale in scales[view]:
            points = samples.geometry(view, scale)(samples.values(view))
            neighbours = Neighbours.find(points, request.n_neighbors)
            for kind in request.kinds:
                name = GraphName(view, scale, kind)
                graphs[name], laplacian = (
                    _clustered(neighbours, request.n_clusters)
                    if kind == "clustered"
                    else _plain(neighbours)
                )
                roughness[name] = centred.T @ (laplacian @ centred)
    counts = {name: count_clusters(own) for name, own in graphs.items() if name.kind == "clustered"}
    if not request.affinities:
        return Neighbourhoods("exact", roughness, {}, counts)

    members = {}
    weights: dict[Reach, Graph] = {}
    for i, j in evidence.ends:
        first, second = samples.of_view[i], samples.of_view[j]
        _, of_first, of_second = np.intersect1d(first.ids, second.ids, return_indices=True)
        members[i, j] = evidence.members(first.take(of_first))
        weights |= {(name, j): own[:, of_first] for name, own in graphs.items() if name.view == i}
        weights |= {(name, i): own[:, of_second] for name, own in graphs.items() if name.view == j}

    def multiply(loads: dict[Reach, Array]) -> dict[Reach, Array]:
        return {
            reach: weighted_products(own @ loads[reach], features[reach[0].view])
            for reach, own in weights.items()
        }

    sums = {reach: neighbour_sums(own, features[reach[0].view]) for reach, own in weights.items()}
    return Neighbourhoods("exact", roughness, affinities_of(sums, members, multiply), counts)


def _plain(neighbours: Neighbours) -> tuple[Graph, Graph]:
    """The weights between rows, and the Laplacian over its total weight."""
    graph = heat_graph(neighbours)
    return graph, (sparse.eye_array(graph.shape[0]) - graph) / graph.shape[0]


def _clustered(neighbours: Neighbours, n_clusters: int | None) -> tuple[Graph, Graph]:
    graph = clustered_graph(neighbours, n_clusters)
    laplacian = (sparse.diags_array(graph.sum(axis=1)) - graph) / graph.sum()
    # A paired row is as near to itself as to its nearest neighbour.
    return graph + sparse.diags_array(graph.max(axis=1).toarray()), laplacian
