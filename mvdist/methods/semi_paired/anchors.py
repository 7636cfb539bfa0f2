"""A row's weights to a few nearby anchors, which stand in for its neighbours among all rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.data.block import Matrix
from mvdist.features.maps import FeatureMap
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.methods.semi_paired.graphs import Graph, Nearest
from mvdist.records import storable

# Whether a graph keeps to clusters.
Kind = Literal["plain", "clustered"]
# The other view of a link, and the kind of graph.
Side = tuple[int, Kind]

_NEAREST = 5


@storable("anchors")
@dataclass(frozen=True)
class Anchors:
    """One view's landmarks, and the paired rows that it shares with each other view.

    Both are in the coordinates that `geometry` gives. A row is in the cluster of its nearest
    landmark, so a tiny one among the `n_clusters` may get no row.
    """

    geometry: FeatureMap
    landmarks: Nearest
    clusters: NDArray[np.intp]
    pairs: Mapping[int, Nearest]
    pair_clusters: Mapping[int, NDArray[np.intp]]
    kinds: Sequence[Kind]
    n_clusters: int

    @classmethod
    def of(
        cls,
        geometry: FeatureMap,
        landmarks: Array,
        clusters: NDArray[np.intp],
        pairs: Mapping[int, Array],
        kinds: Sequence[Kind],
        n_clusters: int,
    ) -> "Anchors":
        nearest = Nearest(landmarks, _NEAREST)
        found = {other: _cluster_of(nearest(rows), clusters) for other, rows in pairs.items()}
        to_pairs = {other: Nearest(rows, _NEAREST) for other, rows in pairs.items()}
        return cls(geometry, nearest, clusters, to_pairs, found, kinds, n_clusters)

    @property
    def size(self) -> int:
        return len(self.landmarks) + len(self.kinds) * sum(map(len, self.pairs.values()))

    def __call__(self, rows: Matrix) -> tuple[Graph, dict[Side, Graph]]:
        """The weights to the landmarks, Z, and those to the paired rows, E."""
        points = self.geometry(rows)
        to_landmarks = self.landmarks(points)
        clusters = _cluster_of(to_landmarks, self.clusters)
        to_pairs: dict[Side, Graph] = {}
        for other, nearest in self.pairs.items():
            weights = nearest(points)
            if "plain" in self.kinds:
                to_pairs[other, "plain"] = weights
            if "clustered" in self.kinds:
                to_pairs[other, "clustered"] = _within(weights, clusters, self.pair_clusters[other])
        return to_landmarks, to_pairs


def _cluster_of(weights: Graph, clusters: NDArray[np.intp]) -> NDArray[np.intp]:
    # Rounded, so that of landmarks that tie the first is taken, whatever the block's shape.
    rows = np.repeat(np.arange(weights.shape[0]), np.diff(weights.indptr))
    order = np.lexsort((weights.indices, -weights.data.round(9), rows))
    return clusters[weights.indices[order[weights.indptr[:-1]]]]


def _within(weights: Graph, of_rows: NDArray[np.intp], of_anchors: NDArray[np.intp]) -> Graph:
    kept = weights.copy()
    kept.data *= np.repeat(of_rows, np.diff(kept.indptr)) == of_anchors[kept.indices]
    return sparse.diags_array(reciprocal(kept.sum(axis=1))) @ kept
