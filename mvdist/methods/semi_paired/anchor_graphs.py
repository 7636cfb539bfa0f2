"""Neighbour graphs through anchors, in two passes and with nothing of size rows by rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from mvdist.compute.neighbours import nearest_rows
from mvdist.data.base import Corpus
from mvdist.engine.passes import reduce
from mvdist.features.landmarks import kmeans_landmarks, uniform_landmarks
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.linalg.scaling import Scale
from mvdist.methods.semi_paired.anchor_sums import LANDMARKS, AnchorProducts, AnchorSums
from mvdist.methods.semi_paired.anchors import Anchors
from mvdist.methods.semi_paired.clusters import clustered_graph
from mvdist.methods.semi_paired.evidence import Evidence
from mvdist.methods.semi_paired.graphs import Neighbours
from mvdist.methods.semi_paired.links import Link
from mvdist.methods.semi_paired.neighbourhoods import (
    GraphName,
    Neighbourhoods,
    Reach,
    affinities_of,
)
from mvdist.methods.semi_paired.plan import GraphRequest
from mvdist.methods.semi_paired.samples import Samples
from mvdist.reductions.combined import Together

_ROWS_PER_LANDMARK = 5
_CLUSTERED_ROWS = 2000


def anchor_neighbourhoods(
    corpus: Corpus,
    evidence: Evidence,
    samples: Samples,
    scales: Sequence[Sequence[Scale]],
    request: GraphRequest,
) -> Neighbourhoods:
    anchors = {
        (view, scale): choose_anchors(evidence, samples, view, scale, request)
        for view, options in enumerate(scales)
        for scale in options
    }
    over = {
        key: (evidence.views[key[0]], own, evidence.features(key[0]))
        for key, own in anchors.items()
    }
    summing = Together({key: AnchorSums(*own) for key, own in over.items()})
    sums = reduce(corpus, evidence.views, summing, "Anchor sums")
    roughness: dict[GraphName, Array] = {}
    counts = {}
    for (view, scale), own in sums.items():
        names = [GraphName(view, scale, kind) for kind in request.kinds]
        roughness |= dict.fromkeys(names, _roughness(evidence, view, own.pop(LANDMARKS)))
        if "clustered" in request.kinds:
            counts[GraphName(view, scale, "clustered")] = anchors[view, scale].n_clusters
    if not request.affinities:
        return Neighbourhoods("anchors", roughness, {}, counts)

    def multiply(loads: dict[Reach, Array]) -> dict[Reach, Array]:
        parts = {
            key: AnchorProducts(
                *own,
                {(other, kind): loads[GraphName(*key, kind), other] for other, kind in sums[key]},
            )
            for key, own in over.items()
        }
        return _by_reach(reduce(corpus, evidence.views, Together(parts), "Anchor products"))

    members = {ends: evidence.members(samples.of_link[ends]) for ends in evidence.ends}
    affinities = affinities_of(_by_reach(sums), members, multiply)
    for first, second in affinities:
        plain = evidence.pairs[first.view, second.view]
        affinities[first, second] = _with_other_pairs(affinities[first, second], plain)
    return Neighbourhoods("anchors", roughness, affinities, counts)


def choose_anchors(
    evidence: Evidence, samples: Samples, view: int, scale: Scale, request: GraphRequest
) -> Anchors:
    """A landmark is in the cluster of its nearest row, in a graph learned on a sample."""
    geometry = samples.geometry(view, scale)
    rows = geometry(samples.values(view))
    landmarks = kmeans_landmarks(rows, min(request.n_anchors, len(rows) // _ROWS_PER_LANDMARK))
    n_clusters, clusters = 1, np.zeros(len(landmarks), np.intp)
    rows = uniform_landmarks(rows, _CLUSTERED_ROWS)
    if "clustered" in request.kinds and len(rows) > 2:
        graph = clustered_graph(Neighbours.find(rows, request.n_neighbors), request.n_clusters)
        n_clusters, labels = connected_components(graph, directed=False)
        clusters = labels[nearest_rows(rows, 1, landmarks)[0][:, 0]]
    pairs = {
        sum(ends) - view: geometry(samples.of_link[ends].values[evidence.views[view]])
        for ends in evidence.ends
        if view in ends and request.affinities
    }
    return Anchors.of(geometry, landmarks, clusters, pairs, request.kinds, n_clusters)


def _by_reach(summaries: Mapping[Any, Mapping[Any, Array]]) -> dict[Reach, Array]:
    return {
        (GraphName(view, scale, kind), other): own
        for (view, scale), sides in summaries.items()
        for (other, kind), own in sides.items()
    }


def _roughness(evidence: Evidence, view: int, sums: Array) -> Array:
    """X'(I - Z Λ⁻¹ Z')X / n, for centred X and with Λ the column sums of Z."""
    masses, covariance = sums[:, :1], evidence.covariances[view]
    centred = sums[:, 1:] - masses * (evidence.means[view] - evidence.origins[view])
    smooth = centred.T @ (centred * reciprocal(masses))
    return (covariance.matrix * (covariance.n_rows - 1) - smooth) / covariance.n_rows


def _with_other_pairs(anchored: Sequence[Link], pairs: Sequence[Link]) -> list[Link]:
    """Anchors are a sample of the pairs. The share that it leaves out counts as plain pairs."""
    left_out = 1 - sum(link.n_rows for link in anchored) / sum(link.n_rows for link in pairs)
    return [
        own.weighted(1, 0) + plain.weighted(left_out, plain.n_rows)
        for own, plain in zip(anchored, pairs, strict=True)
    ]
