import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mvdist
from mvdist import GroupFactorAnalysis, InputError, MvdistWarning
from mvdist.methods.factor_analysis import fitting

# Which of three views has which of four factors.
ACTIVE = np.array([[1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 1]], bool)


def planted(n_rows=300, width=20, seed=0):
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    factors = rng.normal(size=(n_rows, 4))
    views = [
        5 + factors @ (fixed.normal(size=(width, 4)) * has).T + rng.normal(size=(n_rows, width))
        for has in ACTIVE
    ]
    return views, factors


def hidden(views, share=0.2):
    rng = np.random.default_rng(1)
    return [np.where(rng.random(view.shape) < share, np.nan, view) for view in views]


def error_of(filled, views, gapped):
    errors = [(a - b)[np.isnan(c)] for a, b, c in zip(filled, views, gapped, strict=True)]
    return np.sqrt(np.mean(np.concatenate(errors) ** 2))


def dense_variational_bayes(views, start, n_steps):
    """The plain updates, with a full covariance for every row and column, and no rotation."""
    x = np.hstack(views)
    seen, means, scales = ~np.isnan(x), np.nanmean(x, 0), np.nanstd(x, 0, ddof=1)
    x, view_of = np.nan_to_num((x - means) / scales), np.repeat(range(3), views[0].shape[1])
    w, eye = start / scales[:, None], np.eye(start.shape[1])
    omega, tau = np.einsum("jk,jl->jkl", w, w) + 1e-3 * eye, np.ones(len(w))
    for _ in range(n_steps):
        alpha = 1 / np.array([omega[view_of == v].mean(0).diagonal() for v in range(3)])
        s = np.linalg.inv(eye + np.einsum("ij,jkl->ikl", seen * tau, omega, optimize=True))
        m = np.einsum("ikl,il->ik", s, x * tau @ w)
        a = np.einsum("ij,ikl->jkl", seen * 1.0, s + m[:, :, None] * m[:, None], optimize=True)
        u = np.linalg.inv(tau[:, None, None] * a + alpha[view_of, :, None] * eye)
        w = np.einsum("jkl,jl->jk", u, tau[:, None] * (x.T @ m))
        omega = u + w[:, :, None] * w[:, None]
        errors = (x**2).sum(0) - 2 * np.sum(w * (x.T @ m), 1) + np.einsum("jkl,jkl->j", omega, a)
        tau = (1e-3 + (seen.sum(0) - 1) / 2) / (1e-3 + errors / 2)
    return means + m @ w.T * scales, scales**2 / tau


@pytest.mark.parametrize("share", [0, 0.2])
def test_it_agrees_with_dense_variational_bayes(share, monkeypatch):
    # The plain updates only approach the zeros that these steps set.
    monkeypatch.setattr(fitting, "without_idle_loadings", lambda model: model)
    monkeypatch.setattr(fitting, "without_chance_sharing", lambda model, *_: model)
    views = hidden(planted(150, 10)[0], share)
    fixed = np.random.default_rng(99)
    truth = np.vstack([fixed.normal(size=(10, 4)) * has for has in ACTIVE])
    cells, noise = dense_variational_bayes(views, truth, 250)
    model = GroupFactorAnalysis(tol=1e-7).fit(views)
    means, loadings, variances = (
        np.concatenate(list(part.values()))
        for part in (model.means_, model.loadings_, model.noise_variances_)
    )
    assert_allclose(variances, noise, rtol=0.02)
    assert np.std(means + model.posterior(views) @ loadings.T - cells) < 0.03


def test_the_bound_never_falls():
    model = GroupFactorAnalysis(4, tol=1e-7).fit(planted()[0])
    assert np.diff(model.lower_bounds_).min() > -1e-8


@pytest.mark.parametrize(("n_rows", "width"), [(300, 20), (50, 400), (600, 6)])
def test_planted_factors_are_found_in_their_own_views(n_rows, width):
    views, factors = planted(n_rows, width)
    model = GroupFactorAnalysis().fit(gapped := hidden(views))
    assert model.n_components_ == 4
    alike = np.abs(np.corrcoef(factors.T, model.posterior(gapped).T)[:4, 4:])
    assert alike.max(axis=1).min() > 0.7
    shares = model.variance_explained().to_numpy()
    assert_array_equal(shares[:, alike.argmax(axis=1)] > 0.005, ACTIVE)
    assert_allclose(shares.mean(axis=0), model.objective_)
    assert error_of(model.impute(gapped), views, gapped) < 1.3


def test_it_looks_for_more_factors_than_it_starts_with():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 30)) @ rng.normal(size=(30, 160)) + rng.normal(size=(300, 160))
    assert GroupFactorAnalysis().fit(np.hsplit(rows, 2)).n_components_ == 30


@pytest.mark.parametrize("shape", [(100, 30), (40, 500)])
def test_noise_has_no_factor(shape, tmp_path):
    views = hidden(np.random.default_rng(0).normal(size=(2, *shape)))
    with pytest.warns(MvdistWarning, match="support no factor"):
        GroupFactorAnalysis().fit(views).save(tmp_path / "model")
    model = mvdist.load_model(tmp_path / "model")
    assert model.transform(views)[0].shape == (shape[0], 0)
    assert_allclose(model.impute(views)[0].mean(axis=0), np.nanmean(views[0], axis=0))


@pytest.mark.slow
def test_passes_finish_what_the_sample_began(monkeypatch, passes):
    views = hidden(planted(900, 10)[0])
    views[0][:300] = views[1][300:500] = np.nan
    expected = GroupFactorAnalysis(tol=1e-6).fit(views)
    assert "Factors" not in passes
    monkeypatch.setattr(fitting, "_MOST_SAMPLE_ROWS", 500)
    model = GroupFactorAnalysis(tol=1e-6).fit(mvdist.as_corpus(views, block_rows=400))
    assert "Factors" in passes
    assert_allclose(model.impute(views), expected.impute(views), atol=0.02)


def test_new_rows_are_filled_in_kind_and_keep_their_cells():
    model = GroupFactorAnalysis().fit(
        {v: pd.DataFrame(x).add_prefix(v) for v, x in zip("abc", planted()[0], strict=True)}
    )
    views = planted(100, seed=1)[0]
    gapped, ids = hidden(views), pd.Index([f"p{row}" for row in range(100)])
    given = {
        "a": pd.DataFrame(gapped[0], ids).add_prefix("a").iloc[:, ::-1],
        "c": pd.DataFrame(gapped[2], ids).add_prefix("c")[:60],
    }
    filled = model.impute(given)
    assert list(filled) == ["a", "b", "c"]
    assert list(filled["a"]) == [f"a{column}" for column in range(20)]
    is_seen = ~np.isnan(gapped[0])
    assert_array_equal(filled["a"].loc[ids].to_numpy()[is_seen], views[0][is_seen])
    assert (
        np.std(filled["b"].loc[ids].to_numpy() - views[1])
        < 1.2
        < 1.5
        < np.std(views[1], axis=0).mean()
    )
    assert not filled["c"].isna().any(axis=None)
    assert_allclose(model.transform(given)["a"], model.posterior({"a": given["a"]}))
    assert_allclose(
        model.predict([views[0], None, views[2]]), model.impute([views[0], None, views[2]])[1]
    )


def test_batches_are_no_factor_and_cost_no_row():
    views, _ = planted()
    batches, rng = np.eye(3)[np.arange(300) % 3], np.random.default_rng(2)
    views = [view + 3 * batches @ rng.normal(size=(3, 20)) for view in views]
    gapped = hidden(views)
    gapped[2][:100] = np.nan
    given = dict(zip("abc", gapped, strict=True)) | {"batch": batches}
    model = GroupFactorAnalysis(confounds="batch").fit(given)
    assert (model.n_components_, model.n_rows_) == (4, 300)
    assert error_of(model.impute(given).values(), views, gapped) < 1.3
    with pytest.raises(InputError, match="needs the view 'batch'"):
        model.impute({"a": gapped[0]})


def test_units_sparsity_and_useless_columns_change_nothing():
    views = hidden(planted()[0])
    expected = GroupFactorAnalysis().fit(views).posterior(views)
    changed = [views[0] * np.logspace(-6, 6, 20) + 100, sparse.csr_array(views[1])]
    changed.append(np.c_[views[2], np.full(300, 0.1), np.full(300, np.nan)])
    assert_allclose(GroupFactorAnalysis().fit(changed).posterior(changed), expected, atol=1e-5)


@pytest.mark.slow
def test_hidden_cells_of_breast_tumours_are_filled(shared):
    """With its defaults mofapy2 0.7.5 has an error of 0.771: see benchmarks/group_factors.py."""
    data = np.load(shared / "data/breast_tcga/breast_tcga.npz")
    views = [data[f"{name}_train"].astype(float) for name in ("mrna", "mirna", "protein")]
    gapped = hidden(views)
    assert error_of(GroupFactorAnalysis().fit(gapped).impute(gapped), views, gapped) < 0.725


def n_shared(views, **options):
    shares = GroupFactorAnalysis(**options).fit(views).variance_explained()
    return ((shares > 0).sum() > 1).sum()


def fading(seed, n_rows=50):
    """A view with ever weaker factors, as real ones have: the weakest are left in the noise."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_t(4, size=(n_rows, 30)) / np.arange(1, 31) ** 0.7
    return factors @ rng.normal(size=(30, 80)) + 0.3 * rng.normal(size=(n_rows, 80))


@pytest.mark.parametrize("n_batches", [0, 10])
def test_unrelated_views_share_no_factor(n_batches):
    for seed in range(3):
        views = {"x": fading(seed), "y": fading(10 + seed)}
        views |= {"batch": np.eye(n_batches)[np.arange(50) % n_batches]} if n_batches else {}
        assert n_shared(views, confounds="batch" if n_batches else None) == 0


def test_a_factor_is_shared_through_one_column_or_by_twenty_rows():
    rng = np.random.default_rng(0)
    factor, x, y = np.split(rng.normal(size=(200, 221)), [1, 201], axis=1)
    x += factor * rng.normal(size=200)
    y[:, :1] += factor
    assert n_shared([x, y]) == 1
    assert n_shared(np.hsplit(x[:20], 2)) == 1


@pytest.mark.slow
def test_breast_tumours_share_factors_until_their_views_are_shuffled(shared):
    data, rng = np.load(shared / "data/breast_tcga/breast_tcga.npz"), np.random.default_rng(0)
    views = [data[f"{name}_train"] for name in ("mrna", "mirna", "protein")]
    assert n_shared(views) >= 10
    assert n_shared(list(map(rng.permutation, views))) == 0
