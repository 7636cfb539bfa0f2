"""Clustering in the space that the views share."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.inputs import Views
from mvdist.engine.passes import reduce
from mvdist.errors import InputError, warn
from mvdist.features.maps import FeatureMap
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.methods.clustering.centres import Points, kmeans
from mvdist.model.catalogue import make_estimator
from mvdist.model.parameters import (
    PerView,
    count_or_auto,
    number,
    per_view,
    positive_integer,
    seed_of,
)
from mvdist.model.row_results import row_results
from mvdist.model.shared_space import SharedSpace
from mvdist.model.tables import Table
from mvdist.reductions.mapped import Mapped, mapped
from mvdist.reductions.samples import RowSample

_SAMPLE_ROWS = 200_000
# Of a cluster's even share of the rows.
_TINY = 0.02
_OF_THE_SPACE = (
    "maps_ n_components_ correlations_ cv_correlations_ objective_ n_rows_ n_rows_left_out_ "
    "shrinkage_ scale_ ranks_ gamma_ n_landmarks_ structure_ shrinkage_path_"
)


class _Settings(NamedTuple):
    space: Any
    n_clusters: int
    max_iter: int
    seed: int


class CCAClustering(SharedSpace):
    """k-means on the scores of CCA (Chaudhuri and others), which drop noise private to one view.

    With a kernel it is correlational spectral clustering (Blaschko and Lampert). A row's point is
    the mean of its views' standardised scores, at unit length if there is a kernel. After the
    passes of `RidgeCCA`, `GCCA` or `KernelCCA`, one more samples 200,000 points for dask-ml.

    Parameters
    ----------
    n_clusters : how many clusters to find, 2 or more
    n_components : of the shared space. "auto" is `n_clusters` with a kernel, and else one less.
    kernel, gamma, n_landmarks : as for `KernelCCA`; no kernel is linear CCA
    shrinkage, scale : as for `RidgeCCA` or `KernelCCA`
    max_iter : the most rounds of k-means, after which it warns
    random_state : seeds the folds, the samples and the starts

    Attributes
    ----------
    cluster_centers_ : (clusters, components), in rising order of the first component
    points_ : the map from scores to points. The shared space's attributes are here too.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> sepals, petals = np.split(load_iris().data, 2, axis=1)
    >>> np.bincount(CCAClustering(n_clusters=2).fit_predict([sepals, petals])).size
    2
    """

    _signed = ("cluster_centers_",)

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        n_components: int | str = "auto",
        kernel: PerView[str] | None = None,
        gamma: PerView[float | str] = "auto",
        n_landmarks: PerView[int] = 500,
        shrinkage: PerView[float | str] = "auto",
        scale: PerView[bool | str] = "auto",
        max_iter: int = 300,
        random_state: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.n_landmarks = n_landmarks
        self.shrinkage = shrinkage
        self.scale = scale
        self.max_iter = max_iter
        self.random_state = random_state

    def predict(self, views: Views) -> Any:
        """Each row's cluster, from all of these views that it has; -1 if it has none.

        Arrays give an array and DataFrames a Series by id. A corpus, Dask array or Zarr array gives
        a Dask array, and reads nothing until that is computed.
        """
        check_is_fitted(self)
        corpus = self._corpus(views)
        maps = self._scorer(corpus).maps
        of_block = partial(_clusters, maps, self.points_, self.cluster_centers_)
        return row_results(views, corpus, list(maps), of_block, dtype=np.int64)

    def fit_predict(self, views: Views, y: Any = None, *, groups: Any = None) -> Any:
        return self.fit(views, y, groups=groups).predict(views)

    def _predictions(self, corpus: Corpus) -> Table:
        maps = self._scorer(corpus).maps
        of_block = partial(_cluster_table, maps, self.points_, self.cluster_centers_)
        return Table(corpus, list(maps), of_block, "predictions", "Predicting")

    def _settings(self, corpus: Corpus) -> _Settings:
        n_clusters = positive_integer("n_clusters", self.n_clusters)
        if not 2 <= n_clusters <= max(2, corpus.n_rows or n_clusters):
            raise InputError(f"n_clusters must be from 2 to the number of rows, got {n_clusters}")
        count = count_or_auto("n_components", self.n_components)
        seed, linear = seed_of(self.random_state), self.kernel is None
        params = {"shrinkage": self.shrinkage, "scale": self.scale, "random_state": seed}
        per_view("n_landmarks", self.n_landmarks, corpus.views, positive_integer)
        gammas = per_view(
            "gamma", self.gamma, corpus.views, number("positive", lambda g: g > 0, auto=True)
        )
        if not linear:
            params |= {name: getattr(self, name) for name in ("kernel", "gamma", "n_landmarks")}
        elif any(gammas.values()):
            raise InputError("gamma needs a kernel, such as kernel='rbf'")
        method = ("RidgeCCA" if len(corpus.views) == 2 else "GCCA") if linear else "KernelCCA"
        space = make_estimator(method, {"n_components": count or n_clusters - linear, **params})
        space.check(corpus.corpus)
        return _Settings(space, n_clusters, positive_integer("max_iter", self.max_iter), seed)

    def _fit(self, corpus: Corpus, settings: _Settings) -> None:
        space = settings.space.fit_from(corpus.source)
        self.__dict__.update(
            {n: getattr(space, n) for n in _OF_THE_SPACE.split() if hasattr(space, n)}
        )
        widths = dict.fromkeys(self.maps_, self.n_components_)
        sampling = RowSample(widths, min(_SAMPLE_ROWS, corpus.n_rows), settings.seed)
        scores = reduce(corpus, list(widths), Mapped(sampling, self.maps_), "Sampling").rows
        factors = {view: reciprocal(own.std(axis=0)) for view, own in scores.values.items()}
        self.points_ = Points(factors, unit_length=self.kernel is not None)
        points = self.points_(scores)
        if (n_distinct := len(np.unique(points.round(9), axis=0))) < settings.n_clusters:
            raise InputError(
                f"n_clusters is {settings.n_clusters}, but the rows have only {n_distinct} "
                "different points in the shared space"
            )
        self.cluster_centers_, settled = kmeans(points, *settings[1:])
        if not settled:
            warn(f"k-means did not converge in {settings.max_iter:,} iterations; raise max_iter")
        sizes = np.bincount(self.points_.nearest(scores, self.cluster_centers_))
        if sizes.min() < _TINY * len(points) / settings.n_clusters:
            warn(
                f"a cluster holds only {sizes.min():,} of {len(points):,} rows; if those are "
                "outliers, they have taken a cluster and a component from the others, so drop them"
            )


def _clusters(maps: Mapping[str, FeatureMap], points: Points, centres: Array, block: Block) -> Any:
    return points.nearest(mapped(block, maps), centres)


def _cluster_table(
    maps: Mapping[str, FeatureMap], points: Points, centres: Array, block: Block
) -> pd.DataFrame:
    return pd.DataFrame({"id": block.ids, "cluster": _clusters(maps, points, centres, block)})
