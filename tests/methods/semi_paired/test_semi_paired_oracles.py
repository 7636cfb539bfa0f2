"""Each semi-paired method against a dense solver of its objective, and in its limits."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from mvdist import CCA, I2SCCA, NeCA, RidgeCCA, SemiCCA, SemiLRCCA
from mvdist.features.graphs import Nearest, Neighbours
from mvdist.methods.semi_paired import anchors, samples
from mvdist.methods.semi_paired.clusters import clustered_graph
from tests.support import dense_semi_paired as dense
from tests.support.assertions import assert_same_up_to_sign
from tests.support.dense import centred, pair_correlations
from tests.support.dense_semi_paired import has
from tests.support.views import linked_views

FIXED = {"n_components": 3, "shrinkage": 0.1, "scale": True}


def with_pattern(*patterns):
    """For each (which views, how many rows), rows that have just those views."""
    present = np.vstack([np.tile([*map(int, item)], (count, 1)) for item, count in patterns])
    views = linked_views(len(present), (6, 5, 4)[: present.shape[1]])
    return [
        np.where(present[:, [index]], view * np.arange(1, view.shape[1] + 1) + 30, np.nan)
        for index, view in enumerate(views)
    ]


PATTERNS = {
    "two": with_pattern(("11", 30), ("10", 60), ("01", 45), ("00", 2)),
    "three": with_pattern(("111", 15), ("110", 20), ("011", 12), ("100", 40), ("001", 50)),
    "chain": with_pattern(("110", 35), ("011", 20), ("100", 30), ("010", 10), ("001", 50)),
}
HEAT, LEARNED = (
    dense.exact(dense.heat_graph),
    dense.exact(partial(dense.learned_graph, n_clusters=4)),
)
METHODS = {
    "SemiCCA": (SemiCCA, {"pca": True}),
    "SemiLRCCA": (SemiLRCCA, {"graph": HEAT, "smoothness": 1}),
    "NeCA": (NeCA, {"graph": HEAT, "shared": True}),
    "PRNeCA": (partial(NeCA, pca=True), {"graph": HEAT, "shared": True, "pca": True}),
    "I2SCCA": (partial(I2SCCA, n_clusters=4), {"graph": LEARNED, "shared": True, "smoothness": 3}),
}


def assert_solves(model, views, expected):
    objective, scores = expected
    assert_allclose(model.objective_, objective, rtol=1e-8)
    actual = [centred(item[has(item)]) for item in model.transform(views)]
    assert_same_up_to_sign(np.vstack(actual), np.vstack(scores))


@pytest.fixture
def chosen_anchors(monkeypatch):
    chosen, choose = [], anchors.choose_anchors

    def recorded(*arguments):
        chosen.append(choose(*arguments))
        return chosen[-1]

    monkeypatch.setattr(anchors, "choose_anchors", recorded)
    return chosen


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("method", METHODS)
def test_exact_graphs_give_the_dense_solution(method, pattern):
    (estimator, terms), views = METHODS[method], PATTERNS[pattern]
    assert_solves(estimator(**FIXED).fit(views), views, dense.solve(views, 0.1, 3, **terms))


@pytest.mark.parametrize("pattern", ["two", "three"])
@pytest.mark.parametrize("method", list(METHODS)[1:])
def test_anchors_give_their_own_dense_solution(method, pattern, chosen_anchors):
    (estimator, terms), views = METHODS[method], PATTERNS[pattern]
    model = estimator(**FIXED, graph="anchors").fit(views)
    clusters = [item.clusters for item in chosen_anchors] if method == "I2SCCA" else None
    graph = dense.anchored([item.landmarks.anchors for item in chosen_anchors], clusters)
    assert model.graph_ == "anchors"
    assert_solves(model, views, dense.solve(views, 0.1, 3, **terms | {"graph": graph}))


def test_the_kernel_form_is_the_same_on_nystroem_features():
    views, features = PATTERNS["two"], []
    for view in views:
        rows = dense.standardised(view)[has(view)]
        gram = np.exp(-cdist(rows, rows, "sqeuclidean") / np.median(pdist(rows, "sqeuclidean")))
        root = linalg.sqrtm(gram)
        features.append(root / np.sqrt(np.median(root.var(axis=0, ddof=1))))
    model = I2SCCA(**FIXED, n_clusters=4, kernel="rbf").fit(views)
    assert_solves(
        model, views, dense.solve(views, 0.1, 3, features=features, **METHODS["I2SCCA"][1])
    )
    assert model.n_landmarks_ == {"view0": 90, "view1": 75}


def assert_same_scores(model, expected, views):
    assert_allclose(model.objective_, expected.objective_, rtol=1e-8)
    assert_allclose(model.transform(views), expected.transform(views), atol=1e-8)


def test_without_smoothness_semi_lrcca_is_ridge_cca_on_the_pairs():
    views, given = PATTERNS["two"], {"shrinkage": [0.2, 0.4], "scale": False}
    expected = RidgeCCA(3, **given).fit([view[:30] for view in views])
    assert_same_scores(SemiLRCCA(3, smoothness=0, **given).fit(views), expected, views)


def test_semi_cca_runs_from_cca_to_pca():
    views = PATTERNS["two"]
    expected = CCA(3).fit([view[:30] for view in views])
    assert_same_scores(SemiCCA(3, shrinkage=0, scale=True).fit(views), expected, views)
    model = SemiCCA(2, shrinkage=1, scale=False).fit(views)
    for view, weights in zip(views, model.weights_.values(), strict=True):
        axis = PCA(1).fit(view[has(view)]).components_.T
        assert_allclose(weights - axis @ (axis.T @ weights), 0, atol=1e-8)
        assert np.abs(weights).max() > 0.01


@pytest.mark.parametrize("estimator", [NeCA, partial(I2SCCA, smoothness=0)])
def test_rows_that_are_their_only_neighbour_give_ridge_cca(estimator, monkeypatch):
    views = linked_views(40)
    monkeypatch.setattr(anchors, "_NEAREST", 1)
    model = estimator(**FIXED, graph="anchors").fit(views)
    assert_same_scores(model, RidgeCCA(**FIXED).fit(views), views)


def test_pairs_beyond_the_anchors_count_as_plain_pairs(chosen_anchors, monkeypatch):
    monkeypatch.setattr(samples, "ANCHOR_PAIRS", 12)
    views = PATTERNS["two"]
    model = NeCA(**FIXED, graph="anchors").fit(views)
    x, y = (dense.standardised(view)[has(view)] for view in views)
    e_x = dense.adaptive_weights(cdist(x, chosen_anchors[0].pairs[1].anchors, "sqeuclidean"), 5)
    e_y = dense.adaptive_weights(cdist(y, chosen_anchors[1].pairs[0].anchors, "sqeuclidean"), 5)
    weights = 12 * (e_x @ e_y.T) / np.sum(e_x @ e_y.T)
    weights[np.arange(30), np.arange(30)] += 18 / 30
    joint = dense.couple_covariance(x, y, weights) * 30 / 29
    within = linalg.block_diag(joint[:6, :6], joint[6:, 6:])
    expected = linalg.eigvalsh(joint - within, 0.9 * within + 0.1 * np.eye(11))
    assert_allclose(model.objective_, expected[::-1][:3], rtol=1e-8)


def test_correlations_are_the_mean_over_the_views_that_share_rows():
    views = PATTERNS["chain"]
    model = I2SCCA(**FIXED).fit(views)
    first, middle, last = model.transform(views)
    expected = pair_correlations([first[:35], middle[:35]])
    expected += pair_correlations([middle[35:55], last[35:55]])
    assert_allclose(model.correlations_, expected / 2)
    assert_allclose(model.correlations(views), expected / 2)
    assert (model.n_rows_, model.n_pairs_) == (145, 55)


@pytest.mark.parametrize("n_clusters", [5, None])
def test_the_learned_graph_finds_planted_clusters(n_clusters):
    rng, labels = np.random.default_rng(0), np.arange(400) % 5
    rows = centred(5 * np.eye(5, 8)[labels] + rng.normal(size=(400, 8)))
    neighbours = Neighbours.find(rows, 15)
    assert connected_components(clustered_graph(neighbours, 1))[0] < 5
    n_found, found = connected_components(clustered_graph(neighbours, n_clusters))
    assert n_found == 5
    assert adjusted_rand_score(labels, found) > 0.95


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-60, 0), (1e60, 0), (1, 300)])
@pytest.mark.parametrize("n_anchors", [6, 333])
def test_screening_in_single_precision_loses_no_near_anchor(unit, offset, n_anchors):
    points = np.random.default_rng(0).normal(offset, size=(200 + n_anchors, 9))
    points[[0, -1]] *= 1e3
    expected = dense.adaptive_weights(cdist(points[:200], points[200:], "sqeuclidean"), 5)
    weights = Nearest(unit * points[200:], 5)(unit * points[:200])
    assert_allclose(weights.toarray(), expected, atol=1e-9)


def test_anchors_that_tie_share_the_weight():
    corners = np.vstack([np.eye(8), np.full((3, 8), 9.0)]) / 3
    weights = Nearest(corners, 5)(np.zeros((1, 8))).toarray()
    assert_allclose(weights, [[1 / 8] * 8 + [0] * 3])
