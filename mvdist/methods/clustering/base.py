"""What the clustering methods have in common: a point for each row, and the nearest centre."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvdist.arrays import Array, Codes
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.methods.clustering.centres import nearest_centres
from mvdist.model.embedding import Embedding
from mvdist.model.parameters import positive_integer
from mvdist.model.row_results import row_results
from mvdist.model.scores import Scorer
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tables import Table
from mvdist.reductions.usable_rows import count_views

# Bounds what the points of a long block hold at a time.
_SLICE_ROWS = 4096


@dataclass(frozen=True, kw_only=True, eq=False)
class Clustering(Embedding):
    """An `Embedding` that also puts each row in a cluster.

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

    def predictions(self, corpus: Corpus) -> Table:
        views, clusters = self.clusters(corpus)
        return Table(corpus, views, partial(_cluster_table, clusters), "predictions", "Predicting")


class Clusterer(SharedSpace):
    """Base of the methods whose fitted model is a `Clustering`."""

    fitted_: Clustering
    n_clusters: int

    def predict(self, views: Views) -> Any:
        """Assign each row to the nearest centre, by all of the views that it has.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them.

        Returns
        -------
        array (rows,)
            The clusters' numbers, or -1 for a row without a view. DataFrames give a Series by id.
            A corpus, Dask array or Zarr array gives a Dask array, which reads nothing until it is
            computed.
        """
        corpus = self._new_corpus(views)
        return row_results(views, corpus, *self.fitted_.clusters(corpus), (), np.int64)

    def fit_predict(
        self, views: Views, y: Any = None, *, groups: Any = None, ordered: bool | None = None
    ) -> Any:
        """Fit the model, and assign the training rows to clusters.

        Parameters
        ----------
        views : Corpus, list or dict
            A corpus, or an array or DataFrame (rows, columns) for each view.
        y : None
            Ignored.
        groups : array (rows,) or Series, optional
            Rows with the same value are never split between training and held-out rows.
        ordered : bool, optional
            Whether the rows are a series. By default the fit finds that out.

        Returns
        -------
        array (rows,)
            The clusters' numbers, in the container that `predict` gives.
        """
        return self.fit(views, y, groups=groups, ordered=ordered).predict(views)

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


def _cluster_table(clusters: Callable[[Block], Codes], block: Block) -> pd.DataFrame:
    return pd.DataFrame({"id": block.ids, "cluster": clusters(block)})
