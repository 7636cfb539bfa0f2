"""The base of the shared spaces that also put each row in a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvdist.arrays import Codes
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.model.embedding import Embedding
from mvdist.model.row_results import row_results
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tables import Table


@dataclass(frozen=True, kw_only=True, eq=False)
class EmbeddingWithClusters(Embedding):
    """An `Embedding` that also puts each row in a cluster. A subclass defines `clusters`."""

    def clusters(self, corpus: Corpus) -> tuple[list[str], Callable[[Block], Codes]]:
        """Return the views to read, and the function from a block to its rows' clusters."""
        raise NotImplementedError

    def predictions(self, corpus: Corpus) -> Table:
        views, clusters = self.clusters(corpus)
        return Table(corpus, views, partial(_cluster_table, clusters), "predictions", "Predicting")


class SpaceWithClusters(SharedSpace):
    """Base of the methods whose fitted model is an `EmbeddingWithClusters`."""

    fitted_: EmbeddingWithClusters

    def predict(self, views: Views) -> Any:
        """Assign each row to a cluster, by all of the views that it has.

        Parameters
        ----------
        views : Corpus, list or dict
            Any of the fitted views, with the confounds if the model has them.

        Returns
        -------
        array (rows,)
            The clusters' numbers, or -1 for a row in none, such as one without a view. DataFrames
            give a Series by id. A corpus, Dask array or Zarr array gives a Dask array, which reads
            nothing until it is computed.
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


def _cluster_table(clusters: Callable[[Block], Codes], block: Block) -> pd.DataFrame:
    return pd.DataFrame({"id": block.ids, "cluster": clusters(block)})
