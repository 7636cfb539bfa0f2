"""The kernel classifiers against generic solvers on dense Gram matrices."""

from itertools import combinations, permutations

import clarabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.optimize import nnls
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel
from sklearn.svm import SVC, LinearSVC

import mvdist
from mvdist.methods.svm import training_set

GAMMA = 0.3
FIXED = {"gamma": GAMMA, "scale": False}
KERNELS = [{"gamma": GAMMA}, {"gamma": 2.0}, {"kernel": "polynomial", "gamma": 0.5, "degree": 2}]


def rows(n_rows, n_views=2, n_classes=2, absent=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(n_classes, n_rows, p=np.arange(2, n_classes + 2) / sum(range(2, n_classes + 2)))
    centres = np.random.default_rng(1).normal(size=(n_views, n_classes, 3))
    views = [class_means[y] + rng.normal(size=(n_rows, 3)) for class_means in centres]
    lacks = np.where(rng.random(n_rows) < absent, rng.integers(n_views, size=n_rows), -1)
    return [np.where(lacks[:, None] == at, np.nan, view) for at, view in enumerate(views)], y


def quadratic_program(square, linear, at_most, bounds, n_equalities=0):
    """Minimise x'Px / 2 + q'x subject to Ax ≤ b, with equality in the first rows."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cones = [
        clarabel.ZeroConeT(n_equalities),
        clarabel.NonnegativeConeT(len(bounds) - n_equalities),
    ]
    square, at_most = sparse.csc_matrix(sparse.triu(square)), sparse.csc_matrix(at_most)
    solution = clarabel.DefaultSolver(square, linear, at_most, bounds, cones, settings).solve()
    assert str(solution.status) == "Solved"
    return solution.obj_val, np.array(solution.x)


def columns(model, views, whiten):
    """Each view's features and a constant, on the model's landmarks; NaN where it is absent."""
    made = []
    for kernel, values in zip(model.heads_.kernels, views, strict=True):
        factor, has = kernel.factors[0], ~np.isnan(values[:, 0])
        landmarks = factor.columns.landmarks + factor.scaling.shift
        mapped = np.where(has[:, None], rbf_kernel(np.nan_to_num(values), landmarks, GAMMA), np.nan)
        if whiten:
            mapped = mapped @ linalg.inv(linalg.cholesky(rbf_kernel(landmarks, gamma=GAMMA)))
        made.append(np.column_stack([mapped, np.ones(len(mapped))]))
    return made


def coupled_primal(features, signs, weights, model, privileged):
    """The papers' problem, with a variable for each slack. Gives the minimum and each view's f."""
    n_rows, n_views = len(signs), len(features)
    has = [~np.isnan(view_features[:, 0]) for view_features in features]
    pairs = list(combinations(range(n_views), 2))
    functions = sparse.block_diag(
        [np.nan_to_num(view_features) for view_features in features], "csr"
    )
    n_weights, n_slacks = functions.shape[1], n_rows * (n_views + len(pairs))
    f = [functions[at * n_rows : (at + 1) * n_rows] for at in range(n_views)]
    yf = [sparse.diags(signs) @ view_function for view_function in f]
    constraints, bounds = (
        [sparse.eye(n_slacks, n_weights + n_slacks, n_weights) * -1],
        [0] * n_slacks,
    )

    def at_most_slack(left, slack, bound, where):
        minus_slack = -sparse.eye(n_rows, n_slacks, slack * n_rows)
        constraints.append(sparse.hstack([left, minus_slack], "csr")[where])
        bounds.extend([bound] * where.sum())

    for view in range(n_views):
        at_most_slack(-yf[view], view, -1, has[view])
    for view, other in permutations(range(n_views), 2) if privileged else ():
        at_most_slack(yf[other], view, 0, has[view] & has[other])
    for slack, (u, v) in enumerate(pairs, n_views):
        at_most_slack(f[u] - f[v], slack, model.epsilon, has[u] & has[v])
        at_most_slack(f[v] - f[u], slack, model.epsilon, has[u] & has[v])
    ridges = np.repeat(model.ridge, [view_features.shape[1] for view_features in features])
    costs = np.outer([*model.C, *[model.coupling] * len(pairs)], weights).ravel()
    lowest, x = quadratic_program(
        sparse.diags(np.r_[ridges, 0 * costs]),
        np.r_[0 * ridges, costs],
        sparse.vstack(constraints),
        np.array(bounds, float),
    )
    return lowest, np.where(has, (functions @ x[:n_weights]).reshape(n_views, -1), np.nan)


@pytest.fixture(params=["whole sample", "small sample"])
def sample(request, monkeypatch):
    """With a small sample, the passes have to do the work."""
    if request.param == "small sample":
        monkeypatch.setattr(training_set, "SAMPLE_ROWS", 1)
    return request.param


@pytest.mark.parametrize("method", ["RPSVM2V", "PSVM2V", "SVM2K"])
@pytest.mark.parametrize(("n_views", "absent"), [(2, 0), (2, 0.6), (3, 0.5)])
def test_coupled_svms_reach_the_minimum_of_the_constrained_primal(method, n_views, absent, sample):
    views, y = rows(150, n_views, absent=absent)
    penalties = {"C": [10, 8, 9][:n_views], "ridge": [1, 2, 0.5][:n_views], "coupling": 2}
    model = mvdist.make_estimator(method, FIXED | penalties | {"n_landmarks": 12})
    model.set_params(class_weight=None)
    model.fit(mvdist.as_corpus(views, y, block_rows=80))
    features = columns(model, views, whiten=method != "RPSVM2V")
    lowest, f = coupled_primal(features, 2.0 * y - 1, np.ones(150), model, method != "SVM2K")
    assert model.objective_[0] == pytest.approx(lowest, rel=2e-4)
    assert model.objective_[0] >= lowest * (1 - 1e-7)
    assert_allclose(model.decision_function(views), np.nanmean(f, axis=0), atol=0.1)
    assert (model.n_passes_ > 3) == (sample == "small sample")


@pytest.mark.parametrize("weight", [{0: 4}, "sqrt"])
def test_each_class_gets_a_weighted_problem_against_the_rest(weight, sample):
    views, y = rows(120, n_classes=3, absent=0.3)
    model = mvdist.RPSVM2V(C=[3, 3], ridge=[1, 1], coupling=1, n_landmarks=10, **FIXED)
    model.set_params(class_weight=weight).fit(views, y)
    by_row = np.where(y == 0, 4, 1) if weight != "sqrt" else np.bincount(y)[y] ** -0.5
    by_row = by_row / (by_row.mean() if weight == "sqrt" else 1)
    for label, objective in enumerate(model.objective_):
        weights = by_row * np.where(y == label, np.sqrt(2), 1)
        signs, features = np.where(y == label, 1.0, -1), columns(model, views, whiten=False)
        lowest, f = coupled_primal(features, signs, weights, model, privileged=True)
        assert objective == pytest.approx(lowest, rel=2e-4)
        assert_allclose(model.decision_function(views)[:, label], np.nanmean(f, 0), atol=0.1)


def test_with_every_row_a_landmark_uncoupled_views_are_exact_kernel_machines():
    views, y = rows(60)
    model = mvdist.SVM2K(C=2, coupling=0, tol=1e-7, class_weight=None, **FIXED).fit(views, y)
    signs, box = 2.0 * y - 1, sparse.vstack([-sparse.eye(60), sparse.eye(60)])
    duals = [
        quadratic_program(
            (rbf_kernel(view, gamma=GAMMA) + 1) * np.outer(signs, signs),
            -np.ones(60),
            box,
            np.repeat([0.0, 2], 60),
        )[0]
        for view in views
    ]
    assert model.objective_[0] == pytest.approx(-sum(duals), rel=1e-5)


@pytest.mark.parametrize("absent", [0, 0.5])
def test_the_reduced_svm_is_a_linear_svm_on_kernel_columns(absent, sample):
    views, y = rows(200, absent=absent)
    model = mvdist.ReducedSVM(C=5, n_landmarks=15, tol=1e-9, **FIXED).fit(views, y)
    kernel_columns = [features[:, :-1] for features in columns(model, views, whiten=False)]
    usual = [kernel.factors[0].mean_values for kernel in model.heads_.kernels]
    joint = np.hstack(
        [np.where(np.isnan(a), b, a) for a, b in zip(kernel_columns, usual, strict=True)]
    )
    signs, slacks = 2.0 * y - 1, -sparse.eye(200)
    margins = signs[:, None] * np.column_stack([joint, np.ones(200)])
    square = sparse.diags(np.repeat([1.0, 5], [31, 200]))
    lowest, _ = quadratic_program(
        square, np.zeros(231), sparse.hstack([-margins, slacks]), -(signs**2)
    )
    assert model.objective_[0] == pytest.approx(lowest, rel=1e-6)

    oracle, has = LinearSVC(C=2.5, tol=1e-12, dual=False), ~np.isnan(np.array(views)[:, :, 0])
    expected = oracle.fit(joint, y).decision_function(joint)
    for features, present, other in zip(kernel_columns, has, has[::-1], strict=True):
        oracle.fit(features[present], y[present])
        expected[~other] = oracle.decision_function(np.nan_to_num(features))[~other]
    assert_allclose(model.decision_function(views), expected, atol=1e-4)


def grams(views, others=None):
    """Each view with each of KERNELS, scaled to a mean diagonal of 1 on `views`."""
    made = []
    for view, other in zip(views, others or views, strict=True):
        centred, new = view - view.mean(axis=0), other - view.mean(axis=0)
        made += [rbf_kernel(new, centred, gamma) for gamma in (GAMMA, 2.0)]
        size = polynomial_kernel(view, degree=2, gamma=0.5).diagonal().mean()
        made.append(polynomial_kernel(other, view, 2, 0.5) / size)
    return np.array(made)


def fitted_mkl(rule, views, y, **more):
    model = mvdist.MKL(rule, kernels=KERNELS, C=2, scale=False, tol=1e-7, **more).fit(views, y)
    return model, np.concatenate(list(model.weights_.values()))


@pytest.mark.parametrize("rule", ["mean", "product", "centred_alignment", "easymkl", "simplemkl"])
def test_mkl_is_an_svm_on_the_combined_kernel(rule):
    (views, y), new = rows(40), rows(30, seed=5)[0]
    model, weights = fitted_mkl(rule, views, y)

    def combined(kernels):
        return kernels.prod(axis=0) if rule == "product" else np.tensordot(weights, kernels, 1)

    oracle = SVC(C=2, kernel="precomputed", tol=1e-9).fit(combined(grams(views)), y)
    expected = oracle.decision_function(combined(grams(views, new)))
    assert_allclose(model.decision_function(new), expected, atol=2e-3)
    if rule == "mean":
        assert_allclose(weights, 1 / 6)
        oracle.fit(grams(views)[3:].mean(axis=0), y)
        expected = oracle.decision_function(grams(views, new)[3:].mean(axis=0))
        assert_allclose(model.decision_function([None, new[1]]), expected, atol=2e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_alignments_are_those_of_the_gram_matrices(n_classes):
    views, y = rows(40, n_classes=n_classes)
    ideal, kernels = np.where(y[:, None] == y, 1, -1 / (n_classes - 1)), grams(views)
    alignments = np.array([np.sum(kernel * ideal) / np.linalg.norm(kernel) for kernel in kernels])
    assert_allclose(fitted_mkl("alignment", views, y)[1], alignments / alignments.sum(), atol=1e-6)
    centring = np.eye(40) - 1 / 40
    best = nnls((centring @ kernels @ centring).reshape(6, -1).T, ideal.ravel())[0]
    assert_allclose(fitted_mkl("centred_alignment", views, y)[1], best / best.sum(), atol=1e-5)


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_easymkl_solves_its_quadratic_program(share):
    views, y = rows(40)
    kernels = grams(views) * np.outer(2 * y - 1, 2 * y - 1)
    square = (1 - share) * kernels.sum(axis=0) + share * np.eye(40)
    constraints, bounds = np.vstack([y, 1 - y, -np.eye(40)]), np.r_[1.0, 1, np.zeros(40)]
    _, mix = quadratic_program(square, np.zeros(40), constraints, bounds, n_equalities=2)
    expected = kernels @ mix @ mix
    weights = fitted_mkl("easymkl", views, y, easymkl_lambda=share)[1]
    assert_allclose(weights, expected / expected.sum(), atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_simplemkl_gives_weight_only_to_the_kernels_with_the_largest_norm(n_classes):
    views, y = rows(40, n_classes=n_classes)
    model, weights = fitted_mkl("simplemkl", views, y)
    kernels, norms, objective = grams(views), 0, 0
    for label in range(n_classes == 2, n_classes):
        oracle = SVC(C=2, kernel="precomputed", tol=1e-9)
        oracle.fit(np.tensordot(weights, kernels, 1), y == label)
        dual = np.zeros(40)
        dual[oracle.support_] = oracle.dual_coef_[0]
        norms += kernels @ dual @ dual
        objective += np.abs(dual).sum() - weights @ (kernels @ dual @ dual) / 2
    assert model.objective_.sum() == pytest.approx(objective, rel=1e-5)
    assert 1 < np.count_nonzero(weights) < 6
    assert_allclose(norms[weights > 0], norms.max(), rtol=5e-3)


def test_simplemkl_reaches_the_same_minimum_from_a_small_sample(monkeypatch):
    views, y = rows(400, n_views=3, absent=0.3)
    model = mvdist.MKL("simplemkl", kernels=[{"gamma": GAMMA}], C=1, n_landmarks=10, scale=False)
    expected = model.fit(views, y).objective_, list(model.weights_.values())
    monkeypatch.setattr(training_set, "SAMPLE_ROWS", 150)
    # Centring follows the sample, but the kernel does not depend on it.
    assert_allclose(model.fit(views, y).objective_, expected[0], rtol=3e-4)
    assert_allclose(list(model.weights_.values()), expected[1], atol=0.03)


@pytest.mark.parametrize("priors", [None, "balanced"])
def test_kernel_lda_with_a_linear_kernel_is_lda(priors):
    views, y = rows(200, n_classes=3)
    model = mvdist.KernelLDA(kernel="linear", ridge=1e-12, class_weight=priors).fit(views, y)
    for given, values in [(views, np.hstack(views)), ([None, views[1]], views[1])]:
        oracle = LinearDiscriminantAnalysis(solver="lsqr").fit(values, y)
        shift = -np.log(oracle.priors_) if priors else 0
        expected = np.exp(oracle.decision_function(values) + shift)
        expected /= expected.sum(axis=1, keepdims=True)
        assert_allclose(np.exp(model.decision_function(given)), expected, atol=1e-8)
        # The classes are Gaussian, so calibration has little to change.
        assert np.abs(model.predict_proba(given) - expected).mean() < 0.05
        assert_array_equal(model.predict(given), expected.argmax(axis=1))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_kernel_lda_solves_the_dense_eigenproblem(kernel):
    (values, _), y = rows(50, n_classes=3)
    model = mvdist.KernelLDA(kernel=kernel, ridge=1e-2, **FIXED).fit([values], y)
    values = values - values.mean(axis=0)
    gram = rbf_kernel(values, gamma=GAMMA) if kernel == "rbf" else linear_kernel(values)
    variances, vectors = linalg.eigh(gram / gram.diagonal().mean())
    features = vectors * np.sqrt(np.maximum(variances, 0))
    features -= features.mean(axis=0)
    means = np.array([features[y == label].mean(axis=0) for label in range(3)])[y]
    within = (features - means).T @ (features - means) / 50 + 1e-2 * np.eye(50)
    ratios, axes = linalg.eigh(means.T @ means / 50, within)
    assert_allclose(model.eigenvalues_, ratios[:-3:-1], rtol=1e-5)
    projected = model.transform([rows(50, n_classes=3)[0][0]])
    assert_allclose(np.abs(projected), np.abs(features @ axes[:, :-3:-1]), atol=1e-4)
