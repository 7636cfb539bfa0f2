"""What the kernel classifiers do with more rows than their sample holds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import mvdist
from mvdist.methods.svm import kernel_choice, learnt_landmarks, trainer, training_set
from mvdist.methods.svm.landmark_descent import Parameters, loss_gradients


def clusters(n_rows, seed):
    """Twelve tight clusters in each view, which take two classes in turn."""
    centres, rng = np.random.default_rng(0).normal(size=(2, 12, 6)), np.random.default_rng(seed)
    cluster = rng.integers(12, size=n_rows)
    return list(centres[:, cluster] + 0.4 * rng.normal(size=(2, n_rows, 6))), cluster % 2


VIEWS, Y = clusters(4000, seed=1)
NEW, NEW_Y = clusters(2000, seed=2)


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(training_set, "SAMPLE_ROWS", 500)


def new(method, **more):
    return mvdist.make_estimator(method, {"n_landmarks": 10, "scale": False} | more)


def are_rows(model, views):
    """For each landmark of the first kernel, the row that it is, or -1."""
    factor = model.heads_.kernels[0].factors[0]
    gaps = np.abs(factor.columns.landmarks[:, None] - factor.scaling(views[0])).max(axis=2)
    return np.where(gaps.min(axis=1) < 1e-9, gaps.argmin(axis=1), -1)


def test_the_gradients_are_those_of_the_squared_error():
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(9, 3)) / 2, rng.choice([-1.0, 1], (9, 2))
    at = Parameters(*(rng.normal(size=shape) / 2 for shape in [(4, 3), (4, 2), (1, 2), (1, 1)]))

    def loss(point):
        distances = ((rows[:, None] - point.landmarks) ** 2).sum(axis=2)
        values = np.exp(-np.exp(point.log_gamma) * distances) @ point.weights + point.biases
        return np.sum((values - targets) ** 2) / 2

    for name, gradient in loss_gradients(at, rows, targets)._asdict().items():
        change = 1e-6 * rng.normal(size=gradient.shape)
        up, down = (at._replace(**{name: getattr(at, name) + sign * change}) for sign in (1, -1))
        assert np.vdot(gradient, change) == pytest.approx((loss(up) - loss(down)) / 2, rel=1e-6)


@pytest.mark.parametrize(
    "model",
    [new("RPSVM2V"), new("ReducedSVM"), new("MKL", rule="product"), new("KernelLDA")],
    ids=lambda model: type(model).__name__,
)
def test_learnt_landmarks_make_far_fewer_errors_than_drawn_ones(model, monkeypatch):
    errors = 1 - model.fit(VIEWS, Y).score(NEW, NEW_Y)
    monkeypatch.setattr(kernel_choice, "with_learnt_landmarks", lambda *_: None)
    assert errors < 0.75 * (1 - clone(model).fit(VIEWS, Y).score(NEW, NEW_Y))


def test_landmarks_that_got_worse_are_not_kept(monkeypatch):
    monkeypatch.setattr(learnt_landmarks, "descend", lambda start, *_: (start + 5, 1.0))
    assert (are_rows(new("KernelLDA").fit(VIEWS, Y), VIEWS) >= 0).all()


def test_a_given_gamma_is_kept_while_the_landmarks_move():
    model = new("KernelLDA", gamma=0.3).fit(VIEWS, Y)
    assert model.gamma_ == {"view0": 0.3, "view1": 0.3}
    assert (are_rows(model, VIEWS) < 0).all()


def test_a_rare_class_keeps_its_landmarks():
    views, y = [view.copy() for view in VIEWS], Y.copy()
    views[0][:15], y[:15] = 3 + views[0][:15] / 5, 2
    rows = are_rows(new("KernelLDA", n_landmarks=16).fit(views, y), views)
    assert set(y[rows[rows >= 0]]) == {2}


@pytest.mark.parametrize("relation", ["groups", "repeats in one view"])
def test_relatives_of_sampled_rows_do_not_make_noise_look_certain(relation, monkeypatch):
    monkeypatch.setattr(kernel_choice, "_TRIAL_ROWS", 250)
    rng = np.random.default_rng(0)
    item = np.arange(4000) // 40
    views, y = list(rng.normal(size=(2, 100, 20))[:, item]), rng.integers(2, size=100)[item]
    views[1] = rng.normal(size=(4000, 20))
    groups = item if relation == "groups" else None
    views[0] += 0.1 * rng.normal(size=(4000, 20)) * (relation == "groups")
    model = new("KernelLDA").fit(views, y, groups=groups)
    assert (are_rows(model, views) >= 0).all()
    assert model.predict_proba([rng.normal(size=(500, 20)), None]).max(axis=1).mean() < 0.65


def test_large_groups_still_move_the_landmarks(monkeypatch):
    monkeypatch.setattr(kernel_choice, "_TRIAL_ROWS", 250)
    model = new("KernelLDA").fit(VIEWS, Y, groups=np.arange(len(Y)) // 200)
    assert (are_rows(model, VIEWS) < 0).all()


def test_few_further_rows_cost_no_pass():
    assert new("KernelLDA").fit([view[:560] for view in VIEWS], Y[:560]).n_passes_ == 3


def test_other_kernels_and_wide_sparse_views_keep_their_rows_as_landmarks():
    wide = sparse.hstack([sparse.csr_array(VIEWS[1]), sparse.csr_array((len(Y), 1000))], "csr")
    model = new("KernelLDA", kernel=["laplacian", "rbf"]).fit([VIEWS[0], wide], Y)
    assert model.n_passes_ == 3
    assert (are_rows(model, VIEWS) >= 0).all()


def test_absent_views_units_and_outliers_do_not_stop_the_learning(monkeypatch):
    views = [1e-9 * VIEWS[0] + 1e-3, VIEWS[1].copy()]
    views[0][:1000], views[1][1000:2000], views[1][-3:] = np.nan, np.nan, 1e30
    learnt = new("KernelLDA").fit(views, Y)
    monkeypatch.setattr(kernel_choice, "with_learnt_landmarks", lambda *_: None)
    drawn = clone(learnt).fit(views, Y)
    for alone in ([1e-9 * NEW[0] + 1e-3, None], [None, NEW[1]]):
        assert 1 - learnt.score(alone, NEW_Y) < 0.75 * (1 - drawn.score(alone, NEW_Y))


def test_blocks_do_not_change_the_landmarks():
    whole, in_blocks = (
        new("KernelLDA").fit(mvdist.as_corpus(VIEWS, Y, block_rows=size)) for size in (4000, 700)
    )
    for first, second in zip(whole.heads_.kernels, in_blocks.heads_.kernels, strict=True):
        assert_array_equal(first.factors[0].columns.landmarks, second.factors[0].columns.landmarks)


@pytest.mark.slow
def test_a_retrain_keeps_learnt_landmarks_until_rows_that_moved_them_are_deleted(tmp_path):
    corpus, registry = tmp_path / "corpus", tmp_path / "registry"

    def append(views, y, start):
        ids = pd.Index(start + np.arange(len(y)), name="id")
        frames = {name: pd.DataFrame(view, ids) for name, view in zip("ab", views, strict=True)}
        mvdist.ingest(corpus, frames, y=y)

    def keeps_landmarks():
        report = mvdist.retrain(new("KernelLDA"), corpus, registry, tolerance=1)
        return report.record["kept_landmarks"]

    append(VIEWS, Y, 0)
    keeps_landmarks()
    append(NEW, NEW_Y, len(Y))
    assert keeps_landmarks()
    mvdist.delete(corpus, [0, 1, 2])
    assert not keeps_landmarks()


@pytest.mark.slow
def test_a_start_from_part_of_the_rows_saves_full_passes_to_the_same_minimum(monkeypatch):
    monkeypatch.setattr(training_set, "SAMPLE_ROWS", 100)
    views, y = clusters(12_000, seed=3)
    y = y ^ (np.random.default_rng(0).random(len(y)) < 0.2)
    parts, make_pass = [], trainer.Trainer._pass

    def noted_pass(self, part, queries):
        parts.append(part)
        return make_pass(self, part, queries)

    monkeypatch.setattr(trainer.Trainer, "_pass", noted_pass)
    objective = new("RPSVM2V").fit(views, y).objective_
    n_full = sum(part is None for part in parts)
    monkeypatch.setattr(trainer, "_GROWTH", 10**6)
    parts.clear()
    assert_allclose(new("RPSVM2V").fit(views, y).objective_, objective, rtol=1e-4)
    assert n_full < len(parts)
