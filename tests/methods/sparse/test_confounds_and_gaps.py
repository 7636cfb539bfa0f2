"""SparseCCA with confounds and with rows that lack a view, on each of its routes."""

from itertools import combinations

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mvdist
from mvdist import InputError, SparseCCA
from tests.support.views import in_batches, least_squares_residuals, linked_views

ROUTES = {"covariance": "1GB", "cross-covariance": "60kB", "passes": "1kB"}


def fit_by(route, model, views, budget=None):
    with dask.config.set({"mvdist.summary-budget": budget or ROUTES[route]}):
        model.fit(views)
    assert model.route_ == route
    return model


@pytest.mark.parametrize("route", ROUTES)
def test_confounds_give_the_model_of_least_squares_residuals(route):
    views = in_batches(linked_views(150, (50, 12), noise=0.5))
    residuals = least_squares_residuals(views)
    views["x"][:, -1], residuals["x"][:, -1] = 3 * views["covariates"][:, -1], 0
    options = {"penalty": 0.5, "tol": 1e-2}
    expected = SparseCCA(**options).fit(residuals)
    given = views | {"x": sparse.csr_array(views["x"])}
    model = fit_by(route, SparseCCA(confounds="covariates", **options), given)
    assert model.selected_ == expected.selected_
    assert_allclose(model.correlations_, expected.correlations_)
    scores = model.transform(views)
    assert_allclose(scores["x"], expected.transform(residuals)["x"], atol=1e-8)
    of_scores = scores["y"] @ np.linalg.lstsq(scores["y"], residuals["y"])[0]
    predicted = scores["x"] @ np.linalg.lstsq(scores["x"], of_scores)[0]
    assert_allclose(model.predict(views, "y"), views["y"].mean(axis=0) + predicted, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(("route", "budget"), [("cross-covariance", "400kB"), ("passes", "200kB")])
def test_every_route_chooses_the_same_penalty_with_confounds(route, budget):
    views = in_batches(linked_views(120, (50, 12), noise=2), n_batches=15)
    expected = SparseCCA(1, confounds="covariates", tol=1e-3).fit(views)
    model = fit_by(route, SparseCCA(1, confounds="covariates", tol=1e-3), views, budget)
    assert model.penalty_ == expected.penalty_
    assert_allclose(model.cv_correlations_, expected.cv_correlations_)


@pytest.mark.parametrize("groups", [None, np.arange(120) % 15])
def test_views_that_share_only_their_batches_have_no_held_out_correlation(groups):
    noise = np.random.default_rng(0).normal(size=(5, 2, 120, 60))
    draws, model = [in_batches(views, 15) for views in noise], SparseCCA(1, confounds="covariates")
    found = [model.fit(views, groups=groups).cv_correlations_ for views in draws]
    assert abs(np.mean(found)) < 0.1
    assert np.abs(found).max() < 0.3


def in_pairs(n_rows, widths=(30, 12, 9)):
    """Three views, of which every row lacks one."""
    views = in_batches(linked_views(n_rows, widths, noise=0.7))
    for index, name in enumerate("xyz"):
        views[name][index::3] = np.nan
    return views


@pytest.mark.parametrize("route", ["covariance", "passes"])
def test_each_pair_of_views_uses_the_rows_that_have_both(route):
    views = in_pairs(240)
    model = SparseCCA(
        1, penalty=1, scale=False, confounds="covariates", partial_rows=True, tol=1e-4
    )
    weights = fit_by(route, model, views).weights_
    gradients, objective = dict.fromkeys("xyz", 0), 0
    for u, v in combinations("xyz", 2):
        both = ~np.isnan(views[u][:, 0] + views[v][:, 0])
        pair = least_squares_residuals({name: views[name][both] for name in (u, v, "covariates")})
        between = pair[u].T @ pair[v] / 239
        gradients[u] += between @ weights[v]
        gradients[v] += between.T @ weights[u]
        objective += (weights[u].T @ between @ weights[v]).item()
    assert (model.n_rows_, model.objective_[0]) == (240, pytest.approx(objective))
    for name, gradient in gradients.items():
        assert_allclose(weights[name], gradient / np.linalg.norm(gradient), atol=1e-3)


def test_rows_that_each_lack_a_view_are_validated_and_predict_it():
    views = in_pairs(300)
    model = SparseCCA(1, confounds="covariates", partial_rows=True)
    model.fit(mvdist.as_corpus(views, block_rows=70))
    assert model.cv_correlations_ == pytest.approx(model.correlations_, abs=0.03)
    assert model.correlations_[0] > 0.9
    complete = linked_views(300, (30, 12, 9), noise=0.7)
    expected = SparseCCA(1).fit(complete).predict(complete, "view2")[2::3]
    errors = [complete[2][2::3] - found for found in (model.predict(views, "z")[2::3], expected)]
    assert errors[0].var(axis=0).sum() < 1.1 * errors[1].var(axis=0).sum()
    views["z"][:] = np.nan
    with pytest.raises(InputError, match="'z' cut off"):
        model.fit(views)
