"""A fitted mixture of CCA models: its scores, and what it says of new rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mvdist.arrays import Array, Codes, reciprocal
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.patterns import patterns_in
from mvdist.features.maps import Chain, Confounding, Projection, Rescale
from mvdist.features.search_space import SearchSpace
from mvdist.linalg.moments import spans_of
from mvdist.linalg.overlaps import columns_of
from mvdist.linalg.ridge import leading_signs
from mvdist.methods.latent.base import as_fitted
from mvdist.methods.latent.mixture import ByCluster, ClusterSums, Mixture
from mvdist.methods.latent.whitened import Frame
from mvdist.model.clusters import EmbeddingWithClusters
from mvdist.model.embedding import Embedding
from mvdist.model.scores import Scorer
from mvdist.records import storable
from mvdist.reductions.combined import After


@storable("row_clusters")
@dataclass(frozen=True)
class RowClusters:
    """The mixture in the form that evaluates rows, whichever of the views they have.

    Attributes
    ----------
    whitening, log_determinants : for each view, the map to the mixture's coordinates, and the log
        determinant of the covariance that it takes out
    score_weights : (rank, components), from both views' coordinates to their scores
    """

    mixture: Mixture
    whitening: Mapping[str, Projection]
    log_determinants: Mapping[str, float]
    score_weights: Array

    def evaluated(self, confounding: Confounding | None, block: Block) -> tuple[Array, Array]:
        """Return the probabilities (rows, clusters + 1) and log-likelihoods, NaN without a view."""
        probabilities = np.full((len(block), len(self.mixture.shares)), np.nan)
        log_likelihoods, names = np.full(len(block), np.nan), list(self.whitening)
        given = [view for view in names if view in block.values]
        white = Scorer(self.whitening, confounding).only(given).scored(block)
        ranks = [of_view.width for of_view in self.whitening.values()]
        for views, rows in patterns_in(white, given):
            marginal = self.mixture.marginal(columns_of(tuple(map(names.index, views)), ranks))
            found = marginal.memberships(np.hstack([white.values[view][rows] for view in views]))
            probabilities[rows] = found.probabilities
            volume = sum(self.log_determinants[view] for view in views) / 2
            log_likelihoods[rows] = found.log_likelihoods - volume
        return probabilities, log_likelihoods

    def probabilities(self, confounding: Confounding | None, block: Block) -> Array:
        return self.evaluated(confounding, block)[0][:, :-1]

    def log_likelihoods(self, confounding: Confounding | None, block: Block) -> Array:
        return self.evaluated(confounding, block)[1]

    def labels(self, confounding: Confounding | None, block: Block) -> Codes:
        """Return each row's likeliest cluster, or -1 for an outlier or a row without a view."""
        probabilities = self.evaluated(confounding, block)[0]
        labels = probabilities.argmax(axis=1)
        return np.where(
            np.isnan(probabilities[:, 0]) | (labels == self.mixture.n_clusters), -1, labels
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class MixtureEmbedding(EmbeddingWithClusters):
    """An `Embedding` of every cluster's components, with the `row_clusters` that evaluate rows."""

    row_clusters: RowClusters

    def clusters(self, corpus: Corpus) -> tuple[list[str], Callable[[Block], Codes]]:
        return as_fitted(self, corpus, partial(self.row_clusters.labels, self.confounding))

    @property
    def is_by_cluster(self) -> bool:
        return self.row_clusters.mixture.n_clusters > 1

    def weighted_space(self) -> SearchSpace:
        """A search does not know a pair's cluster, so only what holds over all rows can help."""
        pooled = self.details["pooled_correlations"]
        return Embedding.weighted_space(replace(self, correlations=pooled))

    def cluster_sums(self, corpus: Corpus) -> tuple[list[str], After]:
        """Return the views to read, and the reduction to their complete rows' `ClusterSums`."""
        whitening, mixture = self.row_clusters.whitening, self.row_clusters.mixture
        maps = {view: Chain((of_view,)) for view, of_view in whitening.items()}
        scorer = replace(self, maps=maps).scorer(corpus)
        as_given = {v: Projection(np.zeros(m.width), np.eye(m.width)) for v, m in maps.items()}
        return scorer.views, After(ByCluster(as_given, mixture), scorer.scored)

    def cluster_correlations(self, sums: ClusterSums) -> Array:
        """Return each component's correlation in its cluster, or 0 if that has no rows."""
        first, second = spans_of(of_view.width for of_view in self.row_clusters.whitening.values())
        owners, found = self.details["component_clusters"], np.zeros(self.n_components)
        for component, weights in enumerate(self.row_clusters.score_weights.T):
            products = sums.moments[owners[component]].scatter * np.outer(weights, weights)
            squares = products[first, first].sum() * products[second, second].sum()
            found[component] = products[first, second].sum() * reciprocal(np.sqrt(np.abs(squares)))
        return found


def mixture_embedding(
    frames: Mapping[str, Frame], mixture: Mixture, loadings: Sequence[Array], n_rows: int
) -> MixtureEmbedding:
    """Return the fitted model, whose `correlations` are only the clusters' own.

    `loadings` has each cluster's (rank, components). The components of all the clusters are put in
    falling order of their correlations.
    """
    spans = dict(zip(frames, spans_of(frame.rank for frame in frames.values()), strict=True))
    # E[z | x_v] is a view's row, less the cluster's mean, times these weights.
    weights = {
        view: np.hstack(
            [
                np.linalg.solve(scale[span, span], of_cluster[span])
                for scale, of_cluster in zip(mixture.scales, loadings, strict=True)
            ]
        )
        for view, span in spans.items()
    }
    first = next(iter(frames))
    strengths = np.sum(weights[first] * np.hstack(loadings)[spans[first]], axis=0)
    order = np.argsort(-strengths, kind="stable")
    owners = np.repeat(np.arange(mixture.n_clusters), mixture.counts)[order]
    deviations = np.linalg.norm(frames[first].back, axis=1)
    signs = leading_signs(frames[first].axes @ weights[first][:, order] * deviations[:, None])
    maps, means = {}, {}
    for view, frame in frames.items():
        signed, centres = weights[view][:, order] * signs, mixture.means[:, spans[view]]
        shifts = Rescale(np.vecdot(centres[owners], signed.T), np.ones(len(owners)))
        maps[view] = Chain((Projection(frame.mean, frame.axes @ signed), shifts))
        means[view] = frame.mean + centres @ frame.back.T
    log_determinants = {view: frame.log_determinant for view, frame in frames.items()}
    score_weights = np.vstack(list(weights.values()))[:, order]
    return MixtureEmbedding(
        maps=maps,
        objective=strengths[order],
        correlations=strengths[order],
        row_clusters=RowClusters(mixture, whitening_of(frames), log_determinants, score_weights),
        n_rows=n_rows,
        details={
            "n_clusters": mixture.n_clusters,
            "component_clusters": owners,
            "shares": mixture.shares[:-1],
            "outlier_share": float(mixture.shares[-1]),
            "means": means,
            "ranks": {view: frame.rank for view, frame in frames.items()},
            "degrees_of_freedom": mixture.degrees,
        },
    )


def whitening_of(frames: Mapping[str, Frame]) -> dict[str, Projection]:
    """Return each view's map to the coordinates of its frame."""
    return {view: Projection(frame.mean, frame.axes) for view, frame in frames.items()}
