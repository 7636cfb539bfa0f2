"""A small, quick fit of every classifier."""

from functools import cache

import numpy as np

import mvdist
from mvdist.methods import CLASSIFIERS

NETWORKS = {name for name, module in CLASSIFIERS.items() if "networks" in module}
QUICK = {name: {"n_landmarks": 12} for name, module in CLASSIFIERS.items() if "svm" in module}
QUICK |= {name: {"n_filters": 3, "patch_size": 3, "block_size": 4} for name in NETWORKS}
QUICK["CoTraining"] = {"n_rounds": 2}
NAMES = np.array(["=quiet", "stripes", "bars"], object)


def rows(method, n_rows=150, seed=0):
    """Three clear classes, of which the first is background."""
    rng, kinds = np.random.default_rng(seed), np.arange(n_rows) % 3
    stripes = np.tile([3.0, -3], (8, 4))
    shapes = np.array(
        [0 * stripes, stripes, stripes.T] if method in NETWORKS else [[0, 0], [8, 0], [-8, 1]]
    )
    views = {view: shapes[kinds] + rng.normal(size=shapes[kinds].shape) for view in "ab"}
    if method == "ViewDisagreement":
        lost = (kinds > 0) & (rng.random(n_rows) < 0.6)
        for view, is_lost in zip("ab", (lost & (kinds == 1), lost & (kinds == 2)), strict=True):
            views[view][is_lost] = rng.normal(size=(is_lost.sum(), 2))
        return views, lost
    return {"a": views["a"]} if method == "PCANet" else views, NAMES[kinds]


def new(method):
    return mvdist.make_estimator(method, QUICK.get(method))


@cache
def fitted(method):
    model, (views, labels) = new(method), rows(method)
    return model.fit(views, labels if model.uses_labels else None)
