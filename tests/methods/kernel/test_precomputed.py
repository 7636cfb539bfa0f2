"""`kernel="precomputed"` in `KernelCCA` and the kernel classifiers."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances, linear_kernel, rbf_kernel

import mvdist
from mvdist import MKL, InputError, KernelCCA, MvdistWarning
from mvdist.inference.finding import find
from mvdist.methods.svm.mkl import RULES

GAMMA = 0.3
NAMED = {"gamma": GAMMA, "scale": False}


def curve(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, size=(n_rows, 2))
    return [x, x**2 + 0.3 * rng.normal(size=x.shape)], np.hypot(*x.T) > 1.5


def kernels(views, training=None):
    return [rbf_kernel(*pair, GAMMA) for pair in zip(views, training or views, strict=True)]


(VIEWS, Y), (NEW, NEW_Y) = curve(90, 0), curve(60, 1)
GRAMS, NEW_GRAMS = kernels(VIEWS), kernels(NEW, VIEWS)
# Without groups a row's fold follows its values, which differ between the two forms.
GROUPS = np.arange(90)


def precomputed(**more):
    return KernelCCA(**{"kernel": "precomputed", "n_landmarks": 20} | more)


@pytest.mark.parametrize("n_landmarks", [20, 90])
def test_kernel_cca_gives_the_named_kernels_answers(n_landmarks, tmp_path):
    named = KernelCCA(n_landmarks=n_landmarks, **NAMED).fit(VIEWS, groups=GROUPS)
    precomputed(n_landmarks=n_landmarks).fit(GRAMS, groups=GROUPS).save(tmp_path / "model")
    model = mvdist.load_model(tmp_path / "model")
    assert_allclose(model.transform(NEW_GRAMS), named.transform(NEW), atol=1e-6)
    assert not hasattr(model, "design_")
    assert_allclose(model.cv_correlations_, named.cv_correlations_, atol=1e-6)


def test_a_precomputed_view_goes_with_a_named_one():
    named = KernelCCA(n_landmarks=20, shrinkage=0.01, **NAMED).fit(VIEWS)
    model = precomputed(kernel=["precomputed", "rbf"], gamma=["auto", GAMMA], scale=False)
    model.set_params(shrinkage=0.01).fit([GRAMS[0], VIEWS[1]])
    assert_allclose(model.transform([NEW_GRAMS[0], NEW[1]]), named.transform(NEW), atol=1e-6)


@pytest.mark.parametrize("rule", RULES)
def test_mkl_gives_the_named_kernels_answers(rule):
    named = MKL(rule, kernels=[{"gamma": GAMMA}], scale=False, n_landmarks=15, tol=0.01)
    named.fit(VIEWS, Y, groups=GROUPS)
    model = MKL(rule, kernel="precomputed", n_landmarks=15, tol=0.01).fit(GRAMS, Y, groups=GROUPS)
    assert_allclose(list(model.weights_.values()), list(named.weights_.values()), atol=1e-6)
    assert_allclose(model.predict_proba(NEW_GRAMS), named.predict_proba(NEW), atol=1e-5)


@pytest.mark.parametrize("form", [np.float32, sparse.csr_array])
def test_other_forms_and_absent_views_give_the_named_kernels_answers(form):
    views, grams = [VIEWS[0].copy(), VIEWS[1]], [GRAMS[0].copy(), form(GRAMS[1])]
    views[0][:10], grams[0][:, :10], grams[0][:10] = np.nan, 0, np.nan
    named = mvdist.KernelLDA(n_landmarks=15, ridge=0.01, **NAMED).fit(views, Y)
    model = mvdist.KernelLDA(n_landmarks=15, ridge=0.01, kernel="precomputed").fit(grams, Y)
    assert_allclose(model.decision_function(NEW_GRAMS), named.decision_function(NEW), atol=1e-3)


def test_frames_are_matched_by_id_in_their_rows_and_their_columns():
    ids, rng = np.array([f"item{row}" for row in range(90)]), np.random.default_rng(0)
    frames = [pd.DataFrame(gram, ids, ids) for gram in GRAMS]
    shuffled = [frame.iloc[rng.permutation(90), rng.permutation(90)] for frame in frames]
    new = [pd.DataFrame(gram, columns=ids).iloc[:, ::-1] for gram in NEW_GRAMS]
    model = precomputed(n_landmarks=90, shrinkage=0.01)
    expected = model.fit(GRAMS).correlations(NEW_GRAMS)
    assert_allclose(model.fit(shuffled).correlations(new), expected, atol=1e-6)


@pytest.mark.parametrize("shrinkage", ["auto", 1e-3])
def test_unrelated_kernels_have_no_held_out_correlation(shrinkage):
    grams = kernels(list(np.random.default_rng(0).normal(size=(2, 150, 8))))
    model = precomputed(n_landmarks=150, shrinkage=shrinkage).fit(grams)
    assert model.correlations_.min() > 0.6
    assert np.abs(model.held_out_.correlations).max() < 0.25


def test_a_refit_reads_no_column_of_its_held_out_rows():
    model = MKL(kernels="precomputed", tol=0.01).fit(GRAMS, Y)
    folds = find(model, GRAMS, Y).folds
    assert len(folds) > 1
    for fold in folds:
        held_out = fold.rows.block.ids
        given = [gram[held_out] for gram in GRAMS]
        blanked = [np.where(np.isin(GROUPS, held_out), 9, rows) for rows in given]
        assert_array_equal(*map(fold.model.decision_function, (given, blanked)))


def test_random_walks_have_no_held_out_correlation():
    walks = list(np.random.default_rng(0).normal(size=(2, 300, 3)).cumsum(axis=1) / 8)
    model = precomputed().fit(kernels(walks), ordered=True)
    assert model.correlations_[0] > 0.9
    assert abs(model.held_out_.correlations[0]) < 0.4


@pytest.mark.parametrize("kernel", [linear_kernel, rbf_kernel])
def test_batches_that_were_regressed_out_are_found(kernel):
    views = np.random.default_rng(0).normal(size=(2, 12, 5, 200))
    views = (views - views.mean(axis=2, keepdims=True)).reshape(2, 60, 200)
    model = precomputed(n_landmarks=60).fit(list(map(kernel, views)))
    assert model.design_.batches.rank == 11
    assert np.abs(model.cv_correlations_).max() < 0.4


def test_a_narrow_kernel_shows_only_real_near_copies():
    rng = np.random.default_rng(0)
    views = rng.normal(size=(200, 10)) + 0.1 * rng.normal(size=(2, 200, 10))
    narrow = partial(rbf_kernel, gamma=2)
    assert not hasattr(precomputed().fit(list(map(narrow, views))), "design_")
    views[:, 100:] = views[:, :100] + 0.01 * rng.normal(size=(2, 100, 10))
    assert precomputed().fit(list(map(narrow, views))).design_.near_copies.n_sets == 100


def test_confounds_are_taken_out():
    rng = np.random.default_rng(0)
    site = rng.integers(2, size=(150, 1)).astype(float)
    views = dict(zip("ab", kernels(list(rng.normal(size=(2, 150, 2)) + 3 * site)), strict=True))
    assert precomputed().fit(views).cv_correlations_[0] > 0.8
    assert precomputed(confounds="site").fit(views | {"site": site}).cv_correlations_[0] < 0.25


def test_tests_and_intervals_resample_the_rows():
    model = precomputed(n_components=1, shrinkage=0.01)
    assert mvdist.permutation_test(model, GRAMS, n_permutations=39).pvalues[0] <= 0.05
    unrelated = [GRAMS[0], GRAMS[1][::-1, ::-1]]
    assert mvdist.permutation_test(model, unrelated, n_permutations=39).pvalues[0] > 0.05
    mvdist.bootstrap(model, GRAMS, n_resamples=39)


def test_the_negative_part_of_an_indefinite_kernel_is_left_out():
    noise = 0.05 * np.random.default_rng(0).normal(size=(90, 90))
    indefinite = GRAMS[0] + noise + noise.T
    values, axes = np.linalg.eigh(indefinite)
    model = precomputed(n_landmarks=90, shrinkage=0.01)
    expected = model.fit([axes * np.maximum(values, 0) @ axes.T, GRAMS[1]]).correlations_
    with pytest.warns(MvdistWarning, match="'view0' is indefinite"):
        assert_allclose(model.fit([indefinite, GRAMS[1]]).correlations_, expected, atol=1e-6)


@pytest.mark.parametrize("model", [precomputed(), MKL(kernel="precomputed")])
@pytest.mark.parametrize(
    ("first", "message"),
    [
        (VIEWS[0], "90 rows and 2 columns, but a precomputed kernel must be square"),
        (np.hstack(GRAMS), "must be square"),
        (GRAMS[0][:, ::-1], "not symmetric"),
        (euclidean_distances(VIEWS[0]), "turn distances D into similarities"),
        (0 * GRAMS[0], "constant"),
    ],
)
def test_a_matrix_that_is_no_kernel_is_refused(model, first, message):
    with pytest.raises(InputError, match=message):
        model.fit([first, GRAMS[1]], Y if model.tags.needs_labels else None)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (precomputed(scale=True), "no scale or gamma"),
        (precomputed(gamma=1.0), "no scale or gamma"),
        (precomputed(landmarks="kmeans"), "no k-means centres"),
        (precomputed(preprocess="log1p"), "no preprocess"),
        (MKL(kernels=["precomputed", "rbf"]), "its view's only one"),
        (MKL(kernel="precomputed", kernels="linear"), "not both"),
        (mvdist.I2SCCA(kernel="precomputed"), "is for KernelCCA and the kernel classifiers"),
    ],
)
def test_settings_that_need_columns_are_refused(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(GRAMS, Y if model.tags.needs_labels else None)


def test_new_rows_need_a_column_for_each_training_row():
    among_themselves, message = kernels(NEW), "60 columns.*each of the 90 training rows"
    with pytest.raises(InputError, match=message):
        precomputed().fit(GRAMS).transform(among_themselves)
    with pytest.raises(InputError, match=message):
        MKL(kernel="precomputed", n_landmarks=10).fit(GRAMS, Y).predict(among_themselves)


def test_a_corpus_of_kernels_is_fitted_but_not_retrained(tmp_path):
    corpus = mvdist.ingest(tmp_path / "corpus.zarr", GRAMS)
    model = precomputed(shrinkage=0.01)
    assert_allclose(model.fit(corpus).correlations_, model.fit(GRAMS).correlations_)
    with pytest.raises(InputError, match="cannot be retrained"):
        mvdist.retrain(model, corpus, tmp_path / "registry")
