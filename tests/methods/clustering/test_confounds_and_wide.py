"""The clustering methods with confounds, wide views and rows that lack a view."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn.metrics import adjusted_rand_score

import mvdist
from mvdist import CCAClustering, ClusterCCA, InputError
from mvdist.design.study import StudyDesign
from tests.support.views import in_batches, least_squares_residuals


def in_classes(n_rows, widths, apart=1.0):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    views = [apart * rng.normal(size=(3, d))[labels] + rng.normal(size=(n_rows, d)) for d in widths]
    return views, labels


@pytest.mark.parametrize("widths", [(6, 5), (1100, 5)])
def test_cluster_cca_with_confounds_is_that_of_least_squares_residuals(widths):
    views, labels = in_classes(90, widths)
    views = in_batches(views)
    views["x"][:10], views["y"][10:25] = np.nan, np.nan
    residuals = least_squares_residuals(views)
    expected = ClusterCCA(shrinkage=0.3, scale=True).fit(residuals, labels)
    model = ClusterCCA(shrinkage=0.3, scale=True, confounds="covariates").fit(views, labels)
    assert_allclose(model.transform(views)["x"], expected.transform(residuals)["x"], atol=1e-8)
    assert_allclose(model.correlations(views, labels), expected.correlations_)
    with pytest.raises(InputError, match="one Series of labels"):
        model.fit(views, dict.fromkeys(views, labels))


@pytest.mark.slow
@pytest.mark.parametrize("widths", [(40, 30), (1100, 1100)])
def test_views_that_share_only_their_batches_have_no_held_out_class_correlation(widths):
    views, _ = in_classes(120, widths, apart=0)
    # Most rows of a batch have one class.
    labels = np.where(np.arange(120) < 90, np.arange(120) % 3, np.arange(120) // 15 % 3)
    views = in_batches(views, 15)
    unadjusted = mvdist.as_corpus([views["x"], views["y"]], labels)
    # By default the fit would find some of these tight batches, and hold them out whole.
    unadjusted.design = StudyDesign()
    assert ClusterCCA().fit(unadjusted).cv_correlations_[0] > 0.3
    model = ClusterCCA(confounds="covariates").fit(views, labels)
    assert np.abs(model.cv_correlations_).max() < 0.15


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_wide_cluster_cca_scores_and_predicts_as_in_a_basis_of_the_rows(container):
    (x, y), labels = in_classes(70, (1200, 8), apart=0.3)
    x, labels = x[:60] + 5, [labels[:60], labels]
    basis = linalg.orth(x.T)
    expected = ClusterCCA(shrinkage=0.5, scale=False).fit([x @ basis, y], labels)
    model = ClusterCCA(shrinkage=0.5, scale=False).fit([container(x), y], labels)
    scores = model.transform([x, None])[0], expected.transform([x @ basis, None])[0]
    assert_allclose(scores[0] * np.sign(scores[0][0] * scores[1][0]), scores[1], atol=1e-8)
    assert_allclose(model.predict([None, y]), expected.predict([None, y]) @ basis.T, atol=1e-8)


def test_cluster_cca_predicts_the_regression_over_the_pairs():
    (x, y), labels = in_classes(60, (6, 5))
    rows, partners = np.nonzero(labels[:, None] == labels)
    design = np.column_stack([np.ones(60), x])
    expected = design @ np.linalg.lstsq(design[rows], y[partners])[0]
    model = ClusterCCA(2, shrinkage=0).fit([x, y], labels)
    assert_allclose(model.predict([x, None]), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("widths", "apart", "kernel"),
    [((8, 6), 2, None), ((1200, 1100), 0.3, None), ((8, 6), 2, "rbf")],
)
def test_clusters_follow_the_classes_and_not_the_confounds(widths, apart, kernel):
    views, labels = in_classes(150, widths, apart)
    views = in_batches(views, shift=8)
    model = CCAClustering(kernel=kernel, n_landmarks=40, shrinkage=0.2, scale=True)
    assert adjusted_rand_score(labels, model.fit_predict([views["x"], views["y"]])) < 0.2
    model.set_params(confounds="covariates")
    assert adjusted_rand_score(labels, model.fit_predict(views)) > 0.9
    views["covariates"][0] = np.nan
    assert model.predict(views)[0] == -1


def test_clusters_are_found_although_every_row_lacks_a_view():
    views, labels = in_classes(300, (8, 6, 7), apart=2)
    views = in_batches(views)
    for index, name in enumerate("xyz"):
        views[name][index::3] = np.nan
    model = CCAClustering(confounds="covariates", partial_rows=True)
    assert adjusted_rand_score(labels, model.fit_predict(views)) > 0.95
