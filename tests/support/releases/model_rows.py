"""The rows of the stored models. A kind's rows must never change, as released answers rest on them.

Made-up rows come from `RandomState`, whose numbers NumPy keeps the same in every release.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_digits

DIGIT_KINDS = ("frames", "images", "wide", "sparse", "confounded")


def rows(kind):
    """The views of this kind, and their labels."""
    return digits(kind) if kind in DIGIT_KINDS else made_up(kind)


def digits(kind):
    """Three digits' upper and lower halves, and their labels."""
    pixels, labels = (values[:150] for values in load_digits(n_class=3, return_X_y=True))
    views = {"top": pixels[:, 9:15], "bottom": pixels[:, 41:47]}
    if kind == "images":
        images = pixels.reshape(-1, 8, 8)
        return {"top": images, "bottom": images.transpose(0, 2, 1)}, labels
    if kind == "wide":
        return {"top": np.tile(pixels[:40], 50), "bottom": views["bottom"][:40]}, labels[:40]
    if kind == "sparse":
        return {view: sparse.csr_array(values) for view, values in views.items()}, labels
    if kind == "confounded":
        return views | {"ink": pixels.sum(axis=1, keepdims=True)}, labels
    return {v: pd.DataFrame(values).add_prefix(v) for v, values in views.items()}, labels


def made_up(kind):
    """Two views of three classes and two shared factors, with the trait that `kind` names."""
    sizes = {"background": 1500, "kernels": 60, "private-directions": 10_000}
    rng, n_rows = np.random.RandomState(0), sizes.get(kind, 240)
    labels = rng.randint(3, size=n_rows)
    factors = rng.normal(size=(n_rows, 2)) + 4 * np.eye(3)[labels, :2]
    x, y = (
        factors @ rng.normal(size=(2, 5)) + 0.3 * rng.normal(size=(n_rows, 5)) for _ in range(2)
    )
    age = rng.normal(size=(n_rows, 1))
    match kind:
        case "linked":
            pass
        case "three-views":
            return {"x": x, "y": y, "z": factors + 0.3 * rng.normal(size=factors.shape)}, labels
        case "private-directions":
            x, y = (v + 5 * rng.normal(size=(n_rows, 3)) @ rng.normal(size=(3, 5)) for v in (x, y))
        case "with-age":
            return {"x": x + np.sin(2 * age), "y": y + age**2, "age": age}, labels
        case "continuous-outcome":
            labels = factors[:, 0]
        case "absent-views":
            x[::7], y[3::7] = np.nan, np.nan
        case "missing-cells":
            x[::9, 1], y[::11, 3] = np.nan, np.nan
        case "counts":
            x, y = (np.floor(view - view.min()) + 1 for view in (x, y))
        case "terms":
            rates = 0.3 * rng.rand(3, 120) ** 4
            x, y = (sparse.csr_array(rng.poisson(rates[labels]).astype(float)) for _ in range(2))
        case "kernels":
            x, y = (view @ view.T for view in (x, y))
        case "stacks":
            x, y = (view[:, :4].reshape(-1, 2, 2) for view in (x, y))
        case "like-outliers":
            x[:24], y[:24] = 40 + 0.01 * rng.normal(size=(2, 24, 5))
        case "one-outlier":
            x[0, 0], y[0, 0] = 300, 300
        case "series":
            x, y = np.cumsum(rng.normal(size=(2, n_rows, 5)), axis=1)
        case "near-copies":
            x, y = np.tile(rng.normal(size=(2, n_rows // 4, 30)), (1, 4, 1))
            x, y = (view + 0.01 * rng.normal(size=view.shape) for view in (x, y))
        case "regressed-batches":
            batches = np.eye(20)[rng.permutation(n_rows) % 20]
            wide = rng.normal(size=(2, n_rows, 300))
            x, y = wide - batches @ (batches.T @ wide) / (n_rows / 20)
        case "background":
            # Of ten classes, the first is what a view shows when it has lost the item.
            classes, centres = rng.randint(10, size=n_rows), 1.3 * rng.normal(size=(2, 10, 12))
            lost_view = rng.randint(4, size=n_rows)
            x, y = (centres[view][classes * (lost_view != view)] for view in range(2))
            x, y = (view + rng.normal(size=view.shape) for view in (x, y))
        case _:
            raise ValueError(f"no rows of the kind {kind!r}")
    return {"x": x, "y": y}, labels
