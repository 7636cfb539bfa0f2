"""A saved `SVC` or `NuSVC`, which has one machine for each pair of classes."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.metaestimators import available_if

from mvdist.arrays import Array, Matrix, dense
from mvdist.model.predictors.base import SavedClassifier

_CELLS_AT_ONCE = 2**22
_SMALLEST_PROBABILITY = 1e-7


class SupportVectors(SavedClassifier):
    """A pair's margin is positive for its first class. Pairs are in the order 01, 02, ..., 12."""

    def decision_function(self, rows: Any) -> Array:
        if len(self.classes_) == 2:
            return self._from_margins(rows, lambda margins: -margins[:, 0])
        if self.decision_function_shape == "ovo":
            return self._from_margins(rows, lambda margins: margins)
        return self._from_margins(rows, self._votes_and_confidence)

    def predict(self, rows: Any) -> NDArray[Any]:
        if self.break_ties:
            return super().predict(rows)
        votes = self._from_margins(rows, lambda margins: self._votes(margins > 0))
        return self.classes_[votes.argmax(axis=1)]

    @available_if(lambda self: len(self.state.get("_probA", ())) > 0)
    def predict_proba(self, rows: Any) -> Array:
        return self._from_margins(rows, self._probabilities)

    def _from_margins(self, rows: Any, convert: Callable[[Array], Array]) -> Array:
        """Convert the (rows, pairs) margins, a few rows at a time, as the kernel is large."""
        matrix, n_classes = self._matrix(rows), len(self.classes_)
        step = max(1, _CELLS_AT_ONCE // max(self.support_vectors_.shape[0], n_classes**2))
        starts = range(0, matrix.shape[0], step)
        return np.concatenate([convert(self._margins(matrix[at : at + step])) for at in starts])

    def _margins(self, matrix: Matrix) -> Array:
        kernel, weights = self._kernel(matrix), dense(self.dual_coef_)
        if len(self.classes_) == 2:
            return -(kernel @ weights.T + self.intercept_)
        ends = np.cumsum(self._n_support)
        # A class's vectors have a row of weights for each other class.
        sums = [
            kernel[:, start:end] @ weights[:, start:end].T
            for start, end in zip(ends - self._n_support, ends, strict=True)
        ]
        margins = [sums[i][:, j - 1] + sums[j][:, i] for i, j in combinations(range(len(sums)), 2)]
        return np.column_stack(margins) + self.intercept_

    def _kernel(self, matrix: Matrix) -> Array:
        vectors = self.support_vectors_
        if self.kernel == "rbf":
            if not sparse.issparse(vectors):
                # Distances from products lose their digits far from the origin.
                centre = vectors.mean(axis=0, dtype=np.float64)
                matrix, vectors = dense(matrix) - centre, vectors - centre
            return rbf_kernel(matrix, vectors, gamma=self._gamma)
        products = np.asarray(dense(matrix @ vectors.T), np.float64)
        if self.kernel == "linear":
            return products
        shifted = self._gamma * products + self.coef0
        return shifted**self.degree if self.kernel == "poly" else np.tanh(shifted)

    def _sides(self) -> tuple[Array, Array]:
        """Return two (pairs, classes) indicators: of each pair's first class, and of its second."""
        identity = np.eye(len(self.classes_))
        first, second = np.triu_indices(len(identity), 1)
        return identity[first], identity[second]

    def _votes(self, first_wins: NDArray[np.bool_]) -> Array:
        first, second = self._sides()
        return first_wins @ first + ~first_wins @ second

    def _votes_and_confidence(self, margins: Array) -> Array:
        first, second = self._sides()
        confidence = margins @ (first - second)
        # Under a third, so that it only breaks ties.
        return self._votes(margins >= 0) + confidence / (3 * (np.abs(confidence) + 1))

    def _probabilities(self, margins: Array) -> Array:
        n_classes = len(self.classes_)
        first_wins = expit(-(margins * self._probA + self._probB))
        first_wins = np.clip(first_wins, _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
        first, second = np.triu_indices(n_classes, 1)
        beats = np.zeros((len(margins), n_classes, n_classes))
        beats[:, first, second], beats[:, second, first] = first_wins, 1 - first_wins
        return _coupled(beats)


def _coupled(beats: Array) -> Array:
    """Return (rows, classes) from `beats[row, i, j]`, the probability of class i against class j.

    The result p minimises p'Qp, the sum of (beats[j, i] p[i] - beats[i, j] p[j])^2, one class at a
    time. It stops where LIBSVM does, which is early enough to show in the third digit.
    """
    n_rows, n_classes, _ = beats.shape
    diagonal = np.arange(n_classes)
    quadratic = -beats * beats.transpose(0, 2, 1)
    quadratic[:, diagonal, diagonal] = np.square(beats).sum(axis=1)
    probabilities = np.full((n_rows, n_classes), 1 / n_classes)

    def residuals() -> Array:
        gradient = np.einsum("rij,rj->ri", quadratic, probabilities)
        return (probabilities * gradient).sum(axis=1, keepdims=True) - gradient

    for _ in range(max(100, n_classes)):
        unsettled = np.abs(residuals()).max(axis=1) >= 0.005 / n_classes
        if not unsettled.any():
            break
        for index in diagonal:
            step = unsettled * residuals()[:, index] / quadratic[:, index, index]
            probabilities[:, index] += step
            probabilities /= 1 + step[:, None]
    return probabilities
