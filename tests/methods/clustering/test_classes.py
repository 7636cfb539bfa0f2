"""ClusterCCA against explicit pairs, and CCAClustering against dense CCA and scikit-learn."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import mvdist
from mvdist import CCAClustering, ClusterCCA, InputError, MvdistWarning
from mvdist.methods.clustering import centres
from tests.support.assertions import assert_same_model, assert_same_up_to_sign
from tests.support.dense import dense_ridge, pair_correlations
from tests.support.views import framed, linked_views


def unpaired(sizes=(90, 70), widths=(6, 5), seed=0, spread=1.0):
    """Views of different items, from four classes of very different sizes."""
    means, rng = np.random.default_rng(99), np.random.default_rng(seed)
    labels = [rng.choice(4, size, p=[0.5, 0.25, 0.15, 0.1]) for size in sizes]
    views = [
        spread * means.normal(size=(4, width))[view_labels]
        + rng.normal(size=(len(view_labels), width))
        for view_labels, width in zip(labels, widths, strict=True)
    ]
    return views, labels


def expanded(views, labels):
    rows, partners = np.nonzero(labels[0][:, None] == labels[1])
    return [views[0][rows], views[1][partners]]


@pytest.mark.parametrize("shrinkage", [0, 0.3])
def test_cluster_cca_is_cca_of_the_explicit_pairs(shrinkage):
    views, labels = unpaired()
    views[0] += 1e6
    pairs = expanded(views, labels)
    model = ClusterCCA(3, shrinkage=shrinkage, scale=False).fit(views, labels)
    expected = dense_ridge(pairs, [shrinkage] * 2, 3)
    for weights, expected_weights in zip(model.weights_.values(), expected, strict=True):
        assert_same_up_to_sign(weights, expected_weights)
    assert_allclose(model.correlations_, pair_correlations(model.transform(pairs)))
    others, other_labels = unpaired(seed=1)
    scores = model.transform(expanded(others, other_labels))
    assert_allclose(model.correlations(others, other_labels), pair_correlations(scores))


def test_every_way_to_give_unpaired_rows_gives_the_same_model(tmp_path):
    views, labels = unpaired()
    expected = ClusterCCA().fit(views, labels)
    frames = {"a": framed(views[0]), "b": framed(views[1], start=90)}
    names = {
        v: pd.Series(view_labels, frames[v].index).astype(str)
        for v, view_labels in zip("ab", labels, strict=True)
    }
    assert_same_model(ClusterCCA().fit(frames, pd.concat(names.values())), expected)
    assert_same_model(ClusterCCA().fit(frames, {"b": names["b"][::-1], "a": names["a"]}), expected)
    for view, frame in frames.items():
        corpus = mvdist.ingest(tmp_path, {view: frame}, names[view], block_rows=16)
    assert_same_model(ClusterCCA().fit(corpus), expected)


def test_held_out_class_pairs_tell_signal_from_noise():
    model = ClusterCCA().fit(*unpaired((1500, 1200), (30, 20), spread=0.3))
    fresh = model.correlations(*unpaired((9000, 9000), (30, 20), seed=1, spread=0.3))
    assert_allclose(model.cv_correlations_, fresh, atol=0.06)
    noise = ClusterCCA().fit(*unpaired((100, 120), (70, 60), spread=0))
    assert np.abs(noise.cv_correlations_).max() < 0.1


def test_cluster_cca_says_what_it_cannot_use():
    views, labels = unpaired()
    with pytest.warns(MvdistWarning, match="kept 3 of the 5 .* 4 classes"):
        ClusterCCA(5, shrinkage=0).fit(views, labels)
    with pytest.warns(MvdistWarning, match="left out 3 of 160 rows"):
        ClusterCCA(shrinkage=0).fit(views, [[None, np.nan, 7, *labels[0][3:]], labels[1]])
    for arguments, message in [
        ((linked_views(),), "needs labels"),
        ((views, [labels[0], labels[1] + 3]), "both views, but found 1"),
        ((views, labels[::-1]), "70 values for 90 rows"),
        (([da.from_array(views[0]), views[1]], labels), "not in memory"),
        (unpaired((30, 30), (40, 40)), "pure noise"),
    ]:
        with pytest.raises(InputError, match=message):
            ClusterCCA(shrinkage=0).fit(*arguments)


def mixture(n_rows=900, n_views=2, apart=3.0):
    """Four clusters, beneath noise that is far larger and private to each view."""
    rng = np.random.default_rng(0)
    truth, views = rng.integers(4, size=n_rows), []
    for _ in range(n_views):
        rows = rng.normal(size=(n_rows, 10)) * np.repeat([1, 20], 5)
        rows[:, :4] += apart * np.eye(4)[truth]
        views.append(rows @ np.linalg.qr(rng.normal(size=(10, 10)))[0])
    return views, truth


@pytest.mark.parametrize("n_views", [2, 3])
def test_clusters_are_found_beneath_private_noise(n_views):
    views, truth = mixture(n_views=n_views)
    assert adjusted_rand_score(truth, KMeans(4, random_state=0).fit_predict(np.hstack(views))) < 0.1
    model = CCAClustering(4).fit(views)
    assert adjusted_rand_score(truth, model.predict(views)) > 0.95
    assert np.mean(model.predict({"view1": views[1]}) == model.predict(views)) > 0.9


def test_it_is_dense_cca_and_then_k_means_under_any_chunking(tmp_path):
    views, _ = mixture(8000, apart=2)
    model = CCAClustering(4, shrinkage=0).fit(views)
    weights = dense_ridge(views, [0, 0], 3)
    scores = [
        (view - view.mean(axis=0)) @ view_weights
        for view, view_weights in zip(views, weights, strict=True)
    ]
    points = np.mean([view_scores / view_scores.std(axis=0) for view_scores in scores], axis=0)
    points *= np.sign(np.sum(weights[0] * model.weights_["view0"], axis=0))
    expected = KMeans(4, n_init=3, tol=0, random_state=0).fit(points)
    order = expected.cluster_centers_[:, 0].argsort()
    assert_allclose(model.cluster_centers_, expected.cluster_centers_[order], atol=5e-3)
    assert np.mean(order[model.predict(views)] == expected.labels_) > 0.998

    corpus = mvdist.as_corpus(views, block_rows=700)
    CCAClustering(4, shrinkage=0).fit(corpus).save(tmp_path)
    loaded = mvdist.load_model(tmp_path)
    assert_allclose(loaded.cluster_centers_, model.cluster_centers_, atol=1e-10)
    assert_array_equal(loaded.predict(corpus).compute(), model.predict(views))
    assert model.predict([views[0][:1] * np.nan, None]).tolist() == [-1]


def test_a_kernel_finds_rings():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=600)
    turns = np.exp(2j * np.pi * rng.random((2, 600))) * (1 + 2 * truth)
    views = [
        np.column_stack([points.real, points.imag]) + 0.2 * rng.normal(size=(600, 2))
        for points in turns
    ]
    found = CCAClustering(3, kernel="rbf", n_landmarks=60).fit_predict(views)
    assert adjusted_rand_score(truth, found) > 0.95


def test_clustering_says_what_it_cannot_do(monkeypatch):
    views = linked_views()
    with pytest.raises(InputError, match="only 4 different points"):
        CCAClustering(5, n_components=1, shrinkage=1, scale=True).fit(
            [np.tile(v[:4], (9, 1)) for v in views]
        )
    with pytest.raises(InputError, match="gamma needs a kernel"):
        CCAClustering(gamma=1).fit(views)
    monkeypatch.setattr(centres, "_START_ROWS", 10)
    with pytest.warns(MvdistWarning, match="did not converge in 1 iter"):
        CCAClustering(max_iter=1, shrinkage=0).fit(views)


def test_a_row_and_its_own_partner_do_not_pass_for_their_class():
    labels = np.arange(1000) // 10
    training, fresh = np.split(np.array(linked_views(2000, (6, 6), noise=0.3)), 2, axis=1)
    model = mvdist.ClusterCCA().fit(list(training), labels)
    assert model.cv_correlations_.mean() == pytest.approx(
        model.score(list(fresh), labels), abs=0.08
    )
