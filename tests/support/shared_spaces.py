"""A small, quick fit of every method with a shared space."""

from functools import cache

import pandas as pd

import mvdist
from mvdist.methods import SHARED_SPACES as METHODS
from tests.support.views import linked_views

X, Y = linked_views(161)
LABELS = (X[:, 0] > 0) + 2 * (Y[:, 1] > 0)
QUICK = {
    "KernelCCA": {"n_landmarks": 20, "gamma": 0.1},
    "BayesianCCA": {"n_components": 2, "tol": 1e-4},
    "MixtureCCA": {"n_clusters": 1, "n_components": 2, "tol": 1e-2},
    # Each still leaves something to the held-out rows.
    "RGCCA": {"shrinkage": 0.1},
    "SparseCCA": {"penalty": [0.8, "auto"], "scale": True},
    "GroupFactorAnalysis": {"n_components": 2},
    "TensorCCA": {"shrinkage": 0.1, "scale": True},
    "LocalityPreservingCCA": {"n_neighbors": 120, "shrinkage": 0.1},
    "PLS": {"n_components": 2},
    "ClusterCCA": {"shrinkage": 0.1},
    "CrossModalHashing": {"n_components": 2, "shrinkage": 0.1},
    "CCAClustering": {"shrinkage": 0.1},
    "MultiviewSpectralClustering": {"graph": "joint", "n_components": 2, "scale": True},
}
# Its components are the columns of the last view, so it has no number of them to set.
ADAPTER = "EmbeddingAdapter"
SEMI_PAIRED = {name for name, module in METHODS.items() if "semi_paired" in module} - {ADAPTER}
QUICK |= {name: {"scale": True} for name in SEMI_PAIRED}
SUPERVISED = {"ClusterCCA"}


def new(method):
    return mvdist.make_estimator(method, QUICK.get(method))


def labels(method, rows=slice(None)):
    return LABELS[rows] if method in SUPERVISED else None


def labels_by_id(method, frame):
    return pd.Series(LABELS, frame.index) if method in SUPERVISED else None


@cache
def fitted(method):
    return new(method).fit([X, Y], labels(method))
