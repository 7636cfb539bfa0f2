"""`MixtureCCA` against SciPy's t density, scikit-learn's mixture and planted clusters."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import mvdist
from mvdist import BayesianCCA, InputError, MixtureCCA, MvdistWarning
from mvdist.cli.answer_commands import predict
from mvdist.inference.finding import find
from tests.support.assertions import assert_same_model
from tests.support.dense import qr_correlations
from tests.support.latent_designs import MIXTURES, awkward_views, planted_mixture
from tests.support.views import framed, in_batches, linked_views

VIEWS, CLUSTERS, _ = planted_mixture(np.random.default_rng(0), MIXTURES["opposite signs"], 400, 3)


@pytest.fixture(scope="module")
def model():
    return MixtureCCA(2).fit(VIEWS)


@pytest.mark.parametrize(
    "design",
    ["opposite signs", pytest.param("three clusters", marks=pytest.mark.slow)],
)
def test_clusters_that_differ_only_in_correlation_are_found_among_outliers(design):
    views, clusters, best = planted_mixture(np.random.default_rng(0), MIXTURES[design])
    found, planted = MixtureCCA().fit(views), np.count_nonzero(MIXTURES[design], axis=1)
    counts = np.bincount(found.component_clusters_, minlength=found.n_clusters_)
    assert sorted(counts) == sorted(planted)
    assert_allclose(found.objective_, 0.9, atol=0.06)
    labels, is_inlier = found.predict(views), clusters >= 0
    assert (labels[~is_inlier] == -1).all()
    scores = [adjusted_rand_score(clusters[is_inlier], g[is_inlier]) for g in (labels, best)]
    assert scores[0] > 0.8 * scores[1]


@pytest.mark.parametrize("kind", ["t with 2 degrees", "one wild row", "every row thrice"])
def test_one_cluster_stays_one(kind):
    found = MixtureCCA().fit(awkward_views(np.random.default_rng(0), kind, [0.8], 200, 3))
    assert (found.n_clusters_, found.n_components_) == (1, 1)
    assert found.objective_[0] == pytest.approx(0.8, abs=0.07)


def test_rounded_and_binary_columns_make_no_clusters():
    x, y = awkward_views(np.random.default_rng(0), "gaussian", [0.8], 400, 3)
    found = MixtureCCA().fit([np.c_[x[:, :2], x[:, 2] > 0], y.round()])
    assert (found.n_clusters_, found.n_components_) == (1, 1)


def test_extreme_outliers_that_are_alike_or_scattered_move_nothing():
    views = np.array(awkward_views(np.random.default_rng(0), "gaussian", [0.8], 300, 3))
    views[:, :20] += 1e9
    views[:, 20:26] *= 1e12
    found = MixtureCCA().fit(list(views))
    assert np.mean(found.predict(list(views))[26:] == 0) > 0.98
    assert 0 not in found.predict(list(views))[:26]
    assert found.objective_[found.component_clusters_ == 0] == pytest.approx([0.8], abs=0.07)


@pytest.mark.parametrize("given", [(0, 1), (1,)])
def test_rows_are_evaluated_as_by_scipys_t_densities(model, given):
    clusters, mixture = model.row_clusters_, model.row_clusters_.mixture
    maps = [clusters.whitening[f"view{view}"] for view in given]
    rows = np.hstack([of_view(VIEWS[view]) for view, of_view in zip(given, maps, strict=True)])
    part, degrees = slice(3 * given[0], None), model.degrees_of_freedom_
    laws = [
        stats.multivariate_t(mean[part], scale[part, part], degrees)
        for mean, scale in zip(mixture.means, mixture.scales, strict=True)
    ]
    laws.append(stats.multivariate_t(shape=9 * np.eye(rows.shape[1]), df=1))
    joint = np.column_stack([law.pdf(rows) for law in laws]) * mixture.shares
    jacobian = np.prod([abs(np.linalg.det(of_view.weights)) for of_view in maps])
    views = {f"view{view}": VIEWS[view] for view in given}
    assert_allclose(model.score_samples(views), np.log(joint.sum(axis=1) * jacobian))
    assert_allclose(model.predict_proba(views), joint[:, :2] / joint.sum(axis=1, keepdims=True))
    assert model.score_samples(VIEWS).sum() == pytest.approx(model.log_likelihood_)


def test_gaussian_clusters_of_full_rank_are_scikit_learns_mixture_beyond_the_sample():
    correlations = [[0.9, 0.5], [-0.8, -0.4]]
    views, *_ = planted_mixture(np.random.default_rng(0), correlations, 8000, 2, 0)
    found, rows = MixtureCCA(2, degrees_of_freedom=1e9, tol=1e-7).fit(views), np.hstack(views)
    dense = GaussianMixture(2, tol=1e-8, max_iter=1000, random_state=0).fit(rows)
    assert found.log_likelihood_ / 8000 == pytest.approx(dense.score(rows), abs=1e-3)
    order = np.argsort(-dense.weights_)
    assert np.abs(found.predict_proba(views) - dense.predict_proba(rows)[:, order]).mean() < 0.005
    for cluster, covariance in enumerate(dense.covariances_[order]):
        root = np.linalg.cholesky(covariance).T
        expected = qr_correlations(*np.hsplit(np.vstack([root, -root]), 2))
        assert_allclose(found.objective_[found.component_clusters_ == cluster], expected, atol=0.01)


def test_one_gaussian_cluster_is_the_bayesian_model():
    views = linked_views(2000)
    found, expected = MixtureCCA(1, degrees_of_freedom=1e9).fit(views), BayesianCCA().fit(views)
    assert_allclose(found.objective_, expected.objective_, atol=2e-3)
    assert_allclose(found.transform(views), expected.transform(views), atol=0.03)


def test_a_components_scores_are_centred_and_correlate_within_its_cluster(model):
    first, second = model.transform(VIEWS)
    for component, cluster in enumerate(model.component_clusters_):
        scores = np.array([first[:, component], second[:, component]])
        weights = model.predict_proba(VIEWS)[:, cluster]
        covariance = np.cov(scores, aweights=weights)
        correlation = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
        assert correlation == pytest.approx(model.objective_[component], abs=0.03)
        assert correlation == pytest.approx(model.correlations_[component], abs=0.02)
        assert_allclose(np.average(scores, 1, weights), 0, atol=0.02)


@pytest.mark.filterwarnings("ignore:These rows were in the training set")
def test_every_figure_is_within_the_clusters_and_a_search_warns(model, tmp_path):
    assert model.pooled_correlations_.max() < 0.5
    assert_allclose(model.correlations(VIEWS), model.correlations_)
    assert_allclose(model.summary()["correlation"], 0.9, atol=0.08)
    assert "within its component's cluster" in repr(model.summary())
    assert "within clusters" in find(model, VIEWS).headline
    model.save(tmp_path)
    with pytest.warns(MvdistWarning, match="does not know a pair's cluster"):
        table = mvdist.evaluate(mvdist.load_model(tmp_path), VIEWS).correlations
    assert_allclose(table["correlation"], model.correlations_)


def test_blocks_units_and_column_order_change_no_cluster(model, tmp_path):
    assert_same_model(MixtureCCA(2).fit(mvdist.as_corpus(VIEWS, block_rows=37)), model)
    frames = {"a": framed(VIEWS[0] * [1e6, 1, 1e-6] + [1e8, 0, 0]), "b": framed(VIEWS[1])}
    MixtureCCA(2).fit(frames).save(tmp_path)
    loaded = mvdist.load_model(tmp_path)
    labels = loaded.predict({name: frame.iloc[::-1, ::-1] for name, frame in frames.items()})
    assert isinstance(labels, pd.Series)
    turned = {name: frame.iloc[:, ::-1] for name, frame in frames.items()}
    assert_allclose(loaded.correlations(turned), loaded.correlations_)
    assert adjusted_rand_score(labels.loc[frames["a"].index], model.predict(VIEWS)) > 0.97
    lazy = model.predict([da.from_array(VIEWS[0], chunks=50), VIEWS[1]])
    assert_array_equal(lazy.compute(), model.predict(VIEWS))
    assert model.predict([VIEWS[0][:1] * np.nan, None]).tolist() == [-1]


def test_clusters_do_not_follow_the_confounds():
    views, clusters, _ = planted_mixture(np.random.default_rng(0), [[0.95], [-0.95]], 600, 2, 0)
    views = in_batches(views, 3)
    found = MixtureCCA(2, confounds="covariates").fit(views)
    assert adjusted_rand_score(clusters, found.predict(views)) > 0.5
    assert_allclose(found.correlations(views), found.correlations_)


def test_the_command_writes_the_clusters(model, tmp_path):
    model.save(tmp_path / "model")
    corpus = mvdist.ingest(tmp_path / "corpus", VIEWS)
    arguments = [str(tmp_path / "model"), corpus.path, "--out", str(tmp_path / "clusters.csv")]
    CliRunner().invoke(predict, arguments, catch_exceptions=False)
    assert_array_equal(pd.read_csv(tmp_path / "clusters.csv")["cluster"], model.predict(VIEWS))


def test_views_that_share_nothing_and_too_many_clusters_are_reported():
    views = list(np.random.default_rng(0).normal(size=(2, 30, 2)))
    with pytest.warns(MvdistWarning, match="no shared component"):
        found = MixtureCCA().fit(views)
    assert (found.n_clusters_, found.transform(views)[0].shape, found.score(views)) == (
        1,
        (30, 0),
        0,
    )
    assert found.summary().empty
    with pytest.raises(InputError, match="n_clusters is 25, but the rows split into only"):
        MixtureCCA(25).fit(views)
