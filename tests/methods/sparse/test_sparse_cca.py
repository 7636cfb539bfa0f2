"""SparseCCA against PMA's answers, and the same on every route."""

import tracemalloc

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, optimize, sparse

import mvdist
from mvdist import InputError, MvdistWarning, SparseCCA
from mvdist.engine.inspection import inspect_design
from mvdist.methods.sparse.thresholding import bounded_directions
from tests.support.assertions import assert_same_model, assert_same_up_to_sign
from tests.support.views import framed, linked_views


@pytest.fixture(scope="module")
def mice(oracle_table):
    return {"x": oracle_table("nutrimouse_gene"), "y": oracle_table("nutrimouse_lipid")}


@pytest.mark.parametrize("index", range(4))
def test_it_gives_pma(oracle, mice, index):
    case = oracle("pma_cca_nutrimouse")["cases"][index]
    model = SparseCCA(3, penalty=case["penalty"], deflation="pma").fit(mice)
    assert_allclose(model.objective_ * 39, case["d"], rtol=1e-5)
    assert_allclose(model.correlations_, case["score_correlations"], atol=1e-4)
    for view, table in mice.items():
        expected = np.array(case[f"{view}_weights"])
        assert_same_up_to_sign(model.weights_[view].mul(table.std(), axis=0), expected, 1e-4)
        for names, expected_weights in zip(model.selected_[view], expected.T, strict=True):
            assert set(names) == set(table.columns[expected_weights != 0])
            assert names[0] == table.columns[np.abs(expected_weights).argmax()]


@pytest.mark.parametrize("index", range(2))
def test_it_reaches_the_objective_of_multi_cca(oracle, mice, index):
    case = oracle("pma_multicca_nutrimouse")["cases"][index]
    gene, lipid = (((frame - frame.mean()) / frame.std()).to_numpy() for frame in mice.values())
    views = [*np.split(gene, len(case["views"]) - 1, axis=1), lipid]
    scores = [
        view @ np.array(r_weights)[:, 0]
        for view, r_weights in zip(views, case["weights"], strict=True)
    ]
    penalty = case["penalty"] / np.sqrt([view.shape[1] for view in views])
    model = SparseCCA(1, penalty=penalty).fit(views)
    assert model.objective_[0] >= np.triu(np.cov(scores), 1).sum() * (1 - 1e-4)
    assert_allclose([np.abs(weights).sum() for weights in model.weights_.values()], case["penalty"])


def test_no_penalty_gives_the_singular_vectors():
    x, y = linked_views(widths=(30, 25))
    left, values, _ = linalg.svd(np.cov(x.T, y.T)[:30, 30:])
    model = SparseCCA(3, penalty=1, scale=False, deflation="pma").fit([x, y])
    assert_allclose(model.objective_, values[:3])
    assert_same_up_to_sign(model.weights_["view0"], left[:, :3])


@given(
    seed=st.integers(0, 999), width=st.integers(1, 600), share=st.floats(0, 1), ties=st.booleans()
)
def test_a_thresholded_direction_meets_its_dual_bound(seed, width, share, ties):
    pull = np.random.default_rng(seed).normal(size=width)
    pull, bound = pull.round() if ties else pull, 1 + share * (np.sqrt(width) - 1)
    (found,) = bounded_directions(pull[None], np.array([bound]))
    assert np.abs(found).sum() <= bound + 1e-9
    assert np.linalg.norm(found) <= 1 + 1e-9

    def dual(cut):
        return cut * bound + np.linalg.norm((np.abs(pull) - cut).clip(min=0))

    least = optimize.minimize_scalar(dual, bounds=(0, 9), options={"xatol": 1e-10}).fun
    assert found @ pull == pytest.approx(least, abs=1e-6)


def planted(n_rows, widths, seed=0):
    """The first eight columns of each view share one factor."""
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(n_rows, 1))
    return [rng.normal(size=(n_rows, d)) + factor * (np.arange(d) < 8) for d in widths]


@pytest.mark.parametrize("widths", [(400, 30), (100, 60, 20)])
def test_the_defaults_select_the_planted_columns(widths):
    views = planted(2200, widths)
    model = SparseCCA(random_state=3).fit([framed(view[:200]) for view in views])
    for names, _ in model.selected_.values():
        assert len({f"c{column}" for column in range(8)} & set(names)) >= 7
        assert len(names) <= 24
    assert model.cv_correlations_[0] == pytest.approx(
        model.correlations([v[200:] for v in views])[0], abs=0.05
    )


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [1, 12])
def test_noise_has_no_held_out_correlation(repeats):
    noise = np.random.default_rng(0).normal(size=(8, 2, 100, 70))
    model = SparseCCA(random_state=3)
    found = [model.fit(list(np.tile(views, (repeats, 1)))).cv_correlations_ for views in noise]
    assert abs(np.mean(found)) < 0.06
    assert np.abs(found).max() < 0.4


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "route"), [("240kB", "cross-covariance"), ("100kB", "passes")])
def test_every_route_gives_the_same_model(monkeypatch, budget, route):
    x, y = planted(1100, (50, 12))
    x = np.where(np.abs(x) > 1, x, 0)
    x[:, -1], y[:, 0] = 0.1, y[:, 0] + 1e7
    expected = SparseCCA(1).fit([x, y])

    def only_empty(rows):
        assert not rows.shape[0]
        return np.zeros(rows.shape)

    corpus = mvdist.as_corpus([sparse.csr_array(x), y], block_rows=600)
    # Looking for a design makes a bounded sample of rows and columns dense, so it is done before.
    corpus.design = inspect_design(corpus)
    monkeypatch.setattr(sparse.csr_array, "toarray", only_empty)
    with dask.config.set({"mvdist.summary-budget": budget}):
        model = SparseCCA(1).fit(corpus)
    assert (expected.route_, model.route_) == ("covariance", route)
    assert (model.selected_, model.penalty_) == (expected.selected_, expected.penalty_)
    assert_same_model(model, expected)


@pytest.mark.slow
def test_workers_make_the_passes_of_three_stored_views(client, tmp_path):
    views = linked_views(200, (9, 8, 7), noise=0.3)
    views[0][:3] = np.nan
    views[1] = sparse.csr_array(views[1])
    corpus = mvdist.ingest(tmp_path, views, block_rows=70)
    options = {"penalty": 0.5, "tol": 1e-2, "partial_rows": False}
    with pytest.warns(MvdistWarning, match="left out 3"):
        expected = SparseCCA(1, **options).fit(corpus)
        with dask.config.set({"mvdist.summary-budget": "1kB"}):
            model = SparseCCA(1, **options).fit(corpus)
    assert model.route_ == "passes"
    assert_same_model(model, expected)


def test_wide_sparse_views_take_memory_by_their_width():
    rng = np.random.default_rng(0)
    noise = [sparse.random_array((2000, 40_000), density=1e-3, rng=rng) for _ in "xy"]
    topic = sparse.csr_array((rng.random((2000, 1)) < 0.2) * (rng.random((2000, 5)) < 0.8) * 1.0)
    views = [sparse.hstack([topic, noise_columns], format="csr") for noise_columns in noise]
    tracemalloc.start()
    try:
        model = SparseCCA(1, penalty=0.011, scale=False).fit(views)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sorted(model.selected_["view0"][0]) == [0, 1, 2, 3, 4]
    assert peak < 8 * 2000 * 40_000 / 10


def test_duplicate_columns_share_their_weight():
    x, y = linked_views()
    weights = SparseCCA(1, penalty=[12**-0.5, 1]).fit([np.hstack([x, x]), y]).weights_["view0"]
    assert np.count_nonzero(weights) == 2
    assert_allclose(weights[:6], weights[6:])


def test_what_cannot_be_done_is_explained():
    with pytest.raises(InputError, match=r"at least 0\.4083 for view 'view0'"):
        SparseCCA(penalty=0.3).fit(linked_views())
    with pytest.raises(InputError, match=r"too few .* penalty=0\.5"):
        SparseCCA().fit(linked_views(3))
    with pytest.warns(MvdistWarning, match="did not converge in 1 iter"):
        SparseCCA(penalty=0.6, max_iter=1).fit(linked_views())
