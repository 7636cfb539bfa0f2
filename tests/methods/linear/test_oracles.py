"""R's and cca-zoo's recorded answers, and dense solvers of the same objectives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import KernelCenterer

from mvdist import CCA, GCCA, KernelCCA, RidgeCCA, as_corpus
from mvdist.data.block import FoldHashing
from mvdist.reductions.folds import fold_numbers
from tests.support.assertions import assert_same_up_to_sign
from tests.support.dense import (
    centred,
    dense_ridge,
    pair_correlations,
    qr_correlations,
    shrunk_covariance,
)
from tests.support.views import linked_views


def standardised(table):
    return np.asarray((table - table.mean(axis=0)) / table.std(axis=0, ddof=1))


def test_cca_gives_cancor_on_life_cycle_savings(oracle, oracle_table):
    table, expected = oracle_table("lifecyclesavings"), oracle("cancor_lifecyclesavings")["result"]
    model = CCA().fit({"x": table[["pop15", "pop75"]], "y": table[["sr", "dpi", "ddpi"]]})
    assert_allclose(model.correlations_, expected["correlations"], rtol=0, atol=1e-8)
    for view in "xy":
        weights = np.array(expected[f"{view}_weights"])[:, :2] * np.sqrt(len(table) - 1)
        assert_same_up_to_sign(model.weights_[view], weights)


@pytest.mark.parametrize("pair", range(15))
def test_cca_gives_cancor_on_raw_mfeat(oracle, oracle_table, pair):
    case = oracle("cancor_mfeat")["cases"][pair]
    model = CCA(min(case["ranks"])).fit([oracle_table(f"mfeat_{view}") for view in case["views"]])
    assert list(model.ranks_.values()) == case["ranks"]
    assert_allclose(model.correlations_, case["correlations"], rtol=0, atol=1e-8)


@pytest.mark.parametrize("route", ["covariance", "rows"])
@pytest.mark.parametrize("index", range(5))
def test_ridge_cca_gives_rcc(oracle, oracle_table, index, route):
    case = oracle("rcc_nutrimouse")["cases"][index]
    views = {"x": oracle_table("nutrimouse_gene"), "y": oracle_table("nutrimouse_lipid")}
    ridge, lambdas = case["method"] == "ridge", np.array(case["lambda"])
    shrinkage = lambdas / (1 + lambdas) if ridge else lambdas
    model = RidgeCCA(21, shrinkage=shrinkage, scale=not ridge, route=route).fit(views)
    regularised = model.objective_ * np.sqrt(np.prod(1 - shrinkage))
    assert_allclose(regularised, case["regularised_correlations"], rtol=0, atol=1e-8)
    if ridge:
        assert_allclose(model.correlations_[:3], case["score_correlations"], rtol=0, atol=1e-8)
        for view, share in zip("xy", shrinkage, strict=True):
            weights = model.weights_[view].iloc[:, :3] * np.sqrt(1 - share)
            assert_same_up_to_sign(weights, case[f"{view}_weights"])


def test_gcca_gives_cca_zoo(oracle, oracle_table):
    cases = [case for case in oracle("ccazoo_gcca_mfeat")["cases"] if not case["floor_active"]]
    assert len(cases) == 4
    for case in cases:
        views = {view: standardised(oracle_table(f"mfeat_{view}")) for view in case["views"]}
        model = GCCA(5, shrinkage=case["shrinkage"], scale=False).fit(views)
        assert_allclose(model.correlations_, case["mean_pair_correlations"], rtol=0, atol=1e-8)
        assert_allclose(model.objective_, case["numpy_eigenvalues"], rtol=0, atol=1e-8)
        assert model.score(views) == pytest.approx(case["score"], abs=1e-8)
        for view, weights in case.get("weights", {}).items():
            assert_same_up_to_sign(model.weights_[view], weights)


@pytest.mark.parametrize("index", range(4))
def test_kernel_cca_gives_cca_zoo(oracle, oracle_table, index):
    case = oracle("ccazoo_kcca_mfeat")["cases"][index]
    views = [standardised(oracle_table(f"mfeat_{view}")) for view in case["views"]]
    model = KernelCCA(
        4,
        n_landmarks=400,
        kernel=case["kernel"],
        gamma=[1 / view.shape[1] for view in views],
        shrinkage=case["shrinkage"],
        scale=False,
    ).fit([view[::5] for view in views])
    assert_allclose(model.correlations_, case["mean_pair_correlations"], rtol=0, atol=1e-8)
    held_out = model.correlations([view[1::5] for view in views])
    assert_allclose(held_out, case["held_out_mean_pair_correlations"], rtol=0, atol=1e-8)


def test_cca_equals_the_qr_solution_and_whitens_its_scores():
    views = linked_views(widths=(30, 25))
    model = CCA(4).fit(views)
    assert_allclose(model.correlations_, qr_correlations(*views)[:4], atol=1e-12)
    for scores in model.transform(views):
        assert_allclose(np.cov(scores.T), np.eye(4), atol=1e-10)
        assert_allclose(scores.mean(axis=0), 0, atol=1e-12)


@pytest.mark.parametrize("scale", [True, False, "view"])
@pytest.mark.parametrize("shrinkage", [(0.2, 0.2), (0.0, 0.7), (1.0, 1.0)])
@pytest.mark.parametrize("n_rows", [200, 12])
def test_ridge_cca_equals_a_dense_eigenproblem(scale, shrinkage, n_rows):
    x, y = linked_views(n_rows, (5, 20))
    views = [x * [1, 300, 1, 0.01, 1], y]
    deviations = [view.std(axis=0, ddof=1) for view in views]
    divisors = [
        {
            True: deviation,
            False: 1 + 0 * deviation,
            "view": np.sqrt(np.median(deviation**2)) + 0 * deviation,
        }[scale]
        for deviation in deviations
    ]
    scaled = [view / divisor for view, divisor in zip(views, divisors, strict=True)]
    expected = dense_ridge(scaled, shrinkage, 3)
    model = RidgeCCA(3, shrinkage=shrinkage, scale=scale).fit(views)
    for weights, expected_weights, divisor in zip(
        model.weights_.values(), expected, divisors, strict=True
    ):
        assert_same_up_to_sign(weights, expected_weights / divisor[:, None])
    assert_allclose(model.correlations_, pair_correlations(model.transform(views)), atol=1e-10)


def test_shrinkage_is_exact_beside_a_column_in_huge_units():
    x, y = linked_views()
    # At this size the first column feels no ridge, and the oracle can say so directly.
    metric = shrunk_covariance(x, 0.3) - np.diag([0.3, 0, 0, 0, 0, 0])
    roots = [linalg.cholesky(covariance) for covariance in (metric, shrunk_covariance(y, 0.3))]
    whitened = np.linalg.inv(roots[0]).T @ np.cov(x.T, y.T)[:6, 6:] @ np.linalg.inv(roots[1])
    model = RidgeCCA(3, shrinkage=0.3, scale=False).fit([x * [1e9, 1, 1, 1, 1, 1], y])
    assert_allclose(model.objective_, linalg.svdvals(whitened)[:3], atol=1e-8)


@pytest.mark.parametrize("widths", [(6, 5, 4), (6, 1, 4)])
def test_gcca_equals_the_rows_by_rows_definition(widths):
    views, shrinkage = [centred(view) for view in linked_views(80, widths)], (0, 0.1, 0.6)
    inverses = [
        np.linalg.inv(covariance) for covariance in map(shrunk_covariance, views, shrinkage)
    ]
    values, vectors = np.linalg.eigh(
        sum(view @ inverse @ view.T for view, inverse in zip(views, inverses, strict=True)) / 79
    )
    shared = vectors[:, ::-1][:, :3] * np.sqrt(79)
    model = GCCA(3, shrinkage=shrinkage, scale=False).fit(views)
    assert_allclose(model.objective_, values[::-1][:3])
    for weights, view, inverse in zip(model.weights_.values(), views, inverses, strict=True):
        assert_same_up_to_sign(weights, inverse @ view.T @ shared / 79)


@pytest.mark.parametrize("widths", [(6, 5), (6, 5, 4)])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "polynomial", "cosine", "linear"])
def test_kernel_cca_with_every_landmark_is_exact_kernel_cca(kernel, widths):
    views = [view + 1 for view in linked_views(130, widths)]
    training, features, new_features = [view[:90] for view in views], [], []
    options = {"metric": kernel, "filter_params": True, "gamma": 0.05, "degree": 2, "coef0": 0.5}
    for view in views:
        gram = pairwise_kernels(view, view[:90], **options)
        gram = KernelCenterer().fit(gram[:90]).transform(gram)
        values, vectors = np.linalg.eigh(gram[:90])
        kept = values > 1e-10 * values[-1]
        mapped = gram @ vectors[:, kept] / np.sqrt(values[kept])
        features.append(mapped[:90])
        new_features.append(mapped[90:])
    weights = dense_ridge(features, [0.05] * len(views), 3)
    model = KernelCCA(
        3, kernel=kernel, gamma=0.05, degree=2, coef0=0.5, shrinkage=0.05, scale=False
    ).fit(training)
    scores = model.transform([view[90:] for view in views])
    for actual, mapped, view_weights in zip(scores, new_features, weights, strict=True):
        assert_same_up_to_sign(actual, mapped @ view_weights, 1e-7)


def test_held_out_correlations_equal_refits_without_each_fold():
    views = linked_views(1500, (12, 10), noise=8)
    model = RidgeCCA(3).fit(views)
    block = next(iter(as_corpus(views).split(["view0", "view1"], 1)[0].read({})))
    folds, found = fold_numbers(FoldHashing({})(block).fold_keys(), seed=0), []
    for fold in range(5):
        refit = RidgeCCA(3, shrinkage=model.shrinkage_, scale=model.scale_)
        refit.fit([view[folds != fold] for view in views])
        found.append(pair_correlations(refit.transform([view[folds == fold] for view in views])))
    weights = np.bincount(folds.astype(int)) - 1
    reach = 2.5 / np.sqrt(weights)[:, None]
    median = np.median(found, axis=0)
    expected = np.average(np.clip(found, median - reach, median + reach), 0, weights)
    assert_allclose(model.cv_correlations_, expected, atol=1e-10)


@pytest.mark.slow
def test_mnist_halves_reach_the_published_figures(shared):
    with np.load(shared / "data/mnist/mnist.npz") as mnist:
        training, test = (
            [half.reshape(len(images), -1) / 255 for half in np.split(images, 2, axis=2)]
            for images in (mnist["images_train"][:54_000], mnist["images_test"])
        )
    assert RidgeCCA(50).fit(training).score(test) * 50 >= 28.0
    assert KernelCCA(50, n_landmarks=1000).fit(training).score(test) * 50 >= 41.68
