"""The development guide's example method has every capability, with no edit elsewhere."""

import importlib
import re
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mvdist
from mvdist import extend
from tests.support.paths import ROOT

GUIDE = (ROOT / "docs/development.md").read_text("utf-8")
(SOURCE,) = re.findall(r"^```python\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "sign_pls.py").write_text(SOURCE, "utf-8")
    sys.path.insert(0, str(folder))
    yield importlib.import_module("sign_pls")
    sys.path.remove(str(folder))


def views_with_outliers(n_rows, seed=0, signal=1.0):
    """One shared factor, and in each view 3% of rows that are far out in their own direction."""
    rng = np.random.default_rng(seed)
    factor, views = rng.normal(size=(n_rows, 1)), {}
    for view, width in (("x", 6), ("y", 5)):
        views[view] = signal * factor + rng.normal(size=(n_rows, width))
        views[view][rng.random(n_rows) < 0.03] *= 8
    return views


def test_it_is_short():
    assert len(SOURCE.splitlines()) < 100


def test_it_fits_tunes_saves_and_predicts(example, tmp_path):
    views = views_with_outliers(900)
    model = example.SignPLS(1).fit(mvdist.as_corpus(views, block_rows=100))
    x, y = (values - np.median(values, axis=0) for values in views.values())
    x, y = (rows / np.linalg.norm(rows, axis=1)[:, None] ** model.power_ for rows in (x, y))
    assert model.power_ > 0
    assert_allclose(np.abs(model.weights_["x"][:, 0]), np.abs(np.linalg.svd(x.T @ y)[0][:, 0]))
    assert model.cv_correlations_[0] > 0.25
    model.save(tmp_path / "model")
    loaded = mvdist.load_model(tmp_path / "model")
    assert (type(loaded), loaded.power_) == (example.SignPLS, model.power_)
    assert_array_equal(loaded.predict({"x": views["x"]}), model.predict({"x": views["x"]}))


def test_it_takes_confounds(example):
    views = views_with_outliers(400, signal=0)
    age = np.random.default_rng(1).normal(size=(400, 1))
    views = {view: values + 3 * age for view, values in views.items()}
    assert example.SignPLS(1).fit(views).correlations_[0] > 0.8
    model = example.SignPLS(1, confounds="age").fit(views | {"age": age})
    assert model.correlations_[0] == pytest.approx(model.score(views | {"age": age}))
    assert abs(model.correlations_[0]) < 0.2


def test_a_retrain_keeps_its_choice_and_reads_only_new_rows(example, tmp_path):
    registry = tmp_path / "registry"
    for n_rows, seed in ((3000, 0), (200, 1)):
        corpus = mvdist.ingest(tmp_path / "corpus", views_with_outliers(n_rows, seed))
        report = mvdist.retrain(example.SignPLS(1), corpus, registry)
    assert (report.outcome, report.record["incremental"]) == ("promoted", True)
    assert report.record["n_rows_read"] <= 200
    first, second = (mvdist.load_model(registry, version) for version in (1, 2))
    assert_array_equal(first.maps_["x"].steps[0].mean, second.maps_["x"].steps[0].mean)


@pytest.mark.slow
@pytest.mark.parametrize(("signal", "is_real"), [(1, True), (0, False)])
def test_inference_and_the_report_judge_it(example, signal, is_real, tmp_path):
    views = views_with_outliers(300, signal=signal)
    result = mvdist.permutation_test(example.SignPLS(1), views, n_permutations=99)
    assert (result.pvalues[0] <= 0.05) == is_real
    intervals = mvdist.bootstrap(example.SignPLS(1), views, n_resamples=39)
    assert (intervals.correlations.loc[1, "lower"] > 0) == is_real
    finding = mvdist.report(example.SignPLS(1).fit(views), views, tmp_path / "report.html")
    assert "SignPLS" in (tmp_path / "report.html").read_text("utf-8")
    assert (finding.n_holding > 0) == is_real


class JointPCA(extend.SharedSpace):
    """Regresses confounds out of its moments, but returns that only if `complete`."""

    tags = extend.Tags(confounds="summaries")

    def __init__(self, confounds=None, complete=True):
        self.confounds, self.complete = confounds, complete

    def _settings(self, passes):
        return None

    def _fit(self, passes, settings):
        moments = extend.fold_moments(passes, None)
        covariance, mean = moments.covariance(), moments.moments.mean
        variances, axes = extend.eigh(covariance.matrix)
        spans = {view: covariance.span(index) for index, view in enumerate(passes.views)}
        weights = {view: axes[span, -1:] for view, span in spans.items()}
        return extend.Embedding(
            maps={v: extend.Chain((extend.Projection(mean[spans[v]], weights[v]),)) for v in spans},
            objective=variances[-1:],
            correlations=extend.mean_pair_correlations(covariance.of_scores([*weights.values()])),
            confounding=moments.confounding(passes.confounds, weights) if self.complete else None,
            n_rows=passes.n_rows,
            n_rows_left_out=0,
        )


def test_a_method_that_regresses_its_summaries_must_adjust_its_scores_too():
    age = np.random.default_rng(1).normal(size=(400, 1))
    views = {v: x + 3 * age for v, x in views_with_outliers(400, signal=0).items()} | {"age": age}
    model = JointPCA("age").fit(views)
    assert model.score(views) == pytest.approx(model.correlations_[0])
    with pytest.raises(mvdist.InputError, match="would keep the confounds"):
        JointPCA("age", complete=False).fit(views)


def test_a_classifier_with_tags_of_its_own_is_still_judged_by_labels():
    class Mine(mvdist.KernelLDA):
        tags = extend.Tags(partial_rows=True)

    assert Mine.tags.needs_labels
    assert not mvdist.ViewDisagreement.tags.needs_labels
