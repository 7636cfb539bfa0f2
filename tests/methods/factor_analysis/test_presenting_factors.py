"""Private factors in summaries, tests, reports and commands."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import mvdist
from mvdist import GroupFactorAnalysis
from mvdist.cli.main import commands
from mvdist.lifecycle.gate.judges import judge_of


def planted(n_rows=150, seed=0, private=2.0):
    """The first view has a factor of its own, which is the stronger unless `private` is small."""
    rng = np.random.default_rng(seed)
    shared, own = rng.normal(size=(2, n_rows, 1))
    x = shared + private * own * np.resize([1, -1], 12) + rng.normal(size=(n_rows, 12))
    y = shared * (np.arange(16) < 4) + rng.normal(size=(n_rows, 16))
    return {"x": x, "y": y}


@pytest.fixture(scope="module")
def model():
    return GroupFactorAnalysis().fit(planted())


def test_a_summary_says_which_views_have_each_factor(model):
    summary = model.summary()
    assert summary["views"].tolist() == ["x", "x, y"]
    assert not model.summary(planted(seed=1)).isna().any(axis=None)
    assert not summary.isna().any(axis=None)
    assert "private to one view: 1 in 'x'" in repr(summary)


def test_fits_are_compared_by_factor_and_not_by_position(model):
    swapped = GroupFactorAnalysis().fit(planted(private=0.7))
    assert swapped.summary()["views"].tolist() == ["x, y", "x"]
    rows = mvdist.as_corpus(planted(seed=1))
    assert swapped.fitted_.counterparts(model.fitted_)["x"].tolist() == [[0, 1], [1, 0]]
    only_shared = GroupFactorAnalysis().fit(planted(private=0))
    block = rows.first_rows(150)
    comparison = judge_of(only_shared, rows).compare(judge_of(model, rows), block, 0)
    assert comparison.current == pytest.approx(comparison.candidate, abs=0.05)
    assert comparison.current > 0.7


@pytest.mark.slow
def test_a_private_first_factor_does_not_stop_the_permutation_test(model):
    found = mvdist.permutation_test(model, planted(), 99)
    assert found.components == (2,)
    assert found.n_significant() == 1


@pytest.mark.slow
def test_a_report_counts_private_factors_apart(model, tmp_path):
    finding = mvdist.report(model, planted(), tmp_path / "page.html")
    assert finding.headline.startswith("The shared component holds")
    assert finding.headline.endswith("1 more is private to one view.")
    page = (tmp_path / "page.html").read_text()
    assert ">private<" in page
    assert ">unproven<" not in page


def test_commands_give_joint_factors_and_filled_views(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    views = planted(20, seed=1)
    views["x"][0, 3], views["y"][1] = np.nan, np.nan
    np.savez("rows.npz", **views)
    model.save("model")

    def run(*arguments):
        return CliRunner().invoke(commands, arguments, catch_exceptions=False).stdout

    files = ["model", "x=rows.npz#x", "y=rows.npz#y"]
    factors = pd.read_csv(io.StringIO(run("factors", *files)), index_col="id")
    assert_allclose(factors, model.posterior(views))
    run("impute", *files, "--target", "y", "--out", "y.csv")
    assert_allclose(pd.read_csv("y.csv", index_col="id"), model.impute(views)["y"])
    assert "Variance explained" in run("info", "model")
