"""SparseCCA's later components are new, and `keep` fixes how many columns each selects."""

import shutil

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSCanonical

import mvdist
from mvdist import InputError, SparseCCA
from tests.support.assertions import assert_same_up_to_sign
from tests.support.paths import FORMATS
from tests.support.views import linked_views


def one_factor(seed=0):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(100, 1)) * (np.arange(50) < 30)
    return [factor + 0.5 * rng.normal(size=(100, 50)) for _ in "xy"]


def dense_components(views, keep, n_components):
    """Deflates the rows themselves. Returns each view's scores and its sets of selected columns."""
    views = [(view - view.mean(axis=0)) / view.std(axis=0, ddof=1) for view in views]
    scores, selected = [[], []], [[], []]
    for k in range(n_components):
        score = views[1] @ np.linalg.svd(views[0].T @ views[1])[2][0]
        for v in [0, 1] * 200:
            pull = views[v].T @ score
            weights = np.sign(pull) * (abs(pull) - np.sort(abs(pull))[-keep - 1]).clip(min=0)
            score = views[v] @ weights / np.linalg.norm(weights)
            scores[v][k:], selected[v][k:] = [score], [set(np.flatnonzero(weights))]
        for view, (*_, last) in zip(views, scores, strict=True):
            view -= np.outer(last, last @ view) / (last @ last)
    return [np.transpose(of_view) for of_view in scores], selected


@pytest.mark.parametrize(
    ("route", "budget"), [("covariance", "1GB"), ("cross-covariance", "30kB"), ("passes", "1kB")]
)
def test_every_route_gives_the_components_of_deflated_rows(route, budget):
    rng = np.random.default_rng(1)
    factors = rng.normal(size=(120, 2)) * [2, 1]
    views = [
        rng.normal(size=(120, 2 * half)) + np.repeat(factors, half, axis=1) for half in (20, 6)
    ]
    with dask.config.set({"mvdist.summary-budget": budget}):
        model = SparseCCA(2, keep=4).fit(views)
    scores, selected = dense_components(views, 4, 2)
    assert model.route_ == route
    for v, (view, found) in enumerate(zip(model.views_, model.transform(views), strict=True)):
        assert_same_up_to_sign(found, scores[v], 1e-4)
        assert list(map(set, model.selected_[view])) == selected[v]
        assert set(np.flatnonzero(model.weights_[view][:, 1])) == set.union(*selected[v])


def test_no_penalty_gives_canonical_partial_least_squares():
    views = linked_views(widths=(12, 9))
    expected = PLSCanonical(3, tol=1e-20, max_iter=5000).fit_transform(*views)
    found = SparseCCA(3, penalty=1, tol=1e-9).fit_transform(views)
    assert_same_up_to_sign(np.hstack(found), np.hstack(expected), 1e-6)


def test_one_factor_is_found_once():
    views = one_factor()
    model = SparseCCA(3).fit(views)
    assert model.cv_correlations_[0] > 0.95
    assert np.abs(model.cv_correlations_[1:]).max() < 0.3
    for scores in model.transform(views):
        assert_allclose(np.corrcoef(scores.T), np.eye(3), atol=1e-9)


def test_a_repeated_factor_explains_no_variance_twice():
    model = SparseCCA(3, penalty=0.4, deflation="pma").fit(one_factor())
    assert model.correlations_.min() > 0.9
    assert model.variance_explained().iloc[:, 1:].max(axis=None) < 0.05


def test_tests_and_intervals_do_not_count_the_factor_again():
    model, views = SparseCCA(2, penalty=0.4), one_factor()
    first, second = mvdist.permutation_test(model, views, 39).pvalues
    assert first < 0.05 < second
    first, second = mvdist.bootstrap(model, views, 40).correlations["held_out"]
    assert first > 0.9
    assert abs(second) < 0.3


def test_real_scores_are_uncorrelated(shared):
    with np.load(shared / "data/breast_tcga/breast_tcga.npz") as data:
        views = [data[f"{view}_train"] for view in ("mrna", "mirna", "protein")]
    model = SparseCCA(3, keep=[10, [5, 6, 7], 10]).fit(views)
    assert list(map(len, model.selected_["view1"])) == [5, 6, 7]
    for scores in model.transform(views):
        assert_allclose(np.corrcoef(scores.T), np.eye(3), atol=1e-6)


def test_a_view_that_is_used_up_gets_no_weights_from_rounding():
    x, y, z = linked_views(widths=(8, 7, 1))
    model = SparseCCA(2, penalty=1).fit([x, y, z])
    assert model.selected_["view2"] == [[0], []]


def test_a_model_of_0_2_keeps_its_deflation(tmp_path):
    shutil.unpack_archive(FORMATS / "models-0.2.0.zip", tmp_path)
    assert mvdist.load_model(tmp_path / "SparseCCA").deflation == "pma"
    SparseCCA(keep=2).fit(linked_views()).save(tmp_path / "new")
    assert mvdist.load_model(tmp_path / "new").deflation == "scores"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": 99}, "at most 6 for view 'view0'"),
        ({"keep": 0}, "positive whole number"),
        ({"keep": [[2], 2]}, "each of the 2 components"),
        ({"keep": 2, "penalty": 0.9}, "both a penalty and keep"),
        ({"deflation": "none"}, "one of 'scores', 'pma'"),
    ],
)
def test_bad_settings_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        SparseCCA(**options).fit(linked_views())
