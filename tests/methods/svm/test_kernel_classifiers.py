"""The kernel classifiers on what users bring."""

import json
from functools import cache

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import mvdist
from mvdist import InputError, MvdistWarning
from mvdist.methods.svm import trainer, training_set
from mvdist.methods.svm.mkl import RULES

METHODS = ["RPSVM2V", "PSVM2V", "SVM2K", "ReducedSVM", "MKL", "KernelLDA"]
# One for each way of training and of deciding.
KINDS = ["RPSVM2V", "MKL", "KernelLDA"]
NAMES = np.array(["ash", "elm", "oak"], object)


def rings(n_rows=240, seed=0, n_views=2, shares=(1 / 3, 1 / 3, 1 / 3)):
    """Classes at different distances from the origin, which no line can separate."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n_rows, p=shares)
    angles = rng.uniform(0, 2 * np.pi, (n_views, n_rows))
    circles = np.stack([np.cos(angles), np.sin(angles)], axis=2)
    return list(circles * y[:, None] + 0.12 * rng.normal(size=circles.shape)), NAMES[y]


VIEWS, Y = rings()
NEW, NEW_Y = rings(seed=1)


def new(method, **more):
    return mvdist.make_estimator(method, {"n_landmarks": 25} | more)


def quick(method, **more):
    """Without the search for a kernel, and roughly solved."""
    model = new(method, scale=False, **more)
    given = {"gamma": 1.0, "kernels": [{"gamma": 1.0}], "tol": 0.01}
    return model.set_params(**{name: given[name] for name in given.keys() & model.get_params()})


@cache
def fitted(method):
    return new(method).fit(VIEWS, Y)


def without(values, rows):
    values = values.copy()
    values[rows] = np.nan
    return values


@pytest.mark.parametrize("method", METHODS)
def test_a_row_is_decided_by_whichever_views_it_has(method):
    model = fitted(method)
    for views in (NEW, [NEW[0], None], [None, NEW[1]]):
        assert model.score(views, NEW_Y) > 0.93
    mixed = [without(NEW[0], [0, 2]), without(NEW[1], [1, 2])]
    decisions = model.decision_function(mixed)
    assert_allclose(decisions[0], model.decision_function([None, NEW[1]])[0], atol=1e-9)
    assert_allclose(decisions[1], model.decision_function([NEW[0], None])[1], atol=1e-9)
    assert_allclose(decisions[3:], model.decision_function(NEW)[3:], atol=1e-9)
    assert model.predict(mixed)[2] is None
    assert model.decision_function([NEW[0][:0], None]).shape == (0, 3)


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_loads_whole(method, tmp_path):
    model = fitted(method)
    model.save(tmp_path / "model")
    loaded = mvdist.load_model(tmp_path / "model")
    assert_array_equal(loaded.decision_function(NEW), model.decision_function(NEW))
    assert json.dumps(loaded.fitted_.findings()) == json.dumps(model.fitted_.findings())


@pytest.mark.parametrize("method", METHODS)
def test_every_parameter_is_checked_and_documented(method):
    for name in new(method).get_params():
        assert name in getattr(mvdist, method).__doc__
        for value in ("nonsense", -1.5, [1] * 7):
            with pytest.raises(InputError, match=name):
                new(method).set_params(**{name: value}).fit(VIEWS, Y)


@pytest.mark.parametrize("method", KINDS)
def test_blocks_threads_and_workers_change_only_rounding(method, monkeypatch, two_workers):
    monkeypatch.setattr(training_set, "SAMPLE_ROWS", 1)
    noisy = VIEWS + 0.3 * np.random.default_rng(0).normal(size=(2, 240, 2))
    views, y = [without(noisy[0], slice(60)), noisy[1]], Y == "elm"
    model = new(method) if method == "KernelLDA" else new(method, tol=0.03, n_landmarks=12)
    expected = model.fit(views, y).decision_function(NEW)
    with dask.config.set(num_workers=2):
        model.fit(mvdist.as_corpus(views, y, block_rows=59))
    assert_allclose(model.decision_function(NEW), expected, atol=1e-6)
    if method == "RPSVM2V":
        with mvdist.connect(two_workers.scheduler_address):
            model.fit(mvdist.as_corpus(views, y, block_rows=130))
        assert_allclose(model.decision_function(NEW), expected, atol=1e-6)


def test_classes_share_their_passes_and_these_are_few(monkeypatch, passes):
    monkeypatch.setattr(training_set, "SAMPLE_ROWS", 1000)
    views, y = rings(3000)
    model = quick("RPSVM2V").set_params(tol=1e-4).fit(views, y)
    assert model.n_passes_ == len(passes) <= 12
    assert model.residual_ <= model.tol
    monkeypatch.setattr(trainer, "_HESSIAN_BYTES", 1)
    one_by_one = clone(model).fit(views, y)
    assert one_by_one.n_passes_ > model.n_passes_
    assert_array_equal(one_by_one.decision_function(NEW), model.decision_function(NEW))


def test_classes_that_hardly_overlap_are_solved_on_their_closest_rows(monkeypatch):
    monkeypatch.setattr(training_set, "SAMPLE_ROWS", 600)
    views, y = rings(2000, n_views=1)
    model = quick("MKL", rule="mean", C=30).set_params(tol=1e-4).fit(views, y == "oak")
    monkeypatch.setattr(trainer, "_MOST_ROUNDS", 0)
    by_passes = clone(model).fit(views, y == "oak")
    assert_allclose(model.objective_, by_passes.objective_, rtol=2e-4)
    assert model.n_passes_ <= 8 < by_passes.n_passes_ / 2


@pytest.mark.parametrize("method", ["RPSVM2V", "ReducedSVM", "MKL"])
def test_stopping_early_is_reported(method):
    with pytest.warns(MvdistWarning, match="did not converge in 1 iterations"):
        assert quick(method, max_iter=1).fit(VIEWS, Y).residual_ > 0.01


@pytest.mark.parametrize("method", KINDS)
def test_no_row_needs_two_views(method):
    views = [without(VIEWS[0], slice(120)), without(VIEWS[1], slice(120, None))]
    assert quick(method).fit(views, Y).score(NEW, NEW_Y) > 0.95


@pytest.mark.parametrize("method", KINDS)
def test_three_views_of_which_one_is_noise(method):
    views, new_views = (
        [*informative, np.random.default_rng(seed).normal(size=(240, 4))]
        for seed, informative in enumerate((VIEWS, NEW), 5)
    )
    model = quick(method).fit(views, Y)
    assert model.score(new_views, NEW_Y) > 0.95
    assert model.score([None, *new_views[1:]], NEW_Y) > 0.88


@pytest.mark.parametrize("method", ["RPSVM2V", "KernelLDA"])
def test_units_and_offsets_do_not_matter(method):
    def in_other_units(views):
        return [views[0] * [1e6, 1e-3] + [0, 1e3], views[1] * 1e-9]

    assert new(method).fit(in_other_units(VIEWS), Y).score(in_other_units(NEW), NEW_Y) > 0.95


def test_unlabelled_rows_are_left_out_and_counted():
    views = [np.vstack([labelled, other]) for labelled, other in zip(VIEWS, NEW, strict=True)]
    with pytest.warns(MvdistWarning, match="left out 240 of 480 rows"):
        model = new("RPSVM2V").fit(views, [*Y, *[None, np.nan] * 120])
    assert (model.n_rows_, model.n_rows_left_out_) == (240, 240)
    assert_allclose(model.decision_function(NEW), fitted("RPSVM2V").decision_function(NEW))


@pytest.mark.parametrize("method", KINDS)
def test_a_view_has_no_say_on_a_class_that_it_never_showed(method):
    with pytest.warns(MvdistWarning, match="view 'view1' has no row of 'elm'"):
        model = quick(method).fit([VIEWS[0], without(VIEWS[1], Y == "elm")], Y)
    assert np.mean(model.predict(NEW)[NEW_Y == "elm"] == "elm") > 0.9
    assert set(model.predict([None, NEW[1]])) == {"ash", "oak"}


@pytest.mark.parametrize("method", KINDS)
def test_a_view_that_shows_one_class_is_not_used(method):
    with pytest.warns(MvdistWarning, match="view 'view1' is not used"):
        model = quick(method).fit([VIEWS[0], without(VIEWS[1], Y != "elm")], Y)
    assert model.score(NEW, NEW_Y) > 0.93
    assert set(model.predict([None, NEW[1]])) == {None}


@pytest.mark.parametrize("method", ["RPSVM2V", "KernelLDA"])
def test_a_rare_class_gets_landmarks_and_is_found(method, monkeypatch):
    monkeypatch.setattr(training_set, "SAMPLE_ROWS", 200)
    views, y = rings(2000, shares=(0.008, 0.496, 0.496))
    model = quick(method).fit(views, y)
    assert np.mean(model.predict(NEW)[NEW_Y == "ash"] == "ash") > 0.85


@pytest.mark.parametrize("method", ["RPSVM2V", "ReducedSVM", "MKL", "KernelLDA"])
def test_balanced_classes_trade_the_majority_for_the_minority(method):
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.08
    views = list(rng.normal(size=(2, 600, 2)) + 0.7 * y[:, None])
    plain, balanced = (
        quick(method, class_weight=class_weight).fit(views, y)
        for class_weight in (None, "balanced")
    )
    assert plain.predict(views)[y].mean() < 0.5 < balanced.predict(views)[y].mean()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("y", [[0, 1], [0, 0, 0, 1, 2]])
def test_a_few_rows_are_fitted(method, y):
    views = list(np.random.default_rng(0).normal(size=(2, len(y), 3)) + 4 * np.c_[y])
    assert_array_equal(new(method).fit(views, y).predict(views), y)


def test_wide_sparse_words_give_the_model_of_their_dense_form():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    words = np.zeros((400, 1500))
    for _ in range(20):
        topical = rng.integers(10, size=400) + 10 * y
        words[
            range(400), np.where(rng.random(400) < 0.3, topical, rng.integers(1500, size=400))
        ] = 1
    dense = new("KernelLDA").fit([words[:200]], y[:200])
    thin = new("KernelLDA").fit([sparse.csr_array(words[:200])], y[:200])
    assert thin.scale_ == {"view0": "odd"}
    assert sparse.issparse(thin.heads_.kernels[0].factors[0].columns.landmarks)
    assert thin.score([sparse.csr_array(words[200:])], y[200:]) > 0.95
    assert_allclose(thin.decision_function([words]), dense.decision_function([words]), atol=1e-6)


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_combines_views_and_kernels(rule):
    noise = np.random.default_rng(5).normal(size=(2, 240, 2))
    kernels = {"ring": ["rbf", "linear"], "noise": "rbf"}
    model = new("MKL", rule=rule, kernels=kernels, n_landmarks=60 if rule == "product" else 25)
    model.set_params(scale=False, tol=0.01).fit({"ring": VIEWS[0], "noise": noise[0]}, Y == "oak")
    assert model.score({"ring": NEW[0]}, NEW_Y == "oak") > 0.95
    assert list(model.fitted_.findings()["kernel weights"]) == [
        "ring rbf",
        "ring linear",
        "noise rbf",
    ]
    if rule != "product":
        assert model.score({"ring": NEW[0], "noise": noise[1]}, NEW_Y == "oak") > 0.95
        assert sum(map(sum, model.weights_.values())) == pytest.approx(1)
    # Without labels, nothing says which of two unrelated views is the noise.
    if rule not in ("mean", "product", "unsupervised"):
        assert model.weights_["ring"][0] > 0.6


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_takes_one_view_with_several_kernels(rule):
    model = quick("MKL", rule=rule).set_params(kernels=[{"gamma": 1.0}, {"gamma": 2.0}])
    assert model.fit(VIEWS[:1], Y == "oak").score(NEW[:1], NEW_Y == "oak") > 0.95


def test_the_product_finds_what_no_view_shows_alone():
    x, z = np.random.default_rng(0).normal(size=(2, 600))
    model = new("MKL", rule="product").fit([x[:300], z[:300]], (x * z > 0)[:300])
    assert model.score([x[300:], z[300:]], (x * z > 0)[300:]) > 0.9


def test_frames_are_answered_by_id():
    frames = {
        name: pd.DataFrame(view, np.arange(240) + 7) for name, view in zip("ab", VIEWS, strict=True)
    }
    model = new("KernelLDA").fit(frames, Y)
    probabilities = model.predict_proba({"b": frames["b"]})
    assert_array_equal(probabilities.idxmax(axis=1), model.predict({"b": frames["b"]}))
    assert model.transform(frames).index.equals(frames["a"].index)


APART = [without(VIEWS[0], slice(120)), without(VIEWS[1], slice(120, None))]


@pytest.mark.parametrize(
    ("model", "views", "y", "message"),
    [
        (new("RPSVM2V"), VIEWS[:1], Y, "needs two or more views"),
        (new("RPSVM2V"), [VIEWS[0], 0 * VIEWS[1]], Y, "view 'view1' is constant"),
        (new("RPSVM2V"), APART, np.arange(240) < 120, "none of the views"),
        (new("RPSVM2V", class_weight={"fir": 2}), VIEWS, Y, "class_weight names 'fir'"),
        (new("MKL", rule="product"), APART, Y, "needs rows that have every view"),
        (new("MKL", kernels=[]), VIEWS, Y, "at least one kernel"),
        (new("MKL", kernels=[{"sigma": 1}]), VIEWS, Y, "may have kernel, gamma"),
        (new("KernelLDA"), [np.arange(1001.0)], np.arange(1001), "at most 1,000"),
        (new("KernelLDA"), [VIEWS[0] * 1e200], Y, "too large"),
    ],
)
def test_what_cannot_be_fitted_says_why(model, views, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(views, y)


@pytest.mark.slow
@pytest.mark.parametrize(("absent", "least"), [(0, 0.95), (0.9, 0.94)])
def test_multiple_features(shared, absent, least):
    views = [np.loadtxt(shared / "data/mfeat" / f"mfeat-{name}") for name in ("fou", "kar")]
    rng, y = np.random.default_rng(0), np.arange(2000) >= 1000
    train, test = np.split(rng.permutation(2000), 2)
    lacks = np.where(rng.random(1000) < absent, rng.integers(2, size=1000), -1)
    model = mvdist.RPSVM2V().fit(
        [without(view[train], lacks == at) for at, view in enumerate(views)], y[train]
    )
    assert model.score([view[test] for view in views], y[test]) >= least
