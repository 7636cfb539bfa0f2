"""PLS against scikit-learn's PLSRegression, on every route."""

import dask
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression

import mvdist
from mvdist import PLS, InputError
from mvdist.cli.main import commands
from tests.support.assertions import assert_same_up_to_sign
from tests.support.views import framed, in_batches, least_squares_residuals, linked_views


def reference(x, y, n_components, scale=True):
    return PLSRegression(n_components, scale=scale, tol=1e-26, max_iter=10_000).fit(x, y)


def factors_and_target(n_rows, width, seed=0):
    """Three factors of unlike strength, on four columns each, which all move the target alike."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_rows, 3))
    x = rng.normal(size=(n_rows, width))
    x[:, :12] += np.repeat(factors * [4, 3, 2], 4, axis=1)
    return x, factors + 0.3 * rng.normal(size=(n_rows, 3))


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("n_targets", [1, 5, 70])
def test_it_gives_scikit_learns_regression_in_one_pass(passes, scale, n_targets):
    x, y = linked_views(90, (12, n_targets))
    model, expected = PLS(4, scale=scale).fit([x, y]), reference(x, y, 4, scale)
    assert passes.count("Covariances") == 1 and "Products" not in passes
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    assert_allclose(model.predict(x + 1), expected.predict(x + 1), atol=1e-9)
    assert_allclose(x @ model.coef_.T + model.intercept_, expected.predict(x), atol=1e-9)
    assert_same_up_to_sign(model.transform([x, None])[0], expected.transform(x), 1e-8)


def test_it_gives_scikit_learns_regression_of_proteins_on_genes(shared):
    with np.load(shared / "data/breast_tcga/breast_tcga.npz") as data:
        x, y = data["mrna_train"].astype(float), data["protein_train"].astype(float)
    assert_allclose(PLS(5).fit([x, y]).coef_, reference(x, y, 5).coef_, atol=1e-10)


@pytest.mark.parametrize(("route", "budget"), [("cross-covariance", "60kB"), ("passes", "1kB")])
def test_wide_routes_with_confounds_give_the_regression_of_the_residuals(route, budget):
    views = in_batches(linked_views(40, (90, 3)))
    residuals = least_squares_residuals(views)
    with dask.config.set({"mvdist.summary-budget": budget}):
        model = PLS(3, confounds="covariates").fit(views | {"x": sparse.csr_array(views["x"])})
    assert model.route_ == route
    assert_allclose(model.coef_, reference(residuals["x"], residuals["y"], 3).coef_, atol=1e-8)


def test_the_folds_choose_the_components_without_another_pass(passes):
    x, y = factors_and_target(2400, 30)
    model = PLS(scale=False).fit([x[:400], y[:400]])
    assert passes.count("Covariances") == 1 and "Products" not in passes
    assert model.n_components_ == 3
    errors = np.var(y[400:] - model.predict(x[400:]), axis=0)
    assert model.cv_r2_[2] == pytest.approx(1 - errors.sum() / y[400:].var(axis=0).sum(), abs=0.03)


def test_noise_explains_nothing_on_held_out_rows():
    x, y = np.split(np.random.default_rng(0).normal(size=(80, 62)), [60], axis=1)
    model = PLS().fit([x, y])
    assert model.n_components_ == 1
    assert model.cv_r2_.max() < 0


def test_keep_thresholds_the_covariances_with_the_target():
    x, y = factors_and_target(100, 30)
    model, left, weights = PLS(2, keep=3, scale=False).fit([x, y[:, :1]]), x - x.mean(axis=0), []
    for _ in range(2):
        pull = left.T @ y[:, 0]
        weights.append(np.sign(pull) * (abs(pull) - np.sort(abs(pull))[-4]).clip(min=0))
        scores = left @ weights[-1]
        left = left - np.outer(scores, scores @ left) / (scores @ scores)
    assert model.selected_["view0"] == [np.argsort(-abs(w))[:3].tolist() for w in weights]
    scores = np.c_[np.ones(100), x @ np.transpose(weights)]
    assert_allclose(model.predict(x), scores @ np.linalg.lstsq(scores, y[:, :1])[0])


def test_held_out_rows_find_the_columns_that_matter():
    x, y = factors_and_target(200, 200)
    model = PLS(keep="auto").fit([x, y])
    selected = set().union(*model.selected_["view0"])
    assert {column // 4 for column in selected} == {0, 1, 2}
    assert model.keep_["view1"] is None


def test_the_target_is_named_and_the_command_predicts_it(tmp_path):
    x, y = map(framed, linked_views())
    model = PLS(2, target="lipid", keep={"lipid": 3}).fit({"lipid": y, "gene": x})
    assert list(map(len, model.selected_["lipid"])) == [3, 3]
    predicted = model.predict({"gene": x.iloc[:, ::-1]})
    pd.testing.assert_frame_equal(
        predicted, x @ model.coef_.T + model.intercept_, check_index_type=False
    )
    model.save(tmp_path / "model")
    corpus = mvdist.ingest(tmp_path / "corpus", {"gene": x})
    arguments = ["predict", str(tmp_path / "model"), corpus.path, "--out", str(tmp_path / "y.csv")]
    CliRunner().invoke(commands, arguments, catch_exceptions=False)
    assert_allclose(pd.read_csv(tmp_path / "y.csv", index_col=0).loc[x.index], predicted)


@pytest.mark.parametrize("budget", ["1GB", "1kB"])
def test_several_predictors_give_the_regression_on_them_side_by_side(budget):
    a, y, b = linked_views(20, (30, 3, 12))
    with dask.config.set({"mvdist.summary-budget": budget}):
        model = PLS(10, target="y").fit({"a": a, "y": y, "b": b})
    expected, new = reference(np.c_[a, b], y, 10), [a[::-1] + 1, b]
    assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    assert_allclose(model.predict(new), expected.predict(np.hstack(new)), atol=1e-8)
    assert_allclose(np.hstack(new) @ model.coef_.T + model.intercept_, model.predict(new))
    scores = model.transform({"a": a, "b": b})
    assert_same_up_to_sign(scores["a"] + scores["b"], expected.transform(np.c_[a, b]), 1e-7)
    assert model.linked_pairs_ == [("a", "y"), ("y", "b")]


def test_each_predictor_has_its_own_scale_and_count_and_may_be_absent(tmp_path):
    x, y = factors_and_target(300, 60)
    a, b = x[:, ::2], x[:, 1::2]
    mixed = PLS(2, scale=[True, False, False]).fit([a, b, y]).predict([a, b])
    joined = np.c_[a / a.std(axis=0, ddof=1), b]
    assert_allclose(mixed, reference(joined, y, 2, scale=False).predict(joined), atol=1e-8)
    views = {"a": framed(a), "b": framed(b), "y": framed(y)}
    PLS(keep={"a": 2, "b": "auto"}).fit(views).save(tmp_path)
    model = mvdist.load_model(tmp_path)
    assert model.keep_["a"] == [2] * model.n_components_ == list(map(len, model.selected_["a"]))
    assert model.coef_["b"].shape == (3, 30)
    assert model.cv_r2_[-1] > 0.8
    scores = np.c_[np.ones(300), model.transform(views)["b"]]
    expected = scores @ np.linalg.lstsq(scores, model.predict(views))[0]
    assert_allclose(model.predict({"b": views["b"]}), expected, atol=1e-8)


def test_what_cannot_be_done_is_explained():
    with pytest.raises(InputError, match="target must name one of the views 'view0', 'view1'"):
        PLS(target="y").fit(linked_views())
    with pytest.raises(InputError, match="cannot be 'auto' for the target"):
        PLS(keep=["auto", "auto"]).fit(linked_views())
    with pytest.raises(InputError, match=r"too few .* n_components=2"):
        PLS().fit(linked_views(3))
    with pytest.raises(InputError, match="needs another view"):
        PLS(1).fit(linked_views()).predict([None, linked_views()[1]])
