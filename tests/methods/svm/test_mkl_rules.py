"""The rules of `MKL` that fit a model of their own, against dense forms and generic solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.optimize import approx_fprime, minimize
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.linear_model import BayesianRidge, OrthogonalMatchingPursuit, Ridge
from sklearn.metrics.pairwise import rbf_kernel

import mvdist
from mvdist.compute.products import centred_products
from mvdist.methods.svm import training_set
from mvdist.methods.svm.mkl_rules import bayesian, boosted, semi_supervised, unsupervised
from mvdist.methods.svm.mkl_rules.regression import RegressionSums

RULES = ["bayesian", "boosted", "semi_supervised", "unsupervised"]
GAMMAS = (0.1, 0.6)


def rows(n_rows=40, n_classes=2, n_views=2, seed=0):
    y, centres = np.arange(n_rows) % n_classes, np.multiply.outer([2.5, 2, 1.5], np.eye(3))
    noise = np.random.default_rng(seed).normal(size=(n_views, n_rows, 3))
    return list(centres[:n_views, y] + noise), y


def fitted_weights(rule, views, y, gammas=GAMMAS):
    kernels = [{"gamma": gamma} for gamma in gammas]
    model = mvdist.MKL(rule, kernels=kernels, C=1, scale=False, tol=1e-7, max_iter=5000)
    return np.concatenate(list(model.fit(views, y).weights_.values()))


def grams_and_variances(views):
    grams = np.array([rbf_kernel(view, gamma=gamma) for view in views for gamma in GAMMAS])
    return grams, 1 - grams.mean(axis=(1, 2))


def targets_of(y):
    signs = np.where(y[:, None] == np.unique(y), 1.0, -1)[:, int(y.max() == 1) :]
    return signs - signs.mean(axis=0)


def shares(weights):
    return np.maximum(weights, 0) / np.maximum(weights, 0).sum()


def sums_of(values, y):
    return RegressionSums.of(centred_products([values], groups=y, n_groups=y.max() + 1))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_bayesian_weights_are_those_of_variational_em_on_the_gram_matrices(n_classes):
    views, y = rows(n_classes=n_classes)
    (grams, variances), targets = grams_and_variances(views), targets_of(y)
    kernels = (grams - grams.mean(axis=1, keepdims=True)) / variances[:, None, None]
    eta, eta_squares, a, b, tau = np.ones(4), np.ones((4, 4)), 1.0, 1.0, 1.0
    between = np.einsum("mij,lik->mljk", kernels, kernels)
    for _ in range(1000):
        spread = linalg.inv(a * np.eye(40) + tau * np.einsum("ml,mljk", eta_squares, between))
        alpha = tau * spread @ np.einsum("m,mij", eta, kernels).T @ targets
        alpha_squares = alpha @ alpha.T + targets.shape[1] * spread
        traces = np.einsum("mljk,jk", between, alpha_squares)
        fits = np.einsum("mic,ic", kernels @ alpha, targets)
        eta_spread = linalg.inv(b * np.eye(4) + tau * traces)
        eta = tau * eta_spread @ fits
        eta_squares = np.outer(eta, eta) + eta_spread
        a, b = alpha.size / np.trace(alpha_squares), 4 / np.trace(eta_squares)
        errors = np.sum(targets**2) - 2 * eta @ fits + np.sum(eta_squares * traces)
        tau = 39 * targets.shape[1] / errors
    assert_allclose(fitted_weights("bayesian", views, y), shares(eta / variances), atol=2e-3)


def test_at_fixed_weights_the_bayesian_step_is_bayesian_ridge_regression():
    views, y = rows()
    kernel = grams_and_variances(views)[0].mean(axis=0)
    oracle, sums = BayesianRidge(tol=1e-12).fit(kernel, 2.0 * y - 1), sums_of(kernel, y)
    found = bayesian.Gaussian.of_regression(sums.scatter, sums.cross, oracle.lambda_, oracle.alpha_)
    assert_allclose(found.means[:, 0], oracle.coef_, atol=1e-9)
    assert found.next_precision(oracle.lambda_) == pytest.approx(oracle.lambda_)


def test_boosting_without_a_ridge_is_orthogonal_matching_pursuit():
    views, y = rows()
    values = np.hstack(grams_and_variances(views)[0])
    sums, lengths = sums_of(values, y), values.std(axis=0) * np.sqrt(40)
    path = boosted.boost(sums, boosted.unit_factors(sums), 0.0, 12)
    oracle = OrthogonalMatchingPursuit(n_nonzero_coefs=12).fit(values / lengths, 2.0 * y - 1)
    assert_array_equal(np.sort(path.columns), np.flatnonzero(oracle.coef_))
    assert_allclose(path.coefficients[:, 0], (oracle.coef_ / lengths)[path.columns])


def refitted_steps(values, targets, ridge, n_steps):
    """Yield the chosen columns and their ridge regression, after each step."""
    chosen, residuals = [], targets - targets.mean(axis=0)
    for _ in range(n_steps):
        strengths = np.linalg.norm(values.T @ residuals, axis=1)
        strengths[chosen] = -1
        chosen = [*chosen, strengths.argmax()]
        fit = Ridge(ridge).fit(values[:, chosen], targets)
        residuals = targets - fit.predict(values[:, chosen])
        yield chosen, fit


def test_boosting_is_judged_by_refits_without_each_fold():
    (views, y), folds = rows(n_classes=3), np.arange(40) % 2
    values, signs = np.hstack(grams_and_variances(views)[0]), 2 * np.eye(3)[y] - 1
    unit, expected = values / (values.std(axis=0) * np.sqrt(40)), np.zeros(6)
    for held in (folds == 0, folds == 1):
        steps = refitted_steps(unit[~held], signs[~held], boosted.RIDGES[1], 6)
        margins = [signs[held] * fit.predict(unit[held][:, chosen]) for chosen, fit in steps]
        expected += np.sum(np.maximum(1 - np.array(margins), 0) ** 2, axis=(1, 2))
    assert_allclose(boosted.held_out_losses(values, y, folds, 6)[1], expected)


def test_boosted_weights_are_the_norms_of_the_kernels_parts(monkeypatch):
    monkeypatch.setattr(boosted, "held_out_losses", lambda *_: 1 - np.eye(1, 9, 8))
    views, y = rows(n_classes=3)
    grams, variances = grams_and_variances(views)
    lengths, alpha = np.hstack(grams).std(axis=0) * np.sqrt(40), np.zeros((160, 3))
    *_, (chosen, fit) = refitted_steps(np.hstack(grams) / lengths, targets_of(y), 1.0, 9)
    alpha[chosen] = fit.coef_.T / lengths[chosen, None]
    squares = np.einsum("mic,mij,mjc->m", alpha.reshape(4, 40, 3), grams, alpha.reshape(4, 40, 3))
    expected = shares(np.sqrt(squares / variances))
    assert_allclose(fitted_weights("boosted", views, y), expected, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_without_unlabelled_rows_the_semi_supervised_rule_is_the_group_lasso(n_classes):
    """The oracle is a proximal gradient on the square roots of the centred Gram matrices."""
    views, y = rows(n_classes=n_classes)
    (grams, variances), labels = grams_and_variances(views), np.eye(n_classes)[y]
    roots = np.array([linalg.sqrtm(gram).real for gram in grams])
    roots = (roots - roots.mean(axis=1, keepdims=True)) / np.sqrt(variances)[:, None, None]
    penalty = semi_supervised.PENALTY_SHARE * linalg.norm(roots.mT @ labels, axis=(1, 2)).max() / 40
    slopes, biases = np.zeros((4, 40, n_classes)), np.zeros(n_classes)
    for _ in range(3000):
        errors = (softmax((roots @ slopes).sum(axis=0) + biases, axis=1) - labels) / 40
        slopes, biases = slopes - roots.mT @ errors, biases - errors.sum(axis=0)
        slopes *= np.maximum(1 - penalty / linalg.norm(slopes, axis=(1, 2), keepdims=True), 0)
    expected = shares(linalg.norm(slopes, axis=(1, 2)) / variances)
    assert np.count_nonzero(expected) > 1
    assert_allclose(fitted_weights("semi_supervised", views, y), expected, atol=2e-3)


def test_the_consensus_is_the_mean_divergence_of_the_bins_and_has_its_gradient():
    rng, y = np.random.default_rng(0), np.arange(30) % 3
    labelled, unlabelled, targets = rng.normal(size=(30, 2)), rng.normal(size=(50, 2)), np.eye(3)[y]
    bins, point = semi_supervised.Bins.along(labelled, unlabelled, targets / 30), rng.normal(size=9)
    logits, divergences = unlabelled @ point[:6].reshape(2, 3) + point[6:], []
    for known, other in zip(labelled.T, unlabelled.T, strict=True):
        in_bins = zip(*(np.split(np.argsort(side), 10) for side in (known, other)), strict=True)
        for first, second in in_bins:
            predicted = softmax(logits[second], axis=1).mean(axis=0)
            divergences.append(entropy(targets[first].sum(axis=0) + 1 / 3, predicted))
    assert bins.divergence(logits)[0] == pytest.approx(np.mean(divergences))

    def loss(at):
        of_rows = semi_supervised.ConsensusLoss(labelled, targets / 30, unlabelled, bins, 2.0)
        return of_rows(at[:6].reshape(2, 3), at[6:])

    expected = approx_fprime(point, lambda at: loss(at)[0])
    assert_allclose(np.r_[loss(point)[1].ravel(), loss(point)[2]], expected, atol=1e-5)


def row_cost(x, kernel, row, chosen):
    values, distances = kernel[row, chosen], np.sum((x[chosen] - x[row]) ** 2, axis=1)
    penalties = unsupervised.LOCALITY * values @ distances
    penalties += unsupervised.NEIGHBOUR_COST * len(chosen)
    return np.sum((x[row] - values @ x[chosen]) ** 2) + penalties


def test_unsupervised_weights_are_those_of_greedy_neighbours_and_a_generic_solver():
    (x,), y = rows(24, n_views=1)
    gammas = (0.05, 0.5, 2.0)
    grams = np.array([rbf_kernel(x, gamma=gamma) for gamma in gammas])
    found = fitted_weights("unsupervised", [x], y, gammas)
    x = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).sum())
    weights, neighbours = np.ones(3) / 3, [[] for _ in x]

    def total(point):
        kernel = np.tensordot(point, grams, 1)
        return sum(row_cost(x, kernel, row, chosen) for row, chosen in enumerate(neighbours))

    for _ in range(8):
        kernel = np.tensordot(weights, grams, 1)
        for row in range(24):
            chosen, last = [], None
            while chosen != last:
                last = chosen
                options = [last] + [[*last, j] for j in range(24) if j not in (row, *last)]
                chosen = min(options, key=lambda option: row_cost(x, kernel, row, option))
            options = neighbours[row], chosen
            neighbours[row] = min(options, key=lambda option: row_cost(x, kernel, row, option))
        on_simplex = {"type": "eq", "fun": lambda point: point.sum() - 1}
        weights = minimize(total, weights, bounds=[(0, 1)] * 3, constraints=on_simplex, tol=1e-12).x
    assert_allclose(found, weights, atol=1e-3)


def test_unsupervised_shares_of_views_are_their_unbiased_alignments_whatever_the_labels():
    views, y = rows(90, n_classes=3, n_views=3)
    grams = [rbf_kernel(view, gamma=0.3) - np.eye(90) for view in views]

    def hsic(a, b):
        """The unbiased estimator of Song et al. (2012), up to a factor."""
        return np.sum(a * b) + a.sum() * b.sum() / (89 * 88) - 2 * (a @ b).sum() / 88

    best = [
        max(hsic(a, b) / np.sqrt(hsic(a, a) * hsic(b, b)) for b in grams if b is not a)
        for a in grams
    ]
    expected = shares(np.array(best) / [1 - (gram + np.eye(90)).mean() for gram in grams])
    for labels in (y, np.where(np.arange(90) < 10, np.arange(90) % 2, None)):
        assert_allclose(fitted_weights("unsupervised", views, labels, [0.3]), expected, atol=1e-6)


def with_noise(n_rows, seed):
    views, y = rows(n_rows, n_classes=3, seed=seed)
    noise = np.random.default_rng(seed + 9).normal(size=(2, n_rows, 2))
    return [*views, *noise], y


@pytest.mark.parametrize("rule", RULES)
def test_noise_views_get_little_weight_also_when_rows_lack_views(rule, tmp_path):
    (views, y), new = with_noise(150, 0), with_noise(200, 1)
    views[0][:20], views[3][10:50] = np.nan, np.nan
    model = mvdist.MKL(rule, kernels=[{"gamma": 0.2}], scale=False, n_landmarks=20).fit(views, y)
    assert model.weights_["view2"] + model.weights_["view3"] < 0.25
    assert model.score(*new) > 0.9
    model.save(tmp_path / "model")
    loaded = mvdist.load_model(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(new[0]), model.predict_proba(new[0]))


@pytest.mark.parametrize("rule", RULES)
def test_blocks_change_only_rounding(rule, monkeypatch):
    monkeypatch.setattr(training_set, "SAMPLE_ROWS", 1)
    views, y = rows(200)
    labels = np.where(np.arange(200) < (140 if "supervised" in rule else 200), y, None)
    kernels = [{"gamma": gamma} for gamma in GAMMAS]
    model = mvdist.MKL(rule, kernels=kernels, scale=False, n_landmarks=10, tol=0.01)
    expected = list(model.fit(views, labels).weights_.values())
    model.fit(mvdist.as_corpus(views, labels, block_rows=70))
    assert_allclose(list(model.weights_.values()), expected, atol=1e-6)
    assert (model.n_rows_, model.n_rows_left_out_) == (200, 0)


def test_workers_draw_the_same_unlabelled_rows(two_workers):
    views, y = rows(200)
    corpus = mvdist.as_corpus(views, np.where(np.arange(200) < 20, y, None), block_rows=110)
    model = mvdist.MKL("semi_supervised", kernels=[{"gamma": 0.2}], scale=False)
    expected = model.fit(corpus).decision_function(views)
    with mvdist.connect(two_workers.scheduler_address):
        assert_allclose(model.fit(corpus).decision_function(views), expected, atol=1e-6)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("y", [[0, 1], [0, 0, 0, 1, 2]])
def test_a_few_rows_are_fitted(rule, y):
    views = list(np.random.default_rng(0).normal(size=(2, len(y), 3)) + 4 * np.c_[y])
    model = mvdist.MKL(rule, kernels=["rbf", "linear"]).fit(views, y)
    assert_array_equal(model.predict(views), y)


@pytest.mark.parametrize("rule", RULES)
def test_labels_that_no_view_shows_still_give_weights(rule):
    views = list(np.random.default_rng(0).normal(size=(3, 120, 3)))
    model = mvdist.MKL(rule, kernels=[{"gamma": 0.3}], scale=False, n_landmarks=30)
    weights = np.concatenate(list(model.fit(views, np.arange(120) % 2).weights_.values()))
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)


def test_boosting_takes_a_kernel_that_is_next_to_zero_between_rows():
    views, y = rows()
    assert fitted_weights("boosted", views, y, (0.1, 400))[::2].sum() > 0.5
