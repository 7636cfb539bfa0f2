"""Correlations between columns and scores, from covariances that are already at hand."""

from collections.abc import Mapping

import numpy as np

from mvdist.arrays import Array, reciprocal
from mvdist.linalg.covariance import Covariance

# For each view, and for each view that is scored: (columns, components).
Structure = dict[str, dict[str, Array]]

# A score with less of its variance left than this only repeats earlier ones.
_REDUNDANT = 1e-9


def column_correlations(products: Array, columns: Array, scores: Array) -> Array:
    """Return the correlations (columns, components) between columns and scores.

    `products` are their covariances, and `columns` and `scores` their standard deviations. The
    result is NaN where either is constant.
    """
    correlations = products * reciprocal(columns)[:, None]
    correlations *= reciprocal(scores)
    correlations[columns == 0] = np.nan
    correlations[:, scores == 0] = np.nan
    return correlations.clip(-1, 1, out=correlations)


def within_view_structure(
    weights: Mapping[str, Array], products: Mapping[str, Array], deviations: Mapping[str, Array]
) -> Structure:
    """Return the correlations of each view's columns with that view's scores alone.

    For each view, `products` are the covariances between the two, and `deviations` the columns'.
    """
    return {
        view: {
            view: column_correlations(
                covariances, deviations[view], _score_deviations(weights[view], covariances)
            )
        }
        for view, covariances in products.items()
    }


def within_view_covariances(
    weights: Mapping[str, Array], products: Mapping[str, Array]
) -> dict[str, Array]:
    """Return the covariances between each view's scores, from their `products` with its columns."""
    return {view: weights[view].T @ products[view] for view in products}


def structure_of(covariance: Covariance, weights: Mapping[str, Array]) -> Structure:
    """Return the correlations of every view's columns with every view's scores.

    `weights` has the views in the covariance's order.
    """
    structure: Structure = {view: {} for view in weights}
    for j, (scored, view_weights) in enumerate(weights.items()):
        products = covariance.matrix[:, covariance.span(j)] @ view_weights
        score_deviations = _score_deviations(view_weights, products[covariance.span(j)])
        for i, view in enumerate(weights):
            deviations = covariance.deviations(i)
            structure[view][scored] = column_correlations(
                products[covariance.span(i)], deviations, score_deviations
            )
    return structure


def residual_mixtures(covariances: Array) -> Array:
    """Return, in row k, the mixture of scores that is the residual of score k on the earlier ones.

    `covariances` between the scores and the result are (..., components, components). A score that
    only repeats earlier ones has a row of zeros.
    """
    residuals = np.broadcast_to(np.eye(covariances.shape[-1]), covariances.shape).copy()
    for k in range(covariances.shape[-1]):
        shared = (residuals @ (covariances @ residuals[..., k, :, None]))[..., 0]
        left = shared[..., k] > _REDUNDANT * covariances[..., k, k]
        residuals[..., k, :] *= left[..., None]
        slopes = shared[..., k + 1 :] * reciprocal(shared[..., k, None])
        residuals[..., k + 1 :, :] -= slopes[..., None] * residuals[..., k, None, :]
    return residuals


def added_correlations(correlations: Array, covariance: Array) -> Array:
    """Return the columns' correlations with what each score adds to the earlier ones.

    `correlations` (columns, components) are with the scores themselves, and `covariance` is between
    those. A column's squares in the result add up to its R² on all the scores.
    """
    mixtures = residual_mixtures(covariance)
    products = np.nan_to_num(correlations) * np.sqrt(np.diag(covariance).clip(min=0))
    deviations = np.sqrt(np.vecdot(mixtures @ covariance, mixtures).clip(min=0))
    added = products @ mixtures.T * reciprocal(deviations)
    return np.where(np.isnan(correlations), np.nan, added)


def mean_squares(correlations: Array) -> Array:
    """Return each component's mean squared correlation over the columns that vary, or NaN."""
    known = ~np.isnan(correlations)
    counts = known.sum(axis=0)
    return np.sum(correlations**2, axis=0, where=known) / np.where(counts, counts, np.nan)


def _score_deviations(weights: Array, products: Array) -> Array:
    """Return the standard deviations of scores, from their covariances with the columns."""
    return np.sqrt(np.einsum("dk,dk->k", weights, products).clip(min=0))
