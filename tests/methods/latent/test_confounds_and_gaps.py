"""The latent models with confounds and with rows that lack a view, and their predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats

import mvdist
from mvdist import BayesianCCA, InputError, MvdistWarning, ProbabilisticCCA, RobustCCA
from tests.support.dense import qr_correlations
from tests.support.views import in_batches, least_squares_residuals, linked_views

METHODS = [ProbabilisticCCA, RobustCCA, BayesianCCA]


def using_every_row(method, **params):
    return method(**params) if method is ProbabilisticCCA else method(partial_rows=True, **params)


def misfit(views, slope_errors):
    return (views["covariates"] @ slope_errors).std(axis=0).max()


def with_gaps(views):
    lacks = np.random.default_rng(0).integers(4, size=len(views["x"]))
    gaps = {v: np.where((lacks == i)[:, None], np.nan, views[v]) for i, v in enumerate("xy")}
    return views | gaps


@pytest.mark.parametrize(
    ("model", "widths"),
    [
        (ProbabilisticCCA(), (6, 5)),
        (ProbabilisticCCA(tol=1e-3), (6, 5, 4)),
        (RobustCCA(degrees_of_freedom=1e12), (6, 5)),
        (BayesianCCA(2), (6, 5)),
    ],
)
def test_confounds_give_the_model_of_least_squares_residuals(model, widths, tmp_path):
    views = in_batches(linked_views(widths=widths))
    residuals = least_squares_residuals(views)
    expected = type(model)(**model.get_params()).fit(residuals)
    model.set_params(confounds="covariates").fit(views).save(tmp_path)
    model = mvdist.load_model(tmp_path)
    assert_allclose(model.correlations_, expected.correlations_)
    assert_allclose(model.posterior(views), expected.posterior(residuals), atol=1e-7)
    assert_allclose(model.score_samples(views), expected.score_samples(residuals))
    assert_allclose(model.transform(views)["y"], expected.transform(residuals)["y"], atol=1e-7)
    given = {"x": views["x"], "covariates": views["covariates"]}
    predicted = model.predict(given, "y") - views["y"].mean(axis=0)
    assert_allclose(predicted, expected.predict({"x": residuals["x"]}, "y"), atol=1e-7)
    with pytest.raises(InputError, match="needs the view 'covariates'"):
        model.score_samples({"x": views["x"]})


@pytest.mark.parametrize("degrees", [None, 4])
def test_em_with_confounds_and_gaps_reaches_the_maximum_of_a_generic_optimiser(degrees):
    views = with_gaps(in_batches(linked_views(150, (2, 1), noise=2), n_batches=1, shift=1))
    rows = np.hstack([views["x"], views["y"]])
    design = np.column_stack([np.ones(150), views["covariates"][:, -1] / 10 - 5])
    known = ~np.isnan(rows)

    def loss(flat):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = flat[6:]
        residuals, scale, total = rows - design @ flat[:6].reshape(2, 3), root @ root.T, 0
        for columns in np.unique(known, axis=0):
            some = residuals[(known == columns).all(axis=1)][:, columns]
            law = stats.multivariate_t(None, scale[np.ix_(columns, columns)], degrees or np.inf)
            total += law.logpdf(some).sum()
        return -total / 150

    model = RobustCCA(1, partial_rows=True) if degrees else ProbabilisticCCA(1, tol=1e-10)
    model.set_params(confounds="covariates").fit(views)
    if degrees:
        # The robust model's slopes are set before it maximises.
        slopes = np.hstack(list(model.confound_slopes_.values()))
        rows, design[:, 1] = rows - views["covariates"] @ slopes, 0
    start = np.append(np.zeros(6), 2 * np.eye(3)[np.tril_indices(3)])
    assert model.log_likelihood_ / 150 == pytest.approx(
        -optimize.minimize(loss, start).fun, abs=1e-6
    )
    assert model.score_samples(views).sum() == pytest.approx(model.log_likelihood_)
    assert (np.diff(model.log_likelihoods_) > -1e-7).all()


@pytest.mark.parametrize("method", METHODS)
def test_rows_that_lack_a_view_because_of_the_other_bias_nothing(method):
    x, y = linked_views(6000)
    views = in_batches([x, y])
    slopes = np.linalg.lstsq(views["covariates"], views["y"])[0]
    has_y = stats.zscore(x[:, x.var(axis=0).argmax()]) > stats.zscore(views["covariates"][:, -1])
    views["y"][~has_y] = np.nan
    model = using_every_row(method, n_components=3, confounds="covariates").fit(views)
    assert model.n_rows_ == 6000
    assert_allclose(model.objective_, qr_correlations(x, y)[:3], atol=0.04)
    naive = np.linalg.lstsq(views["covariates"][has_y], views["y"][has_y])[0]
    errors = [misfit(views, found - slopes) for found in (model.confound_slopes_["y"], naive)]
    assert errors[0] < errors[1] / 3


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_may_lack_a_view_and_a_row_its_confounds(method):
    views = in_batches(linked_views(600))
    views["y"][::5], views["covariates"][1:4] = np.nan, np.nan
    with pytest.warns(MvdistWarning, match="left out 3 of 600"):
        model = using_every_row(method, n_components=2, confounds="covariates").fit(views)
    assert_allclose(model.objective_, qr_correlations(*linked_views(600))[:2], atol=0.03)
    assert np.flatnonzero(np.isnan(model.score_samples(views))).tolist() == [1, 2, 3]


@pytest.mark.parametrize("method", [ProbabilisticCCA, BayesianCCA])
def test_batches_of_rows_with_confounds_and_gaps_add_up_to_one_fit(method):
    views = with_gaps(in_batches(linked_views()))
    expected, model = (using_every_row(method, confounds="covariates") for _ in range(2))
    for rows in (slice(170), slice(170, None)):
        model.partial_fit({name: view[rows] for name, view in views.items()})
    assert_allclose(model.posterior(views), expected.fit(views).posterior(views), atol=1e-7)


def test_the_lower_bound_rises_with_gaps_and_stays_below_the_likelihood():
    views = with_gaps(in_batches(linked_views(600, (10, 8), noise=0.7)))
    model = BayesianCCA(confounds="covariates", partial_rows=True).fit(views)
    assert model.n_components_ == 3
    assert (np.diff(model.lower_bounds_) > -1e-7).all()
    assert (
        model.lower_bound_ < ProbabilisticCCA(3, confounds="covariates").fit(views).log_likelihood_
    )


@pytest.mark.filterwarnings("ignore:the rows support no shared")
@pytest.mark.parametrize("n_batches", [15, 40])
def test_views_that_share_only_their_batches_have_no_component(n_batches):
    noise = np.random.default_rng(0).normal(size=(40, 2, 120, 15))
    draws = [in_batches(views, n_batches) for views in noise]
    assert ProbabilisticCCA(4).fit([draws[0]["x"], draws[0]["y"]]).objective_.min() > 0.7
    assert sum(BayesianCCA(confounds="covariates").fit(d).n_components_ for d in draws) <= 1


@pytest.mark.parametrize("n_batches", [30, 60])
def test_the_robust_model_does_not_close_in_on_one_row_of_a_small_batch(n_batches):
    views = in_batches(linked_views(120, (10, 8)), n_batches, shift=1)
    views["x"][:, 0] = views["covariates"][:, -1] / 3
    residuals = least_squares_residuals(views)
    expected = RobustCCA().fit([residuals["x"][:, 1:], residuals["y"]])
    model = RobustCCA(confounds="covariates").fit(views)
    assert_allclose(model.objective_, expected.objective_, atol=1e-3)


def test_outliers_move_neither_the_robust_slopes_nor_the_correlations():
    clean = in_batches(linked_views(600), shift=300)
    views = {name: view.copy() for name, view in clean.items()}
    for name in "xy":
        views[name][:20] += 1e5 * np.random.default_rng(1).normal(size=views[name][:20].shape)
    model, expected = (RobustCCA(confounds="covariates").fit(rows) for rows in (views, clean))
    assert_allclose(model.objective_, expected.objective_, atol=0.02)
    assert misfit(views, model.confound_slopes_["x"] - expected.confound_slopes_["x"]) < 0.2
    weights = model.row_weights(views)
    assert weights[:20].max() < 0.01 < 0.2 < weights[20:].min()


@pytest.mark.parametrize("method", METHODS)
def test_confounds_that_leave_too_few_rows_are_refused(method):
    with pytest.raises(InputError, match=r"only 30 rows in common less 20 confounds.*RidgeCCA"):
        method(confounds="covariates").fit(in_batches(linked_views(30), n_batches=20))


@pytest.mark.parametrize("method", METHODS)
def test_wide_views_are_referred_to_methods_that_take_them(method, passes):
    with pytest.raises(InputError, match=r"SparseCCA.* take wide views"):
        method().fit([np.zeros((20, 20_000)), np.zeros((20, 5000))])
    assert not passes


@pytest.mark.parametrize(
    ("method", "widths"),
    [(ProbabilisticCCA, (6, 5, 4)), (RobustCCA, (6, 5)), (BayesianCCA, (6, 5))],
)
def test_a_predicted_view_is_the_conditional_mean(method, widths):
    views = linked_views(widths=widths)
    model = method(2, tol=1e-4).fit(views)
    loadings, edge = np.vstack(list(model.loadings_.values())), sum(widths[:-1])
    covariance = loadings @ loadings.T + linalg.block_diag(*model.noise_covariances_.values())
    mean = np.concatenate(list(model.means_.values()))
    slopes = np.linalg.solve(covariance[:edge, :edge], covariance[:edge, edge:])
    expected = mean[edge:] + (np.hstack(views[:-1]) - mean[:edge]) @ slopes
    assert_allclose(model.predict([*views[:-1], None]), expected, atol=1e-9)
