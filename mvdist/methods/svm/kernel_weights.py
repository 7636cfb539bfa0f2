"""Weights for kernels, which are 0 or more and sum to 1."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import minimize, nnls

from mvdist.linalg.covariance import Array, reciprocal


def normalised(weights: Array) -> Array:
    """Equal weights if none is positive."""
    total = weights.sum()
    return weights / total if total > 0 else np.full(len(weights), 1 / len(weights))


def alignments(
    counts: Array, means: Array, within: Array, widths: Sequence[int], centred: bool
) -> tuple[Array, Array]:
    """The kernels' inner products with each other and with the ideal one, from class moments.

    The ideal kernel is 1 within a class and -1 / (classes - 1) between two.
    """
    if centred:
        means = means - counts @ means / counts.sum()
    sums = counts[:, None] * means
    products = within + means.T @ sums
    with_labels = ((sums - sums.mean(axis=0)) ** 2).sum(axis=0) * len(counts) / (len(counts) - 1)
    spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *widths]))]
    between = np.array([[np.sum(products[own, other] ** 2) for other in spans] for own in spans])
    return between, np.array([with_labels[span].sum() for span in spans])


def by_own_alignment(between: Array, with_labels: Array) -> Array:
    return normalised(with_labels * reciprocal(np.sqrt(between.diagonal())))


def best_aligned(between: Array, with_labels: Array) -> Array:
    """Minimises v'Mv - 2v'a over v ≥ 0. Kernels that are the same share their weight."""
    factors = reciprocal(np.sqrt(between.diagonal()))
    root = np.linalg.cholesky(between * np.outer(factors, factors) + 1e-9 * np.eye(len(factors)))
    return normalised(factors * nnls(root.T, np.linalg.solve(root, with_labels * factors))[0])


def simplex_step(weights: Array, slopes: Array, curvature: Array) -> tuple[Array, float]:
    """The weights at the lowest point of a quadratic model, and what it expects them to gain."""
    size = max(float(np.abs(slopes).max()), np.finfo(float).tiny)
    slopes, curvature = slopes / size, (curvature + curvature.T) / (2 * size)

    def model(point: Array) -> tuple[float, Array]:
        move = point - weights
        return float(slopes @ move + move @ curvature @ move / 2), slopes + curvature @ move

    result = minimize(
        model,
        weights,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(weights),
        constraints={"type": "eq", "fun": lambda point: point.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-15},
    )
    return normalised(np.where(result.x > 1e-9, result.x, 0)), float(-result.fun * size)
