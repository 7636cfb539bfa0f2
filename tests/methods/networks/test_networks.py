import pickle
import tracemalloc
from functools import cache, reduce

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

import mvdist
from mvdist import CCANet, InputError, MemoryBudgetError, MvdistWarning, PCANet, RandNet
from mvdist.compiled import compiled
from mvdist.data.block import concatenate
from mvdist.methods.networks import histograms
from mvdist.methods.networks.counting import LabelledRanks
from mvdist.methods.networks.mean_removal import held_out_decisions
from mvdist.methods.networks.patch_moments import PatchMoments
from mvdist.plots import filters
from tests.support import dense_networks as dense

DIGITS = load_digits()
KEPT = DIGITS.target < 4
X, LABELS = DIGITS.images[KEPT][:90, :, 1:], DIGITS.target[KEPT][:90]
Y = gaussian_filter(X, (0, 1, 1))
SMALL = {"n_filters": [3, 4], "patch_size": 3, "block_size": 4}


@pytest.fixture(params=[CCANet, PCANet, RandNet])
def method(request):
    return request.param


@cache
def fitted(method=CCANet):
    return method(**SMALL).fit([X, Y], LABELS)


def noise(shape, n_rows=5):
    rng = np.random.default_rng(0)
    x = gaussian_filter(rng.normal(size=(n_rows, *shape)), (0, 0.6, 0.9)) + 3
    return [x, 2 * np.roll(x, 1, axis=2) + 0.3 * rng.normal(size=x.shape)]


def rows_of(corpus):
    parts = corpus.split(list(corpus.views), 100)
    return concatenate([block for part in parts for block in part.read({})])


def assert_same_network(model, expected):
    for view_banks, other in zip(model.filters_.values(), expected.filters_.values(), strict=True):
        assert_allclose(np.concatenate(view_banks), np.concatenate(other), atol=1e-9)
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)


@pytest.mark.parametrize("shrinkage", [None, 1e-4, 0.5])
@pytest.mark.parametrize(
    ("shape", "counts", "sizes", "mean_removal", "block", "overlap", "stride"),
    [
        ((9, 9), [8, 8], [5, 5], "patch", (7, 7), 0.5, (4, 4)),
        ((8, 13), [3, 5], [5, 3], "patch", (3, 5), 0.5, (2, 3)),
        ((12, 7), [2, 3], [3, 5], "image", (4, 4), 0, (4, 4)),
        ((7, 10), [10], [5], "none", (7, 2), 0.9, (1, 1)),
        ((6, 8), [2, 3, 2], [3, 3, 3], "patch", (6, 8), 0.25, (5, 6)),
        ((10, 11), [7], [3], "patch", (9, 9), 0.8, (2, 2)),
    ],
)
def test_filters_codes_and_histograms_equal_nested_loops(
    shrinkage, shape, counts, sizes, mean_removal, block, overlap, stride
):
    views = noise(shape)
    model = PCANet() if shrinkage is None else CCANet(shrinkage=shrinkage)
    model.set_params(n_filters=counts, n_stages=len(counts), patch_size=sizes, block_size=block)
    model.set_params(overlap=overlap, mean_removal=mean_removal).fit(views)
    banks = dense.learn(views, counts, sizes, mean_removal, shrinkage)
    for view_banks, expected in zip(model.filters_.values(), banks, strict=True):
        for bank, reference in zip(view_banks, expected, strict=True):
            assert_allclose(bank, reference, atol=1e-7)
    codes, features = model.network_.codes(rows_of(mvdist.as_corpus(views))), model.transform(views)
    for row in (0, 4):
        planes = [
            plane
            for images, view_banks in zip(views, banks, strict=True)
            for plane in dense.codes(images[row], view_banks, mean_removal)
        ]
        assert_array_equal(codes[row], planes)
        expected = dense.histograms(planes, 2 ** counts[-1], block, stride)
        assert_allclose(features[[row]].toarray()[0], expected, rtol=1e-6)


def test_a_row_longer_than_a_strip_and_flat_regions_equal_nested_loops():
    images = np.full((1, 9, 150), -0.7)
    images[:, :, 60:90] = noise((9, 30), 1)[0]
    model = RandNet([5, 3], patch_size=3, block_size=3).fit([images])
    planes = dense.codes(images[0], model.filters_["view0"], "patch")
    assert not np.array(planes)[:, 2:-2, 2:50].any()
    features = model.transform([images])
    assert_allclose(features.toarray()[0], dense.histograms(planes, 8, (3, 3), (2, 2)), rtol=1e-6)
    assert (np.diff(features.indices) > 0).all()


@settings(max_examples=15)
@given(st.integers(1, 7), st.sampled_from(["patch", "image", "none"]), st.booleans())
def test_the_laws_of_the_reductions(height, mean_removal, backwards):
    views = [images + 1e6 for images in noise((5, 6), 7)]
    views[1][2] = np.nan
    block = rows_of(mvdist.as_corpus(views, [0, 1, 0, None, 2, 1, 0]))
    before = {view: images.copy() for view, images in block.values.items()}
    pieces = [block.take(slice(0)), *block.slices(height)][:: -1 if backwards else 1]
    moments = PatchMoments({"view0": [], "view1": []}, (5, 6), 3, mean_removal)
    merged = reduce(moments.merge, map(moments.summarise, pieces))
    patches = np.hstack(
        [dense.patch_matrix(np.delete(images, 2, 0), [], 3, mean_removal) for images in views]
    )
    assert merged.n_rows == len(patches)
    assert_allclose(merged.mean, patches.mean(axis=0), atol=1e-8)
    assert_allclose(merged.scatter / (len(patches) - 1), np.cov(patches.T), atol=1e-8)
    ranks = LabelledRanks(0)
    found = reduce(ranks.merge, map(ranks.summarise, pieces))
    assert (found.n_complete, found.labels, len(found.ranks)) == (6, {0, 1, 2}, 5)
    assert sorted(found.ranks) == sorted(ranks.summarise(block).ranks)
    for view, values in before.items():
        assert_array_equal(block.values[view], values)


@pytest.mark.parametrize(("n_classes", "batch_size"), [(4, "auto"), (2, "auto"), (4, 31)])
def test_the_classifier_is_liblinears_in_any_number_of_batches(n_classes, batch_size):
    y = LABELS % n_classes
    model = CCANet(**SMALL, C=2, tol=1e-5, max_iter=500, batch_size=batch_size).fit([X, Y], y)
    assert model.n_batches_ == (1 if batch_size == "auto" else 3)
    features = model.transform([X, Y]).astype(np.float64)
    oracle = LinearSVC(C=2, fit_intercept=False, dual=False, tol=1e-10)
    oracle.fit(features, y, sample_weight=1 / (features**2).sum(axis=1))
    assert_allclose(model.coef_[-len(oracle.coef_) :], oracle.coef_, atol=1e-5)
    expected = oracle.decision_function(features) * (2 if n_classes == 2 else 1)
    assert_allclose(model.decision_function([X, Y]), expected, atol=1e-3)


def test_one_image_under_two_labels_converges_to_a_draw():
    images = np.concatenate([X, np.zeros((2, 8, 7))])
    model = PCANet().fit([images], [*LABELS % 2, 0, 1])
    assert model.n_iter_ < 5
    assert abs(model.decision_function([images[-1:]])) < 0.5


def test_held_out_decisions_are_those_of_a_fit_without_the_row():
    features = fitted().transform([X[:20], Y[:20]])
    decisions, targets = held_out_decisions(features, LABELS[:20], 3)
    rows = features.toarray().astype(float)
    ridge = Ridge(1 / 6, fit_intercept=False)
    ridge.fit(rows[1:], targets[1:], 1 / (rows[1:] ** 2).sum(axis=1))
    assert_allclose(decisions[0], ridge.predict(rows[:1])[0], atol=1e-4)


def test_the_mean_removal_follows_whether_a_patchs_level_tells_the_class():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    ramp, texture = np.linspace(-1, 1, 12), rng.normal(size=(60, 12, 12))
    lit_by_class = texture + 3 * (2 * y - 1)[:, None, None] * ramp
    lit_by_chance = texture / 2 + texture[y] + 9 * rng.normal(size=(60, 1, 1)) * ramp
    assert PCANet(4).fit([lit_by_class], y).mean_removal_ == "image"
    assert PCANet(4).fit([lit_by_chance], y).mean_removal_ == "patch"
    assert PCANet(4).fit([lit_by_class]).mean_removal_ == "patch"


def test_only_a_batch_of_features_is_held():
    views, y = noise((12, 12), 400), np.arange(400) % 2
    model = RandNet(mean_removal="patch", batch_size=25, max_iter=1)
    features = model.fit(views).transform(views)
    fitted()
    tracemalloc.start()
    with pytest.warns(MvdistWarning, match="did not converge in 1 "):
        model.fit(views, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * features.nnz / 3


def test_a_pass_for_each_stage(passes):
    CCANet(**SMALL).fit([X, Y], LABELS)
    assert passes[2:] == ["Sampling", "Patches of stage 1", "Patches of stage 2", "Encoding"]
    passes.clear()
    RandNet(**SMALL).fit([X])
    assert passes == ["Counting rows"]


def test_blocks_threads_and_containers_change_only_rounding(method, tmp_path):
    stacks = [da.from_array(X, chunks=(20, 3, 4)), zarr.create_array({}, data=Y, chunks=(7, 4, 7))]
    mvdist.ingest(tmp_path, [X[:50], Y[:50]], LABELS[:50], block_rows=16)
    for corpus in (
        mvdist.as_corpus([X.astype(np.uint8), np.asfortranarray(Y)], LABELS, block_rows=11),
        mvdist.as_corpus(stacks, LABELS, block_rows=30),
        mvdist.ingest(tmp_path, [X[50:], Y[50:]], LABELS[50:]),
    ):
        with dask.config.set(num_workers=3):
            assert_same_network(method(**SMALL).fit(corpus), fitted(method))
    assert (fitted(method).transform(stacks) != fitted(method).transform([X, Y])).nnz == 0


def test_worker_processes_fit_predict_and_write(two_workers, tmp_path):
    corpus = mvdist.ingest(tmp_path / "images", [X, Y], LABELS, block_rows=25)
    expected = fitted()
    with mvdist.connect(two_workers.scheduler_address):
        model = CCANet(**SMALL).fit(corpus)
        assert_array_equal(model.predict(corpus).compute(), LABELS)
        model.write_scores(corpus, tmp_path / "features")
    assert_same_network(model, expected)
    written = rows_of(mvdist.open_corpus(tmp_path / "features"))
    assert (written.values["features"] != model.transform(corpus)).nnz == 0


def test_a_saved_or_pickled_model_is_whole(method, tmp_path):
    model = fitted(method)
    model.save(tmp_path)
    for copy in (mvdist.load_model(tmp_path), pickle.loads(pickle.dumps(model))):
        assert (copy.get_params(), copy.views_) == (clone(model).get_params(), model.views_)
        assert copy.summary().equals(model.summary())
        assert_array_equal(copy.decision_function([X, Y]), model.decision_function([X, Y]))


def test_random_filters_follow_the_seed_alone():
    first, again, other = (
        RandNet(random_state=seed).fit([images, images]).filters_
        for seed, images in ((1, X), (1, Y), (-2, X))
    )
    assert_array_equal(first["view1"], again["view1"])
    banks = [*first["view0"], *first["view1"], *other["view0"]]
    assert len({bank[0, 0, 0] for bank in banks}) == 6


def test_without_labels_it_only_transforms(tmp_path):
    CCANet(**SMALL, mean_removal=fitted().mean_removal_).fit([X, Y]).save(tmp_path)
    model = mvdist.load_model(tmp_path)
    assert not len(model.classes_)
    assert (model.transform([X, Y]) != fitted().transform([X, Y])).nnz == 0
    assert model.transform([X[:0], Y[:0]]).shape == (0, model.n_features_out_)
    for call in (model.predict, model.decision_function, lambda views: model.score(views, LABELS)):
        with pytest.raises(InputError, match="fitted without labels"):
            call([X, Y])


def test_unlabelled_rows_serve_the_filters_and_absent_views_nothing():
    x, y = np.vstack([X, X[:2]]), np.vstack([Y, Y[:2] * np.nan])
    with pytest.warns(MvdistWarning, match="left out 2 of 92"):
        model = CCANet(**SMALL).fit([x, y], np.r_[LABELS, 0, 1])
    assert_same_network(model, fitted())
    assert list(model.predict([x[::-1], y[::-1]])[:3]) == [None, None, LABELS[-1]]
    assert list(np.diff(model.transform([x[::-1], y[::-1]]).indptr)[:3] > 0) == [False, False, True]
    partly = CCANet(**SMALL, mean_removal=fitted().mean_removal_).fit(
        [X, Y], [*LABELS[:60], *[None] * 30]
    )
    assert_array_equal(partly.filters_["view0"][1], fitted().filters_["view0"][1])
    assert partly.score([X[60:], Y[60:]], LABELS[60:]) > 0.9
    with pytest.raises(InputError, match="no row of class '9' has every view"):
        model.fit([x, y], np.r_[LABELS, 9, 9])


def test_features_are_written_as_a_corpus(tmp_path, monkeypatch):
    model, source, target = fitted(), tmp_path / "images", tmp_path / "features.zarr"
    monkeypatch.setattr(histograms, "SLICE_BYTES", 8 * 7 * model.network_.most_entries)
    y = Y.copy()
    y[5] = np.nan
    mvdist.ingest(source, [X[:50], y[:50]], LABELS[:50], groups=np.arange(50) // 9, block_rows=16)
    mvdist.ingest(source, [X[50:], y[50:]])
    corpus = mvdist.delete(source, [3, 20])
    model.write_scores(corpus, target)
    stored = mvdist.open_corpus(target)
    written, expected = rows_of(stored), rows_of(corpus)
    assert stored.verify()
    assert (len(stored), stored.count_rows("features"), stored.manifest.next_id) == (88, 87, 90)
    assert (written.values["features"] != model.transform(corpus)).nnz == 0
    for name in ("ids", "labels", "groups"):
        assert_array_equal(getattr(written, name), getattr(expected, name))
    for path, overwrite, message in [
        (target, False, "overwrite=True"),
        (source, True, "rows of its own"),
        (tmp_path, True, "did not make"),
        (tmp_path / "features.csv", True, "written as a corpus"),
    ]:
        with pytest.raises(InputError, match=message):
            model.write_scores(corpus, path, overwrite=overwrite)
    y[80, 2, 3] = np.inf
    with pytest.raises(InputError, match=r"an infinity at row 80, pixel \(2, 3\)"):
        model.write_scores([X, y], target, overwrite=True)
    assert len(mvdist.open_corpus(target)) == 88
    model.write_scores([X[:3], Y[:3]], target, overwrite=True)
    assert len(mvdist.open_corpus(target)) == 3
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["features.zarr", "images"]


def test_every_parameter_is_checked_and_documented(method):
    for name in method().get_params():
        assert name in method.__doc__
        for value in ("nonsense", -1.5, [1] * 7):
            with pytest.raises(InputError, match=name):
                method(**{name: value}).fit([X, Y], LABELS)


@pytest.mark.parametrize(
    ("params", "views", "message"),
    [
        ({}, [X], "needs two views"),
        ({}, [X, Y.reshape(90, -1)], "'view1' is a table of 56 columns"),
        ({}, [X, Y.swapaxes(1, 2)], "'view0' has 7x8 pixels and 'view1' has 8x7"),
        ({}, [X, np.stack([Y, Y, Y], axis=-1)], "each colour plane"),
        ({}, [X, np.full_like(Y, 0.1)], "view 'view1' are constant"),
        ({}, [X, Y * 1e200], "too large"),
        ({}, [X, Y * np.nan], "none of the 90 rows"),
        ({"patch_size": 4}, [X, Y], "must be odd"),
        ({"patch_size": 9}, [X, Y], "images have 7x8"),
        ({"block_size": 8}, [X, Y], "images have 7x8"),
        ({"patch_size": 3, "n_filters": 9}, [X, Y], "allows 8"),
        ({"n_filters": 17}, [X, Y], "at most 16"),
        ({"n_filters": 16, "n_stages": 4}, [X, Y], "the limit is 134,217,728"),
    ],
)
def test_what_cannot_be_fitted_is_named(params, views, message):
    with pytest.raises(InputError, match=message):
        CCANet(**params).fit(views, LABELS)


def test_what_cannot_be_encoded_is_named():
    for call in (fitted().transform, fitted().predict):
        for views, message in [
            ([X, None], "'view1' was not given"),
            ([X, Y.swapaxes(1, 2)], "images of 8x7 pixels, expected 7x8"),
            ([X[0], Y[0]], r"image\[None\]"),
        ]:
            with pytest.raises(InputError, match=message):
                call(views)
    corpus = mvdist.as_corpus([X, Y])
    assert np.isnan(fitted().fitted_.decider(corpus).only("view0").decisions(rows_of(corpus))).all()
    with pytest.raises(NotFittedError):
        CCANet().transform([X, Y])
    little = {"mvdist.memory": "200kB"}
    with dask.config.set(little), pytest.raises(MemoryBudgetError, match="write_scores"):
        fitted().transform([X, Y])


def test_the_plot_shows_every_filter():
    axes = Figure().subplots()
    assert filters(fitted(), axes) is axes
    assert len(axes.images) == 2 * (3 + 4)
    assert axes.get_yticklabels()[3].get_text() == "view1, stage 2"
    last = fitted().filters_["view1"][1][3]
    assert_allclose(axes.images[-1].get_array(), last / np.abs(last).max())
    with pytest.raises(InputError, match="no filters"):
        filters(mvdist.CCA(1).fit([X[:, 3], Y[:, 4]]))


def test_loops_compile_where_nothing_can_be_cached():
    names = {}
    exec("def double(x): return 2 * x", names)
    assert compiled(names["double"])(4) == 8


@pytest.mark.parametrize(("n_classes", "batch_size"), [(10, "auto"), (10, 300), (2, "auto")])
def test_probabilities_are_as_sure_as_the_network_is_right_on_new_images(n_classes, batch_size):
    digits, random = load_digits(), np.random.default_rng(0)
    order = random.permutation(1797)
    images = digits.images[order] + random.normal(0, 4, (1797, 8, 8))
    labels = digits.target[order] % n_classes
    model = PCANet(4, mean_removal="image", batch_size=batch_size, max_iter=200)
    model.fit([images[:600]], labels[:600])
    probabilities = model.predict_proba([images[600:]])
    accuracy = model.score([images[600:]], labels[600:])
    assert accuracy < model.score([images[:600]], labels[:600]) - 0.1
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.08)
    assert_array_equal(probabilities.argmax(axis=1), model.predict([images[600:]]))


def test_a_network_that_was_saved_without_a_calibration_asks_for_a_new_fit():
    digits = load_digits()
    state = PCANet().fit([digits.images[:50]], digits.target[:50]).saved().state
    del state["calibration_"]
    with pytest.raises(InputError, match="fit it again"):
        PCANet().restore(state).predict_proba([digits.images[:5]])
