"""Rows that mislead the latent models, and planted mixtures. The benchmark uses them too."""

import numpy as np


def with_like_outliers(rng, share=0.04, shift=8.0, n_rows=200, width=20):
    """Views whose first columns share a factor, and the factor. The first rows are shifted."""
    factor, views = rng.normal(size=n_rows), rng.normal(size=(2, n_rows, width))
    views[:, :, 0] = factor + 0.5 * views[:, :, 0]
    views[:, : round(share * n_rows), 1:] += shift
    return list(views), factor


def correlated(rng, correlations, width):
    """Unit Gaussian views (2, rows, width) with each row's `correlations` (rows, first columns)."""
    padded = np.pad(correlations, [(0, 0), (0, width - correlations.shape[1])])
    x, noise = rng.normal(size=(2, *padded.shape))
    return np.array([x, padded * x + np.sqrt(1 - padded**2) * noise])


def _heavy(degrees):
    return lambda rng, views: views / np.sqrt(rng.chisquare(degrees, (len(views[0]), 1)) / degrees)


def _with_one_wild_row(rng, views):
    return np.hstack([np.full_like(views[:, :1], -9999), views[:, 1:]])


# Each takes a generator and Gaussian views (2, rows, width), and makes the rows awkward.
AWKWARD_ROWS = {
    "gaussian": lambda rng, views: views,
    "t with 4 degrees": _heavy(4),
    "t with 2 degrees": _heavy(2),
    "one wild row": _with_one_wild_row,
    "every row thrice": lambda rng, views: np.tile(views, (1, 3, 1)),
    "resampled": lambda rng, views: views[:, rng.integers(len(views[0]), size=len(views[0]))],
    "replicates": lambda rng, views: np.hstack([views, views + 0.3 * rng.normal(size=views.shape)]),
}


def awkward_views(rng, kind, correlations=(), n_rows=300, width=10):
    views = correlated(rng, np.tile(np.array(correlations, float), (n_rows, 1)), width)
    return list(AWKWARD_ROWS[kind](rng, views))


# Each cluster's canonical correlations. The clusters have the same means and covariances of views.
MIXTURES = {
    "one cluster": [[0.9, 0.7]],
    "opposite signs": [[0.9, 0.9], [-0.9, -0.9]],
    "other directions": [[0.9, 0, 0], [0, 0.9, 0.9]],
    "linked or not": [[0.9, 0.9, 0.9], [0, 0, 0]],
    "three clusters": [[0.9, 0.9, 0, 0], [-0.9, 0, 0.9, 0], [0, -0.9, -0.9, 0.9]],
}


def planted_mixture(rng, correlations, n_rows=600, width=6, outlier_share=0.05):
    """Two views, each row's cluster or -1 for an outlier, and the best guess at its cluster."""
    correlations = np.array(correlations)
    clusters = rng.integers(len(correlations), size=n_rows)
    views = correlated(rng, correlations[clusters], width)
    x, y = views[:, :, None, : correlations.shape[1]]
    misfits = (y - correlations * x) ** 2 / (1 - correlations**2) + np.log(1 - correlations**2)
    n_outliers = round(outlier_share * n_rows)
    views[:, :n_outliers], clusters[:n_outliers] = rng.uniform(-10, 10, (2, n_outliers, width)), -1
    return list(views @ rng.normal(size=(2, width, width))), clusters, misfits.sum(2).argmin(1)
