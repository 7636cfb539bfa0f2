"""Graphs of long views, in which a few anchors stand in for a row's neighbours among all rows.

They take two passes, and nothing of size rows by rows. Z is a row's weights to k-means landmarks,
and E its weights to a sample of a link's pairs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mvdist.arrays import Array, Matrix, Positions, reciprocal
from mvdist.compute.neighbours import nearest_rows
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.features.graphs import Graph, Nearest, Neighbours
from mvdist.features.landmarks import kmeans_landmarks, uniform_landmarks
from mvdist.features.maps import FeatureMap, apply
from mvdist.linalg.scaling import Scale
from mvdist.methods.semi_paired.clusters import clustered_graph
from mvdist.methods.semi_paired.graph_terms import (
    GraphKey,
    GraphPair,
    GraphTerms,
    neighbour_sums,
    shared_neighbour_links,
    weighted_products,
)
from mvdist.methods.semi_paired.links import Link
from mvdist.methods.semi_paired.moments import PairMoments
from mvdist.methods.semi_paired.samples import Samples
from mvdist.methods.semi_paired.settings import GraphKind, SemiPairedSettings
from mvdist.records import storable
from mvdist.reductions.combined import Together

_NEAREST = 5
_ROWS_PER_LANDMARK = 5
_CLUSTERED_ROWS = 2000
# Few enough that their distances to the anchors stay in the processor's cache.
_SLICE_ROWS = 512
_LANDMARKS = "landmarks"


def anchor_graph_terms(
    passes: PassRunner,
    moments: PairMoments,
    samples: Samples,
    scales: Sequence[Sequence[Scale]],
    settings: SemiPairedSettings,
) -> GraphTerms:
    """Return the terms of anchor graphs, from one pass and, for shared neighbours, another."""
    anchors = {
        (view, scale): choose_anchors(moments, samples, view, scale, settings)
        for view, options in enumerate(scales)
        for scale in options
    }
    keys = [GraphKey(*key, kind) for key in anchors for kind in settings.graph_kinds]
    summing = Together({key: AnchorSums(anchors[key]) for key in anchors})
    sums = passes.uncached().run(summing, "Anchor sums")
    roughness = {key: _roughness(moments, key.view, sums[key[:2]][_LANDMARKS]) for key in keys}
    counts = {key: anchors[key[:2]].n_clusters for key in keys if key.kind == "clustered"}
    if not settings.shares_neighbours:
        return GraphTerms("anchors", roughness, {}, counts)

    def multiply(loads: Mapping[GraphPair, Array]) -> dict[GraphPair, Array]:
        parts = {
            key: AnchorProducts(anchors[key], {y: loads[x, y] for x, y in loads if x[:2] == key})
            for key in anchors
        }
        products = passes.uncached().run(Together(parts), "Anchor products")
        return {(x, y): products[x[:2]][y] for x, y in loads}

    to_pairs = {
        (key, j): sums[key[:2]][j, key.kind] for key in keys for j in anchors[key[:2]].pairs
    }
    pairs = {ends: samples.of_link[ends] for ends in moments.pairs}
    links = shared_neighbour_links(moments, pairs, to_pairs, multiply)
    for (x, y), link in links.items():
        by_fold = _with_other_pairs(link.by_fold, moments.pairs[x.view, y.view])
        links[x, y] = replace(link, by_fold=by_fold)
    return GraphTerms("anchors", roughness, links, counts)


def _roughness(moments: PairMoments, view: int, sums: Array) -> Array:
    """Return X'(I - Z Λ⁻¹ Z')X / n, for centred X and with Λ the column sums of Z."""
    weights, whole = sums[:, :1], moments.whole[view]
    centred = sums[:, 1:] - weights * (whole.mean - moments.origins[view])
    smooth = centred.T @ (centred * reciprocal(weights))
    scatter = whole.covariance([len(whole.mean)]).matrix * (whole.n_rows - 1)
    return (scatter - smooth) / whole.n_rows


def _with_other_pairs(anchored: Sequence[Link], pairs: Sequence[Link]) -> list[Link]:
    """Anchors are a sample of the pairs, and the share that it leaves out counts as plain pairs."""
    share = 1 - sum(link.n_rows for link in anchored) / sum(link.n_rows for link in pairs)
    return [
        link.weighted(1, 0) + plain.weighted(share, plain.n_rows)
        for link, plain in zip(anchored, pairs, strict=True)
    ]


class Anchors:
    """One view's landmarks, and the paired rows that it shares with each other view.

    Parameters
    ----------
    view : the view's name
    features, geometry : the maps from its rows to what is summed, and to where distances are taken
    landmarks : (landmarks, columns), in the coordinates of `geometry`
    clusters : (landmarks,), each one's cluster. A row is in the cluster of its nearest landmark.
    n_clusters : how many clusters there are; a tiny one may have no landmark
    pairs : for each linked view's position, (pairs, columns) in the same coordinates
    kinds : the kinds of graph to give weights for
    """

    def __init__(
        self,
        view: str,
        features: FeatureMap,
        geometry: FeatureMap,
        landmarks: Array,
        clusters: Positions,
        n_clusters: int,
        pairs: Mapping[int, Array],
        kinds: Sequence[GraphKind],
    ) -> None:
        self.view, self.features, self.geometry, self.kinds = view, features, geometry, kinds
        self.landmarks = Nearest(landmarks, _NEAREST)
        self.clusters, self.n_clusters = clusters, n_clusters
        self.pairs = {j: Nearest(rows, _NEAREST) for j, rows in pairs.items()}
        self._pair_clusters = {j: self._clusters_of(self.landmarks(pairs[j])) for j in pairs}
        # How many anchors each of the `weights` has.
        self.counts: dict[Any, int] = {_LANDMARKS: len(landmarks)}
        self.counts |= {(j, kind): len(pairs[j]) for j in pairs for kind in kinds}

    def slices(self, block: Block) -> Iterator[tuple[Array, dict[Any, Graph]]]:
        """Yield the features and the `weights` of the block's rows, a few at a time."""
        present = np.flatnonzero(block.present[self.view])
        for start in range(0, len(present), _SLICE_ROWS):
            rows = block.values[self.view][present[start : start + _SLICE_ROWS]]
            yield apply(self.features, rows), self.weights(rows)

    def weights(self, rows: Matrix) -> dict[Any, Graph]:
        """Return Z under "landmarks", and E under each linked view and kind of graph."""
        points = self.geometry(rows)
        weights: dict[Any, Graph] = {_LANDMARKS: self.landmarks(points)}
        clusters = self._clusters_of(weights[_LANDMARKS])
        for j, nearest in self.pairs.items():
            plain = nearest(points)
            for kind in self.kinds:
                is_cut = kind == "clustered"
                weights[j, kind] = (
                    _cut(plain, clusters, self._pair_clusters[j]) if is_cut else plain
                )
        return weights

    def _clusters_of(self, weights: Graph) -> Positions:
        # Rounded, so that of landmarks that tie the first is taken, whatever the block's shape.
        rows = np.repeat(np.arange(weights.shape[0]), np.diff(weights.indptr))
        order = np.lexsort((weights.indices, -weights.data.round(9), rows))
        return self.clusters[weights.indices[order[weights.indptr[:-1]]]]


def _cut(weights: Graph, row_clusters: Positions, anchor_clusters: Positions) -> Graph:
    """Drop the weights between clusters, and make each row's add up to 1 again."""
    kept = weights.copy()
    kept.data *= np.repeat(row_clusters, np.diff(kept.indptr)) == anchor_clusters[kept.indices]
    return sparse.diags_array(reciprocal(kept.sum(axis=1))) @ kept


def choose_anchors(
    moments: PairMoments, samples: Samples, view: int, scale: Scale, settings: SemiPairedSettings
) -> Anchors:
    """Return a view's anchors. Their clusters are those of a graph that is learned on a sample."""
    name, geometry, graphs = moments.views[view], samples.geometry(view, scale), settings.graphs
    rows = geometry(samples.values(view))
    landmarks = kmeans_landmarks(rows, min(graphs.n_anchors, len(rows) // _ROWS_PER_LANDMARK))
    n_clusters, clusters = 1, np.zeros(len(landmarks), np.intp)
    rows = uniform_landmarks(rows, _CLUSTERED_ROWS)
    if "clustered" in settings.graph_kinds and len(rows) > 2:
        graph = clustered_graph(Neighbours.find(rows, graphs.n_neighbors), graphs.n_clusters)
        n_clusters, labels = connected_components(graph, directed=False)
        clusters = labels[nearest_rows(rows, 1, landmarks)[0][:, 0]]
    pairs = {
        sum(ends) - view: geometry(samples.of_link[ends].values[name])
        for ends in moments.pairs
        if view in ends and settings.shares_neighbours
    }
    features, kinds = moments.feature_map(view), settings.graph_kinds
    return Anchors(name, features, geometry, landmarks, clusters, n_clusters, pairs, kinds)


@storable("anchor_sums")
@dataclass(frozen=True)
class AnchorSums:
    """The `neighbour_sums` of a view's features, for each of the anchors' weights."""

    anchors: Anchors

    @property
    def summary_bytes(self) -> int:
        return 8 * sum(self.anchors.counts.values()) * (self.anchors.features.width + 1)

    @property
    def scratch_bytes(self) -> int:
        return 24 * _SLICE_ROWS * (sum(self.anchors.counts.values()) + self.anchors.features.width)

    def summarise(self, block: Block) -> dict[Any, Array]:
        width = self.anchors.features.width
        sums = {key: np.zeros((count, width + 1)) for key, count in self.anchors.counts.items()}
        for features, weights in self.anchors.slices(block):
            for key in sums:
                sums[key] += neighbour_sums(weights[key], features)
        return sums

    def merge(self, first: Mapping[Any, Array], second: Mapping[Any, Array]) -> dict[Any, Array]:
        return {key: first[key] + second[key] for key in first}


@storable("anchor_products")
@dataclass(frozen=True)
class AnchorProducts(AnchorSums):
    """The `weighted_products` of a view's features for E @ loads, by the other view's graph."""

    loads: Mapping[GraphKey, Array]

    @property
    def summary_bytes(self) -> int:
        n_products = sum(load.shape[1] for load in self.loads.values())
        return 8 * n_products * self.anchors.features.width**2

    def summarise(self, block: Block) -> dict[Any, Array]:
        width = self.anchors.features.width
        sums = {key: np.zeros((load.shape[1], width, width)) for key, load in self.loads.items()}
        for features, weights in self.anchors.slices(block):
            for key, load in self.loads.items():
                sums[key] += weighted_products(weights[key.view, key.kind] @ load, features)
        return sums
