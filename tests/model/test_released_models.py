"""A model of every kind, saved by a release, gives the answers that it gave under that release.

A release adds its own archive, once: `python -m tests.model.test_released_models ARCHIVE.zip`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_digits

import mvdist
from mvdist.cli.describe import model_facts, model_lines
from mvdist.methods import METHODS
from tests.support.paths import FORMATS

ARCHIVES = sorted(FORMATS.glob("models-*.zip"))
NETWORKS = ("CCANet", "PCANet", "RandNet")
LABELLED = {"ClusterCCA", *mvdist.methods.CLASSIFIERS} - {"ViewDisagreement"}
# The fits beside each method's plain one: their method, parameters and kind of views.
VARIANTS = {
    "confounds": ("RidgeCCA", {"confounds": "ink"}, "confounded"),
    "wide": ("RidgeCCA", {}, "wide"),
    "sparse": ("RidgeCCA", {}, "sparse"),
    "wide-selection": ("SparseCCA", {}, "wide"),
    "k-means-landmarks": ("KernelCCA", {"landmarks": "kmeans", "kernel": "laplacian"}, "frames"),
}
SMALL = {"n_landmarks": 12, "n_filters": 2, "patch_size": 3, "block_size": 4}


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


def case(name):
    return VARIANTS.get(name, (name, {}, "images" if name in NETWORKS else "frames"))


def answers(model, views, actions=("transform", "predict", "predict_proba", "decision_function")):
    found = {}
    for action in actions:
        predicts_a_view = action == "predict" and not hasattr(model, "classes_")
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


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.stem)
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(request.param, folder)
    return folder


def test_every_model_gives_its_answers(release):
    names = [path.name for path in release.iterdir() if path.is_dir()]
    assert len(names) >= 33
    for name in names:
        with np.load(release / f"{name}.npz") as expected:
            actions = {key.split()[0] for key in expected.files if " " in key}
            assert actions
            found = answers(mvdist.load_model(release / name), digits(case(name)[2])[0], actions)
            for key, values in expected.items():
                assert_allclose(found[key], values, 1e-6, 1e-8, err_msg=f"{name}: {key}")


def test_every_shared_space_shows_a_held_out_correlation_or_says_that_it_has_none(release):
    for name in set(mvdist.methods.SHARED_SPACES) & {path.name for path in release.iterdir()}:
        model = mvdist.load_model(release / name)
        expected = "cross-validated" if hasattr(model, "cv_correlations_") else "no held-out"
        assert expected in model._repr_html_()
        assert "held-out" in "".join(model_lines(model_facts(model, name)))


@pytest.mark.parametrize("name", ["RPSVM2V", "PSVM2V", "SVM2K", "ReducedSVM", "MKL"])
def test_a_classifier_without_a_calibration_asks_for_a_new_fit(release, name):
    with pytest.raises(mvdist.InputError, match="fit it again"):
        mvdist.load_model(release / name).predict_proba(digits("frames")[0])


def write(folder):
    for name in [*METHODS, *VARIANTS]:
        method, parameters, kind = case(name)
        views, labels = digits(kind)
        model = mvdist.make_estimator(method, parameters)
        model.set_params(**{key: SMALL[key] for key in SMALL.keys() & model.get_params().keys()})
        model.fit(views, labels if method in LABELLED else None).save(folder / name)
        found = answers(mvdist.load_model(folder / name), views)
        np.savez(folder / f"{name}.npz", **{k: np.asarray(v, float) for k, v in found.items()})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", scratch)
