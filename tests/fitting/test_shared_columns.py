import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import mvdist
from mvdist import InputError, KernelCCA
from mvdist.fitting.shared_columns import predicted_shares


def among_noise(n_rows, relation, n_idle=30, seed=0):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-1, 1, size=(2, n_rows, 2 + n_idle))
    y[:, :2] = relation(x[:, :2]) + 0.05 * rng.normal(size=(n_rows, 2))
    return [x[:-1000], y[:-1000]], [x[-1000:], y[-1000:]]


def test_shares_are_the_held_out_r_squared_of_ridge_regression():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 9)) @ rng.normal(size=(9, 9))
    rows[:, 4] = 0
    views, half = np.split(rows - rows.mean(axis=0), [3, 5], axis=1), np.arange(200) < 80
    others, guesses = np.hstack(views[::2]), np.zeros(200)
    for held in (half, ~half):
        alpha = (0.1 + 7 / np.sum(~held)) * np.sum(others[~held] ** 2) / 7
        ridge = Ridge(alpha, fit_intercept=False).fit(others[~held], views[1][~held, 0])
        guesses[held] = ridge.predict(others[held])
    expected = 1 - np.mean((views[1][:, 0] - guesses) ** 2) / views[1][:, 0].var()
    assert_allclose(predicted_shares(views, half)[1], [expected, 0])


@pytest.mark.slow
def test_defaults_find_a_curve_among_idle_columns_and_do_not_flatter_it():
    training, test = among_noise(2500, lambda x: x + np.cos(4 * x))
    model = KernelCCA(4, n_landmarks=100).fit(training)
    unweighted = KernelCCA(4, n_landmarks=100, scale="range").fit(training)
    assert set(model.scale_.values()) == {"shared"}
    assert model.score(test) > max(0.8, unweighted.score(test) + 0.3)
    assert_allclose(model.cv_correlations_, model.correlations(test), atol=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(("slope", "frequency"), [(0.04, 3), (0.1, 12)])
def test_a_straight_line_does_not_hide_a_stronger_curve(slope, frequency):
    def both(x):
        return np.c_[slope * x[:, 0], np.cos(frequency * x[:, 1])]

    training, test = among_noise(3000, both, n_idle=0)
    assert KernelCCA(1, n_landmarks=200).fit(training).score(test) > 0.98


@pytest.mark.parametrize("n_views", [1, 2])
def test_a_classifier_weights_the_columns_that_show_the_classes(n_views):
    training, test = among_noise(2400, lambda x: x, n_idle=60)
    training[1][:300] = np.nan
    y, new_y = (x[:, 0] + 0.5 * np.cos(5 * x[:, 0]) + x[:, 1] > 0 for x, _ in (training, test))
    model, unweighted = (
        mvdist.KernelLDA(n_landmarks=30, scale=scale).fit(training[:n_views], y)
        for scale in ("auto", "range")
    )
    assert set(model.scale_.values()) == {"shared"}
    assert model.score(test[:n_views], new_y) > unweighted.score(test[:n_views], new_y) + 0.1


def test_a_classifier_drops_weights_that_hide_the_columns_which_matter_most():
    (x, _), (new, _) = among_noise(2200, lambda x: x, n_idle=0)
    y, new_y = (np.cos(12 * rows[:, 1]) + 0.6 * rows[:, 0] > 0 for rows in (x, new))
    model = mvdist.KernelLDA(n_landmarks=100).fit([x], y)
    forced = mvdist.KernelLDA(n_landmarks=100, scale="shared").fit([x], y)
    assert model.score([new], new_y) >= max(0.9, forced.score([new], new_y))


@pytest.mark.parametrize(("n_rows", "copies"), [(60, 1), (60, 20), (1200, 1)])
def test_noise_gets_no_weights(n_rows, copies):
    views = list(np.tile(np.random.default_rng(0).normal(size=(2, n_rows, 80)), (copies, 1)))
    shared, unweighted = (
        KernelCCA(n_landmarks=30, gamma=0.1, shrinkage=0.1, scale=scale).fit(views)
        for scale in ("shared", "range")
    )
    assert_array_equal(shared.correlations_, unweighted.correlations_)


@pytest.mark.slow
def test_a_permutation_test_leaves_out_the_weights_that_the_true_pairs_gave():
    views, _ = among_noise(1300, lambda x: x, n_idle=4)
    shared, unweighted = (
        mvdist.permutation_test(KernelCCA(5, n_landmarks=20, scale=scale), views, 19)
        for scale in ("shared", "range")
    )
    assert_array_equal(shared.pvalues, unweighted.pvalues)
    assert shared.pvalues[0] == 0.05


def test_views_too_wide_for_weights_are_refused():
    with pytest.raises(InputError, match="4,096 columns"):
        KernelCCA(scale="shared").fit(list(np.random.default_rng(0).normal(size=(2, 20, 2100))))
