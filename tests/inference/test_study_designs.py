"""Tests, intervals and findings where rows differ in spread, come in strata or form a series."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import mvdist
from mvdist import CCA, InputError, RidgeCCA
from mvdist.cli.main import commands
from mvdist.inference.columns import confound_basis
from mvdist.inference.finding import find
from mvdist.inference.layout import RowLayout
from mvdist.inference.nulls import nulls
from mvdist.inference.permutation import stepwise_pvalues
from mvdist.inference.resampled_rows import ResampledRows

FIXED = {"n_components": 1, "shrinkage": 0.5, "scale": True}
SITES = np.arange(90) % 3


class Refitted(RidgeCCA):
    """A subclass declares no problem."""


def heavy_rows(rng):
    return list(rng.normal(size=(2, 200, 8)) / np.sqrt(rng.chisquare(3, (200, 1))))


def series(rng, n_rows=200):
    return list(lfilter([1], [1, -0.9], rng.normal(size=(2, n_rows, 8)), axis=1))


def replicates(rng):
    return list(np.tile(rng.normal(size=(2, 40, 15)), (2, 1)) + 0.1 * rng.normal(size=(2, 80, 15)))


def without_batches(rng):
    rows = rng.normal(size=(2, 12, 5, 80))
    return list((rows - rows.mean(axis=2, keepdims=True)).reshape(2, 60, 80))


DESIGNS = pytest.mark.parametrize("design", [heavy_rows, series, replicates, without_batches])


@pytest.mark.slow
@DESIGNS
def test_unrelated_views_give_no_finding(design):
    found = []
    for seed in range(8):
        views = design(np.random.default_rng(seed))
        both = (ResampledRows.read(method(**FIXED), views) for method in (RidgeCCA, Refitted))
        found.append([stepwise_pvalues(rows, 1, 19, seed)[0][0] <= 0.05 for rows in both])
        found[-1].append(find(RidgeCCA(**FIXED).fit(views), views).holds)
    assert np.sum(found, axis=0).max() <= 2


def test_a_factor_in_a_series_is_found_whatever_the_ids_and_blocks():
    rng = np.random.default_rng(0)
    factor, ids = series(rng)[0][:, :1], pd.Index([f"t{number}" for number in range(200)])
    views = [pd.DataFrame(view + factor, ids) for view in series(rng)]
    model = RidgeCCA(**FIXED).fit(views)
    corpus = mvdist.as_corpus(views, block_rows=30)
    test, finding = mvdist.permutation_test(model, corpus, 99), find(model, corpus)
    assert (test.pvalues, finding.holds) == ([0.01], True)
    assert "frequencies" in repr(test)
    assert "series" in finding.basis
    assert list(finding.folds[1].rows.block.ids) == list(ids[40:80])
    assert "permutations of rows" in repr(mvdist.permutation_test(model, corpus, 19, ordered=False))


def test_a_common_trend_is_no_finding():
    views = list(np.random.default_rng(0).normal(1, size=(2, 100, 4)).cumsum(axis=1))
    model = RidgeCCA(**FIXED).fit(views)
    assert model.correlations_[0] > 0.98
    assert mvdist.permutation_test(model, views, 19).pvalues[0] > 0.05
    assert find(model, views).components.loc[1, "low"] < 0


@pytest.mark.parametrize("shrinkage", [0.5, "auto"])
def test_the_report_and_the_fit_give_a_series_one_held_out_correlation(shrinkage):
    views = list(np.random.default_rng(0).normal(size=(2, 200, 3)).cumsum(axis=1))
    model = RidgeCCA(1, shrinkage=shrinkage, scale=True).fit(views)
    figures = find(model, views).components.loc[1]
    tolerance = 0.1 if shrinkage == "auto" else 1e-6
    assert figures["held_out"] == pytest.approx(model.held_out_.correlations[0], abs=tolerance)
    assert figures["low"] < -0.1 and figures["high"] > 0.1


def test_a_series_is_drawn_in_blocks():
    rng = np.random.default_rng(1)
    factor = series(rng, 600)[0][:, :1]
    views = [view[:, :1] + factor for view in series(rng, 600)]
    blocks, rows = (mvdist.bootstrap(CCA(1), views, 100, ordered=way) for way in (None, False))
    widths = [
        (each.correlations["upper"] - each.correlations["lower"])[1] for each in (blocks, rows)
    ]
    assert widths[0] > 1.8 * widths[1]
    assert "blocks of consecutive rows" in repr(blocks)
    with pytest.raises(InputError, match="independent blocks"):
        mvdist.bootstrap(CCA(1), [view.cumsum(axis=0)[:100] for view in series(rng)])


def test_the_residuals_of_rows_of_unequal_spread_are_uncorrelated():
    rng = np.random.default_rng(0)
    spreads = np.where(SITES == 0, 3.0, 1.0)
    # The view's own factors must not pass for a row's spread.
    factors = rng.normal(size=(90, 2)) @ rng.normal(size=(2, 2000))
    view = spreads[:, None] * rng.normal(size=(90, 2000)) + factors
    layout = RowLayout(np.arange(90), confound_basis(rng.normal(size=(90, 5))))

    def mixing(residuals):
        covariance = residuals(residuals(np.diag(spreads**2)).T)
        correlations = covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))
        return np.sum(np.triu(correlations, 1) ** 2)

    permuted, flipped = nulls(layout, [view])
    assert mixing(flipped.residuals) < 0.05 * mixing(permuted.residuals)


def test_rows_are_permuted_within_their_strata():
    rng = np.random.default_rng(0)
    views = [rng.normal(size=(90, 3)) + 3 * SITES[:, None] for _ in "xy"]
    rows = ResampledRows.read(CCA(1), views, strata=SITES)
    (residuals, rule), _ = nulls(rows.layout, rows.residuals.values())
    strata = SITES[rows.block.ids[residuals.kept]]
    orders = rule.shuffles((0,), range(5)).orders
    assert (strata[orders] == strata).all()
    assert (orders != np.arange(len(strata))).mean() > 0.9

    test = mvdist.permutation_test(CCA(1), views, 99, strata=SITES)
    assert test.pvalues[0] > 0.05
    assert "within 3 strata" in repr(test)
    expected = mvdist.wilks_test(views, np.eye(3)[SITES]).sequential["correlation"][1]
    assert_allclose(test.correlations, expected)
    assert_allclose(
        mvdist.bootstrap(CCA(1), views, 40, strata=SITES).correlations["estimate"], expected
    )

    ids = pd.Index([f"p{number:02}" for number in range(90)])
    frames = {view: pd.DataFrame(values, ids) for view, values in zip("xy", views, strict=True)}
    by_id = pd.Series(np.array([*"abc"])[SITES], ids)[::-1]
    for given, strata in [
        (frames, by_id),
        (mvdist.as_corpus(frames, block_rows=20), by_id),
        (frames | {"site": pd.DataFrame(SITES, ids)}, "site"),
    ]:
        other = mvdist.permutation_test(CCA(1), given, 99, strata=strata)
        assert_allclose(other.correlations, expected)
    for strata, message in [
        (by_id[5:], "5 of the 90 rows have no stratum"),
        (SITES[5:], "85 values for 90 rows"),
        (np.arange(90), "differ in every row"),
        ("site", "strata names 'site'"),
    ]:
        with pytest.raises(InputError, match=message):
            mvdist.permutation_test(CCA(1), frames, strata=strata)


@pytest.mark.parametrize(
    ("design", "cause"),
    [(heavy_rows, "far out in both views"), (series, "ordered=False"), (replicates, "near copies")],
)
def test_wilks_refuses_what_breaks_its_assumptions(design, cause):
    with pytest.raises(InputError, match=cause):
        mvdist.wilks_test(design(np.random.default_rng(0)))


def test_wilks_takes_what_leaves_its_level_alone():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 200, 8))
    for views in ([x, x + 0.2 * y], [heavy_rows(rng)[0], y], [np.exp(x / 2), np.exp(y / 2)]):
        assert mvdist.wilks_test(views).n_rows == 200
    assert mvdist.wilks_test(series(rng), ordered=False).n_rows == 200


@pytest.mark.parametrize("partial_rows", [True, False])
def test_a_test_has_the_rows_that_the_fit_used(partial_rows):
    class Subclass(mvdist.GCCA):
        pass

    rng = np.random.default_rng(0)
    views = rng.normal(size=(3, 90, 3)) + rng.normal(size=(90, 1))
    views[0, :30] = views[1, 20:40] = np.nan
    with pytest.warns(mvdist.MvdistWarning, match="left out"):
        model = Subclass(**FIXED, partial_rows=partial_rows).fit(list(views))
    with pytest.warns(mvdist.MvdistWarning, match="left out"):
        test = mvdist.permutation_test(model, list(views), 99)
    assert test.n_rows == test.n_groups == model.n_rows_ == (80 if partial_rows else 50)
    assert_allclose(test.correlations, model.correlations_)
    assert_array_equal(test.pvalues, 0.01)


def test_the_commands_take_strata_and_order(tmp_path):
    values = np.random.default_rng(0).normal(size=(90, 4)) + 3 * SITES[:, None]
    table = pd.DataFrame(values, columns=[*"abcd"]).assign(site=np.array([*"pqr"])[SITES])
    table.to_csv(file := tmp_path / "rows.csv", index=False)
    views = [f"x={file}#a,b", f"y={file}#c,d"]

    def run(command, *arguments):
        arguments = [command, *views, "--method", "CCA", "--json", *arguments]
        return json.loads(CliRunner().invoke(commands, arguments, catch_exceptions=False).stdout)

    expected = mvdist.permutation_test(CCA(), np.hsplit(values, 2), 99, strata=SITES)
    for given in (["site"], [f"{file}#site"], ["where", f"where={file}#site"]):
        facts = run("test", "--permutations", "99", "--strata", *given)
        assert [each["pvalue"] for each in facts["components"]] == list(expected.pvalues)
        assert facts["notes"] == list(expected.notes)
    facts = run("bootstrap", "--resamples", "40", "--strata", "site", "--ordered")
    assert facts["correlations"][0]["estimate"] == pytest.approx(expected.correlations[0])
    assert "ordered=True" in facts["notes"][0]
    with pytest.raises(InputError, match="no file has the --strata column 'sit'"):
        run("test", "--strata", "sit")


def test_a_model_remembers_that_the_order_means_nothing(tmp_path):
    views = series(np.random.default_rng(0))
    CCA(1).fit(views, ordered=False).save(tmp_path / "model")
    test = mvdist.permutation_test(mvdist.load_model(tmp_path / "model"), views, 19)
    assert "permutations of rows" in repr(test)
