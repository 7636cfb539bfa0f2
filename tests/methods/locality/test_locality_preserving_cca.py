"""Locality-preserving CCA against its dense form, on a curved sheet, and on noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.spatial.distance import cdist

import mvdist
from mvdist import InputError, LocalityPreservingCCA, MvdistWarning, RidgeCCA
from mvdist.methods.locality import edges as edge_module
from tests.support.assertions import assert_same_model, assert_same_up_to_sign
from tests.support.nonlinear_views import curved_views
from tests.support.views import linked_views


def dense_graph(rows, n_neighbors):
    distances = cdist(rows, rows, "sqeuclidean")
    distances[distances == 0] = np.inf
    radii = np.sort(distances, axis=1)[:, n_neighbors - 1]
    is_near = distances <= radii[:, None] * (1 + 1e-12)
    return (is_near | is_near.T) * np.exp(-distances / (2 * np.median(radii)))


def laplacian(graph):
    return np.diag(graph.sum(axis=1)) - graph


@pytest.mark.parametrize("edges", ["shared", "all"])
@pytest.mark.parametrize("shrinkage", [0, 0.3])
@pytest.mark.parametrize("tied", [False, True])
def test_it_equals_the_dense_form(edges, shrinkage, tied):
    x, y = (view.round() if tied else view for view in linked_views(200, (4, 3)))
    sx, sy = dense_graph(x, 7), dense_graph(y, 7)
    n_edges = np.count_nonzero(sx * sy) / 2
    within = [
        (1 - shrinkage) * v.T @ laplacian(sx * sy if edges == "shared" else s * s) @ v / n_edges
        + shrinkage * np.eye(v.shape[1])
        for v, s in ((x, sx), (y, sy))
    ]
    between = x.T @ laplacian(sx * sy) @ y / n_edges
    joint = np.block([[np.zeros((4, 4)), between], [between.T, np.zeros((3, 3))]])
    values, vectors = linalg.eigh(joint, linalg.block_diag(*within))

    model = LocalityPreservingCCA(3, n_neighbors=7, edges=edges, shrinkage=shrinkage, scale=False)
    model.fit(mvdist.as_corpus([x + 1e3, y], block_rows=64))
    assert_allclose(model.objective_, values[:-4:-1], rtol=1e-8)
    assert model.n_shared_edges_ == 2 * n_edges
    assert list(model.n_edges_.values()) == [np.count_nonzero(sx), np.count_nonzero(sy)]
    expected = np.split(vectors[:, :-4:-1], [4])
    for weights, rows, directions in zip(model.weights_.values(), (x, y), expected, strict=True):
        assert_same_up_to_sign(weights, directions / (rows @ directions).std(axis=0, ddof=1), 1e-6)


def test_with_few_landmarks_every_row_counts_whatever_the_blocks(monkeypatch, passes):
    views = linked_views(600)
    model = LocalityPreservingCCA(n_landmarks=50).fit(views)
    assert len(passes) == 3
    assert min(model.n_edges_.values()) >= 10 * 600
    monkeypatch.setattr(edge_module, "_CELLS_AT_ONCE", 700)
    in_blocks = LocalityPreservingCCA(n_landmarks=50).fit(mvdist.as_corpus(views, block_rows=170))
    assert_same_model(in_blocks, model)


def test_units_and_constant_columns_change_nothing():
    x, y = linked_views()
    changed = [np.c_[np.full(300, 1e9 / 7), (x + 1e5) * [1, 1e6, 1, 1, 1e-6, 1]], y * 1e-10]
    given = {"n_neighbors": 10, "shrinkage": 0.1}
    model, expected = (LocalityPreservingCCA(**given).fit(views) for views in (changed, [x, y]))
    assert_allclose(model.transform(changed), expected.transform([x, y]), atol=1e-7)


def test_on_a_bent_sheet_it_finds_more_held_out_partners_than_cca():
    views = curved_views(1600)
    training, test = [view[:600] for view in views], [view[600:] for view in views]

    def recall(model):
        matches = mvdist.match(model.fit(training), test, k=10)
        return (matches["id"] == matches["match"]).sum() / 1000

    assert recall(LocalityPreservingCCA()) > recall(RidgeCCA()) + 0.15


def test_clusters_that_no_neighbourhood_spans_are_found_by_default():
    rng = np.random.default_rng(0)
    sign = rng.choice([-2.0, 2.0], (200, 1))
    model = LocalityPreservingCCA(1).fit(list(sign + rng.normal(size=(2, 200, 4))))
    assert model.correlations_[0] > 0.9
    # The folds chose the neighbourhood, so only refits can say what holds.
    assert not hasattr(model, "cv_correlations_")


def test_noise_is_named_and_has_no_held_out_correlation():
    found = []
    for seed in range(4):
        views = list(np.random.default_rng(seed).normal(size=(2, 200, 20)))
        with pytest.warns(MvdistWarning, match="unrelated views would share about"):
            found.append(LocalityPreservingCCA(n_neighbors=10).fit(views).cv_correlations_)
    assert abs(np.mean(found)) < 0.06
    assert np.abs(found).max() < 0.25


def test_graphs_with_almost_no_shared_edge_are_refused():
    views = list(np.random.default_rng(0).normal(size=(2, 200, 3)))
    with pytest.raises(InputError, match=r"share only \d+ edges.*raise n_neighbors"):
        LocalityPreservingCCA(n_neighbors=1).fit(views)
