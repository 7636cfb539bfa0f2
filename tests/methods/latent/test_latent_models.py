"""The latent models against SciPy's densities, a generic optimiser and planted factors."""

from itertools import islice

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from sklearn.datasets import load_iris

import mvdist
from mvdist import BayesianCCA, InputError, MvdistWarning, ProbabilisticCCA, RobustCCA
from mvdist.compute.products import centred_products
from mvdist.methods.latent import variational
from mvdist.methods.latent.component_count import n_beyond_chance
from mvdist.methods.latent.factors import closed_form
from mvdist.methods.latent.whitened import WhitenedViews
from mvdist.model.display import fit_notes
from tests.support.assertions import assert_same_model
from tests.support.dense import qr_correlations
from tests.support.views import digit_halves, framed, linked_views


def parameters(model):
    loadings = np.vstack(list(model.loadings_.values()))
    noise = linalg.block_diag(*model.noise_covariances_.values())
    return np.concatenate(list(model.means_.values())), loadings, loadings @ loadings.T + noise


def by_pattern(rows):
    known = ~np.isnan(rows)
    return [(observed, (known == observed).all(axis=1)) for observed in np.unique(known, axis=0)]


def gaussian(rows, mean, covariance, patterns=None):
    found = np.empty(len(rows))
    for observed, which in patterns or by_pattern(rows):
        density = stats.multivariate_normal(mean[observed], covariance[np.ix_(observed, observed)])
        found[which] = density.logpdf(rows[which][:, observed])
    return found


def with_absences(views):
    lacks = np.random.default_rng(0).integers(len(views) + 1, size=len(views[0]))
    return [np.where((lacks == v)[:, None], np.nan, view) for v, view in enumerate(views)]


def test_the_closed_form_has_the_likelihood_of_the_canonical_correlations():
    x, y = linked_views()
    x = x * [1, 1e7, 1, 1e-7, 1, 1]
    model, correlations = ProbabilisticCCA(2).fit([x, y]), qr_correlations(x, y)[:2]
    volumes = [
        np.linalg.slogdet(np.corrcoef(view.T))[1] + np.log(view.var(axis=0)).sum()
        for view in (x, y)
    ]
    expected = 11 * (1 + np.log(2 * np.pi)) + sum(volumes) + np.log(1 - correlations**2).sum()
    assert -2 * model.log_likelihood_ / 300 == pytest.approx(expected, abs=1e-11)
    assert model.score_samples([x, y]).sum() == pytest.approx(model.log_likelihood_, rel=1e-12)
    assert_allclose([model.objective_, model.correlations_], [correlations] * 2)
    assert model.n_iter_ == 0


@pytest.mark.parametrize("widths", [(6, 5), (6, 5, 4)])
def test_the_posterior_is_the_gaussian_conditional_on_any_views(widths):
    views = with_absences(linked_views(widths=widths))
    model, rows = ProbabilisticCCA().fit(views), np.hstack(views)
    mean, loadings, covariance = parameters(model)
    assert_allclose(model.score_samples(views), gaussian(rows, mean, covariance))
    assert model.score_samples(views).sum() == pytest.approx(model.log_likelihood_)
    for observed, which in by_pattern(rows):
        regression = np.linalg.solve(covariance[np.ix_(observed, observed)], loadings[observed])
        assert_allclose(
            model.posterior(views)[which], (rows[which] - mean)[:, observed] @ regression
        )
        names = [
            name
            for name, view in zip(model.views_, views, strict=True)
            if np.isfinite(view[which]).all()
        ]
        expected = np.eye(2) - loadings[observed].T @ regression
        assert_allclose(model.posterior_covariance(names), expected, atol=1e-12)
    assert_allclose(model.posterior({"view1": views[1]}), model.transform(views)[1])


@pytest.mark.slow
@pytest.mark.parametrize("widths", [(2, 2), (2, 1, 2)])
def test_em_reaches_the_maximum_of_a_generic_optimiser(widths):
    views = with_absences(linked_views(150, widths, noise=2))
    model, rows, width = ProbabilisticCCA(1, tol=1e-9).fit(views), np.hstack(views), sum(widths)
    free = np.tril(linalg.block_diag(*(np.ones((d, d)) for d in widths))) > 0
    patterns = by_pattern(rows)

    def loss(flat):
        root = np.zeros((width, width))
        root[free], loadings = flat[2 * width :], flat[width : 2 * width]
        covariance = np.outer(loadings, loadings) + root @ root.T
        return -gaussian(rows, flat[:width], covariance, patterns).mean()

    start = np.concatenate([np.zeros(width), np.ones(width), 2 * np.eye(width)[free]])
    assert model.log_likelihood_ / 150 == pytest.approx(
        -optimize.minimize(loss, start).fun, abs=1e-6
    )
    assert (np.diff(model.log_likelihoods_) > -1e-9).all()
    chunked = ProbabilisticCCA(1).fit(mvdist.as_corpus(views, block_rows=7))
    assert_same_model(chunked, ProbabilisticCCA(1).fit(views))


def test_em_corrects_for_rows_that_lack_a_view_because_of_the_other():
    x, y = linked_views(20_000)
    seen = x[:, 0] > np.quantile(x[:, 0], 0.9)
    model = ProbabilisticCCA(3).fit([x, np.where(seen[:, None], y, np.nan)])
    assert np.abs(y[seen].mean(axis=0)).max() > 0.5
    assert_allclose(model.means_["view1"], 0, atol=0.25)
    assert_allclose(model.objective_, qr_correlations(x, y)[:3], atol=0.04)


def test_too_few_shared_rows_are_refused_however_many_others_there_are():
    x, y = linked_views()
    x[155:], y[:145] = np.nan, np.nan
    with pytest.raises(InputError, match=r"ranks 6 and 5 but only 10 rows in common"):
        ProbabilisticCCA().fit([x, y])


def test_views_that_agree_perfectly_are_reported():
    x, y = linked_views()
    with pytest.warns(MvdistWarning, match="correlate perfectly"):
        assert np.isfinite(ProbabilisticCCA(tol=1e-4).fit([x, x, y]).posterior([x, x, y])).all()


def test_row_results_answer_in_kind(tmp_path, passes):
    x, y = linked_views()
    frames = {"a": framed(x), "b": framed(y)}
    model = RobustCCA().fit(frames)
    corpus = mvdist.ingest(tmp_path / "corpus", frames, block_rows=70)
    model.save(tmp_path / "model")
    passes.clear()
    for name in ("posterior", "score_samples", "row_weights"):
        call, expected = (
            getattr(mvdist.load_model(tmp_path / "model"), name),
            getattr(model, name)([x, y]),
        )
        by_id = call({"a": frames["a"].iloc[::-1, ::-1], "b": frames["b"]})
        assert isinstance(by_id, pd.Series | pd.DataFrame)
        assert_allclose(by_id.loc[frames["a"].index], expected)
        for lazy in (call(corpus), call([da.from_array(x, chunks=50), y])):
            assert isinstance(lazy, da.Array)
            assert not passes
            assert_allclose(lazy.compute(), expected)
    assert np.isnan(model.row_weights([x[:1] * np.nan, None])).all()


def heavy_tailed(degrees, n_rows):
    scales = np.random.default_rng(1).chisquare(degrees, (n_rows, 1)) / degrees
    return [view / np.sqrt(scales) for view in linked_views(n_rows)]


@pytest.mark.parametrize("degrees", [4, "auto"])
def test_robust_em_climbs_to_a_maximum_of_scipys_t_likelihood(degrees):
    views = heavy_tailed(7, 4000)
    model, rows = RobustCCA(3, degrees_of_freedom=degrees).fit(views), np.hstack(views)
    mean, _, scale = parameters(model)

    def likelihoods(mean, scale):
        return stats.multivariate_t(mean, scale, model.degrees_of_freedom_).logpdf(rows)

    assert_allclose(model.score_samples(views), likelihoods(mean, scale))
    assert model.log_likelihood_ == pytest.approx(likelihoods(mean, scale).sum())
    assert (np.diff(model.log_likelihoods_) > -1e-8).all()
    for change in (0.999, 1.001):
        assert likelihoods(mean, scale * change).sum() < model.log_likelihood_
        assert likelihoods(mean + change - 1, scale).sum() < model.log_likelihood_
    assert model.degrees_of_freedom_ == pytest.approx(7 if degrees == "auto" else 4, rel=0.2)


def test_many_degrees_of_freedom_give_the_gaussian_model():
    views = linked_views()
    model, expected = RobustCCA(degrees_of_freedom=1e12).fit(views), ProbabilisticCCA().fit(views)
    assert_same_model(model, expected)
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_)


@pytest.mark.parametrize("size", [30, 1e12])
def test_outliers_are_exposed_and_move_nothing(size):
    clean = linked_views(1000, (10, 8))
    views = [view.copy() for view in clean]
    wild = np.random.default_rng(1).normal(size=(50, 18)) * size
    views[0][:50], views[1][:50] = wild[:, :10], wild[:, 10:]

    def error(model):
        found, expected = (
            fitted.loadings_["view0"] for fitted in (model, ProbabilisticCCA().fit(clean))
        )
        return np.degrees(linalg.subspace_angles(found, expected).max())

    model = RobustCCA().fit(views)
    assert error(model) < 6 < 30 < error(ProbabilisticCCA().fit(views))
    weights = model.row_weights(views)
    assert weights[:50].max() < 0.05 < 0.2 < weights[50:].min()


def test_the_notes_give_the_robust_correlations_where_an_outlier_spoils_pearsons():
    sepals, petals = np.split(load_iris().data, 2, axis=1)
    assert fit_notes(RobustCCA(1).fit([sepals, petals]).fitted_) == []
    petals[17] *= 100
    model = RobustCCA(1).fit([sepals, petals])
    assert model.correlations_[0] < 0.1
    assert "robust correlations are 0.94" in repr(model.summary())


def test_columns_that_are_nearly_always_zero_do_not_derail_the_robust_fit():
    views = digit_halves()
    training, test = [view[:1200] for view in views], [view[1200:] for view in views]
    assert RobustCCA(5).fit(training).score(test) > mvdist.CCA(5).fit(training).score(test) - 0.02


def test_a_robust_fit_that_collapses_on_repeated_rows_is_refused():
    views = linked_views(widths=(30, 25))
    views[0][:80] = views[1][:80] = 0
    with pytest.raises(InputError, match="220 of the 300 rows count as outliers"):
        RobustCCA().fit(views)


@pytest.mark.parametrize(
    ("n_rows", "widths"), [(300, (10, 8)), (100_000, (10, 8)), (400, (60, 50))]
)
@pytest.mark.parametrize("most", [7, "auto"])
def test_the_bayesian_model_finds_the_planted_rank(n_rows, widths, most):
    views = linked_views(n_rows, widths, noise=0.7)
    model = BayesianCCA(most).fit(views)
    assert model.n_components_ == 3
    assert (np.diff(model.lower_bounds_) > -1e-7).all()
    assert model.lower_bound_ < ProbabilisticCCA(3).fit(views).log_likelihood_
    assert_allclose(model.correlations_, qr_correlations(*views)[:3], atol=0.01)


def test_the_variational_steps_equal_a_row_by_row_version_and_prune():
    n, views = 300, linked_views(300, (10, 8), noise=0.7)
    whitened = WhitenedViews.of({(0, 1, 2): centred_products(views)}, [10, 8, 0])
    white = [(x - x.mean(axis=0)) @ f.axes for x, f in zip(views, whitened.frames, strict=True)]
    between = white[0].T @ white[1] / n
    start = closed_form(between, 7)
    a, t = (
        list(start.loadings),
        [np.linalg.inv(noise_covariance) for noise_covariance in start.noises],
    )
    energy = [loadings.T @ precision @ loadings for loadings, precision in zip(a, t, strict=True)]
    alpha = [(1e-3 + len(loadings) / 2) / (1e-3 + (loadings**2).sum(axis=0) / 2) for loadings in a]
    found = list(islice(variational.variational_steps(whitened, start), 300))
    for _ in range(10):
        spread = np.linalg.inv(np.eye(7) + sum(energy))
        z = (white[0] @ t[0] @ a[0] + white[1] @ t[1] @ a[1]) @ spread
        zz = z.T @ z + n * spread
        for v, x in enumerate(white):
            d, (g, q) = x.shape[1], np.linalg.eigh(t[v])
            rows = np.array(
                [np.linalg.inv(eigenvalue * zz + np.diag(alpha[v])) for eigenvalue in g]
            )
            a[v] = q @ np.einsum("r,rij,rj->ri", g, rows, q.T @ x.T @ z)
            alpha[v] = (1e-3 + d / 2) / (1e-3 + ((a[v] ** 2).sum(0) + np.diag(rows.sum(0))) / 2)
            error = x - z @ a[v].T
            residual = error.T @ error + n * a[v] @ spread @ a[v].T
            residual += q * np.einsum("rij,ji->r", rows, zz) @ q.T
            t[v] = (d + 1 + n) * np.linalg.inv(1e-3 * np.eye(d) + residual)
            energy[v] = a[v].T @ t[v] @ a[v] + np.einsum("r,rij->ij", np.diag(q.T @ t[v] @ q), rows)
    assert_allclose(np.vstack(found[9][0].loadings), np.vstack(a), atol=1e-9)
    assert (np.diff([bound for _, bound in found]) > -1e-8).all()
    left, right = found[-1][0].loadings
    assert np.count_nonzero(linalg.svdvals(left @ right.T) > 1e-3) == 3


@pytest.mark.parametrize("shape", [(2, 300, 10), (2, 100, 35), (2, 50_000, 5)])
def test_the_bayesian_model_finds_nothing_in_noise(shape, tmp_path):
    views = list(np.random.default_rng(0).normal(size=shape))
    with pytest.warns(MvdistWarning, match="no shared component"):
        BayesianCCA().fit(views).save(tmp_path)
    model = mvdist.load_model(tmp_path)
    assert model.transform(views)[0].shape == (shape[1], 0)
    assert (model.n_components_, model.score(views)) == (0, 0)


@pytest.mark.parametrize(("n_rows", "ranks"), [(30, (10, 6)), (200, (3, 20))])
def test_one_draw_of_noise_in_a_hundred_counts_as_beyond_chance(n_rows, ranks):
    rng = np.random.default_rng(0)
    draws = (qr_correlations(*(rng.normal(size=(n_rows, d)) for d in ranks)) for _ in range(1500))
    assert (
        5 <= sum(n_beyond_chance(correlations[:1], ranks, n_rows) for correlations in draws) <= 25
    )


@pytest.mark.parametrize("method", [ProbabilisticCCA, RobustCCA, BayesianCCA])
def test_stopping_early_warns(method):
    views = linked_views(widths=(6, 5, 4) if method is ProbabilisticCCA else (6, 5))
    with pytest.warns(MvdistWarning, match="did not converge in 2 iterations"):
        method(max_iter=2).fit(views)


def test_outliers_that_capture_the_model_are_reported():
    views = np.random.default_rng(0).normal(size=(2, 400, 10))
    views[:, :140] -= 999
    with pytest.warns(mvdist.MvdistWarning, match="140 sampled rows lie far from the rest"):
        mvdist.RobustCCA().fit(list(views))


def test_a_model_without_components_has_no_scores_to_write(tmp_path):
    views = list(np.random.default_rng(0).normal(size=(2, 200, 3)))
    with pytest.warns(mvdist.MvdistWarning, match="no shared component"):
        model = mvdist.BayesianCCA().fit(views)
    with pytest.raises(mvdist.InputError, match="no scores to write"):
        model.write_scores(views, tmp_path / "scores.zarr")
