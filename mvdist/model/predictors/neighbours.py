"""Saved classifiers that go by distances."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.metaestimators import available_if

from mvdist.arrays import Array, dense
from mvdist.model.predictors.base import SavedClassifier, as_decisions, from_log_odds

_SEARCH = ("n_neighbors", "weights", "algorithm", "leaf_size", "p", "metric", "metric_params")


class NearestRows(SavedClassifier):
    """The fit only indexed the training rows, so they are indexed again."""

    @cached_property
    def _index(self) -> KNeighborsClassifier:
        options = {name: self.state[name] for name in _SEARCH}
        return KNeighborsClassifier(**options).fit(self._fit_X, self._y)

    def predict_proba(self, rows: Any) -> Array:
        matrix = self._matrix(rows)
        return self._index.predict_proba(matrix if sparse.issparse(self._fit_X) else dense(matrix))


def _is_euclidean(classifier: SavedClassifier) -> bool:
    return classifier.metric == "euclidean"


class NearestCentroid(SavedClassifier):
    @available_if(_is_euclidean)
    def decision_function(self, rows: Any) -> Array:
        return as_decisions(self._scores(rows))

    @available_if(_is_euclidean)
    def predict_proba(self, rows: Any) -> Array:
        return from_log_odds(self._scores(rows))

    def predict(self, rows: Any) -> NDArray[Any]:
        if not np.allclose(self.class_prior_, 1 / len(self.classes_)):
            return self.classes_[self._scores(rows).argmax(axis=1)]
        matrix = dense(self._matrix(rows))
        return self.classes_[pairwise_distances_argmin(matrix, self.centroids_, metric=self.metric)]

    def _scores(self, rows: Any) -> Array:
        spreads = np.where(self.within_class_std_dev_ != 0, self.within_class_std_dev_, 1)
        metric = "euclidean" if _is_euclidean(self) else "cityblock"
        distances = cdist(dense(self._matrix(rows)) / spreads, self.centroids_ / spreads, metric)
        return 2 * np.log(self.class_prior_) - distances**2
