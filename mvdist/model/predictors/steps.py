"""Saved steps of a pipeline. Each `transform` takes (rows, columns), and leaves them unchanged."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import binarize, normalize

from mvdist.arrays import Array, Matrix, dense
from mvdist.model.predictors.base import SavedEstimator


class StandardScaler(SavedEstimator):
    def transform(self, rows: Any) -> Matrix:
        centre = self.mean_ if self.with_mean else None
        return _standardised(self._matrix(rows), centre, self.scale_)


class RobustScaler(SavedEstimator):
    def transform(self, rows: Any) -> Matrix:
        return _standardised(self._matrix(rows), self.center_, self.scale_)


class MaxAbsScaler(SavedEstimator):
    def transform(self, rows: Any) -> Matrix:
        scaled = _standardised(self._matrix(rows), None, self.scale_)
        if self.state.get("clip"):
            cells = scaled.data if sparse.issparse(scaled) else scaled
            np.clip(cells, -1, 1, out=cells)
        return scaled


class MinMaxScaler(SavedEstimator):
    def transform(self, rows: Any) -> Matrix:
        scaled = dense(self._matrix(rows)) * self.scale_ + self.min_
        return np.clip(scaled, *self.feature_range) if self.clip else scaled


class Normalizer(SavedEstimator):
    def transform(self, rows: Any) -> Matrix:
        return normalize(self._matrix(rows), self.norm)


class Binarizer(SavedEstimator):
    def transform(self, rows: Any) -> Matrix:
        matrix = self._matrix(rows)
        # Below zero, every cell that a sparse matrix leaves out becomes 1.
        return binarize(dense(matrix) if self.threshold < 0 else matrix, threshold=self.threshold)


class TruncatedSvd(SavedEstimator):
    def transform(self, rows: Any) -> Matrix:
        return self._matrix(rows) @ self.components_.T


class PrincipalComponents(SavedEstimator):
    def transform(self, rows: Any) -> Matrix:
        scores = self._matrix(rows) @ self.components_.T - self.mean_ @ self.components_.T
        if not self.whiten:
            return scores
        spreads = np.sqrt(self.explained_variance_)
        return scores / np.maximum(spreads, np.finfo(spreads.dtype).eps)


class Tfidf(SavedEstimator):
    def transform(self, rows: Any) -> Matrix:
        weights = sparse.csr_array(self._matrix(rows), copy=True)
        if self.sublinear_tf:
            weights.data = np.log(weights.data) + 1
        if self.use_idf:
            weights.data *= self.idf_[weights.indices]
        return normalize(weights, self.norm) if self.norm else weights


def _standardised(matrix: Matrix, centre: Array | None, scale: Array | None) -> Matrix:
    if centre is not None:
        matrix = dense(matrix) - centre
    if scale is None:
        return matrix
    return matrix @ sparse.diags_array(1 / scale) if sparse.issparse(matrix) else matrix / scale
