"""What a solver needs of the views' neighbour graphs, whichever way they were made."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvdist.linalg.covariance import Array
from mvdist.linalg.scaling import Scale
from mvdist.methods.semi_paired.anchors import Kind
from mvdist.methods.semi_paired.links import Ends, Link, shared_neighbour_links


class GraphName(NamedTuple):
    view: int
    scale: Scale
    kind: Kind


# A graph, and the view whose shared pairs it has weights to.
Reach = tuple[GraphName, int]
Affinities = dict[tuple[GraphName, GraphName], list[Link]]


@dataclass(frozen=True)
class Neighbourhoods:
    """Small matrices, from which the graphs themselves are gone.

    Attributes
    ----------
    route : "exact" or "anchors"
    roughness : X'LX for each graph's Laplacian L, scaled like a covariance
    affinities : for two views' graphs and each fold, the couples of rows weighted by the paired
        neighbours that they share
    n_clusters : for each graph that keeps to clusters
    """

    route: str
    roughness: dict[GraphName, Array]
    affinities: Affinities
    n_clusters: dict[GraphName, int]


def affinities_of(
    sums: Mapping[Reach, Array],
    members: Mapping[Ends, Array],
    multiply: Callable[[dict[Reach, Array]], Mapping[Reach, Array]],
) -> Affinities:
    """The links between every two graphs of one kind, from each graph's weights E to the pairs.

    `sums` are the `neighbour_sums` of E, and `members` the pairs' folds. `multiply` is called once,
    with loads l (pairs, columns), and gives the `weighted_products` for E l.
    """

    def partners(graph: GraphName, other: int) -> Sequence[GraphName]:
        return [
            own
            for own, view in sums
            if (own.view, view, own.kind) == (other, graph.view, graph.kind)
        ]

    def loads(graph: GraphName, other: int) -> Array:
        folds = members[min(graph.view, other), max(graph.view, other)]
        return np.hstack([folds * sums[own, graph.view][:, :1] for own in partners(graph, other)])

    products = multiply({reach: loads(*reach) for reach in sums})

    def side(graph: GraphName, partner: GraphName) -> Array:
        known = partners(graph, partner.view)
        return np.split(products[graph, partner.view], len(known))[known.index(partner)]

    return {
        (first, second): shared_neighbour_links(
            [sums[first, j], sums[second, i]], [side(first, second), side(second, first)], folds
        )
        for (i, j), folds in members.items()
        for first, other in sums
        if (first.view, other) == (i, j)
        for second in partners(first, j)
    }
