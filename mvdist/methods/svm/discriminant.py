"""Linear discriminant analysis from class moments."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from mvdist.linalg.covariance import Array
from mvdist.linalg.decompositions import svd


class Discriminant(NamedTuple):
    """`x @ weights + biases` are log posteriors, up to a constant for each row.

    `(x - mean) @ axes` are the solutions of S_b w = λ (S_w + ridge I) w, with λ in `ratios`.
    """

    weights: Array
    biases: Array
    mean: Array
    axes: Array
    ratios: Array


def discriminant(
    counts: Array, means: Array, within: Array, ridge: float, class_weights: Array
) -> Discriminant:
    """`within` is the scatter about the class means. A class without rows gets no prior."""
    n_rows, seen = counts.sum(), counts > 0
    mean = counts @ means / n_rows
    # Rounding leaves the scatter a little indefinite, which a tiny ridge would not make up for.
    ridge = max(ridge, 1e-13 * (np.trace(within) / n_rows + np.sum((means - mean)[seen] ** 2)))
    root = np.linalg.cholesky(within / n_rows + ridge * np.eye(len(within)))
    whitened = linalg.solve_triangular(root, (means - mean).T * seen, lower=True)
    weights = linalg.solve_triangular(root.T, whitened)
    priors = np.log(np.where(seen, counts * class_weights / n_rows, 1))
    biases = priors - mean @ weights - (whitened**2).sum(axis=0) / 2
    vectors, spreads, _ = svd(whitened * np.sqrt(counts / n_rows))
    vectors, spreads = vectors[:, : seen.sum() - 1], spreads[: seen.sum() - 1]
    # The first class lies on the negative side of each axis.
    vectors = vectors * np.where(whitened[:, seen.argmax()] @ vectors > 0, -1, 1)
    return Discriminant(weights, biases, mean, linalg.solve_triangular(root.T, vectors), spreads**2)
