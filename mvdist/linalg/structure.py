"""Correlations between columns and scores, from covariances that are already at hand."""

from collections.abc import Mapping

import numpy as np

from mvdist.arrays import Array, reciprocal
from mvdist.linalg.covariance import Covariance

# For each view, and for each view that is scored: (columns, components).
Structure = dict[str, dict[str, Array]]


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


def mean_squares(correlations: Array) -> Array:
    """Return each component's mean squared correlation over the columns that vary, or NaN."""
    known = ~np.isnan(correlations)
    counts = known.sum(axis=0)
    return np.sum(correlations**2, axis=0, where=known) / np.where(counts, counts, np.nan)


def _score_deviations(weights: Array, products: Array) -> Array:
    """Return the standard deviations of scores, from their covariances with the columns."""
    return np.sqrt(np.einsum("dk,dk->k", weights, products).clip(min=0))
