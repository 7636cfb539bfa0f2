"""Tests, intervals and findings for estimators that declare no problem, and so are refitted."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mvdist
from mvdist import CCA, GCCA, ClusterCCA, InputError, MvdistWarning, RidgeCCA
from mvdist.errors import quietly
from mvdist.features.maps import Chain, Projection
from mvdist.inference.finding import find
from mvdist.inference.permutation import stepwise_pvalues
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.methods import SHARED_SPACES
from mvdist.model.embedding import Embedding
from mvdist.model.shared_space import SharedSpace
from mvdist.reductions.moments import JointMoments
from tests.support.dense import centred
from tests.support.shared_spaces import QUICK, new


def fit_pls(passes, count, sign=1):
    moments = passes.run(JointMoments(passes.widths), "Covariances")
    (a, p), (b, q) = passes.widths.items()
    matrix = moments.covariance([p, q]).matrix
    left, values, right = np.linalg.svd(matrix[:p, p:])
    u, v = left[:, :count], sign * right[:count].T
    variances = np.diag(u.T @ matrix[:p, :p] @ u) * np.diag(v.T @ matrix[p:, p:] @ v)
    means = np.split(moments.mean, [p])
    return Embedding(
        maps={a: Chain((Projection(means[0], u),)), b: Chain((Projection(means[1], v),))},
        correlations=sign * values[:count] / np.sqrt(variances),
        objective=values[:count],
        n_rows=moments.n_rows,
        n_rows_left_out=passes.n_rows - moments.n_rows,
    )


class PLS(SharedSpace):
    """Another package's method. It has no hook, and no parameter for confounds."""

    def __init__(self, n_components=1, sign=1):
        self.n_components, self.sign = n_components, sign

    def _settings(self, passes):
        return None

    def _fit(self, passes, settings):
        return fit_pls(passes, self.n_components, self.sign)


class PLSFromCCA(CCA):
    def _fit(self, passes, settings):
        return fit_pls(passes, self.n_components)


def noise(n_rows, *widths, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(n_rows, width)) for width in widths]


def test_a_subclass_that_changes_the_fit_is_resampled_as_itself():
    x, y, strong, weak = noise(300, 2, 2, 1, 1)
    # CCA takes the small columns, which correlate at 0.96. PLS takes the large ones, at 0.5.
    views = [np.hstack([0.2 * v[:, :1] + strong, 10 * (v[:, 1:] + weak)]) for v in (x, y)]
    assert CCA(1).fit(views).correlations_[0] > 0.9
    result = mvdist.bootstrap(PLSFromCCA(1), views, 40)
    large = stats.pearsonr(views[0][:, 1], views[1][:, 1])
    expected = [large.statistic, *large.confidence_interval(), large.statistic]
    assert_allclose(result.correlations, [expected], atol=0.06)
    assert result.loadings["view0"].loc[(1, 1), ["lower", "upper"]].abs().min() > 0.99
    assert mvdist.permutation_test(PLSFromCCA(1), views, 19).n_refits == 4


@pytest.mark.slow
@pytest.mark.parametrize("method", ["SemiPairedCCA", "CCAClustering"])
def test_a_refit_scores_each_view_by_itself_and_has_not_seen_the_rows(method):
    """These two facts make the test on held-out rows exact, whatever the fit does."""
    scores = []
    for seed in (1, 2):
        x, y = noise(40, 3, 3)
        rows = ResampledRows.read(new(method), [x, y], ordered=False)
        y[rows.block.ids[25:]] = noise(15, 3, seed=seed)[0]
        rows = ResampledRows.read(new(method), [x, y], ordered=False)
        with quietly():
            model = rows.fit(rows.subset(np.arange(25)))
        scores.append(model.fitted_.scorer(rows.corpus).scored(rows.block).values)
    assert_array_equal(scores[0]["view0"], scores[1]["view0"])
    assert not np.allclose(scores[0]["view1"][25:], scores[1]["view1"][25:])


def test_only_the_class_that_declares_a_problem_has_the_tag():
    class Renamed(RidgeCCA):
        tags = RidgeCCA.tags

    class Vouching(Renamed):
        resampling_problem = RidgeCCA.resampling_problem

    assert (Renamed.tags.declares_problem, Vouching.tags.declares_problem) == (False, True)
    declaring = {name for name in SHARED_SPACES if getattr(mvdist, name).tags.declares_problem}
    assert declaring == {"CCA", "RidgeCCA", "GCCA", "RGCCA", "KernelCCA", "SparseCCA"}


def test_refitted_draws_give_the_intervals_of_the_declared_problem():
    class Undeclared(CCA):
        pass

    x, y, z, factors = noise(90, 4, 4, 2, 2)
    views = [v + z[:, :1] + factors @ [[2, 2, 0, 0], [0, 0, 1, 1]] for v in (x, y)]
    options = {"confounds": z, "groups": np.arange(90) // 2}
    declared, refitted = (mvdist.bootstrap(m(), views, 40, **options) for m in (CCA, Undeclared))
    assert_allclose(refitted.correlations, declared.correlations, atol=1e-6)
    for view, table in declared.loadings.items():
        assert_allclose(refitted.loadings[view], table, atol=1e-5)


@pytest.mark.slow
def test_an_estimator_without_the_parameter_has_its_confounds_removed():
    x, y, z, factor = noise(120, 3, 3, 2, 1)
    views = [v + 3 * z[:, :1] + factor for v in (x, y)]
    residuals = [centred(v) - centred(z) @ np.linalg.lstsq(centred(z), v)[0] for v in views]
    expected = PLS().fit(residuals)
    result = mvdist.bootstrap(PLS(), views, 40, confounds=z)
    assert_allclose(result.correlations["estimate"], expected.correlations_)
    assert_allclose(result.loadings["view0"]["estimate"], expected.loadings(residuals)["view0"][0])
    assert result.correlations["upper"][1] < PLS().fit(views).correlations_[0]
    assert mvdist.permutation_test(PLS(), views, 99, z).pvalues == [0.01]


@pytest.mark.slow
@pytest.mark.parametrize("case", ["noise", "second", "confounds", "families"])
def test_pvalues_of_what_is_not_there_are_not_too_small(case):
    pvalues = []
    for seed in range(50):
        x, y, z, factor = noise(72, 8, 8, 16, 1, seed=seed)
        confounds, groups, count = None, None, 1 + (case == "second")
        if case == "second":
            x, y = x + factor, y + factor
        elif case == "confounds":
            x, y, confounds = x + z[:, :8], y + z[:, :8], z[:, :8]
        elif case == "families":
            groups = np.arange(72) // 3
            x, y = z[groups, :8] + 0.5 * x, z[groups, 8:] + 0.5 * y
        rows = ResampledRows.read(PLS(count), [x, y], confounds, groups, seed)
        pvalues.append(stepwise_pvalues(rows, count, 99, seed)[0])
    *real, unreal = np.transpose(pvalues)
    assert np.all(np.less_equal(real, 0.05))
    assert np.mean(unreal <= 0.05) <= 0.12
    assert stats.kstest(unreal, "uniform", alternative="greater").pvalue > 0.01


def test_two_factors_are_counted_whatever_the_sign_between_the_views():
    x, y, factors = noise(200, 6, 6, 2)
    views = [v + factors @ (np.eye(2, 6) * [[3], [2]]) for v in (x, y)]
    first, second = (mvdist.permutation_test(PLS(3, sign), views, 99) for sign in (1, -1))
    assert (first.n_significant(), second.n_significant()) == (2, 2)
    assert "permutations of held-out rows" in repr(first)
    assert find(PLS(3).fit(views), views).n_holding == 2


@pytest.mark.slow
def test_rows_that_lack_a_view_are_used_if_the_estimator_uses_them():
    *views, factor = noise(180, 3, 3, 3, 1)
    views = [view + factor for view in views]
    for number, view in enumerate(views):
        view[number::3] = np.nan
    # No row has all three views.
    estimator = GCCA(1, partial_rows=True, shrinkage=0.1, scale=True)
    test = mvdist.permutation_test(estimator, views, 99)
    assert (test.n_rows, test.pvalues) == (180, [0.01])
    assert_allclose(test.correlations, estimator.fit(views).correlations_)
    interval = mvdist.bootstrap(estimator, views, 40).correlations.loc[1]
    assert 0.4 < interval["lower"] < 0.75 < interval["upper"] < 0.9
    with pytest.warns(MvdistWarning, match="left out 120 of 180"):
        assert mvdist.permutation_test(PLS(), views[:2], 19).n_rows == 60


@pytest.mark.slow
def test_views_that_share_only_classes_are_tested_by_them():
    x, y = noise(90, 4, 3)
    labels = np.arange(90) % 3
    estimator, per_view = ClusterCCA(shrinkage=0.1, scale=True), [labels, labels[:75]]
    views = [x + 3 * np.eye(3, 4)[labels], (y + 3 * np.eye(3)[labels])[:75]]
    assert_array_equal(mvdist.permutation_test(estimator, views, 99, y=per_view).pvalues, 0.01)
    assert mvdist.permutation_test(estimator, [views[0], y[:75]], 99, y=per_view).pvalues[0] > 0.05
    table = mvdist.bootstrap(estimator, views, 40, y=per_view).correlations
    assert ((table["lower"] > 0.5) & (table["lower"] < 0.75) & (table["upper"] > 0.7)).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", SHARED_SPACES)
def test_every_method_finds_a_factor_beside_confounds_groups_and_absent_views(method):
    x, y, z, factor = noise(120, 4, 4, 1, 1)
    views = {"x": x + 3 * z + 2 * np.sign(factor), "y": y + 3 * z + 2 * np.sign(factor)}
    views["x"][:10] = views["y"][10:20] = np.nan
    estimator = mvdist.make_estimator(method, QUICK.get(method))
    options = {"confounds": z, "groups": np.arange(120) // 2}
    if estimator.tags.needs_labels:
        options["y"] = factor[:, 0] > 0
    with warnings.catch_warnings(action="ignore", category=MvdistWarning):
        assert mvdist.permutation_test(estimator, views, 19, **options).pvalues[0] == 0.05
        intervals = mvdist.bootstrap(estimator, views, 4, 0.6, **options)
    assert intervals.correlations.loc[1, "lower"] > 0.6
    assert intervals.loadings["x"].loc[1, ["lower", "upper"]].abs().min(axis=None) > 0.6


def test_what_cannot_be_refitted_is_refused():
    class Undeclared(CCA):
        pass

    with pytest.raises(InputError, match=r"takes 20 independent rows or groups .* there are 10"):
        mvdist.permutation_test(PLS(), noise(40, 3, 3), groups=np.arange(40) // 4)
    x, y = noise(60, 3, 3)
    x[12:] = np.nan
    with pytest.raises(InputError, match="pair two views, but there are 12"):
        mvdist.bootstrap(mvdist.ProbabilisticCCA(), [x, y])
    with pytest.raises(InputError, match=r"some of the rows, which fails: .* correlate perfectly"):
        mvdist.permutation_test(Undeclared(), noise(40, 18, 18))
    with pytest.raises(InputError, match="cannot be fitted to a draw"):
        mvdist.bootstrap(Undeclared(), noise(40, 18, 18))
