"""KernelCCA's iteration reaches the answers of the covariances, and of exact kernel CCA."""

import dask
import numpy as np
import pytest
from scipy import linalg, sparse
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel

import mvdist
from mvdist import KernelCCA
from mvdist.errors import InputError, MemoryBudgetError
from mvdist.linalg.landmark_factor import LandmarkFactor

PIXELS = load_digits().data[:700] / 16
HALVES = {"top": PIXELS[:, :32], "bottom": PIXELS[:, 32:]}
GIVEN = {"n_landmarks": 250, "gamma": 0.3, "scale": False, "shrinkage": 1e-4}
LINE = np.linspace(-1, 1, 700)[:, None]
BATCH = np.eye(3)[np.arange(700) % 3]
CASES = {
    "two views": (HALVES, {}),
    "three views": (dict(zip("abc", np.array_split(PIXELS, 3, axis=1), strict=True)), {}),
    "sparse": ({view: sparse.csr_array(rows) for view, rows in HALVES.items()}, {}),
    "confounds": ({**HALVES, "batch": np.c_[BATCH, PIXELS[:, 20]]}, {"confounds": "batch"}),
    "few features": ({"x": LINE, "y": LINE**2 + PIXELS[:, 20:21] / 5}, {"gamma": 3.0}),
    "linear": (HALVES, {"kernel": "linear"}),
    "huge units": ({v: 1e30 * rows for v, rows in HALVES.items()}, {"gamma": 0.3e-60}),
    "polynomial": (HALVES, {"kernel": "polynomial", "shrinkage": 0.1}),
    "full shrinkage": (HALVES, {"shrinkage": 1.0}),
    "absent views": ({**HALVES, "top": np.where(LINE > 0.7, np.nan, HALVES["top"])}, {}),
}


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("case", CASES)
def test_the_routes_agree(case):
    views, options = CASES[case]
    exact, iterated = (
        KernelCCA(3, route=route, **GIVEN | options).fit(views)
        for route in ("covariance", "subspace")
    )
    np.testing.assert_allclose(iterated.objective_, exact.objective_, rtol=5e-4)
    np.testing.assert_allclose(iterated.correlations_, exact.correlations_, atol=3e-3)
    np.testing.assert_allclose(iterated.correlations(views), iterated.correlations_, atol=1e-5)


@pytest.mark.parametrize("shrinkage", [1e-5, 1e-6, 1e-9])
def test_rounding_does_not_pass_for_a_correlation(shrinkage):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3))
    views = [x, np.sin(2 * x) + 0.3 * rng.normal(size=x.shape)]
    options = {"n_landmarks": 150, "gamma": 0.1, "scale": True, "shrinkage": shrinkage}
    exact, iterated = (
        KernelCCA(3, route=route, **options).fit(views) for route in ("covariance", "subspace")
    )
    np.testing.assert_allclose(iterated.objective_, exact.objective_, atol=3e-3)
    np.testing.assert_allclose(iterated.correlations(views), iterated.correlations_, atol=1e-3)


def test_a_view_of_two_values_has_one_component():
    views = [PIXELS[:, 20:21] > 0.5, HALVES["bottom"]]
    with pytest.warns(mvdist.MvdistWarning, match="'view0' has rank 1"):
        model = KernelCCA(2, route="subspace", **GIVEN).fit(views)
    assert model.n_components_ == 1


@pytest.mark.parametrize("seed", range(4))
def test_some_of_a_few_groups_are_always_held_out(seed):
    options = GIVEN | {"n_landmarks": 30, "shrinkage": "auto", "random_state": seed}
    model = KernelCCA(1, route="subspace", **options).fit(HALVES, groups=np.arange(700) % 6)
    assert 0.7 < model.cv_correlations_[0] < 1


def test_every_row_as_a_landmark_is_exact_kernel_cca():
    views, n_rows, shrinkage = [rows[:300] for rows in HALVES.values()], 300, 1e-3
    options = GIVEN | {"n_landmarks": n_rows, "shrinkage": shrinkage}
    model = KernelCCA(4, route="subspace", **options).fit(views)
    centring, smoothers = np.eye(n_rows) - 1 / n_rows, []
    for rows in views:
        values, axes = linalg.eigh(centring @ rbf_kernel(rows, gamma=0.3) @ centring)
        values = values.clip(min=0) / (n_rows - 1)
        smoothers.append(axes * np.sqrt(values / ((1 - shrinkage) * values + shrinkage)))
    expected = linalg.svdvals(smoothers[0].T @ smoothers[1])[:4]
    np.testing.assert_allclose(model.objective_, expected, rtol=2e-4)


@pytest.mark.slow
def test_held_out_rows_do_not_shape_the_subspaces():
    noise = list(np.random.default_rng(0).normal(size=(2, 1500, 10)))
    model = KernelCCA(10, route="subspace", n_landmarks=200, gamma=0.1, scale=True).fit(noise)
    assert abs(model.cv_correlations_.mean()) < 0.06


@pytest.mark.slow
def test_the_number_of_components_and_the_shrinkage_are_chosen_as_well():
    others = load_digits().data[700:] / 16
    test = {"top": others[:, :32], "bottom": others[:, 32:]}
    options = GIVEN | {"shrinkage": "auto"}
    exact, iterated = (
        KernelCCA("auto", route=route, **options).fit(HALVES)
        for route in ("covariance", "subspace")
    )
    assert abs(iterated.n_components_ / exact.n_components_ - 1) < 0.5
    assert iterated.correlations(test)[:10].mean() > exact.correlations(test)[:10].mean() - 0.02


def test_many_landmarks_take_the_subspaces_and_the_model_is_saved(tmp_path):
    with dask.config.set({"mvdist.summary-budget": "1MB"}):
        model = KernelCCA(2, **GIVEN).fit(HALVES)
    assert model.route_ == "subspace"
    model.save(tmp_path / "model")
    scores = mvdist.load_model(tmp_path / "model").transform(HALVES)["top"]
    np.testing.assert_array_equal(scores, model.transform(HALVES)["top"])


def test_what_the_subspaces_cannot_do_is_refused():
    kernels = [rbf_kernel(rows[:50]) for rows in HALVES.values()]
    with pytest.raises(InputError, match="not for a precomputed kernel"):
        KernelCCA(kernel="precomputed", route="subspace").fit(kernels)
    with pytest.raises(InputError, match="'bottom' is constant"):
        KernelCCA(route="subspace", **GIVEN).fit({**HALVES, "bottom": np.ones((700, 2))})
    with dask.config.set({"mvdist.memory": "5MB"}), pytest.raises(MemoryBudgetError):
        KernelCCA(route="subspace", **GIVEN).fit(HALVES)


@pytest.mark.parametrize("rank", [40, 12])
def test_the_preconditioner_inverts_the_covariance_of_the_landmarks(rank):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, rank)) + 3 * np.eye(40, rank)
    gram = 1e60 * points @ points.T
    factor = LandmarkFactor(gram.copy())
    assert factor.rank == rank
    features = factor.whiten(gram[factor.kept]).T
    np.testing.assert_allclose(features @ features.T, gram, atol=1e52)
    residual = rng.normal(size=(rank, 1))
    shrunk = np.cov(features.T, bias=True) + 1e59 * np.eye(rank)
    back = shrunk @ factor.precondition(residual, 1e59)
    np.testing.assert_allclose(
        back / np.linalg.norm(back), residual / np.linalg.norm(residual), atol=1e-3
    )
