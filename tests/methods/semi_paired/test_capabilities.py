"""Confounds, wide views and the prediction of a view, against the same steps done on the rows."""

from dataclasses import replace
from functools import partial

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import mvdist
from mvdist import I2SCCA, InputError, NeCA, RidgeCCA, SemiCCA, SemiLRCCA, SemiPairedCCA
from mvdist.methods.semi_paired import settings
from tests.support.assertions import assert_same_model
from tests.support.dense_semi_paired import has
from tests.support.views import linked_views

FIXED = {"n_components": 2, "shrinkage": 0.3, "scale": True}
LINEAR = {
    "SemiCCA": SemiCCA,
    "SemiLRCCA": SemiLRCCA,
    "NeCA": NeCA,
    "I2SCCA": partial(I2SCCA, n_clusters=3),
}
METHODS = LINEAR | {
    "anchors": partial(NeCA, graph="anchors"),
    "kernel": partial(I2SCCA, n_clusters=3, kernel="rbf", n_landmarks=200),
}


def in_batches(widths=(6, 5), n_rows=100, n_pairs=40):
    """Half of the unpaired rows have each view. The confounds are batches and an age."""
    rng = np.random.default_rng(0)
    confounds = np.c_[np.eye(4)[np.arange(n_rows) % 4], rng.normal(50, 10, size=n_rows)]
    x, y = (
        view * rng.uniform(1, 3, view.shape[1]) + confounds @ rng.normal(size=(5, view.shape[1]))
        for view in linked_views(n_rows, widths)
    )
    middle = (n_rows + n_pairs) // 2
    x[n_pairs:middle] = y[middle:] = np.nan
    return {"x": x, "y": y, "z": confounds}


def regressed(targets, columns, rows):
    """The least-squares fit to `rows`, as a function of new columns."""
    slopes = linalg.lstsq(np.c_[np.ones(len(columns)), columns][rows], targets[rows], 1e-10)[0]
    return lambda new: np.c_[np.ones(len(new)), new] @ slopes


def residuals(views):
    z = views["z"]
    return {v: views[v] - regressed(views[v], z, has(views[v]) & has(z))(z) for v in "xy"}


@pytest.mark.parametrize("method", LINEAR | {"anchors": None})
def test_confounds_are_regressed_out_on_all_rows_that_have_them(method):
    views = in_batches()
    views["z"][[3, 50, 90]] = np.nan
    left = residuals(views)
    # One column is all confound.
    views["x"][:, 0] = 7 * np.nan_to_num(views["z"][:, 4]) + 0 * views["x"][:, 0]
    left["x"][:, 0] *= 0
    model = METHODS[method](**FIXED, confounds="z").fit(views)
    expected = METHODS[method](**FIXED).fit(left)
    # Landmarks follow the rows' values, so they differ.
    atol = 0.15 if method == "anchors" else 1e-7
    assert_allclose(model.objective_, expected.objective_, atol=atol)
    assert_allclose(model.correlations(views), model.correlations_)
    assert_allclose(model.loadings()["x"], expected.loadings()["x"], atol=atol)
    assert (model.n_rows_, model.n_pairs_, model.n_rows_left_out_) == (97, 39, 3)
    if method != "anchors":
        assert_allclose(model.transform(views)["y"], expected.transform(left)["y"], atol=atol)


def test_a_kernel_is_taken_of_residuals_and_its_scores_are_free_of_the_confounds(tmp_path):
    views = in_batches()
    METHODS["kernel"](**FIXED, confounds="z").fit(views).save(tmp_path / "model")
    model = mvdist.load_model(tmp_path / "model")
    plain = METHODS["kernel"](**FIXED).fit(residuals(views))
    assert model.gamma_ == pytest.approx(plain.gamma_)
    assert_allclose(model.correlations(views), model.correlations_)
    scores, rows = model.transform(views)["x"], has(views["x"])
    assert_allclose(regressed(scores, views["z"], rows)(views["z"]).std(axis=0), 0, atol=1e-7)
    of_residuals = plain.transform(residuals(views))["x"]
    assert abs(np.corrcoef(scores[rows, 0], of_residuals[rows, 0])[0, 1]) > 0.9


def test_a_view_that_is_all_confound_is_refused():
    views = in_batches()
    with pytest.raises(InputError, match="'y' is constant once the confounds are removed"):
        SemiCCA(confounds="z").fit(views | {"y": views["z"] @ np.arange(10.0).reshape(5, 2)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "n_seeds", "limit"),
    [
        ("SemiCCA", 8, 0.08),
        # One seed's mean has a deviation of 0.08, and graphs that leak the batches give 0.08.
        pytest.param("NeCA", 60, 0.04, marks=pytest.mark.slow),
        pytest.param("kernel", 30, 0.04, marks=pytest.mark.slow),
        pytest.param("SemiPairedCCA", 4, 0.1, marks=pytest.mark.slow),
    ],
)
def test_views_that_share_only_batches_have_no_held_out_correlation(method, n_seeds, limit):
    estimator, batches, found = METHODS.get(method, SemiPairedCCA), np.arange(120) % 15, []
    is_kernel = method == "kernel"
    for seed in range(n_seeds):
        rng = np.random.default_rng(seed)
        x, y = 3 * rng.normal(size=(2, 15, 25))[:, batches] + rng.normal(size=(2, 120, 25))
        model = estimator(
            3, scale=True, confounds="z", **({"n_landmarks": 40} if is_kernel else {})
        )
        found.append(model.fit({"x": x, "y": y, "z": np.eye(15)[batches]}).cv_correlations_)
    assert abs(np.mean(found)) < limit


def test_a_wild_row_does_not_bend_the_residuals_of_held_out_pairs():
    x, y, z = np.split(np.random.default_rng(1).normal(size=(300, 11)), [5, 10], axis=1)
    x[0], y[0], z[0] = 200, 200, 30
    x[200:250], y[250:] = np.nan, np.nan
    model = SemiCCA(1, confounds="z").fit({"x": x, "y": y, "z": z})
    assert model.cv_correlations_[0] < 0.4


def test_batches_that_only_held_out_rows_have_are_removed_too():
    rng, batches = np.random.default_rng(0), np.arange(400) % 20
    x, y = rng.normal(size=(2, 400, 4)) + 30 * rng.normal(size=(20, 1))[batches]
    views = {"x": x, "y": y, "z": np.eye(20)[batches]}
    model = SemiLRCCA(confounds="z").fit(views, groups=batches)
    assert np.abs(model.cv_correlations_).max() < 0.2


@pytest.mark.parametrize("method", LINEAR)
@pytest.mark.parametrize(("confounds", "scale"), [(None, "view"), ("z", True)])
def test_the_span_of_the_rows_gives_the_model_of_the_columns(method, confounds, scale, monkeypatch):
    views = in_batches((130, 8))
    if not confounds:
        views = residuals(views)
    estimator = LINEAR[method](**FIXED | {"scale": scale}, confounds=confounds)
    expected = estimator.fit(views).fitted_
    given = {view: views[view] for view in views if view != "x"}
    predicted = estimator.predict(given)
    monkeypatch.setattr(settings, "_NARROW", 0)
    for x in (views["x"], sparse.csr_array(views["x"])):
        model = estimator.fit(views | {"x": x})
        assert_allclose(model.weights_["x"], expected.linear_weights()["x"], atol=1e-7)
        assert_allclose(model.loadings()["x"], expected.structure["x"]["x"], atol=1e-7)
        # The span scales its columns once and not in each fold, which moves the ridge a little.
        assert np.nanstd(model.predict(given) - predicted) < 0.01 * np.nanstd(predicted)
        model.fitted_ = replace(model.fitted_, prediction_ridge=expected.prediction_ridge)
        assert_allclose(model.predict(given), predicted, atol=1e-6)
        assert_allclose(np.mean(model.transform(views)["x"][:40], axis=0), 0, atol=1e-7)
        assert model.scale_ == {"x": scale, "y": scale}


@pytest.mark.slow
def test_the_chooser_takes_wide_views_in_two_passes_whatever_the_blocks(passes):
    views = in_batches((6000, 1500), n_rows=70, n_pairs=30)
    with dask.config.set({"mvdist.memory": "300MB"}):
        model = SemiPairedCCA(confounds="z").fit(views)
    assert len(passes) == 2
    assert model.cv_correlations_.min() > 0.8
    in_blocks = mvdist.as_corpus(views, block_rows=17)
    assert_same_model(SemiPairedCCA(confounds="z").fit(in_blocks), model)


@pytest.mark.parametrize("method", METHODS)
def test_scores_are_regressed_on_the_pairs_and_columns_on_all_rows(method):
    views = residuals(in_batches())
    # The unpaired rows are not like the pairs.
    views["y"][40:] += 1
    model = METHODS[method](**FIXED).fit(views)
    model.fitted_ = replace(model.fitted_, prediction_ridge=dict.fromkeys(views, 0.0))
    scores, pairs, rows = model.transform(views), slice(40), has(views["x"])
    expected_scores = regressed(scores["y"], scores["x"], pairs)(scores["x"][rows])
    to_columns = regressed(views["y"], scores["y"], has(views["y"]))
    expected = to_columns(expected_scores)
    if method != "kernel":
        expected += views["y"][pairs].mean(axis=0) - to_columns(np.zeros((1, 2)))
    assert_allclose(model.predict({"x": views["x"][rows]}), expected, atol=1e-4)


def test_where_ridge_cca_wins_it_predicts_as_ridge_cca():
    x, y = linked_views(100, (12, 10), noise=0.3)
    junk, absent = np.random.default_rng(0).normal(50, 30, (2, 200, 12)), np.full((200, 12), np.nan)
    model = SemiPairedCCA(3).fit(
        [np.r_[x, junk[0], absent], np.r_[y, absent[:, :10], junk[1, :, :10]]]
    )
    assert model.method_ == "RidgeCCA"
    assert_allclose(model.predict([x, None]), RidgeCCA(3).fit([x, y]).predict([x, None]), atol=1e-4)


def test_a_view_is_predicted_from_one_that_it_shares_no_row_with():
    x, y, z = linked_views(600, (6, 5, 4), noise=0.3)
    training = [view[:200].copy() for view in (x, y, z)]
    training[0][:100] = training[2][100:] = np.nan
    predicted = SemiCCA(3).fit(training).predict({"view0": x[200:]}, "view2")
    # Least squares on 200 rows with both views leaves 3% of the variance.
    assert np.mean((predicted - z[200:]) ** 2) < 0.08 * z.var(axis=0).mean()
