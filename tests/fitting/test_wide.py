"""Wide and sparse views: each route against the covariance route, and its held-out scores."""

from dataclasses import replace

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mvdist
from mvdist import CCA, GCCA, RGCCA, InputError, KernelCCA, MemoryBudgetError, RidgeCCA
from mvdist.fitting.objective import Objective, choose_route
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.selection.tuning import RidgeRequest
from tests.support.assertions import assert_same_model
from tests.support.dense import dense_ridge, pair_correlations
from tests.support.views import linked_views


def with_nuisance(n_rows, widths, seed=0):
    """Three shared factors, under stronger ones that are private to each view."""
    maps, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    shared = rng.normal(size=(n_rows, 3)) * [0.3, 0.2, 0.15]
    return [
        shared @ maps.normal(size=(3, width))
        + rng.normal(size=(n_rows, 10)) @ maps.normal(size=(10, width)) * (width > 50)
        + rng.normal(size=(n_rows, width))
        for width in widths
    ]


def sparse_noise(n_rows, width, seed, per_row=20):
    return sparse.random_array((n_rows, width), density=per_row / width, format="csr", rng=seed)


def documents(n_rows, width, seed):
    """Two views of counts, whose words come from the same one of eight topics."""
    rng = np.random.default_rng(seed)
    topics, views = rng.integers(8, size=(n_rows, 1)), []
    for _ in "xy":
        words = (topics * 50 + rng.integers(50, size=(n_rows, 12))).ravel()
        stray = rng.random(len(words)) < 0.4
        words[stray] = rng.integers(width, size=stray.sum())
        cells = np.ones(len(words)), (np.arange(len(words)) // 12, words)
        views.append(sparse.csr_array(cells, shape=(n_rows, width)))
    return views


@pytest.fixture
def never_dense(monkeypatch):
    toarray = sparse.csr_array.toarray

    def guarded(self, *arguments, **options):
        assert self.shape[1] <= 2000 or not self.shape[0], "a wide sparse matrix was made dense"
        return toarray(self, *arguments, **options)

    monkeypatch.setattr(sparse.csr_array, "toarray", guarded)


@pytest.mark.parametrize(
    ("widths", "n_rows", "route", "wide"),
    [
        ((200, 200), 40, "covariance", []),
        ((201, 50), 40, "rows", ["x"]),
        ((1000, 1000), 800, "covariance", []),
        ((5000, 3000), 2001, "rows", ["x", "y"]),
        ((20_000, 49), 500, "rows", ["x"]),
        ((3000, 500), 60, "rows", ["x", "y"]),
        ((1500, 1200), 1800, "covariance", []),
        ((4096, 4096), 10**6, "covariance", []),
        ((90_000, 107_000), 29_000, "subspace", ["x", "y"]),
        ((50, 10**6), 5000, "subspace", ["y"]),
    ],
)
def test_the_route_follows_the_shape(widths, n_rows, route, wide):
    objective = Objective(dict.fromkeys("xy", RidgeRequest(None, None)), sum_of_covariances, 2)
    assert choose_route(dict(zip("xy", widths, strict=True)), objective, n_rows) == (
        route,
        wide,
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("scale", [True, False, "view"])
@pytest.mark.parametrize("estimator", [GCCA, RGCCA])
def test_the_span_of_the_rows_is_exact(estimator, scale, container):
    views = [view * (view > 0.5) for view in linked_views(40, (150, 90, 4))]
    views[0][:, :3] = views[0][:, :3] * [0, 1e7, 1] + [7, 0, 1e4]
    given = {"n_components": 3, "shrinkage": [0.3, 0.6, 0.1], "scale": scale}
    expected = estimator(**given).fit(views)
    model = estimator(**given, route="rows").fit(list(map(container, views)))
    assert (model.route_, expected.route_) == ("rows", "covariance")
    assert model.scale_ == expected.scale_
    assert_same_model(model, expected, 1e-7)
    assert_allclose(model.objective_, expected.objective_, rtol=1e-8)
    # The span scales its columns once and not in each fold, which can move the ridge by a step.
    ridges = model.prediction_ridge_["view0"], expected.prediction_ridge_["view0"]
    assert_allclose(*ridges, rtol=0.4)
    model.fitted_ = replace(model.fitted_, prediction_ridge=expected.prediction_ridge_)
    assert_allclose(
        model.predict([None, *views[1:]]), expected.predict([None, *views[1:]]), 1e-6, 1e-6
    )


def by_both_exact_routes(estimator, views, **options):
    return [estimator(**options, route=route).fit(views) for route in ("rows", "covariance")]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("units", [1e-4, 1e9])
def test_the_span_of_the_rows_chooses_as_the_covariances_would(container, units):
    views = [container(units * view) for view in with_nuisance(60, (120, 8))]
    model, expected = by_both_exact_routes(RidgeCCA, views, scale=False)
    assert_same_model(model, expected, 1e-6)
    assert model.shrinkage_ == expected.shrinkage_
    assert_allclose(model.cv_correlations_, expected.cv_correlations_, atol=1e-6)
    assert_allclose(*([*fit.prediction_ridge_.values()] for fit in (model, expected)), rtol=1e-6)


def test_each_wide_view_gets_the_scale_that_suits_it():
    rng = np.random.default_rng(0)
    factor, (x, y) = rng.normal(size=(60, 1)), rng.normal(size=(2, 60, 120))
    # In x the signal is in the small columns, and in y it is in the large ones.
    x[:, 10:] += 0.4 * factor
    x[:, :10] *= 100
    y[:, :3] = 30 * (y[:, :3] + factor)
    model, expected = by_both_exact_routes(RidgeCCA, [x, y], n_components=1)
    assert model.scale_ == expected.scale_ == {"view0": True, "view1": "view"}
    assert_allclose(model.cv_correlations_, expected.cv_correlations_, atol=0.02)
    given = RidgeCCA(1, shrinkage=model.shrinkage_, scale=model.scale_, route="covariance")
    assert_same_model(model, given.fit([x, y]), 1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_rows", "width"), [(40, 200), (200, 250)])
def test_one_empty_column_across_a_border_changes_no_answer(container, n_rows, width):
    x, y = linked_views(n_rows, (width, 6))
    padded = np.c_[x, np.zeros(n_rows)]
    narrow, wide = (RidgeCCA(scale=False).fit([container(view), y]) for view in (x, padded))
    assert (narrow.route_, wide.route_) == ("covariance", "rows")
    assert_allclose(wide.transform([padded, y]), narrow.transform([x, y]), atol=1e-6)
    assert_allclose(wide.cv_correlations_, narrow.cv_correlations_, atol=1e-6)


@pytest.mark.slow
def test_the_answers_agree_across_the_border_of_the_subspaces():
    (x, y), (test_x, test_y) = documents(2001, 5001, seed=0), documents(1000, 5001, seed=1)
    y, test_y = y[:, :400], test_y[:, :400]
    given = {"n_components": 3, "shrinkage": 0.1, "scale": False}
    exact, approximate = (RidgeCCA(**given).fit([x[:, :width], y]) for width in (5000, 5001))
    assert (exact.route_, approximate.route_) == ("rows", "subspace")
    expected = exact.score([test_x[:, :5000], test_y])
    assert_allclose(approximate.score([test_x, test_y]), expected, atol=0.01)


@pytest.mark.parametrize("case", ["plain", "confounds", "partial rows"])
def test_the_span_of_the_rows_keeps_the_cross_loadings(case):
    views = dict(zip("xyz", linked_views(40, (90, 60, 3)), strict=True))
    options = {"shrinkage": 0.5, "scale": True, "confounds": "z" if case == "confounds" else None}
    if case == "partial rows":
        views["x"][:5], views["y"][5:12] = np.nan, np.nan
    model, expected = by_both_exact_routes(GCCA, views, **options)
    for view, table in expected.cross_loadings().items():
        assert_allclose(model.cross_loadings()[view], table, atol=1e-6)
    # With partial rows, the routes estimate the covariance of the scores from different rows.
    tolerance = 0.01 if case == "partial rows" else 1e-6
    assert_allclose(model.redundancy(), expected.redundancy(), atol=tolerance)


def test_retraining_crosses_the_border_as_the_rows_grow(tmp_path):
    views, routes = linked_views(300, (210, 5)), []
    for rows in (slice(100), slice(100, 300)):
        corpus = mvdist.ingest(tmp_path / "corpus", [view[rows] for view in views])
        mvdist.retrain(RidgeCCA(1, shrinkage=0.5, scale=True), corpus, tmp_path / "models")
        routes.append(mvdist.load_model(tmp_path / "models").route_)
    assert routes == ["rows", "covariance"]


@pytest.mark.parametrize("widths", [(700, 5), (500, 400), (500, 400, 30)])
@pytest.mark.parametrize("shrinkage", [0.5, 0.95])
def test_subspaces_come_close_to_the_dense_solution(widths, shrinkage):
    views, test = with_nuisance(900, widths), with_nuisance(2000, widths, seed=1)
    estimator = RidgeCCA if len(widths) == 2 else GCCA
    model = estimator(3, shrinkage=shrinkage, scale=False, route="subspace").fit(views)
    exact = estimator(3, shrinkage=shrinkage, scale=False).fit(views)
    assert model.route_ == "subspace"
    assert max(model.ranks_.values()) <= 256
    assert (model.objective_ <= exact.objective_ + 1e-9).all()
    assert_allclose(model.objective_, exact.objective_, rtol=0.03)
    assert model.score(test) > exact.score(test) - 0.01
    assert_allclose(model.correlations_, pair_correlations(model.transform(views)))


def test_a_subspace_that_can_hold_the_whole_view_is_exact():
    views = linked_views(300, (60, 9))
    model = RidgeCCA(3, shrinkage=0.2, scale=False, route="subspace").fit(views)
    for weights, expected in zip(
        model.weights_.values(), dense_ridge(views, [0.2] * 2, 3), strict=True
    ):
        assert_allclose(np.abs(weights), np.abs(expected), atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["rows", "subspace"])
def test_blocks_workers_and_files_change_only_rounding(route, two_workers, tmp_path):
    views = documents(150, 420, seed=0)
    expected = RidgeCCA(route=route).fit(views)
    assert_same_model(RidgeCCA(route=route).fit([view.toarray() for view in views]), expected, 1e-6)
    corpus = mvdist.ingest(tmp_path / "corpus", views, block_rows=40)
    with mvdist.connect(two_workers.scheduler_address):
        RidgeCCA(route=route).fit(corpus).save(tmp_path / "model")
    loaded = mvdist.load_model(tmp_path / "model")
    assert loaded.route_ == route
    assert_same_model(loaded, expected, 1e-6)


@pytest.mark.slow
def test_many_sparse_columns_are_fitted_as_they_are(never_dense, passes):
    views, test = documents(2500, 6000, seed=0), documents(1000, 6000, seed=1)
    model = RidgeCCA(3).fit(views)
    assert model.route_ == "subspace"
    assert len(passes) == 20
    assert_allclose(model.cv_correlations_, model.correlations(test), atol=0.04)
    assert model.score(test) > 0.85


@pytest.mark.parametrize("n_groups", [2, 4, 8])
def test_subspaces_find_a_fold_among_few_groups(n_groups):
    views = linked_views(400, (20, 5))
    model = RidgeCCA(1, scale=True, route="subspace").fit(views, groups=np.arange(400) % n_groups)
    assert_allclose(model.cv_correlations_, model.correlations_, atol=0.03)


def test_few_complete_rows_among_many_take_the_exact_route():
    x, y = sparse_noise(2100, 6000, 0), np.random.default_rng(0).normal(size=(2100, 3))
    y[50:] = np.nan
    with pytest.warns(mvdist.MvdistWarning, match="left out 2,050"):
        assert RidgeCCA(shrinkage=0.5, scale=False).fit([x, y]).route_ == "rows"


@pytest.mark.slow
def test_wide_noise_has_no_held_out_correlation(never_dense):
    few = [
        RidgeCCA().fit(list(np.random.default_rng(seed).normal(size=(2, 100, 3000))))
        for seed in range(4)
    ]
    many = RidgeCCA(4).fit([sparse_noise(3000, 8000, seed) for seed in (0, 1)])
    assert (few[0].route_, many.route_) == ("rows", "subspace")
    assert abs(np.mean([model.cv_correlations_ for model in few])) < 0.1
    assert abs(many.cv_correlations_.mean()) < 0.06
    assert many.correlations_.min() > 0.5


def test_narrow_sparse_columns_keep_their_digits():
    x, y = (view * (np.abs(view) > 3.5) for view in linked_views(400, (12, 9)))
    x[:, 4] += 1e8
    expected = CCA(3).fit([x, y])
    for views in ([sparse.csr_array(x), y], [sparse.csr_array(x), sparse.csr_array(y)]):
        assert_same_model(CCA(3).fit(views), expected)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "cosine", "polynomial"])
def test_kernels_of_wide_sparse_rows_equal_those_of_dense_ones(kernel, tmp_path, request):
    views = documents(120, 2500, seed=0)
    dense = [view.toarray() for view in views]
    given = {"kernel": kernel, "n_landmarks": 30, "scale": False, "gamma": 0.03, "shrinkage": 0.01}
    expected = KernelCCA(**given).fit(dense).transform(dense)
    request.getfixturevalue("never_dense")
    KernelCCA(**given).fit(views).save(tmp_path / "model")
    for rows in (views, dense):
        assert_allclose(mvdist.load_model(tmp_path / "model").transform(rows), expected, atol=1e-8)


@pytest.mark.slow
def test_a_kernel_tunes_itself_on_a_million_sparse_columns(never_dense):
    model = KernelCCA(3, n_landmarks=60).fit(documents(400, 10**6, seed=0))
    assert model.score(documents(400, 10**6, seed=1)) > 0.7


def test_what_cannot_fit_is_refused_at_once(passes):
    views = [sparse_noise(3000, 10**6, seed) for seed in (0, 1)]
    for estimator in (CCA(), RidgeCCA(route="covariance"), RidgeCCA(shrinkage=0), RidgeCCA(500)):
        message = r"needs about .*iB .* RidgeCCA, .* take wide views"
        with (
            dask.config.set({"mvdist.memory": "16GB"}),
            pytest.raises(MemoryBudgetError, match=message),
        ):
            estimator.fit(views)
    with pytest.raises(InputError, match="needs some shrinkage"):
        RidgeCCA(shrinkage=0, route="subspace").fit(views)
    with pytest.raises(InputError, match="landmarks='uniform'"):
        KernelCCA(landmarks="kmeans").fit(views)
    assert not passes
