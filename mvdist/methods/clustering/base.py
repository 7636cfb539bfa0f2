"""What the clustering methods have in common: a point for each row, and the nearest centre."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mvdist.arrays import Array, Codes
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.methods.clustering.centres import nearest_centres
from mvdist.model.clusters import EmbeddingWithClusters, SpaceWithClusters
from mvdist.model.parameters import positive_integer
from mvdist.model.scores import Scorer
from mvdist.reductions.usable_rows import count_views

# Bounds what the points of a long block hold at a time.
_SLICE_ROWS = 4096


@dataclass(frozen=True, kw_only=True, eq=False)
class Clustering(EmbeddingWithClusters):
    """An `Embedding` that puts each row in the cluster of the nearest centre.

    Attributes
    ----------
    points : callable
        From a block that `point_scorer` has scored to its rows' points (rows, dimensions).
    cluster_centers : array (clusters, dimensions)
        A row is in the cluster whose centre is nearest to its point.
    """

    points: Callable[[Block], Array]
    cluster_centers: Array

    def point_scorer(self, corpus: Corpus) -> Scorer:
        """Return what prepares this corpus's blocks for `points`. By default it gives scores."""
        return self.scorer(corpus)

    def clusters(self, corpus: Corpus) -> tuple[list[str], Callable[[Block], Codes]]:
        """Return the views to read, and the function from a block to its rows' clusters."""
        scorer = self.point_scorer(corpus)
        return scorer.views, partial(_clusters, scorer, self.points, self.cluster_centers)


class Clusterer(SpaceWithClusters):
    """Base of the methods whose fitted model is a `Clustering`."""

    fitted_: Clustering
    n_clusters: int

    def _checked_n_clusters(self, passes: PassRunner) -> int:
        n_clusters = positive_integer("n_clusters", self.n_clusters)
        if not 2 <= n_clusters <= max(2, passes.n_rows or n_clusters):
            raise InputError(f"n_clusters must be from 2 to the number of rows, got {n_clusters}")
        return n_clusters


def _clusters(
    scorer: Scorer, points: Callable[[Block], Array], centres: Array, block: Block
) -> Codes:
    clusters = [np.zeros(0, np.intp)]
    for scored in map(scorer.scored, block.slices(_SLICE_ROWS)):
        nearest = nearest_centres(points(scored), centres)
        clusters.append(np.where(count_views(scored) > 0, nearest, -1))
    return np.concatenate(clusters)
