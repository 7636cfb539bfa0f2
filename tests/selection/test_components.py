"""`n_components="auto"` keeps the components that help on held-out rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mvdist
from mvdist.selection.components import choose_n_components, is_worth_widening, n_helpful


def planted(n_rows=300, n_factors=3, widths=(8, 7), seed=0, noise=0.5):
    """Each factor is one column of every view, turned at random."""
    rng = np.random.default_rng(seed)
    factors, views = rng.normal(size=(n_rows, n_factors)), {}
    for name, width in zip("xyz", widths, strict=False):
        rows = noise * rng.normal(size=(n_rows, width))
        rows[:, :n_factors] += factors
        views[name] = rows @ np.linalg.qr(rng.normal(size=(width, width)))[0]
    return views


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(1, 400), st.integers(0, 300))
def test_the_search_finds_any_number_of_clear_components(n_clear, n_noise):
    correlations = np.r_[np.full(n_clear, 0.8), np.zeros(n_noise)]
    assert choose_n_components(lambda count: correlations[:count], 1000) == n_clear


def test_weak_components_help_only_where_rows_can_be_told_apart():
    weak = np.full(30, 0.35)
    assert n_helpful(np.r_[np.full(3, 0.9), weak], 100) == 3
    assert n_helpful(np.r_[np.full(12, 0.9), weak], 100) == 42
    assert n_helpful(np.r_[np.full(3, 0.9), weak], 1000) == 33


def test_a_width_changes_only_for_a_clear_gain():
    assert not is_worth_widening(np.r_[np.full(20, 0.9), np.full(10, 0.3)], 20)
    assert is_worth_widening(np.full(30, 0.9), 20)
    assert not is_worth_widening(np.full(200, 0.9), 100)


@pytest.mark.parametrize(
    "model",
    [
        mvdist.CCA(),
        mvdist.RidgeCCA(),
        mvdist.RidgeCCA(route="rows", shrinkage=0.1),
        mvdist.RidgeCCA(route="subspace", shrinkage=0.1),
        mvdist.GCCA(partial_rows=True, shrinkage=0.1),
        mvdist.RGCCA(shrinkage=0.1, scale=True),
        mvdist.KernelCCA(kernel="linear", n_landmarks=20, scale=False, shrinkage=0.001),
        mvdist.SparseCCA(penalty=1.0, scale=False),
        mvdist.ProbabilisticCCA(),
        mvdist.RobustCCA(tol=1e-3),
        mvdist.SemiCCA(shrinkage=0.1, scale=True),
    ],
    ids=repr,
)
def test_it_finds_the_planted_factors(model):
    assert model.set_params(n_components="auto").fit(planted()).n_components_ == 3


def test_the_model_is_that_of_the_number_chosen():
    views = planted(n_factors=11, widths=(20, 15))
    found, fixed = mvdist.RidgeCCA("auto").fit(views), mvdist.RidgeCCA(11).fit(views)
    assert found.shrinkage_ == fixed.shrinkage_
    np.testing.assert_allclose(found.cv_correlations_, fixed.cv_correlations_)
    np.testing.assert_allclose(found.weights_["x"], fixed.weights_["x"])


def test_noise_gets_one_component_and_a_warning():
    with pytest.warns(UserWarning, match="no component holds"):
        assert mvdist.CCA("auto").fit(planted(n_factors=0)).n_components_ == 1


def test_a_confound_is_no_component():
    views = planted(n_factors=2)
    age = np.random.default_rng(1).normal(size=(300, 1))
    views = {name: rows + 2 * age for name, rows in views.items()}
    assert mvdist.CCA("auto").fit(views).n_components_ == 3
    assert mvdist.CCA("auto", confounds="age").fit(views | {"age": age}).n_components_ == 2


def test_outliers_do_not_hide_components_from_robust_cca():
    views = planted()
    for rows in views.values():
        rows[:15] = 50 * np.random.default_rng(rows.shape[1]).normal(size=rows[:15].shape)
    assert mvdist.RobustCCA("auto", tol=1e-3).fit(views).n_components_ == 3


def test_cluster_cca_counts_the_directions_in_which_classes_differ():
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    views = [rng.normal(size=(300, 6)) + 3 * np.eye(6)[labels] for _ in range(2)]
    assert mvdist.ClusterCCA("auto", shrinkage=0.1).fit(views, labels).n_components_ == 2


@pytest.mark.parametrize("method", [mvdist.CCA, mvdist.ProbabilisticCCA])
def test_batches_give_what_one_fit_does(method):
    views, model = planted(), method("auto")
    for rows in (slice(150), slice(150, None)):
        model.partial_fit({name: values[rows] for name, values in views.items()})
    np.testing.assert_allclose(model.correlations_, method("auto").fit(views).correlations_)


def test_a_summary_says_when_more_components_would_hold():
    two, three = (mvdist.RidgeCCA(count, shrinkage=0.1).fit(planted()) for count in (2, 3))
    assert two.more_would_hold_
    assert "More components would hold" in repr(two.summary())
    assert not three.more_would_hold_
    assert "More components" not in repr(three.summary())


def test_tests_and_intervals_cover_the_components_chosen():
    views, model = planted(), mvdist.CCA("auto")
    assert (mvdist.permutation_test(model, views, 39).pvalues < 0.05).tolist() == [True] * 3
    assert len(mvdist.bootstrap(model, views, 40).correlations) == 3
