"""Cluster a sample on each way of combining the views' graphs, and keep the best clusters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.linalg.ridge import leading_signs
from mvdist.methods.clustering.anchor_graphs import (
    JointAnchors,
    ViewAnchors,
    anchor_means,
    side_by_side,
)
from mvdist.methods.clustering.centres import (
    cluster_shares,
    kmeans_of_first_points,
    nearest_centres,
)
from mvdist.methods.clustering.spectra import Spectrum, agreement, coregularised, graph_spectrum
from mvdist.records import storable

GRAPHS = ("joint", "summed", "coregularized")
# Co-regularisation keeps so many more of each view's eigenvectors than it is asked for.
_SPARE_VECTORS = 30


@storable("graph_points")
@dataclass(frozen=True)
class GraphPoints:
    """A row's point is the weighted mean of its anchors' (anchors, dimensions), at unit length."""

    graph: JointAnchors | ViewAnchors
    anchor_points: Array

    def __call__(self, coordinates: Block) -> Array:
        return normalize(self.graph.weights(coordinates) @ self.anchor_points)


class Candidate(NamedTuple):
    """The clusters of one graph and number of components, and their `agreement` with the graphs."""

    graph: str
    spectrum: Spectrum
    points: GraphPoints
    centres: Array
    shares: Array
    agreement: float


class SampleGraphs:
    """The graphs of a sample of coordinates. `by_view` has each view's Z (rows, its anchors)."""

    def __init__(self, sample: Block, joint: JointAnchors, separate: ViewAnchors) -> None:
        self.by_view = separate.by_view(sample)
        self._joint = joint, joint.weights(sample)
        self._summed = separate, side_by_side(self.by_view, sample)
        self._spectra: dict[int, dict[str, Spectrum]] = {}

    def view_spectra(self, count: int) -> dict[str, Spectrum]:
        """Return each view's own leading `count` eigenpairs, which know nothing of the pairing."""
        most = max([count, *self._spectra])
        if most not in self._spectra:
            self._spectra[most] = {v: graph_spectrum(z, most) for v, z in self.by_view.items()}
        return {view: spectrum.first(count) for view, spectrum in self._spectra[most].items()}

    def candidates(
        self, graph: str, n_clusters: int, counts: Sequence[int], coupling: float, seed: int
    ) -> Iterator[Candidate]:
        """Yield the clusters of one of the `GRAPHS`, for each of the rising component `counts`."""
        anchors, weights = self._joint if graph == "joint" else self._summed
        if graph == "coregularized":
            # Its eigenvalues are not those of a walk, by which spare components are damped.
            counts, rank = counts[:1], counts[0] + _SPARE_VECTORS
            spectra = list(self.view_spectra(rank).values())
            values, vectors = coregularised(spectra, counts[0], coupling)
        else:
            values, vectors = graph_spectrum(weights, counts[-1])
        for count in counts:
            spectrum = Spectrum(values, vectors * leading_signs(vectors)).first(count)
            anchor_points = anchor_means(weights, _with_constant(spectrum, n_clusters))
            points = normalize(weights @ anchor_points)
            centres = kmeans_of_first_points(points, n_clusters, seed)
            clusters = nearest_centres(points, centres)
            # The joint graph favours its own clusters, and the views' graphs favour their sum's.
            in_views = np.mean([agreement(of_view, clusters) for of_view in self.by_view.values()])
            score = float(agreement(self._joint[1], clusters) + in_views) / 2
            to_points = GraphPoints(anchors, anchor_points)
            shares = cluster_shares(clusters, n_clusters)
            yield Candidate(graph, spectrum, to_points, centres, shares, score)


def _with_constant(spectrum: Spectrum, n_clusters: int) -> Array:
    """Return the damped eigenvectors at unit variance, after a column of ones."""
    n_rows = len(spectrum.vectors)
    damped = spectrum.vectors * (np.sqrt(n_rows) * spectrum.damping(n_clusters))
    return np.column_stack([np.ones(n_rows), damped])
