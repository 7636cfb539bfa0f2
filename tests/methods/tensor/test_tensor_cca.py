"""Both forms of tensor CCA against dense oracles, and on structure that was planted for them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

import mvdist
from mvdist import GCCA, InputError, MvdistWarning, RidgeCCA, TensorCCA
from mvdist.reductions import training_notes
from tests.support.assertions import assert_same_model, assert_same_up_to_sign
from tests.support.dense import centred, qr_correlations
from tests.support.nonlinear_views import matrix_views, parity_views, planted_axes
from tests.support.views import linked_views

EXACT = {"tol": 1e-14, "max_iter": 5000}


def flat(stacks):
    return [stack.reshape(len(stack), -1) for stack in stacks]


def test_it_gives_the_recorded_answer_of_cca_zoo(oracle, oracle_table):
    case = oracle("ccazoo_tcca_mfeat")["cases"][0]
    views = [oracle_table(f"mfeat_{view}").to_numpy()[:, :10] for view in ("fou", "kar", "mor")]
    views = [centred(view) / view.std(axis=0, ddof=1) for view in views]
    model = TensorCCA(1, shrinkage=0.1, scale=False, **EXACT).fit(views)
    assert model.objective_[0] * 1999 / 2000 == pytest.approx(case["numpy_best_tensor_value"], 1e-9)
    for weights, recorded in zip(model.weights_.values(), case["weights"], strict=True):
        lengths = linalg.norm(weights) / linalg.norm(recorded)
        assert_same_up_to_sign(weights, np.array(recorded) * lengths, 1e-4)


@pytest.mark.parametrize("n_sampled", [5000, 200])
def test_each_component_is_the_best_of_the_dense_tensor(monkeypatch, n_sampled):
    monkeypatch.setattr(training_notes, "_MOST_SAMPLED", n_sampled)
    rng = np.random.default_rng(0)
    factors = np.c_[rng.exponential(size=600) ** 1.5, rng.gamma(2, size=600)]
    views = [factors @ rng.normal(size=(2, d)) + 0.5 * rng.normal(size=(600, d)) for d in (4, 3, 5)]
    model = TensorCCA(2, shrinkage=0, **EXACT).fit(mvdist.as_corpus(views, block_rows=250))

    whitened = [np.linalg.qr(centred(view))[0] * 599**0.5 for view in views]
    for component in range(2):
        tensor = np.einsum("ni,nj,nk->ijk", *whitened) / 599

        def loss(u, tensor=tensor):
            return -linalg.norm(tensor @ u, 2) / linalg.norm(u)

        starts = rng.normal(size=(4, tensor.shape[2]))
        found = min((optimize.minimize(loss, start) for start in starts), key=lambda end: end.fun)
        left, _, right = linalg.svd(tensor @ found.x)
        directions = left[:, :1], right[:1].T, found.x[:, None] / linalg.norm(found.x)
        assert model.objective_[component] == pytest.approx(-found.fun, 1e-6)
        for scores, rows, u in zip(model.transform(views), whitened, directions, strict=True):
            assert_same_up_to_sign(scores[:, [component]], rows @ u, 1e-3)
        whitened = [x @ linalg.null_space(u.T) for x, u in zip(whitened, directions, strict=True)]


def test_two_tables_give_ridge_cca_in_two_passes(passes):
    views, settings = linked_views(), {"shrinkage": 0.2, "scale": True}
    model = TensorCCA(3, **settings, **EXACT).fit(views)
    assert len(passes) == 2
    assert_same_model(model, RidgeCCA(3, **settings).fit(views), 1e-5)


@pytest.mark.parametrize("n_views", [3, 4])
def test_it_finds_a_link_that_no_two_views_show(n_views):
    training, test = (parity_views(600, 6, seed, n_views) for seed in (0, 1))
    assert abs(GCCA(1).fit(training).score(test)) < 0.1
    model = TensorCCA(1).fit(training)
    # With the true directions, each view's score has a correlation of 0.89 with its sign.
    assert model.score(test) > 0.8 ** (n_views / 2) - 0.07
    assert np.prod(model.transform(training), axis=0).mean() > 0


def test_the_tensor_of_many_wide_views_is_never_formed():
    # It would have 10¹² cells.
    rng = np.random.default_rng(0)
    factor = rng.choice([-1.0, 1.0], (300, 1))
    views = [factor * rng.normal(size=100) + rng.normal(size=(300, 100)) for _ in range(6)]
    for scores in TensorCCA(1, shrinkage=0.9, scale=True).fit_transform(views):
        assert abs(np.corrcoef(scores.T, factor.T)[0, 1]) > 0.95


def test_units_constant_columns_and_blocks_change_nothing():
    x, y, z = parity_views(300)
    changed = [np.c_[np.full(300, 1e9 / 7), (x + 1e5) * [1, 1e6, 1, 1e-6, 1]], y * 1e-10, z]
    model = TensorCCA(1, scale=True).fit(mvdist.as_corpus(changed, block_rows=70))
    expected = TensorCCA(1, scale=True).fit_transform([x, y, z])
    assert_allclose(model.transform(changed), expected, atol=1e-7)


def test_the_narrowest_view_limits_the_components():
    x, y, z = parity_views(200, 3)
    with pytest.warns(MvdistWarning, match="kept 2 of the 3 .* 'view2' has rank 2"):
        TensorCCA(3, shrinkage=0).fit([x, y, z[:, [0, 1, 1]]])


@pytest.mark.parametrize("shape", [(20, 12), (20, 12, 3)])
def test_forced_correlations_are_refused(shape):
    with pytest.raises(InputError, match="pure noise would correlate perfectly"):
        TensorCCA(shrinkage=0).fit(list(np.random.default_rng(0).normal(size=(2, *shape))))


@pytest.mark.parametrize("n_sampled", [5000, 200])
def test_stacks_reach_the_maximum_of_a_general_optimiser(monkeypatch, n_sampled):
    monkeypatch.setattr(training_notes, "_MOST_SAMPLED", n_sampled)
    x, y = stacks = matrix_views(300)
    model = TensorCCA(2, shrinkage=0, **EXACT).fit(mvdist.as_corpus(stacks, block_rows=130))
    scores = model.transform(stacks)

    def loss(weights, component):
        a, b, c, e = np.split(weights, [7, 12, 16])
        sides = [centred(raw[:, None]) for raw in (x @ b @ a, y @ e @ c)]
        for side, earlier in zip(sides, scores, strict=True):
            side -= earlier[:, :component] @ (earlier[:, :component].T @ side) / 299
        return -np.corrcoef(sides[0].T, sides[1].T)[0, 1]

    for component in range(2):
        start = np.concatenate([axes[:, component] for axes in planted_axes()])
        found = optimize.minimize(loss, start, (component,))
        assert model.correlations_[component] == pytest.approx(-found.fun, abs=1e-6)
    assert_allclose(model.objective_, model.correlations_)
    assert_allclose(np.cov(scores[0].T), np.eye(2), atol=1e-9)
    assert np.linalg.matrix_rank(model.weights_["view0"][:, 0].reshape(7, 5), 1e-10) == 1


def test_an_axis_of_length_one_gives_cca():
    x, y = linked_views(widths=(6, 3))
    for views in ([x[:, None, :], y[:, :, None]], [x[:, :, None], y]):
        model = TensorCCA(3, shrinkage=0, **EXACT).fit(views)
        assert_allclose(model.correlations_, qr_correlations(x, y), atol=1e-8)


def test_no_sweep_over_stacks_lowers_the_correlation():
    with pytest.warns(MvdistWarning, match="TensorCCA did not converge"):
        found = [
            TensorCCA(1, shrinkage=0, tol=0, max_iter=count).fit(matrix_views(40)).correlations_[0]
            for count in range(1, 6)
        ]
    assert (np.diff(found) > 0).all()


def test_few_matrices_do_better_by_axes_than_as_columns(tmp_path):
    training, test = (matrix_views(n, [(16, 16)] * 2, seed) for seed, n in enumerate((100, 1000)))
    TensorCCA(shrinkage=0.9).fit(training).save(tmp_path / "model")
    by_axes = mvdist.load_model(tmp_path / "model").score(test)
    as_columns = [RidgeCCA(shrinkage=c, scale=False).fit(flat(training)) for c in (0.5, 1)]
    assert by_axes > max(model.score(flat(test)) for model in as_columns) + 0.05


def test_three_views_with_a_stack_are_refused():
    x, y = matrix_views(50)
    with pytest.raises(InputError, match="two at a time"):
        TensorCCA().fit([x, y, y[:, 0]])
