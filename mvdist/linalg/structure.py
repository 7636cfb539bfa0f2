"""Correlations between columns and scores, from covariances that are already at hand."""

from collections.abc import Mapping

import numpy as np

from mvdist.linalg.covariance import Array, Covariance, reciprocal

# For each view, and for each view that is scored: (columns, components).
Structure = dict[str, dict[str, Array]]


def column_correlations(products: Array, columns: Array, scores: Array) -> Array:
    """From covariances and the two sides' deviations. NaN where either side is constant."""
    correlations = products * reciprocal(columns)[:, None]
    correlations *= reciprocal(scores)
    correlations[columns == 0] = np.nan
    correlations[:, scores == 0] = np.nan
    return correlations.clip(-1, 1, out=correlations)


def own_structure(
    weights: Mapping[str, Array], products: Mapping[str, Array], deviations: Mapping[str, Array]
) -> Structure:
    """Of each view with its own scores, from the covariances `products` between the two."""
    return {
        view: {view: column_correlations(own, deviations[view], _spread(weights[view], own))}
        for view, own in products.items()
    }


def structure_of(covariance: Covariance, weights: Mapping[str, Array]) -> Structure:
    """Of every view with every view's scores. `weights` are in the covariance's order."""
    structure: Structure = {view: {} for view in weights}
    for j, (scored, own) in enumerate(weights.items()):
        products = covariance.matrix[:, covariance.span(j)] @ own
        spread = _spread(own, products[covariance.span(j)])
        for i, view in enumerate(weights):
            deviations = covariance.deviations(i)
            structure[view][scored] = column_correlations(
                products[covariance.span(i)], deviations, spread
            )
    return structure


def mean_squares(correlations: Array) -> Array:
    """For each component, over the columns that vary. NaN if none does."""
    known = ~np.isnan(correlations)
    counts = known.sum(axis=0)
    return np.sum(correlations**2, axis=0, where=known) / np.where(counts, counts, np.nan)


def _spread(weights: Array, products: Array) -> Array:
    return np.sqrt(np.einsum("dk,dk->k", weights, products).clip(min=0))
