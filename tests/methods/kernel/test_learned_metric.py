"""The learned metric finds the directions that matter, and flatters no held-out figure."""

import numpy as np
import pytest
from scipy.stats import ortho_group

import mvdist
from mvdist import KernelCCA
from mvdist.features.kernels import Kernel, KernelColumns
from mvdist.fitting import kernel_correlation, kernel_metric
from mvdist.fitting.correlation import fit_moments
from mvdist.fitting.kernel_metric import _gradients
from mvdist.reductions.folds import fold_numbers
from mvdist.reporting.selected_columns import column_weights
from mvdist.selection.tuning import RidgeSearch

ROTATIONS = ortho_group.rvs(12, size=2, random_state=0)


def curved(n_rows, seed):
    """Two shared variables, of which one view has curves, among ten private ones, rotated."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(n_rows, 2))
    bent = shared / [2, 1] + np.sin(2 * shared + [0, np.pi / 2])
    views = [np.c_[part, rng.normal(size=(n_rows, 10))] for part in (shared, bent)]
    return [
        (view + 0.05 * rng.normal(size=view.shape)) @ rotation
        for view, rotation in zip(views, ROTATIONS, strict=True)
    ]


@pytest.mark.slow
def test_the_metric_keeps_the_shared_directions_and_helps_on_new_rows(monkeypatch, tmp_path):
    learned, seen, held_out = kernel_metric.MetricLearner._learned, [], []

    def recording(learner, rows, *others):
        seen.extend(fold_numbers(rows.fold_keys(), 0))
        return learned(learner, rows, *others)

    def recording_folds(passes, objective, moments, maps):
        held_out.append(set(objective.validation(moments).folds.sizes))
        return fit_moments(passes, objective, moments, maps)

    monkeypatch.setattr(kernel_metric.MetricLearner, "_learned", recording)
    monkeypatch.setattr(kernel_correlation, "fit_moments", recording_folds)
    training, test = curved(10_000, 0), curved(10_000, 1)
    model = KernelCCA(6, n_landmarks=100).fit(training)
    plain = KernelCCA(6, n_landmarks=100, learn_metric=False).fit(training)
    assert model.learned_metric_ and not plain.learned_metric_
    assert set(seen) == {2, 3, 4} and held_out[0] == {0, 1}
    assert model.correlations(test).mean() > plain.correlations(test).mean() + 0.1
    assert model.cv_correlations_.mean() == pytest.approx(model.correlations(test).mean(), abs=0.02)
    by_variable = ROTATIONS[0] @ model.fitted_.maps["view0"].steps[0].projection.weights
    lengths = np.sum(by_variable**2, axis=1)
    assert lengths[:2].min() > 1.5 * lengths[2:].max()
    model.save(tmp_path / "model")
    loaded = mvdist.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.correlations(test), model.correlations(test))


@pytest.mark.slow
def test_the_metric_is_not_taken_for_a_linear_map():
    training = [view + 5 for view in curved(26_000, 0)]
    model = KernelCCA(4, n_landmarks=40).fit(training)
    assert model.learned_metric_
    assert model.weights_["view0"].shape == (40, 4)
    assert column_weights(model, "view0") is None
    # The metric is centred on a sample, but predictions on all the rows.
    predicted = model.predict([training[0], None])
    np.testing.assert_allclose(predicted.mean(axis=0), training[1].mean(axis=0), atol=1e-6)


@pytest.mark.slow
def test_the_routes_agree_under_a_metric(monkeypatch):
    on_first_fold = []

    def scoring_the_first_fold(passes, objective, moments, maps):
        validation = objective.validation(moments)
        settings = RidgeSearch(validation, list(objective.requests.values())).choose()
        on_first_fold.append(validation.on_fold(settings, 0))
        return fit_moments(passes, objective, moments, maps)

    monkeypatch.setattr(kernel_correlation, "fit_moments", scoring_the_first_fold)
    training, test = curved(10_000, 0), curved(2000, 1)
    exact, iterated = (
        KernelCCA(4, n_landmarks=80, route=route).fit(training)
        for route in ("covariance", "subspace")
    )
    assert iterated.learned_metric_
    np.testing.assert_allclose(iterated.correlations(test), exact.correlations(test), atol=0.02)
    # On the same rows, since these correlations vary by 0.04 between samples of a fold's size.
    np.testing.assert_allclose(iterated.cv_correlations_, on_first_fold[0], atol=0.02)


@pytest.mark.slow
def test_noise_gets_no_metric():
    noise = list(np.random.default_rng(0).normal(size=(2, 10_000, 12)))
    model = KernelCCA(4, n_landmarks=50).fit(noise)
    assert not model.learned_metric_
    assert np.abs(model.cv_correlations_).max() < 0.05


@pytest.mark.slow
def test_a_retrain_keeps_the_metric(tmp_path):
    def add(n_rows, seed):
        views = dict(zip("ab", curved(n_rows, seed), strict=True))
        corpus = mvdist.ingest(tmp_path / "corpus", views)
        mvdist.retrain(KernelCCA(3, n_landmarks=60), corpus, tmp_path / "registry")
        return mvdist.load_model(tmp_path / "registry")

    first, second = add(12_000, 0), add(4000, 1)
    assert first.learned_metric_ and second.n_rows_ > first.n_rows_
    metrics = [model.fitted_.maps["a"].steps[0].projection.weights for model in (first, second)]
    np.testing.assert_array_equal(*metrics)


def test_the_gradients_are_those_of_finite_differences():
    rng = np.random.default_rng(0)
    columns = KernelColumns(Kernel("rbf", 0.3), rng.normal(size=(7, 3)))
    rows, dual = rng.normal(size=(5, 3)), rng.normal(size=(7, 1))
    steps = 1e-6 * np.eye(3)
    expected = np.hstack([(columns(rows + s) - columns(rows - s)) @ dual / 2e-6 for s in steps])
    found = 2 * 0.3 * _gradients(columns, rows, dual, rng)
    np.testing.assert_allclose(found.T @ found / 2, expected.T @ expected, atol=1e-7)
