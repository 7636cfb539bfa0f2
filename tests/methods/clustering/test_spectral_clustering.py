"""Spectral clustering against its dense form, and on data that needs each kind of graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import adjusted_rand_score

import mvdist
from mvdist import InputError, MultiviewSpectralClustering
from mvdist.features.graphs import Nearest
from mvdist.methods.clustering import graph_samples
from mvdist.methods.clustering.spectra import coregularised, graph_spectrum
from tests.support.assertions import assert_same_model, assert_same_up_to_sign


def blobs(n_rows=240, widths=(6, 5), apart=6.0, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=n_rows)
    return [apart * np.eye(d)[truth] + rng.normal(size=(n_rows, d)) for d in widths], truth


def dense_weights(points, n_neighbors=10):
    """Every row is an anchor. The nearest weighs `n_neighbors`, the next one less, and so on."""
    weights = (n_neighbors + 1 - rankdata(cdist(points, points), axis=1)).clip(min=0)
    return weights / weights.sum(axis=1, keepdims=True)


def dense_graph(weights):
    return weights / weights.sum(axis=0) @ weights.T


def leading(matrix, count):
    values, vectors = linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


@pytest.mark.parametrize("graph", ["joint", "summed"])
def test_it_finds_the_eigenvectors_of_the_dense_graph(graph):
    views, _ = blobs(120, apart=2)
    model = MultiviewSpectralClustering(4, graph=graph, n_components=3, scale=True).fit(views)
    scaled = [view / view.std(axis=0) / np.sqrt(view.shape[1]) for view in views]
    by_view = [dense_graph(dense_weights(view)) for view in scaled]
    joint = dense_graph(dense_weights(np.hstack(scaled)))
    values, vectors = leading(joint if graph == "joint" else np.mean(by_view, axis=0), 4)
    assert_allclose(model.objective_, values[1:])
    for scores, of_view in zip(model.transform(views), by_view, strict=True):
        assert_same_up_to_sign(scores, of_view @ vectors[:, 1:] * np.sqrt(120), 1e-6)


@pytest.mark.parametrize("coupling", [0, 0.1])
def test_coregularisation_is_the_dense_iteration(coupling):
    weights = [dense_weights(view) for view in blobs(40, (6, 5, 4), apart=2)[0]]
    graphs = list(map(dense_graph, weights))
    bases = [leading(graph, 4)[1] for graph in graphs]
    for _ in range(20):
        for view, graph in enumerate(graphs):
            others = np.hstack(bases[:view] + bases[view + 1 :])
            bases[view] = leading(graph + coupling * others @ others.T, 4)[1]
    values, vectors = leading(np.hstack(bases) @ np.hstack(bases).T / 3, 4)
    spectra = [graph_spectrum(sparse.csr_array(of_view), 39) for of_view in weights]
    found = coregularised(spectra, 3, coupling)
    assert_allclose(found.values, values[1:], atol=1e-6)
    assert_same_up_to_sign(found.vectors, vectors[:, 1:], 1e-5)


def test_unconnected_parts_are_all_found():
    points = np.repeat(100 * np.eye(6), 20, axis=0) + np.random.default_rng(0).normal(size=(120, 6))
    graph = dense_graph(weights := dense_weights(points))
    values, vectors = graph_spectrum(sparse.csr_array(weights), 8)
    assert_allclose(values, leading(graph, 9)[0][1:])
    assert_allclose(graph @ vectors, vectors * values, atol=1e-7)
    assert_allclose(vectors.T @ vectors, np.eye(8), atol=1e-7)


def test_anchors_that_tie_have_one_rank():
    nearest = Nearest(np.array([[0.0], [1], [-1], [2], [5]]), 3, by_rank=True)
    assert_allclose(nearest(np.zeros((1, 1))).toarray(), [[0.6, 0.2, 0.2, 0, 0]])


def test_views_that_each_tell_half_get_the_joint_graph():
    rng, truth = np.random.default_rng(0), np.arange(240) % 4
    views = [7 * np.eye(4)[half] + rng.normal(size=(240, 4)) for half in (truth // 2, truth % 2)]
    with pytest.warns(UserWarning, match="the clusters are those of single views"):
        model = MultiviewSpectralClustering(4).fit(views)
    assert model.graph_ == "joint"
    assert adjusted_rand_score(truth, model.predict(views)) == 1


def test_rings_that_turn_independently_get_a_graph_for_each_view():
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    turns = np.exp(2j * np.pi * rng.random((2, 600))) * (1 + 2 * truth)
    views = [np.c_[ring.real, ring.imag] + 0.2 * rng.normal(size=(600, 2)) for ring in turns]
    model = MultiviewSpectralClustering(3).fit(views)
    assert model.graph_ != "joint"
    assert adjusted_rand_score(truth, model.predict(views)) > 0.99


@pytest.mark.parametrize("graph", ["joint", "summed", "coregularized"])
def test_every_row_may_lack_a_view_and_new_rows_are_placed(graph, tmp_path):
    views, truth = blobs(widths=(6, 5, 4))
    for position, view in enumerate(views):
        view[position::3] = np.nan
    MultiviewSpectralClustering(4, graph=graph).fit(views).save(tmp_path)
    model = mvdist.load_model(tmp_path)
    assert adjusted_rand_score(truth, model.predict(views)) > 0.98
    new, new_truth = blobs(widths=(6, 5, 4), seed=1)
    assert adjusted_rand_score(new_truth, model.predict(new)) > 0.98
    assert np.mean(model.predict({"view1": new[1]}) == model.predict(new)) > 0.97
    assert model.predict([new[0][:1] * np.nan, None, None]).tolist() == [-1]


@pytest.mark.slow
def test_samples_and_k_means_anchors_ignore_the_chunking(monkeypatch, passes):
    monkeypatch.setattr(graph_samples, "_GRAPH_ROWS", 1000)
    monkeypatch.setattr(graph_samples, "_SAMPLE_BYTES", 0)
    views, truth = blobs(3000)
    model = MultiviewSpectralClustering(4, n_anchors=60).fit(views)
    assert (len(passes), model.n_anchors_, model.n_rows_) == (2, 60, 3000)
    assert adjusted_rand_score(truth, model.predict(views)) > 0.99
    corpus = mvdist.as_corpus(views, block_rows=170)
    chunked = MultiviewSpectralClustering(4, n_anchors=60).fit(corpus)
    assert_same_model(chunked, model)
    assert_array_equal(chunked.predict(corpus).compute(), model.predict(views))


@pytest.mark.slow
def test_a_few_pairs_among_many_rows_link_the_views(monkeypatch):
    monkeypatch.setattr(graph_samples, "_GRAPH_ROWS", 0)
    monkeypatch.setattr(graph_samples, "_SAMPLE_BYTES", 0)
    (x, y), truth = blobs(20_000)
    x[40::2], y[41::2] = np.nan, np.nan
    found = MultiviewSpectralClustering(4, n_anchors=60).fit_predict([x, y])
    assert adjusted_rand_score(truth, found) > 0.98


def test_units_repeats_and_a_view_of_two_values_do_no_harm():
    (x, y), truth = blobs(120)
    x[:, 5] *= 1e6
    views = [np.tile(view, (3, 1)) for view in (x + 1e7, 1e-9 * y, truth[:, None] % 2)]
    found = MultiviewSpectralClustering(4).fit_predict(views)
    assert adjusted_rand_score(np.tile(truth, 3), found) == 1


def test_as_many_different_rows_as_clusters_are_enough_and_fewer_are_refused():
    views = [np.tile(view, (9, 1)) for view in blobs(4)[0]]
    found = MultiviewSpectralClustering(4).fit_predict(views)
    assert adjusted_rand_score(np.arange(36) % 4, found) == 1
    with pytest.raises(InputError, match="only 4 different"):
        MultiviewSpectralClustering(5).fit(views)


@pytest.mark.parametrize("rows_each", [1, 2, 3])
def test_clusters_of_very_few_rows_are_found(rows_each):
    rng, truth = np.random.default_rng(0), np.arange(3 * rows_each) % 3
    views = list(20 * np.eye(3)[truth] + rng.normal(size=(3, len(truth), 3)))
    assert adjusted_rand_score(truth, MultiviewSpectralClustering(3).fit_predict(views)) == 1


def test_spare_eigenvectors_do_not_change_the_number_of_scores():
    views = np.split(load_breast_cancer().data, 3, axis=1)
    model = MultiviewSpectralClustering(2, graph="joint", scale=True).fit(views)
    assert model.cluster_centers_.shape == (2, 1 + 3)
    assert model.n_components_ == 1
    assert_allclose(model.cluster_shares_, np.bincount(model.predict(views)) / 569)


def test_views_without_a_row_in_common_are_refused():
    (x, y), _ = blobs(40)
    x[:20], y[20:] = np.nan, np.nan
    with pytest.raises(InputError, match="no row has view 'view0' and another"):
        MultiviewSpectralClustering().fit([x, y])
