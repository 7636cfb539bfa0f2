"""`predict` where the rows are few for the columns."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeCV

import mvdist

WIDTH = 24


def related(n_rows, seed=0):
    """Training and new rows of two views, with a falling spectrum as embeddings have."""
    rng, sizes = np.random.default_rng(seed), np.geomspace(3, 0.1, WIDTH)
    shared = rng.normal(size=(n_rows + 1000, WIDTH)) * sizes
    turns = np.linalg.qr(rng.normal(size=(2, WIDTH, WIDTH)))[0]
    x, y = ((shared + 0.7 * rng.normal(size=shared.shape)) @ turn for turn in turns)
    return {"x": x[:n_rows], "y": y[:n_rows]}, x[n_rows:], y[n_rows:]


def error(predicted, truth):
    return np.mean((predicted - truth) ** 2)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("model", "n_rows"),
    [
        (mvdist.RidgeCCA(WIDTH, scale="view"), 28),
        (mvdist.RidgeCCA(WIDTH, shrinkage=0.01, scale=True), 28),
        (mvdist.RidgeCCA(WIDTH, shrinkage=0.01, scale=True, route="rows"), 28),
        (mvdist.GCCA(WIDTH, shrinkage=0.1, partial_rows=True), 28),
        (mvdist.KernelCCA(WIDTH, kernel="linear", scale=False, n_landmarks=WIDTH), 28),
        pytest.param(
            mvdist.SparseCCA(WIDTH, penalty=[1.0, "auto"], scale=False), 28, marks=pytest.mark.slow
        ),
        (mvdist.SemiCCA(WIDTH, scale=True), 28),
        (mvdist.SemiCCA(WIDTH, scale=True, shrinkage=0.1), 28),
        (mvdist.CCA(WIDTH), 56),
        (mvdist.ProbabilisticCCA(WIDTH), 56),
        (mvdist.RobustCCA(WIDTH, tol=1e-2, degrees_of_freedom=50), 56),
    ],
    ids=repr,
)
def test_it_is_about_as_good_as_tuned_ridge_regression(model, n_rows):
    views, x, y = related(n_rows)
    ridge = RidgeCV(np.geomspace(0.01, 1000, 30)).fit(views["x"], views["y"])
    assert error(model.fit(views).predict({"x": x}), y) < 1.15 * error(ridge.predict(x), y)


def test_with_every_component_it_is_ridge_regression(tmp_path):
    views, x, _ = related(60)
    model = mvdist.CCA(WIDTH).fit(views)
    deviations = views["x"].std(axis=0, ddof=1)
    ridge = Ridge(59 * WIDTH * model.prediction_ridge_["y"]).fit(
        views["x"] / deviations, views["y"]
    )
    expected = ridge.predict(x / deviations)
    np.testing.assert_allclose(model.predict({"x": x}), expected, atol=1e-8)

    model.fitted_ = model.fitted_.flipped(np.resize([1.0, -1.0], WIDTH))
    model.save(tmp_path / "model")
    loaded = mvdist.load_model(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict({"x": x}), expected, atol=1e-8)
    arrays = mvdist.export_linear(loaded, target="y")
    exported = (x - arrays["x_mean"]) @ arrays["x_matrix"] + arrays["y_offset"]
    np.testing.assert_allclose(exported, expected, atol=1e-8)


def test_ample_rows_get_no_ridge():
    assert not hasattr(mvdist.CCA(WIDTH).fit(related(10 * WIDTH)[0]), "prediction_ridge_")


def test_noise_is_predicted_by_about_its_mean():
    x, y = np.random.default_rng(0).normal(size=(2, 1030, 40))
    model = mvdist.RidgeCCA(10, shrinkage=0.1, scale=True).fit([x[:30], y[:30]])
    assert error(model.predict([x[30:], None]), y[30:]) < 1.02 * error(y[:30].mean(0), y[30:])
