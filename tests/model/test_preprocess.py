"""`preprocess` from the fit to tests, matches, retraining and commands."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse

import mvdist
from mvdist import InputError
from mvdist.cli.main import commands
from mvdist.features import preprocessing
from tests.support.retraining import Site, batch

FIXED = {"shrinkage": 0.1, "scale": True}


def counts(start, n_rows=400, depth=1.0):
    rng = np.random.default_rng(start)
    return {
        view: pd.DataFrame(rng.poisson(30 * depth * np.exp(frame / 8)), frame.index, dtype=float)
        for view, frame in batch(start, n_rows).items()
    }


def only_depth_in_common(seed):
    rng = np.random.default_rng(seed)
    depth = np.exp(0.5 * rng.normal(size=(100, 1)))
    levels = [np.exp(rng.normal(size=50) + 0.5 * rng.normal(size=(100, 50))) for _ in "xy"]
    return [rng.poisson(depth * level) for level in levels]


COUNTS = counts(0, 120)
LOGS = {view: np.log1p(frame) for view, frame in COUNTS.items()}


@pytest.mark.slow
def test_pearson_residuals_remove_a_shared_depth():
    def held_out(step):
        model = mvdist.RidgeCCA(1, preprocess=step)
        return np.mean([model.fit(only_depth_in_common(s)).cv_correlations_ for s in range(3)])

    assert held_out(None) > 0.8
    assert held_out("pearson_residuals") < 0.1


@pytest.mark.parametrize("method", [mvdist.RidgeCCA, mvdist.ProbabilisticCCA])
def test_predictions_and_matches_are_those_of_the_transformed_rows(method):
    params = FIXED if method is mvdist.RidgeCCA else {}
    model, plain = (
        method(2, preprocess="log1p", **params).fit(COUNTS),
        method(2, **params).fit(LOGS),
    )
    assert_allclose(model.predict({"x": COUNTS["x"]}), plain.predict({"x": LOGS["x"]}))
    assert_allclose(model.score(COUNTS), plain.score(LOGS))
    assert_frame_equal(mvdist.match(model, COUNTS, "x"), mvdist.match(plain, LOGS, "x"))
    with pytest.raises(InputError, match="preprocesses 'x'"):
        mvdist.export_linear(model)


def test_tests_and_intervals_are_those_of_the_transformed_rows():
    model, plain = mvdist.RidgeCCA(4, preprocess="log1p", **FIXED), mvdist.RidgeCCA(4, **FIXED)
    pairs = (model, COUNTS), (plain, LOGS)
    assert_allclose(*(mvdist.permutation_test(*pair, 99).pvalues for pair in pairs))
    assert_frame_equal(*(mvdist.bootstrap(*pair, 40).to_frame() for pair in pairs))


@pytest.mark.slow
def test_the_report_knows_the_training_rows_as_they_were_measured(tmp_path):
    model = mvdist.RidgeCCA(2, preprocess="pearson_residuals").fit(COUNTS)
    mvdist.report(model, COUNTS, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "pearson_residuals" in page
    assert "rows were in the training set" in page


def test_sparse_blocks_are_made_dense_in_slices_without_changing_the_fit(monkeypatch):
    views = [sparse.csr_array(view) for view in only_depth_in_common(0)]
    model = mvdist.RidgeCCA(2, preprocess="pearson_residuals")
    scores, held_out = model.fit_transform(views), model.cv_correlations_
    monkeypatch.setattr(preprocessing, "_SLICE_CELLS", 700)
    assert_allclose(model.fit(mvdist.as_corpus(views, block_rows=33)).transform(views), scores)
    assert_allclose(model.cv_correlations_, held_out, atol=1e-6)


def test_partial_fit_takes_the_steps_that_learn_nothing():
    model = mvdist.RidgeCCA(2, preprocess="log1p", **FIXED)
    for rows in (slice(50), slice(50, None)):
        model.partial_fit({view: frame.iloc[rows] for view, frame in COUNTS.items()})
    assert_allclose(model.correlations_, mvdist.RidgeCCA(2, **FIXED).fit(LOGS).correlations_)
    with pytest.raises(InputError, match="'tfidf' learns from all the rows"):
        mvdist.RidgeCCA(preprocess="tfidf").partial_fit(COUNTS)


@pytest.mark.parametrize("step", ["log_normalize", "tfidf", "pearson_residuals"])
def test_retraining_reads_only_new_rows_if_it_can_and_the_gate_sees_transformed_rows(
    step, tmp_path
):
    site = Site(tmp_path, mvdist.RidgeCCA(2, preprocess=step))
    site.add(counts(0, 600))
    site.run()
    new = counts(1000, 200, depth=1.0 if step == "pearson_residuals" else 1.8)
    new["x"].iloc[5, 0] = -2
    site.add(new)
    run = site.run()
    assert run.outcome == "promoted"
    assert [held.n_rows for held in run.held] == [1]
    assert run.record["incremental"] != step.startswith("pearson")
    if step != "tfidf":
        from_scratch = site.estimator.fit(mvdist.training_rows(site.corpus))
        assert_allclose(site.model().correlations_, from_scratch.correlations_)


def test_the_command_line_sets_it_for_each_view(tmp_path):
    for view, frame in COUNTS.items():
        frame.add_prefix(view).to_csv(tmp_path / f"{view}.csv")
    files = [f"{view}={tmp_path}/{view}.csv" for view in COUNTS]
    setting = "preprocess={x: log1p+tfidf, y: clr:0.5}"
    result = CliRunner().invoke(
        commands, ["fit", *files, "--id", "id", "--set", setting, "--out", f"{tmp_path}/model"]
    )
    assert result.exit_code == 0, result.output
    names = mvdist.load_model(tmp_path / "model").preprocessing_.names()
    assert names == {"x": "log1p+tfidf", "y": "clr"}
