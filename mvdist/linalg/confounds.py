"""Covariances of what is left of the views once the last one, the confounds, is regressed out."""

from typing import NamedTuple

import numpy as np

from mvdist.linalg.covariance import Array, Covariance, reciprocal
from mvdist.linalg.whitening import spectrum

# A column with less of its variance left than this is all confound, and the rest is rounding.
EXPLAINED = 1e-11


class Regression(NamedTuple):
    """`slopes` are (confounds, columns). Collinear confounds, such as indicators, share theirs."""

    slopes: Array
    rank: int

    @classmethod
    def of(cls, within: Array, with_columns: Array) -> "Regression":
        """From the confounds' covariances with themselves and with the columns."""
        own = spectrum(within, reciprocal(np.sqrt(np.diag(within))))
        return cls((own.axes / own.variances) @ (own.axes.T @ with_columns), own.rank)

    @classmethod
    def on_last_view(cls, covariance: Covariance) -> "Regression":
        edge = sum(covariance.widths[:-1])
        return cls.of(covariance.matrix[edge:, edge:], covariance.matrix[edge:, :edge])

    def residual(self, covariance: Covariance) -> Covariance:
        """Of these rows, which need not be those that the slopes came from."""
        edge, matrix = sum(covariance.widths[:-1]), covariance.matrix
        half = self.slopes.T @ (matrix[edge:, :edge] - matrix[edge:, edge:] @ self.slopes / 2)
        left = matrix[:edge, :edge] - half - half.T
        explained = np.diag(left) <= EXPLAINED * np.diag(matrix)[:edge]
        left[explained] = 0
        left[:, explained] = 0
        return Covariance(covariance.n_rows, left, covariance.widths[:-1])
