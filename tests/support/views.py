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
