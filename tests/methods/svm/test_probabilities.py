"""The kernel classifiers' probabilities, against true ones, real refits and scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import mvdist
from mvdist.methods.svm import training_set

METHODS = ["RPSVM2V", "PSVM2V", "SVM2K", "ReducedSVM", "MKL", "KernelLDA"]


def gaussians(n_rows, seed, gaps=(2.0, 1.0), share=0.5):
    """Views, classes, and each view's part in the true log odds."""
    rng = np.random.default_rng(seed)
    y = rng.random(n_rows) < share
    views = [rng.normal(size=(n_rows, 2)) + np.outer(y - 0.5, [gap, 0]) for gap in gaps]
    return views, y, [gap * view[:, 0] for gap, view in zip(gaps, views, strict=True)]


@pytest.mark.parametrize("method", METHODS)
def test_probabilities_are_near_the_true_ones_whichever_views_a_row_has(method):
    views, y, _ = gaussians(500, 0, gaps=(2.0, 1.0, 1.5))
    model = mvdist.make_estimator(method, {"n_landmarks": 10, "scale": False}).fit(views, y)
    new, new_y, odds = gaussians(2000, 1, gaps=(2.0, 1.0, 1.5))
    for given in ([0, 1, 2], [0, 2], [0], [1]):
        rows = [view if at in given else None for at, view in enumerate(new)]
        probabilities, truth = model.predict_proba(rows), expit(sum(odds[at] for at in given))
        assert log_loss(new_y, probabilities) < log_loss(new_y, truth) + 0.06
        assert_array_equal(probabilities.argmax(axis=1), model.predict(rows))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("group_size", [1, 4])
def test_labels_that_were_only_memorised_give_even_odds(method, group_size):
    """Rows of one group are near copies with one label, so each gives the others away."""
    rng = np.random.default_rng(0)
    groups = np.arange(160) // group_size
    views = list(rng.normal(size=(2, 160, 10))[:, groups] + 0.05 * rng.normal(size=(2, 160, 10)))
    kernel = {"kernels": [{"gamma": 0.1}]} if method == "MKL" else {"gamma": 0.1}
    penalty = {"ridge": 1e-4} if method == "KernelLDA" else {"C": 10}
    model = mvdist.make_estimator(method, {"scale": False, "n_landmarks": 80} | kernel | penalty)
    assert model.fit(views, groups % 2, groups=groups).score(views, groups % 2) > 0.8
    probabilities = model.predict_proba(list(rng.normal(size=(2, 500, 10))))
    assert np.abs(probabilities - 0.5).mean() < 0.1


def test_probabilities_are_those_of_a_refit_without_each_row():
    (x, _), y, _ = gaussians(100, 0)
    model = mvdist.ReducedSVM(C=20, gamma=2.0, scale=False, n_landmarks=100).fit([x], y)
    columns, svm = rbf_kernel(x, gamma=2.0), LinearSVC(C=10, dual=False)
    held_out = cross_val_predict(svm, columns, y, cv=LeaveOneOut(), method="decision_function")
    margins = model.decision_function([x])[:, None]
    expected, flattered = (
        LogisticRegression(C=np.inf).fit(values, y).predict_proba(margins)
        for values in (held_out[:, None], margins)
    )
    assert_allclose(model.predict_proba([x]), expected, atol=0.05)
    assert np.abs(flattered - expected).max() > 0.15


@pytest.mark.parametrize(("method", "error"), [("ReducedSVM", 0.2), ("KernelLDA", 0.3)])
def test_a_rare_class_keeps_its_share_although_the_sample_favours_it(method, error, monkeypatch):
    monkeypatch.setattr(training_set, "SAMPLE_ROWS", 800)
    views, y, _ = gaussians(6000, 0, share=0.03)
    model = getattr(mvdist, method)(n_landmarks=10, gamma=0.2, scale=False).fit(views, y)
    assert model.predict_proba(views)[:, 1].mean() == pytest.approx(y.mean(), rel=error)


def test_a_row_without_a_view_has_no_probabilities_and_a_saved_model_the_same(tmp_path):
    views, y, _ = gaussians(100, 0)
    model = mvdist.SVM2K(n_landmarks=10, gamma=0.2, scale=False).fit(views, y)
    views[0][:2] = views[1][1:3] = np.nan
    probabilities = model.predict_proba(views)
    assert_array_equal(np.flatnonzero(np.isnan(probabilities).any(axis=1)), [1])
    model.save(tmp_path / "model")
    assert_array_equal(mvdist.load_model(tmp_path / "model").predict_proba(views), probabilities)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ReducedSVM", "RPSVM2V", "KernelLDA"])
def test_multiple_features_beside_scikit_learn(shared, method):
    views = [np.loadtxt(shared / "data/mfeat" / f"mfeat-{name}") for name in ("fou", "kar")]
    y, table = np.arange(2000) >= 1000, np.hstack(views)
    train, test = np.split(np.random.default_rng(0).permutation(2000), [300])
    model = mvdist.make_estimator(method, {}).fit([view[train] for view in views], y[train])
    other = make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(C=10), ensemble=False))
    expected = log_loss(y[test], other.fit(table[train], y[train]).predict_proba(table[test]))
    assert log_loss(y[test], model.predict_proba([view[test] for view in views])) < expected
