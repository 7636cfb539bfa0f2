"""A release's models: one of every method, and others that between them hold every kind of record.

The archive has a folder NAME for each model, and its answers in NAME.npz.
"""

import warnings

import numpy as np
from scipy import sparse

import mvdist
from mvdist.extend import Classifier
from mvdist.methods import CLASSIFIERS, METHODS
from tests.support.releases.model_rows import rows

LABELLED = {"ClusterCCA", *CLASSIFIERS} - {"ViewDisagreement"}
ACTIONS = ("transform", "predict", "predict_proba", "decision_function", "embed", "posterior")
SMALL = {"n_landmarks": 12, "n_anchors": 30, "n_filters": 2, "patch_size": 3, "block_size": 4}
STEPS = ("log1p", "log_normalize", "unit_length", "tfidf", "clr", "pearson_residuals")
# By name, a fit's method, parameters and kind of rows. A method that has no entry is fitted with
# its defaults on "frames". Once a release holds a name, its kind of rows must stay.
CASES = {
    "CCANet": ("CCANet", {}, "images"),
    "PCANet": ("PCANet", {}, "images"),
    "RandNet": ("RandNet", {}, "images"),
    "confounds": ("RidgeCCA", {"confounds": "ink"}, "confounded"),
    "wide": ("RidgeCCA", {}, "wide"),
    "sparse": ("RidgeCCA", {}, "sparse"),
    "wide-selection": ("SparseCCA", {}, "wide"),
    "k-means-landmarks": ("KernelCCA", {"landmarks": "kmeans", "kernel": "laplacian"}, "frames"),
    "CrossModalHashing": ("CrossModalHashing", {"n_bits": 8}, "linked"),
    "DIABLO": ("DIABLO", {"n_components": 2, "keep": 3}, "linked"),
    "EmbeddingAdapter": ("EmbeddingAdapter", {"method": "ridge"}, "linked"),
    "GroupFactorAnalysis": ("GroupFactorAnalysis", {"n_components": 2}, "missing-cells"),
    "LocalityPreservingCCA": ("LocalityPreservingCCA", {"n_landmarks": 100}, "linked"),
    "MixtureCCA": ("MixtureCCA", {"n_clusters": 2, "n_components": 1, "tol": 1e-2}, "linked"),
    "MultiviewSpectralClustering": ("MultiviewSpectralClustering", {"graph": "joint"}, "linked"),
    "PLS": ("PLS", {"n_components": 2}, "linked"),
    "TensorCCA": ("TensorCCA", {"shrinkage": 0.1}, "three-views"),
    "summed-graphs": ("MultiviewSpectralClustering", {"graph": "summed"}, "linked"),
    "coregularized-graphs": ("MultiviewSpectralClustering", {"graph": "coregularized"}, "linked"),
    "stacks": ("TensorCCA", {"shrinkage": 0.1}, "stacks"),
    "continuous-outcome": ("DIABLO", {"n_components": 2, "keep": 3}, "continuous-outcome"),
    "voting": ("DIABLO", {"n_components": 2, "keep": 3, "rule": "vote"}, "linked"),
    "absent-views": ("GCCA", {"partial_rows": True}, "absent-views"),
    "filled-cells": ("RidgeCCA", {"preprocess": "fill"}, "missing-cells"),
    "kernel-confounds": ("KernelCCA", {"confounds": "age"}, "with-age"),
    "shared-scale": ("KernelCCA", {"scale": "shared"}, "linked"),
    "learned-metric": ("KernelCCA", {"route": "subspace"}, "private-directions"),
    "precomputed-kernels": ("KernelCCA", {"kernel": "precomputed"}, "kernels"),
    "binary": ("RidgeCCA", {"preprocess": "binary"}, "terms"),
    "terms": ("CoTraining", {"n_rounds": 1, "n_components": 3}, "terms"),
    "like-outliers": ("RobustCCA", {}, "like-outliers"),
    "cluster-entropies": ("ViewDisagreement", {"n_references": 60}, "background"),
    **{step: ("RidgeCCA", {"preprocess": step}, "counts") for step in STEPS},
    **{
        kind: ("RidgeCCA", {}, kind)
        for kind in ("one-outlier", "series", "near-copies", "regressed-batches")
    },
}


def case(name):
    return CASES.get(name, (name, {}, "frames"))


def answers(model, views, actions=ACTIONS):
    found = {}
    is_classifier, has_clusters = isinstance(model, Classifier), hasattr(model, "fit_predict")
    for action in actions:
        predicts_a_view = action == "predict" and not (is_classifier or has_clusters)
        if hasattr(model, action) and not predicts_a_view:
            result = getattr(model, action)(views)
            for key, values in (result if isinstance(result, dict) else {"": result}).items():
                values = values.toarray() if sparse.issparse(values) else values
                found[f"{action} {key}"] = np.asarray(values, float)[:10]
    numbers = {
        attribute: value
        for attribute, value in vars(model).items()
        if attribute.endswith("_") and isinstance(value, int | float | np.ndarray)
    }
    return found | {key: value for key, value in numbers.items() if np.ndim(value) < 2}


def write(folder):
    for name in dict.fromkeys([*METHODS, *CASES]):
        method, parameters, kind = case(name)
        views, labels = rows(kind)
        known = mvdist.make_estimator(method).get_params()
        small = {key: value for key, value in SMALL.items() if key in known}
        model = mvdist.make_estimator(method, small | parameters)
        # Several kinds of rows are there to draw a caution.
        with warnings.catch_warnings(action="ignore", category=mvdist.MvdistWarning):
            model.fit(views, labels if method in LABELLED else None).save(folder / name)
            found = answers(model, views)
        np.savez(folder / f"{name}.npz", **{k: np.asarray(v, float) for k, v in found.items()})
