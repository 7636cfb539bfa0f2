"""Right answers under default settings, on data that trips other tools."""

from functools import cache, partial

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mvdist
from mvdist import CCA, GCCA, InputError, KernelCCA, MvdistWarning, RidgeCCA
from mvdist.fitting import fold_moments
from tests.support.assertions import assert_same_model
from tests.support.dense import qr_correlations
from tests.support.views import digit_halves, linked_views

SHRUNK = {"ridge": RidgeCCA, "gcca": GCCA, "kernel": partial(KernelCCA, n_landmarks=100)}
ALL = {"cca": CCA, **SHRUNK}


def one_column_times(factor, values):
    return values * np.where(np.arange(values.shape[1]) == 2, factor, 1)


UNITS = {
    "float32 with a mean of 1e4": lambda x, y: [np.float32(x + 1e4), np.float32(y + 1e4)],
    "one column times 1e4": lambda x, y: [one_column_times(1e4, x), y],
    "one column times 1e-4": lambda x, y: [one_column_times(1e-4, x), y],
    "everything times 1e-10": lambda x, y: [x * 1e-10, y * 1e-10],
    "one view times 1e10": lambda x, y: [x * 1e10, y],
}


@pytest.fixture
def always_try_float32(monkeypatch):
    monkeypatch.setattr(fold_moments, "_FLOAT32_WORK", 0)


@pytest.mark.parametrize("change", UNITS)
def test_units_leave_cca_unchanged(change):
    views = digit_halves()
    changed = UNITS[change](*views)
    model, expected = CCA(5).fit(changed), CCA(5).fit(views)
    assert_allclose(model.correlations_, expected.correlations_, atol=1e-10)
    assert_allclose(model.transform(changed), expected.transform(views), atol=1e-8)


@cache
def held_out_quality(method, change=None):
    views = UNITS[change](*digit_halves()) if change else digit_halves()
    model = SHRUNK[method](5).fit([view[:1000] for view in views])
    return model.score([view[1000:] for view in views])


@pytest.mark.slow
@pytest.mark.parametrize("change", UNITS)
@pytest.mark.parametrize("method", SHRUNK)
def test_units_cost_the_defaults_no_held_out_quality(method, change):
    assert held_out_quality(method, change) > held_out_quality(method) - 0.01


def conditioned(condition, n_rows, width, seed=0):
    """Views whose signal lies in their faintest directions, which no column scaling reveals."""
    rng = np.random.default_rng(seed)
    shared, views = rng.normal(size=(n_rows, 3)), []
    for _ in range(2):
        factors = rng.normal(size=(n_rows, width))
        factors[:, -3:] += shared * [1, 2, 3]
        rotation = np.linalg.qr(rng.normal(size=(width, width)))[0]
        views.append(np.float32(factors * np.geomspace(1, 1 / condition, width) @ rotation))
    return views


@pytest.mark.parametrize("condition", [3, 50, 1e3, 1e4, 1e5])
def test_float32_products_give_way_to_float64(always_try_float32, passes, condition):
    views = conditioned(condition, 20_000, 30)
    model = CCA(10).fit(views)
    assert len(passes) == 1
    assert_allclose(model.correlations_, qr_correlations(*views)[:10], rtol=0, atol=1e-5)


@pytest.mark.parametrize("method", [RidgeCCA, GCCA])
def test_chosen_shrinkage_keeps_signal_in_faint_directions(always_try_float32, method):
    views = conditioned(1e5, 20_000, 30)
    model = method(3).fit(views)
    assert_allclose(model.correlations_, qr_correlations(*views)[:3], rtol=0, atol=1e-4)


@pytest.mark.parametrize(("factor", "offset"), [(1, 1e4), (1e-10, 0), (1e-25, 0), (1e25, 0)])
def test_float32_products_survive_extreme_values(always_try_float32, factor, offset):
    views = [np.float32(view * factor + offset) for view in linked_views(5000)]
    assert_allclose(CCA(3).fit(views).correlations_, qr_correlations(*views)[:3], atol=1e-6)


@pytest.mark.parametrize("factor", [1e-200, 1e200])
@pytest.mark.parametrize("method", ALL)
def test_values_that_float64_cannot_square_are_refused(method, factor):
    x, y = linked_views()
    with pytest.raises(InputError, match="rescale"):
        ALL[method]().fit([one_column_times(factor, x), y])


@cache
def fitted_in_float64(method, binary):
    views = [view[:300] > 8 if binary else view[:300] * 15 for view in digit_halves()]
    views = [view.astype(np.float64) for view in views]
    return views, ALL[method]().fit(views)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", ">f4", "bool"])
@pytest.mark.parametrize("method", ALL)
def test_the_dtype_does_not_matter(method, dtype):
    views, expected = fitted_in_float64(method, dtype == "bool")
    assert_same_model(ALL[method]().fit([view.astype(dtype) for view in views]), expected)


@pytest.mark.parametrize("block_rows", [None, 7, 299])
def test_constant_and_duplicate_columns_add_nothing(block_rows):
    x, y = linked_views()
    nearly_constant = np.where(np.arange(300) % 2, 0.1 + 0.2, 0.3)
    extra = [np.full(300, 0.1), np.zeros(300), np.full(300, 1e9 / 7), nearly_constant]
    padded = np.column_stack([*extra, x, x[:, 0], x[:, 1] - 3 * x[:, 2]])
    model = CCA(5).fit(mvdist.as_corpus([padded, y], block_rows=block_rows))
    assert model.ranks_ == {"view0": 6, "view1": 5}
    assert_allclose(model.correlations_, qr_correlations(x, y), atol=1e-10)
    assert not model.weights_["view0"][:4].any()


@pytest.mark.parametrize("method", ALL)
def test_a_constant_view_is_refused(method):
    with pytest.raises(InputError, match="'view1' is constant"):
        ALL[method]().fit([linked_views()[0], np.full((300, 2), 0.1)])


@pytest.mark.parametrize("method", ALL)
def test_a_one_column_view_gives_the_multiple_correlation(method):
    x, y = linked_views(1000, (6, 1))
    model = ALL[method](1).fit([x, y[:, 0]])
    assert model.correlations_[0] == pytest.approx(qr_correlations(x, y)[0], abs=0.02)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("method", [CCA, RidgeCCA, GCCA, partial(KernelCCA, kernel="linear")])
def test_only_real_components_are_kept(method, dtype):
    x, y = linked_views(150, (3, 8))
    low_rank = (x @ np.random.default_rng(0).normal(size=(3, 9))).astype(dtype)
    with pytest.warns(MvdistWarning, match="kept 3 of the 7 .* 'view0' has rank 3"):
        model = method(7).fit([low_rank, y])
    assert model.n_components_ == len(model.correlations_) == 3
    assert model.transform([low_rank, None])[0].shape == (150, 3)
    assert len(getattr(model, "cv_correlations_", model.correlations_)) == 3


OTHERS = ["RGCCA", "SparseCCA", "ProbabilisticCCA", "RobustCCA", "BayesianCCA", "ClusterCCA"]
OTHERS += ["PLS"]


def other_fit(method, views):
    given = {"RGCCA": {"shrinkage": 0}, "SparseCCA": {"penalty": 1}, "ClusterCCA": {"shrinkage": 0}}
    labels = (linked_views()[0][:, :2] > 0) @ [1, 2]
    model = mvdist.make_estimator(method, given.get(method))
    return model.fit(views, labels if model.uses_labels else None)


@pytest.mark.parametrize("method", OTHERS)
def test_means_units_and_constants_leave_the_other_methods_unchanged(method):
    x, y = linked_views()
    constants = [np.full(300, 1e9 / 7), np.where(np.arange(300) % 2, 0.1 + 0.2, 0.3)]
    views = [np.column_stack([*constants, one_column_times(1e9, x + 1e7)]), y * 1e-10]
    model, expected = other_fit(method, views), other_fit(method, [x, y])
    assert_allclose(model.correlations_, expected.correlations_, atol=1e-6)
    assert not model.weights_["view0"][:2].any()
    for factor in (1e-200, 1e200):
        with pytest.raises(InputError, match="rescale"):
            other_fit(method, [one_column_times(factor, x), y])


@pytest.mark.parametrize("method", [*OTHERS, "CCAClustering"])
def test_the_other_methods_refuse_what_cannot_fit_before_any_pass(passes, method):
    views, model = [sparse.csr_array((3000, 10**7))] * 2, mvdist.make_estimator(method)
    with (
        dask.config.set({"mvdist.memory": "4GiB"}),
        pytest.raises(mvdist.MemoryBudgetError, match=r"needs about .* has 4.00 GiB"),
    ):
        model.fit(views, np.arange(3000) % 3 if model.uses_labels else None)
    assert not passes


@pytest.mark.parametrize("method", ["ProbabilisticCCA", "RobustCCA", "BayesianCCA"])
@pytest.mark.parametrize("repeats", [1, 3])
def test_a_likelihood_without_a_maximum_is_refused(method, repeats):
    with pytest.raises(InputError, match=r"pure noise would correlate perfectly.*RidgeCCA"):
        mvdist.make_estimator(method).fit(noise(0, repeats))


def noise(seed, repeats, n_rows=60, widths=(40, 35)):
    rng = np.random.default_rng(seed)
    return [np.tile(rng.normal(size=(n_rows, width)), (repeats, 1)) for width in widths]


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("model", [CCA(), RidgeCCA(shrinkage=0), GCCA(shrinkage=0)])
def test_forced_correlations_are_refused(model, repeats):
    with pytest.raises(InputError, match=r"ranks 40 and 35 but only 60 different rows.*RidgeCCA"):
        model.fit(noise(0, repeats))


def test_the_refusal_starts_exactly_where_ranks_pass_n_minus_one():
    assert CCA().fit(noise(0, 1, 20, (10, 9))).correlations_[0] < 1
    with pytest.raises(InputError, match="RidgeCCA"):
        CCA().fit(noise(0, 1, 20, (10, 10)))


def test_a_real_perfect_correlation_is_reported():
    x, _ = linked_views()
    with pytest.warns(MvdistWarning, match="correlate perfectly; check for a column"):
        assert_allclose(CCA(6).fit([x, x[:, ::-1]]).correlations_, 1)


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [1, 12])
@pytest.mark.parametrize("method", SHRUNK)
def test_noise_has_no_held_out_correlation(method, repeats):
    found = [
        SHRUNK[method]().fit(noise(seed, repeats, 100, (70, 60))).cv_correlations_
        for seed in range(3 if method == "kernel" else 10)
    ]
    # Independent columns of 100 rows correlate by 0.1 through chance alone.
    assert abs(np.mean(found)) < 0.1
    assert np.sqrt(np.mean(np.square(found))) < 0.17
    assert np.abs(found).max() < 0.4


@pytest.mark.slow
def test_repeating_every_row_does_not_flatter_the_choice():
    once, often = (
        [RidgeCCA().fit(noise(seed, n)).cv_correlations_ for seed in range(8)] for n in (1, 20)
    )
    assert_allclose(np.mean(often), np.mean(once), atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [1500, 60_000])
@pytest.mark.parametrize("method", [RidgeCCA, GCCA])
def test_one_wild_row_does_not_decide_the_held_out_correlations(method, n_rows):
    for seed in range(6):
        views = noise(seed, 1, n_rows, (10, 8))
        views[0][0] = views[1][0] = -9999
        assert np.abs(method().fit(views).cv_correlations_).max() < 0.15

        x, y = linked_views(n_rows + 5000, seed=seed)
        x[0, 0] = -9999
        model = method().fit([x[:n_rows], y[:n_rows]])
        assert_allclose(
            model.cv_correlations_, model.correlations([x[n_rows:], y[n_rows:]]), atol=0.07
        )


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1e4, 1e-4])
def test_a_kernel_keeps_meaningful_units_beside_one_odd_column(factor):
    x, y = linked_views(1500, (4, 4), noise=0.5)
    faint = 0.1 * np.random.default_rng(1).normal(size=(1500, 40))

    def quality(x):
        views = [np.hstack([x, faint[:, :20]]), np.hstack([y, faint[:, 20:]])]
        model = KernelCCA(4, n_landmarks=100).fit([view[:1000] for view in views])
        return model.score([view[1000:] for view in views])

    assert quality(one_column_times(factor, x)) > quality(x) - 0.01


def test_near_repeats_stay_out_of_each_others_folds_with_or_without_groups():
    rng = np.random.default_rng(0)
    views = [view + 0.01 * rng.normal(size=view.shape) for view in noise(0, 4)]
    for groups in (None, np.tile(np.arange(60), 4)):
        assert np.abs(RidgeCCA().fit(views, groups=groups).cv_correlations_).max() < 0.35


def test_too_few_rows_to_hold_out_are_refused_with_a_way_on():
    views = linked_views(3)
    with pytest.raises(InputError, match=r"too few .* shrinkage=0\.1"):
        RidgeCCA().fit(views)
    assert RidgeCCA(shrinkage=0.1, scale=True).fit(views).n_components_ == 2


@pytest.mark.parametrize("method", [CCA, RidgeCCA, GCCA])
def test_row_order_changes_neither_folds_nor_signs(method):
    views = digit_halves()
    order = np.argsort(views[0][:, 10], kind="stable")
    assert_same_model(method(5).fit([view[order] for view in views]), method(5).fit(views))


@pytest.mark.slow
@pytest.mark.parametrize("landmarks", ["uniform", "kmeans"])
def test_kernel_defaults_find_a_rapid_curve_that_cca_misses(landmarks):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, size=(1500, 2))
    y = np.cos(10 * x[:, :1]) + 0.1 * rng.normal(size=(1500, 1))
    training, test = [x[:1000], y[:1000]], [x[1000:], y[1000:]]
    assert abs(CCA(1).fit(training).score(test)) < 0.2
    assert KernelCCA(1, n_landmarks=150, landmarks=landmarks).fit(training).score(test) > 0.95


def test_kmeans_landmarks_are_the_centres_of_clear_clusters():
    from mvdist.features.landmarks import kmeans_landmarks

    centres = np.array([[0, 0], [50, 0], [0, 50.0]]) + 1e3
    rows = np.tile(centres, (2000, 1)) + np.random.default_rng(0).normal(size=(6000, 2))
    assert_allclose(kmeans_landmarks(rows, 3), [rows[k::3].mean(axis=0) for k in range(3)])
