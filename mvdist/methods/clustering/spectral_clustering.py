"""Spectral clustering of several views, on graphs between rows and anchors."""

from dataclasses import dataclass, replace
from itertools import combinations
from math import ceil
from typing import NamedTuple

import numpy as np

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError, warn
from mvdist.features.maps import Chain, FeatureMap, Projection
from mvdist.fitting.partial_rows import partial_fold_moments_of
from mvdist.methods.clustering.anchor_graphs import (
    AnchorWeights,
    JointAnchors,
    ViewAnchors,
    anchor_means,
    choose_anchors,
)
from mvdist.methods.clustering.base import Clusterer, Clustering
from mvdist.methods.clustering.centres import distinct, require_distinct
from mvdist.methods.clustering.coordinates import choose_coordinates
from mvdist.methods.clustering.graph_choice import GRAPHS, Candidate, SampleGraphs
from mvdist.methods.clustering.graph_samples import sample_coordinates, sample_rows
from mvdist.methods.clustering.related_graphs import are_unrelated
from mvdist.model.parameters import (
    PerView,
    count_or_auto,
    non_negative,
    one_of,
    per_view,
    positive_integer,
    seed_of,
)
from mvdist.model.preprocess import Preprocess
from mvdist.model.scores import Scorer
from mvdist.model.tags import Tags

_COORDINATES = 50
_NEIGHBOURS = 10


class _Settings(NamedTuple):
    n_clusters: int
    graphs: tuple[str, ...]
    counts: tuple[int, ...]
    n_anchors: int
    n_neighbors: int | None
    coupling: float
    scales: dict[str, bool | None]
    n_coordinates: int
    seed: int


@dataclass(frozen=True, kw_only=True, eq=False)
class GraphClustering(Clustering):
    """A `Clustering` whose points come from a graph on the views' coordinates, not from scores."""

    def point_scorer(self, corpus: Corpus) -> Scorer:
        maps = {view: Chain((chain.steps[0].coordinates,)) for view, chain in self.maps.items()}  # type: ignore[attr-defined]
        return replace(self, maps=maps).scorer(corpus)


class MultiviewSpectralClustering(Clusterer):
    """k-means on the smoothest eigenvectors of the views' neighbour graphs.

    Each view is reduced to 50 principal components, or twice `n_clusters` if that is more. A row
    has weights Z to its nearest anchors, and the graph is Z Λ⁻¹ Z' for the column sums Λ of Z. The
    graph is "joint", on distances that add up over the views; "summed", from a graph for each view;
    or "coregularized" (Kumar, Rai and Daumé, "Co-regularized multi-view spectral clustering",
    2011). A row needs only one view, and new rows are placed by their anchors. The fit warns if
    the views' own graphs agree no more than by chance.

    It takes two passes: one samples rows for the principal components, and one samples those
    components of about 30,000 rows for the graphs. Its memory does not grow with the rows.

    Parameters
    ----------
    n_clusters : int, default=3
        How many clusters to find, 2 or more.
    graph : {"auto", "joint", "summed", "coregularized"}, default="auto"
        How to combine the views. "auto" keeps the clusters that neighbours share most.
    n_components : int or "auto", default="auto"
        How many eigenvectors to use, besides the constant one. With "auto" the scores have
        `n_clusters` - 1, and k-means gets `n_clusters` more if neighbours then agree better.
    n_anchors : int, default=2000
        The most anchors. They are the rows themselves or, if those are more, k-means centres.
    n_neighbors : int or "auto", default="auto"
        How many anchors a row is linked to. "auto" is 10, or the anchors per cluster if fewer.
    coupling : float, default=0.02
        How strongly "coregularized" draws the views' eigenvectors together.
    scale : {"auto", True, False}, or one for each view, default="auto"
        Whether to standardise the columns. "auto" does, unless a row's neighbours predict its
        other views better without. False still scales a column down to ten times the median spread.
    preprocess : str or None, for all views or for each, default="auto"
        Steps that every row of a view goes through first (docs/guide/preprocessing.md). "auto" is
        "log1p+tfidf" for word counts.
    confounds : str, optional
        The name of a further view, such as of batches, to regress out of the others, so that the
        clusters do not follow it. Scores and clusters then need it too.
    random_state : int, default=0
        Seeds the samples and the starts.

    Attributes
    ----------
    graph_ : str
        How the views were combined.
    graphs_compared_ : dict
        The "graph", "n_components" and "agreement" of all that were tried, as a table's columns.
    cluster_centers_ : array (clusters, eigenvectors + 1)
        The centres among the rows' points, whose first coordinate is the constant eigenvector's.
    cluster_shares_ : array (clusters,)
        The share of the sampled rows in each cluster.
    objective_ : array (components,)
        The eigenvalues. A view's scores are the eigenvectors as its own graph places a row on them.
    n_anchors_, n_neighbors_ : int
        How many were used.
    scale_ : dict
        What was given or chosen for each view.

    Notes
    -----
    The co-regularised graph is mvdist's own reading of the paper, from mvlearn's code and on
    anchors. It was not checked against the text, so results can differ from the authors'.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> sepals, petals = np.split(load_iris().data, 2, axis=1)
    >>> clusters = MultiviewSpectralClustering(2).fit_predict([sepals, petals])
    >>> sorted(np.bincount(clusters).tolist())
    [50, 100]
    """

    tags = Tags(confounds="rows", partial_rows=True, wide_views=True)
    fitted_type = GraphClustering

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        graph: str = "auto",
        n_components: int | str = "auto",
        n_anchors: int = 2000,
        n_neighbors: int | str = "auto",
        coupling: float = 0.02,
        scale: PerView[bool | str] = "auto",
        preprocess: Preprocess = "auto",
        confounds: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.graph = graph
        self.n_components = n_components
        self.n_anchors = n_anchors
        self.n_neighbors = n_neighbors
        self.coupling = coupling
        self.scale = scale
        self.preprocess = preprocess
        self.confounds = confounds
        self.random_state = random_state

    def _settings(self, passes: PassRunner) -> _Settings:
        n_clusters = self._checked_n_clusters(passes)
        graph = one_of("auto", *GRAPHS)("graph", self.graph)
        count = count_or_auto("n_components", self.n_components)
        if (n_anchors := positive_integer("n_anchors", self.n_anchors)) < n_clusters:
            raise InputError(
                f"n_anchors must be at least n_clusters, {n_clusters}, got {n_anchors}"
            )
        n_neighbors = count_or_auto("n_neighbors", self.n_neighbors)
        n_coordinates = max(_COORDINATES, 2 * n_clusters)
        # The principal axes, for two scalings and with working copies.
        require_local_memory(4 * 8 * n_coordinates * sum(passes.widths.values()))
        return _Settings(
            n_clusters=n_clusters,
            graphs=(graph,) if graph else GRAPHS,
            counts=(count,) if count else (n_clusters - 1, 2 * n_clusters - 1),
            n_anchors=n_anchors,
            n_neighbors=n_neighbors,
            coupling=non_negative("coupling", self.coupling),
            scales=per_view("scale", self.scale, passes.views, one_of("auto", True, False)),
            n_coordinates=n_coordinates,
            seed=seed_of(self.random_state),
        )

    def _fit(self, passes: PassRunner, settings: _Settings) -> GraphClustering:
        n_clusters, seed = settings.n_clusters, settings.seed
        rows, n_rows = sample_rows(passes, seed)
        coordinates, scales = choose_coordinates(
            rows, settings.scales, settings.n_coordinates, seed
        )
        sample = sample_coordinates(passes, coordinates, rows, n_rows, settings.n_anchors, seed)

        anchors = choose_anchors(sample, settings.n_anchors)
        every_view = np.hstack(list(anchors.values()))
        require_distinct(every_view, n_clusters, "values")
        n_anchors = len(every_view)
        n_neighbors = settings.n_neighbors or min(_NEIGHBOURS, ceil(n_anchors / n_clusters))
        separate = ViewAnchors({view: distinct(anchors[view]) for view in anchors}, n_neighbors)
        graphs = SampleGraphs(sample, JointAnchors(anchors, n_neighbors), separate)

        tried = [
            candidate
            for graph in settings.graphs
            for candidate in graphs.candidates(
                graph, n_clusters, settings.counts, settings.coupling, seed
            )
        ]
        if are_unrelated(graphs.view_spectra(settings.counts[-1]), sample.present):
            warn(
                "the views' neighbour graphs agree no more than by chance, so the clusters are "
                "those of single views, or noise; if the views should agree, check their pairing"
            )
        # Rounded, so that of equal clusterings the first is kept.
        best = max(tried, key=lambda candidate: round(candidate.agreement, 9))
        # Refits and later versions are compared score by score, so their number must be steady.
        best = best._replace(spectrum=best.spectrum.first(settings.counts[0]))
        table = {
            "graph": [candidate.graph for candidate in tried],
            "n_components": [len(candidate.spectrum.values) for candidate in tried],
            "agreement": [candidate.agreement for candidate in tried],
        }
        return _clustering(best, graphs, coordinates, separate, sample, n_rows).with_details(
            graphs_compared=table, scale=scales, n_anchors=n_anchors, n_neighbors=n_neighbors
        )


def _clustering(
    best: Candidate,
    graphs: SampleGraphs,
    coordinates: dict[str, FeatureMap],
    separate: ViewAnchors,
    sample: Block,
    n_rows: int,
) -> GraphClustering:
    """Return the model, in which a view's scores are the means of its anchors' eigenvectors."""
    eigenvalues, vectors = best.spectrum
    maps, scores = {}, {}
    for view, weights in graphs.by_view.items():
        means = anchor_means(weights, vectors * np.sqrt(len(sample)))
        to_weights = AnchorWeights(coordinates[view], separate.anchors[view], separate.n_neighbors)
        maps[view] = Chain((to_weights, Projection(np.zeros(len(means)), means)))
        scores[view] = weights @ means
    moments = partial_fold_moments_of(replace(sample, values=scores), None)
    clustering = GraphClustering(
        maps=maps,
        objective=eigenvalues,
        correlations=np.zeros(len(eigenvalues)),
        score_covariance=moments.score_covariance([np.eye(len(eigenvalues))] * len(maps)),
        points=best.points,
        cluster_centers=best.centres,
        n_rows=n_rows,
        details={"graph": best.graph, "cluster_shares": best.shares},
    )
    by_pair = clustering.pair_correlations()
    correlations = np.mean([by_pair[pair] for pair in combinations(maps, 2)], axis=0)
    return replace(clustering, correlations=correlations)
