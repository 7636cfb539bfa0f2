"""Loadings and the tables that follow from them, against dense NumPy and R's weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError

import mvdist
from mvdist import CCA, GCCA, InputError, RidgeCCA
from mvdist.methods import SHARED_SPACES as METHODS
from tests.support.assertions import assert_same_up_to_sign, contents
from tests.support.dense import centred
from tests.support.paths import FORMATS
from tests.support.shared_spaces import X, Y, fitted
from tests.support.views import framed, linked_views

# Their summaries are not of the columns, or not of plain rows.
NEED_ROWS = {"KernelCCA", "RobustCCA", "MixtureCCA", "ClusterCCA", "EmbeddingAdapter"}
NEED_ROWS |= {"MultiviewSpectralClustering"}


def pearson(columns, scores):
    width = columns.shape[1]
    return np.corrcoef(np.asarray(columns).T, np.asarray(scores).T)[:width, width:]


def added_shares(columns, scores):
    """The mean gain in R² of the columns from each further score."""
    return np.mean(pearson(columns, np.linalg.qr(centred(np.asarray(scores)))[0]) ** 2, axis=0)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_numpys_loadings(method, passes):
    model, views = fitted(method), {"view0": X, "view1": Y}
    scores = model.transform(views)
    for (view, rows), other in zip(views.items(), reversed(views), strict=True):
        within, across = pearson(rows, scores[view]), pearson(rows, scores[other])
        passes.clear()
        assert_allclose(model.loadings(views)[view], within, atol=1e-10)
        # Columns that may have missing cells are first summed, to fill those.
        assert len(passes) == 1 + model.tags.missing_cells
        assert_allclose(model.cross_loadings(views)[view], across, atol=1e-10)
        assert_allclose(model.variance_explained(views).loc[view], added_shares(rows, scores[view]))
        assert_allclose(model.redundancy(views).loc[view], added_shares(rows, scores[other]))
        # An adapter's held-out figure is its recall.
        assert (model.held_out_.correlations is None) == (method == "EmbeddingAdapter")
        passes.clear()
        if method in NEED_ROWS:
            with pytest.raises(InputError, match=r"as in model.loadings\(views\)"):
                model.loadings()
        elif method == "GroupFactorAnalysis":
            # Its own loadings are on the factors, which a view's scores only estimate.
            loadings, noise = model.loadings_[view], model.noise_variances_[view]
            deviations = np.sqrt(np.sum(loadings**2, axis=1) + noise)
            assert_allclose(model.loadings()[view], loadings / deviations[:, None])
        else:
            if "semi_paired" not in METHODS[method]:
                assert_allclose(model.cross_loadings()[view], across, atol=1e-10)
            assert_allclose(model.loadings()[view], within, atol=1e-10)
            assert_allclose(model.variance_explained().loc[view], added_shares(rows, scores[view]))
        assert_allclose(model.summary()["correlation", "training"], model.correlations_)
        assert "<table" in model._repr_html_()
        assert not passes


def test_they_follow_from_the_weights_of_r(oracle, oracle_table):
    table, r = oracle_table("lifecyclesavings"), oracle("cancor_lifecyclesavings")["result"]
    views = {"x": table[["pop15", "pop75"]], "y": table[["sr", "dpi", "ddpi"]]}
    model = CCA().fit(views)
    for view, rows in views.items():
        expected = pearson(rows, rows @ np.array(r[f"{view}_weights"])[:, :2])
        assert list(model.loadings()[view].index) == list(rows.columns)
        assert_same_up_to_sign(model.loadings()[view], expected)
        assert_same_up_to_sign(model.cross_loadings()[view], expected * r["correlations"])
        stewart_love = np.mean(expected**2, axis=0) * np.square(r["correlations"])
        assert_allclose(model.redundancy().loc[view], stewart_love)
    assert model.variance_explained().loc["x"].sum() == pytest.approx(1)

    case = oracle("rcc_nutrimouse")["cases"][0]
    views = {"x": oracle_table("nutrimouse_gene"), "y": oracle_table("nutrimouse_lipid")}
    shrinkage = np.array(case["lambda"]) / (1 + np.array(case["lambda"]))
    for route in ("covariance", "rows"):
        model = RidgeCCA(3, shrinkage=shrinkage, scale=False, route=route).fit(views)
        for view, rows in views.items():
            expected = pearson(rows, rows @ np.array(case[f"{view}_weights"]))
            assert_same_up_to_sign(model.loadings()[view], expected)


@pytest.mark.parametrize("route", ["covariance", "rows", "subspace"])
def test_confounds_are_taken_out_of_the_columns_too(route):
    x, y, c = linked_views(80, (9, 7, 2))
    views = {"x": x + 1e6, "y": y, "c": c}
    model = RidgeCCA(shrinkage=0.3, scale=True, confounds="c", route=route).fit(views)
    left = centred(x) - centred(c) @ np.linalg.lstsq(centred(c), centred(x))[0]
    scores = model.transform(views)
    for found in (model.loadings(), model.loadings(views)):
        assert list(found) == ["x", "y"]
        assert_allclose(found["x"], pearson(left, scores["x"]), atol=1e-7)
    assert_allclose(model.cross_loadings(views)["x"], pearson(left, scores["y"]), atol=1e-7)
    for shares in (model.variance_explained(), model.variance_explained(views)):
        assert_allclose(shares.loc["x"], added_shares(left, scores["x"]), atol=1e-7)


def test_each_pair_uses_the_rows_that_have_it_in_any_order_of_columns(client):
    views = dict(zip("abc", map(framed, linked_views(90, (4, 3, 3))), strict=True))
    views["a"]["c3"] = 0.1
    model = GCCA(shrinkage=0.1, scale=True).fit(views)
    scores = model.transform(views)
    given = {"c": views["c"][:70], "a": views["a"].iloc[:, ::-1], "b": views["b"][30:]}
    corpus, varying = mvdist.as_corpus(given, block_rows=17), views["a"].iloc[:, :3]
    loadings = model.loadings(corpus)["a"]
    pd.testing.assert_frame_equal(loadings, model.loadings()["a"])
    assert loadings.loc["c3"].isna().all()
    across = [pearson(varying[30:], scores["b"][30:]), pearson(varying[:70], scores["c"][:70])]
    assert_allclose(model.cross_loadings(corpus)["a"][:3], np.mean(across, axis=0))
    shares = (
        added_shares(varying[30:], scores["b"][30:]),
        added_shares(varying[:70], scores["c"][:70]),
    )
    assert_allclose(model.redundancy(corpus).loc["a"], np.mean(shares, axis=0))
    with pytest.raises(InputError, match="two or more views"):
        model.cross_loadings({"a": views["a"]})


def test_wide_sparse_views_stay_sparse(monkeypatch):
    x = sparse.random_array((60, 20_000), density=0.01, format="csr", rng=0)
    model = RidgeCCA(shrinkage=0.5, scale=False).fit([x, Y[:60]])
    used = np.unique(x.indices)[:50]
    expected = pearson(x[:, used].toarray(), model.transform([x, None])[0])
    toarray = sparse.csr_array.toarray

    def only_small(self, *arguments):
        assert np.prod(self.shape) < 20_000
        return toarray(self, *arguments)

    monkeypatch.setattr(sparse.csr_array, "toarray", only_small)
    for found in (model.loadings(), model.loadings([x, None])):
        assert_allclose(found["view0"].iloc[used], expected, atol=1e-9)
    assert_allclose(model.redundancy(), model.redundancy([x, Y[:60]]), atol=1e-9)


def test_a_fit_in_subspaces_needs_rows_for_its_cross_loadings():
    model = RidgeCCA(shrinkage=0.5, scale=False, route="subspace").fit([X, Y])
    with pytest.raises(InputError, match=r"cross_loadings\(views\)"):
        model.redundancy()


def test_they_turn_with_the_signs_and_survive_saving(tmp_path):
    model = RidgeCCA().fit([X, Y])
    model.fitted_ = model.fitted_.flipped(np.array([-1.0, 1.0]))
    table = model.loadings()["view0"]
    table.iloc[:] = 0
    model.save(tmp_path)
    loaded = mvdist.load_model(tmp_path)
    assert_allclose(loaded.loadings()["view0"], model.loadings([X, Y])["view0"])
    assert_allclose(loaded.cross_loadings()["view1"], model.cross_loadings([X, Y])["view1"])
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())


def test_a_model_of_the_first_release_needs_rows():
    folder = FORMATS / "1"
    corpus, model = mvdist.open_corpus(folder / "corpus"), mvdist.load_model(folder / "registry", 1)
    with pytest.raises(InputError, match="pass some rows"):
        model.loadings()
    x = contents(corpus)["x"]
    assert_allclose(model.loadings(corpus)["x"], pearson(x, model.transform({"x": x})["x"]))
    assert set(model.summary().columns.get_level_values(0)) == {"correlation"}


def test_the_shrinkage_path_passes_through_the_choice():
    views = linked_views(1500, (40, 30), noise=8)
    model = RidgeCCA(2, shrinkage=["auto", 0.5], scale=True).fit(views)
    ((view, path),) = model.shrinkage_path_.items()
    assert path["shrinkage"][path["chosen"]] == [model.shrinkage_[view]]
    assert path["correlation"][path["chosen"]] == pytest.approx(model.cv_correlations_.mean())
    assert (np.diff(path["ridge"][:-1]) > 0).all()
    assert_allclose(path["ridge"] / (1 + path["ridge"]), path["shrinkage"])
    assert path["correlation"][:-1].max() == path["correlation"][-1]
    assert not hasattr(CCA().fit(views), "shrinkage_path_")


def test_a_notebook_shows_names_as_text():
    model = CCA()
    with pytest.raises(NotFittedError):
        model.summary()
    assert "sk-container" in model._repr_mimebundle_()["text/html"]
    model.fit({"<b>x</b>": framed(X, "<script>"), "y": framed(Y)})
    bundle = model._repr_mimebundle_(include=None, exclude=None)
    assert bundle["text/plain"] == "CCA()"
    assert "<script>" not in bundle["text/html"]
    assert "<b>x" not in bundle["text/html"]
    loadings = model.loadings()["<b>x</b>"][0]
    top = loadings.abs().idxmax()
    assert f"&lt;script&gt;{top[-1]} ({loadings[top]:+.2f})" in bundle["text/html"]
