"""GCCA and RGCCA on rows that lack a view, with confounds, the wide routes and prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import mvdist
from mvdist import GCCA, RGCCA
from tests.support import shared_spaces

pytestmark = pytest.mark.filterwarnings("ignore:left out")


def study(n_rows, widths, signal=1.0, seed=0):
    """Views with one shared factor and strong batch effects. Each row lacks at most one view."""
    rng = np.random.default_rng(seed)
    batches, factor = np.eye(6)[rng.integers(6, size=n_rows)], rng.normal(size=(n_rows, 1))
    lacking, views = rng.integers(len(widths) + 1, size=n_rows), {}
    for index, width in enumerate(widths):
        values = rng.normal(size=(n_rows, width)) + signal * factor @ rng.normal(size=(1, width))
        values += 3 * batches @ rng.normal(size=(6, width)) + 5
        values[lacking == index] = np.nan
        views[f"v{index}"] = values
    return views, batches


def residuals(values, confounds):
    present = ~np.isnan(values[:, 0])
    design = np.c_[np.ones(present.sum()), confounds[present]]
    left = values.copy()
    left[present] -= design @ linalg.lstsq(design, values[present], cond=1e-10)[0]
    return left


def maxvar_objective(views, shrinkage, count):
    """The top eigenvalues of the sum of the ridge projections, with absent rows at the mean."""
    total = 0
    for values in views:
        x = np.nan_to_num(values - np.nanmean(values, axis=0)) / np.sqrt(len(values) - 1)
        ridge = (1 - shrinkage) * x.T @ x + shrinkage * np.eye(x.shape[1])
        total = total + x @ np.linalg.solve(ridge, x.T)
    return np.linalg.eigvalsh(total)[::-1][:count]


@pytest.mark.parametrize("confounded", [False, True])
@pytest.mark.parametrize(
    ("route", "widths"),
    [("covariance", (7, 5, 4)), ("rows", (300, 200, 4)), ("subspace", (30, 5, 4))],
)
def test_every_route_gives_the_dense_answer(route, widths, confounded):
    views, batches = study(90, widths)
    model = GCCA(2, partial_rows=True, shrinkage=0.3, scale=False, route=route)
    given = views | ({"batch": batches} if confounded else {})
    model.set_params(confounds="batch" if confounded else None).fit(given)
    plain = {v: residuals(x, batches) if confounded else x for v, x in views.items()}
    assert (model.route_, model.n_rows_) == (route, 90)
    assert_allclose(model.objective_, maxvar_objective(plain.values(), 0.3, 2), rtol=1e-7)
    for view, scores in model.transform(given).items():
        centred = plain[view] - np.nanmean(plain[view], axis=0)
        assert_allclose(scores, centred @ model.weights_[view], atol=1e-8)


@pytest.mark.parametrize("scale", [True, "view"])
@pytest.mark.parametrize("route", ["rows", "subspace"])
def test_every_route_scales_a_view_that_some_rows_lack_alike(route, scale):
    views, _ = study(40, (60, 5, 4))
    model, expected = (
        GCCA(2, shrinkage=0.3, scale=scale, route=name).fit(views) for name in (route, "covariance")
    )
    assert_allclose(model.objective_, expected.objective_, rtol=1e-7)


@pytest.mark.parametrize("method", ["GCCA", "RGCCA", "KernelCCA", "SparseCCA", "CCAClustering"])
def test_by_default_a_batch_does_not_cost_the_rows_that_lack_a_view(method, tmp_path):
    rng, ids = np.random.default_rng(0), pd.Index([f"p{row}" for row in range(90)], name="id")
    factor = rng.normal(size=(90, 1))
    views = {view: pd.DataFrame(factor + rng.normal(size=(90, 4)), ids) for view in "abc"}
    views |= {"c": views["c"][30:], "batch": pd.DataFrame({"batch": list("xyz") * 30}, ids)}
    model = shared_spaces.new(method).set_params(confounds="batch")
    if method == "SparseCCA":
        model.set_params(penalty="auto")
    assert model.fit(views).n_rows_ == 90
    if method == "GCCA":
        assert model.fit(mvdist.ingest(tmp_path, views, confounds="batch")).n_rows_ == 90
        assert model.fit(views | {"c": views["c"].reindex(ids)}).n_rows_ == 90
        for view in "ac":
            assert_allclose(model.loadings()[view], model.loadings(views)[view], atol=1e-9)
            assert_allclose(
                model.cross_loadings()[view], model.cross_loadings(views)[view], atol=0.03
            )
        assert mvdist.permutation_test(model, views, 19).n_rows == 90
        assert (
            mvdist.permutation_test(
                GCCA(1, criterion="sumcor", shrinkage=0.1, scale=True, confounds="batch"), views, 19
            ).n_rows
            == 60
        )
        assert model.set_params(partial_rows=False).fit(views).n_rows_ == 60


def test_rgcca_counts_an_absent_view_as_its_mean():
    views, _ = study(90, (7, 5, 4))
    filled = {view: np.where(np.isnan(x), np.nanmean(x, axis=0), x) for view, x in views.items()}
    model = RGCCA(shrinkage=0.5, scale=False, partial_rows=True).fit(views)
    expected = RGCCA(shrinkage=0.5, scale=False).fit(filled)
    assert_allclose(model.objective_, expected.objective_)
    assert_allclose(model.weights_["v1"], expected.weights_["v1"], atol=1e-7)


def test_sparse_views_with_absent_rows_give_the_dense_model():
    views = {view: np.maximum(x - 5, 0) for view, x in study(200, (40, 30, 4))[0].items()}
    thin = {view: sparse.csr_array(values) for view, values in views.items()}
    model = GCCA(2, partial_rows=True, shrinkage=0.3, scale=False, route="subspace")
    dense_model = GCCA(**model.get_params()).fit(views)
    assert_allclose(model.fit(thin).objective_, dense_model.objective_)
    assert_allclose(model.loadings()["v0"], dense_model.loadings()["v0"], atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("widths", [(8, 6, 5), (1500, 1200, 5)])
def test_views_that_share_only_batches_do_not_correlate_on_held_out_rows(widths):
    found = []
    for seed in range(3):
        views, batches = study(150, widths, signal=0, seed=seed)
        model = GCCA(1, partial_rows=True, confounds="batch").fit(views | {"batch": batches})
        found.append(model.cv_correlations_[0])
    assert abs(np.mean(found)) < 0.15


def test_a_view_is_predicted_as_well_as_from_complete_rows():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(4000, 2))
    views = [factors @ rng.normal(size=(2, 6)) + 0.5 * rng.normal(size=(4000, 6)) for _ in range(3)]
    training, test = [view[:3000].copy() for view in views], [view[3000:] for view in views]
    complete = GCCA().fit(training)
    # No row keeps all three views.
    for index, view in enumerate(training):
        view[index::3] = np.nan
    errors = [
        np.mean((model.predict([*test[:2], None]) - test[2]) ** 2)
        for model in (complete, GCCA(partial_rows=True).fit(training))
    ]
    assert errors[1] < 1.03 * errors[0] < 0.5 * test[2].var(axis=0).mean()


def test_batches_that_only_held_out_rows_have_are_removed_too():
    rng, batches = np.random.default_rng(0), np.arange(600) % 20
    x, y, z = rng.normal(size=(3, 600, 4)) + 30 * rng.normal(size=(20, 1))[batches]
    x[:100] = y[100:200] = np.nan
    views = {"x": x, "y": y, "z": z, "batch": np.eye(20)[batches]}
    model = GCCA(partial_rows=True, confounds="batch").fit(views, groups=batches)
    assert np.abs(model.cv_correlations_).max() < 0.2
