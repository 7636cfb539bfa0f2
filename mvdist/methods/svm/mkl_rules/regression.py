"""The sums that least squares on class labels needs, from the moments of the classes."""

from typing import NamedTuple, Self

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.moments import Moments


def class_targets(n_classes: int) -> Array:
    """Return each class's ±1 targets (classes, outputs). Two classes need only one output."""
    return (2 * np.eye(n_classes) - 1)[:, int(n_classes == 2) :]


class RegressionSums(NamedTuple):
    """Products of the centred features X (rows, columns) and centred targets Y (rows, outputs).

    Attributes
    ----------
    n_rows : int
    feature_mean, target_mean : arrays of shape (columns,) and (outputs,)
    scatter, cross : arrays of shape (columns, columns) and (columns, outputs)
        X'X and X'Y.
    target_squares : float
        The sum of the squares of Y.
    """

    n_rows: int
    feature_mean: Array
    target_mean: Array
    scatter: Array
    cross: Array
    target_squares: float

    @classmethod
    def of(cls, by_class: Moments) -> Self:
        """Return the sums for `class_targets`, from moments that have the classes as groups."""
        counts, targets = by_class.weight, class_targets(len(by_class.weight))
        feature_mean = counts @ by_class.mean / counts.sum()
        target_mean = counts @ targets / counts.sum()
        means, targets = by_class.mean - feature_mean, targets - target_mean
        sums = counts[:, None] * means
        scatter, squares = by_class.scatter + means.T @ sums, float(np.sum(counts @ targets**2))
        return cls(by_class.n_rows, feature_mean, target_mean, scatter, sums.T @ targets, squares)
