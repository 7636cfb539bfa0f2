"""Generated views, and the halves of scikit-learn's digits."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits


def linked_views(n_rows=300, widths=(6, 5), seed=0, noise=1.0):
    """Views that share three factors of clearly different strengths."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_rows, 3)) * [2, 1, 0.5]
    return [
        factors @ rng.normal(size=(3, width)) + noise * rng.normal(size=(n_rows, width))
        for width in widths
    ]


def framed(values, prefix="c", start=0):
    ids = [f"item{row}" for row in range(start, start + len(values))]
    return pd.DataFrame(values, ids, [f"{prefix}{column}" for column in range(values.shape[1])])


def digit_halves():
    images = np.random.default_rng(0).permutation(load_digits().images)
    return [half.reshape(len(images), -1) for half in np.split(images, 2, axis=2)]


def in_batches(views, n_batches=5, shift=4.0, seed=0):
    """The views as "x", "y" and "z", shifted by the batch and age in "covariates"."""
    rng, n_rows = np.random.default_rng(seed + 1000), len(views[0])
    batches = np.eye(n_batches)[np.arange(n_rows) % n_batches]
    covariates = np.column_stack([batches, rng.normal(size=n_rows)])
    shifted = {
        name: view + shift * covariates @ rng.normal(size=(n_batches + 1, view.shape[1]))
        for name, view in zip("xyz", views, strict=False)
    }
    covariates[:, -1] = 50 + 10 * covariates[:, -1]
    return shifted | {"covariates": covariates}


def least_squares_residuals(views):
    """Each view less its fit to "covariates", on the rows that have it."""
    residuals, design = {}, views["covariates"]
    for name in views.keys() - {"covariates"}:
        rows = ~np.isnan(views[name][:, 0])
        residuals[name] = views[name] - design @ np.linalg.lstsq(design[rows], views[name][rows])[0]
    return dict(sorted(residuals.items()))
