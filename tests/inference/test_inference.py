"""Wilks' tests, the permutation test and the bootstrap."""

import json
from itertools import permutations

import dask
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, stats
from sklearn.base import clone

import mvdist
from mvdist import CCA, GCCA, RGCCA, InputError, KernelCCA, MvdistWarning, RidgeCCA, SparseCCA
from mvdist.cli.main import commands
from mvdist.data.block import Block
from mvdist.inference.columns import confound_basis
from mvdist.inference.declared_draws import DeclaredDraws
from mvdist.inference.draws import alignment
from mvdist.inference.layout import RowLayout
from mvdist.inference.nulls import nulls
from mvdist.inference.permutation import stepwise_pvalues
from mvdist.inference.resampled_rows import ResampledRows
from mvdist.inference.statistics import LargestRoot, ShuffledViews
from mvdist.reductions.repeats import CountRepeats
from tests.support.dense import centred, qr_correlations
from tests.support.views import framed, linked_views

ESTIMATORS = [
    CCA(),
    RidgeCCA(),
    GCCA(shrinkage=0.2, scale=True),
    RGCCA(shrinkage=0.5, scale=True),
    KernelCCA(n_landmarks=30, gamma=0.02, shrinkage=0.01, scale=True),
    SparseCCA(penalty=0.7),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


def noise(n_rows, *widths, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(n_rows, width)) for width in widths]


def residuals(values, confounds):
    return centred(values) - centred(confounds) @ linalg.lstsq(centred(confounds), values)[0]


@pytest.mark.parametrize("order", [1, -1])
def test_wilks_gives_the_answers_of_r(shared, oracle, order):
    table = pd.read_csv(shared / "data" / "lifecyclesavings" / "lifecyclesavings.csv", index_col=0)
    result = mvdist.wilks_test([table[["pop15", "pop75"]], table[["sr", "dpi", "ddpi"]]][::order])
    expected = oracle("wilks_lifecyclesavings")["result"]
    for name, row in result.overall.iterrows():
        r_row = expected["overall"][name.replace("-", "")]
        assert_allclose(row, [r_row[key] for key in ("value", "F", "df1", "df2", "p")], rtol=1e-8)
    keys = ("r", "Wilks", "F", "df1", "df2", "pF", "chisq", "pChisq")
    values = np.transpose([expected["sequential"][key] for key in keys])
    assert_allclose(result.sequential, values, rtol=1e-8, atol=1e-15)


def test_wilks_of_one_column_is_the_f_test_of_a_regression(passes):
    x, y, z = noise(40, 3, 1, 2)
    y += 0.3 * x[:, :1] + z[:, :1]
    without, within = (
        np.sum(residuals(y, predictors) ** 2) for predictors in (z, np.hstack([x, z]))
    )
    ratio = (without - within) / 3 / (within / 34)
    # Neither a repeated nor a constant column is a degree of freedom.
    padded = [np.column_stack([view, view[:, 0] * 3, np.ones(40)]) for view in (x, z)]
    result = mvdist.wilks_test([padded[0], y], confounds=padded[1])
    assert_allclose(result.overall[["F", "pvalue"]], [[ratio, stats.f.sf(ratio, 3, 34)]] * 4)
    assert (result.ranks, result.confound_rank) == ({"view0": 3, "view1": 1}, 2)
    assert passes == ["Covariances"]


def test_wilks_refuses_where_it_is_not_valid():
    x, y = noise(40, 4, 5)
    for views, message in [
        ([x[:10], y[:10]], "need at least 11 rows"),
        ([x, y, x], "takes two views"),
        (mvdist.as_corpus([x, y], groups=np.arange(40) // 2), "have groups"),
        ([np.vstack([x, x]), np.vstack([y, y])], "50% of the rows are copies"),
        ([x, np.ones(40)], "is constant"),
    ]:
        with pytest.raises(InputError, match=message):
            mvdist.wilks_test(views)
    with pytest.warns(MvdistWarning, match="copies"):
        mvdist.wilks_test([np.vstack([x, x[:1]]), np.vstack([y, y[:1]])])
    assert mvdist.wilks_test([x[:, :1] > 0, y[:, :1] > 0]).n_rows == 40


@given(st.integers(0, 50), st.lists(st.integers(0, 30), max_size=4))
def test_repeats_do_not_depend_on_blocks_or_their_order(seed, cuts):
    rng = np.random.default_rng(seed)
    values = {view: rng.integers(4, size=(30, 1)) for view in "ab"}
    block = Block(np.arange(30), values, {view: rng.random(30) > 0.1 for view in "ab"})
    reduction = CountRepeats(("a", "b"), limit=9)
    merged, *others = (
        reduction.summarise(block.take(rows))
        for rows in np.split(rng.permutation(30), sorted(cuts))
    )
    for other in others:
        merged = reduction.merge(other, merged)
    whole = reduction.summarise(block)
    for name in ("keys", "digests", "counts"):
        assert_array_equal(getattr(merged, name), getattr(whole, name))
    rows = np.hstack(list(values.values()))[block.is_complete()]
    counts = np.unique(rows, axis=0, return_counts=True)[1]
    assert sorted(CountRepeats(("a", "b")).summarise(block).counts) == sorted(counts)


@pytest.mark.parametrize("sizes", [[1] * 30, [3] * 10, [1] * 7 + [2] * 8 + [3, 4]])
def test_residuals_are_orthonormal_and_free_of_the_confounds(sizes):
    groups, (confounds,) = np.repeat(np.arange(len(sizes)), sizes), noise(30, 3)
    confounds[:, 0] = groups == 5
    # A constant view shows no spreads, so no row is weighted.
    (transform, rule), _ = nulls(RowLayout(groups, confound_basis(confounds)), [np.zeros((30, 1))])
    matrix = transform(np.eye(30))
    assert_allclose(matrix @ matrix.T, np.eye(len(matrix)), atol=1e-12)
    assert_allclose(matrix @ np.column_stack([confounds, np.ones(30)]), 0, atol=1e-12)
    shuffles = rule.shuffles((0, 1), range(6))
    assert_array_equal(rule.shuffles((0, 1), range(4, 6)).orders, shuffles.orders[4:])
    for order in shuffles.orders:
        assert sorted(order) == list(range(len(matrix)))
        moves = set(zip(rule.groups, rule.groups[order], strict=True))
        assert len(moves) == len(set(rule.groups))
        assert all(sizes[old] == sizes[new] for old, new in moves)


def test_no_shuffle_changes_the_covariance_of_families_residuals():
    groups = np.arange(36) // 3
    (transform, rule), _ = nulls(RowLayout(groups, confound_basis(*noise(36, 4))), noise(36, 9))
    covariance = transform(transform(np.eye(36) + 5.0 * (groups[:, None] == groups)).T)
    for order in rule.shuffles((0, 1), range(5)).orders:
        assert_allclose(covariance[np.ix_(order, order)], covariance, atol=1e-12)


def test_the_means_of_unequal_groups_are_brought_to_one_variance():
    sizes = np.repeat([1, 2, 6], 8)
    groups, (individual, shared, confounds) = (
        np.repeat(np.arange(24), sizes),
        noise(72, 400, 400, 3),
    )
    view = individual + 2 * shared[groups]
    (taken, rule), _ = nulls(RowLayout(groups, confound_basis(confounds)), [view])
    covariance = taken(taken(np.eye(72) + 4.0 * (groups[:, None] == groups)).T)
    means = covariance[np.ix_(*[rule.contrasts == 0] * 2)]
    assert_allclose(means / means[0, 0], np.eye(len(means)), atol=0.1)


@pytest.mark.parametrize("tall", [True, False])
def test_the_statistic_is_the_first_canonical_correlation_of_the_shuffled_rows(tall):
    views = [np.linalg.qr(centred(view))[0] for view in linked_views(40)]
    (_, rule), _ = nulls(RowLayout(np.arange(40), np.zeros((40, 0))), views)
    shuffles = rule.shuffles((3, 1), range(5))
    values = LargestRoot(1 - np.eye(2), tall).values(ShuffledViews(views, {1: shuffles}, 5), 0)
    assert_allclose(values, [qr_correlations(views[0], views[1][o])[0] for o in shuffles.orders])


def test_the_pvalue_approaches_that_of_all_permutations():
    x, y = noise(8, 2, 1, seed=3)
    basis, every = np.linalg.qr(centred(x))[0], np.array([*permutations(centred(y)[:, 0])])
    squares = np.sum((every @ basis) ** 2, axis=1)
    # One row stays in place, so eight choices of it make up the whole.
    tests = (mvdist.permutation_test(CCA(1), [x, y], random_state=seed) for seed in range(16))
    found = np.mean([result.pvalues[0] for result in tests])
    assert found == pytest.approx(np.mean(squares >= squares[0] - 1e-12), abs=0.05)


def test_on_many_normal_rows_the_pvalues_are_those_of_wilks():
    x, y, z = noise(1200, 2, 2, 3)
    y += x * [1, 0.03] + z[:, :2]
    x += z[:, 1:]
    result = mvdist.permutation_test(CCA(), [x, y], 999, confounds=z)
    classical = mvdist.wilks_test([x, y], z)
    assert_allclose(result.correlations, classical.sequential["correlation"])
    # The larger of two p-values lies a little above either.
    assert_allclose(result.pvalues - classical.pvalues, 0.04, atol=0.08)


@pytest.mark.parametrize("case", ["second", "confounds", "families", "copies"])
def test_false_positives_are_rare(case):
    found = []
    for seed in range(40):
        x, y, z, factor = noise(60, 5, 5, 15, 1, seed=seed)
        confounds, groups, count = None, None, 1 + (case == "second")
        if case == "second":
            x, y = x + factor, y + factor
        elif case == "confounds":
            x, y, confounds = x + z[:, :5], y + z[:, :5], z
        else:
            families, spread = np.arange(60) // 3, 0.5 * (case == "families")
            x, y = z[families, :5] + spread * x, z[families, 5:10] + spread * y
            groups = families if case == "families" else None
        resampled = ResampledRows.read(CCA(), [x, y], confounds, groups, seed)
        found.append(stepwise_pvalues(resampled, count, 19, seed)[0] <= 0.05)
    *real, unreal = np.mean(found, axis=0)
    assert unreal <= 0.125
    assert real in ([], [1])


@each_estimator
def test_a_real_factor_is_found_and_the_estimator_is_left_alone(estimator):
    x, y, factor = noise(60, 6, 5, 1)
    views = [x + np.sign(factor), y + np.sign(factor)]
    fitted = clone(estimator).fit(dict(zip("ab", views, strict=True)))
    before = dict(vars(fitted))
    result = mvdist.permutation_test(fitted, views, 99)
    assert result.pvalues[0] == 0.01
    assert result.n_significant() == 1
    assert_allclose(result.correlations, fitted.correlations_)
    assert vars(fitted).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(fitted).items())
    assert "1 of 2 components" in repr(result)


def test_three_views_are_tested_along_their_links():
    x, y, z, factor = noise(60, 4, 4, 4, 1)
    views = {"x": x + factor, "y": y + factor, "z": z}
    chain = RGCCA(1, shrinkage=1, scale=True, connection=np.eye(4, k=1) + np.eye(4, k=-1))
    with pytest.raises(InputError, match="no valid permutation test"):
        mvdist.permutation_test(chain, [x, y, z, factor])
    linked = RGCCA(1, shrinkage=0.5, scale=True, connection={"z": {"x": 1, "y": 1}})
    # However closely the two ends of the star agree, that is no evidence about its centre.
    twins = ({"x": x, "y": x + 0.1 * y, "z": noise(60, 4, seed=seed)[0]} for seed in range(1, 21))
    resampled = (ResampledRows.read(linked, twin_views, None, None, 0) for twin_views in twins)
    assert np.mean([stepwise_pvalues(sample, 1, 19, 0)[0] for sample in resampled]) > 0.35
    assert mvdist.permutation_test(GCCA(shrinkage=0), views, 99).n_significant() == 1


def test_every_form_of_the_rows_gives_the_same_results(tmp_path):
    x, y, z = (framed(view) for view in noise(45, 4, 3, 2))
    groups = pd.Series(np.arange(45) // 2, x.index)
    corpus = mvdist.ingest(tmp_path / "all", {"x": x, "y": y, "z": z}, groups=groups)
    apart = mvdist.as_corpus({"x": x[::-1], "y": y}, groups=groups, block_rows=7)
    for run in (mvdist.permutation_test, mvdist.bootstrap):
        expected = run(CCA(), {"x": x, "y": y}, 40, confounds=z[::-1], groups=groups)
        assert expected.n_groups == 23
        with dask.config.set(num_workers=2):
            others = [run(CCA(confounds="z"), corpus, 40), run(CCA(), apart, 40, confounds=z)]
        for other in others:
            pd.testing.assert_frame_equal(other.to_frame(), expected.to_frame(), atol=1e-6)
        assert (
            not run(CCA(), corpus, 40, confounds="z", random_state=1)
            .to_frame()
            .equals(expected.to_frame())
        )
    dense, thin = ([x.to_numpy(), form(y.to_numpy())] for form in (np.array, sparse.csr_array))
    assert_array_equal(*(mvdist.permutation_test(CCA(), v, 99).pvalues for v in (dense, thin)))


def test_a_cluster_runs_the_resamples_and_changes_nothing(client):
    from distributed import get_task_stream

    views = linked_views(60, noise=4)
    with get_task_stream(client) as stream:
        test, intervals = mvdist.permutation_test(CCA(), views), mvdist.bootstrap(CCA(), views, 40)
    assert any("mvdist_resample" in str(task["key"]) for task in stream.data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mvdist.engine.executors.current_client", lambda: None)
        assert_array_equal(test.pvalues, mvdist.permutation_test(CCA(), views).pvalues)
        assert_allclose(intervals.correlations, mvdist.bootstrap(CCA(), views, 40).correlations)


def test_incomplete_rows_are_left_out_with_one_warning():
    x, y, z = noise(40, 3, 3, 1)
    x[3], z[5] = np.nan, np.nan
    with pytest.warns(MvdistWarning, match="left out 2 of 40") as caught:
        assert mvdist.permutation_test(CCA(), [x, y], 19, confounds=z).n_rows == 38
    assert len(caught) == 1


def test_what_cannot_be_resampled_is_refused(passes):
    x, y, z = noise(40, 3, 3, 2)
    with (
        dask.config.set({"mvdist.summary-budget": "1kB"}),
        pytest.raises(InputError, match="limit"),
    ):
        mvdist.permutation_test(CCA(), [x, y])
    assert not passes
    for estimator, options, message in [
        (mvdist.SVM2K(), {}, "must fit a shared space"),
        (CCA, {}, "got a class"),
        (CCA(confounds="view1"), {"confounds": z}, "give them once"),
        (CCA(), {"confounds": "age"}, "names 'age'"),
        (CCA(), {"groups": np.arange(40) // 20}, "belong among the confounds"),
        (CCA(), {"groups": np.zeros(40)}, "belong among the confounds"),
        (CCA(), {"n_permutations": 0}, "positive whole number"),
    ]:
        with pytest.raises(InputError, match=message):
            mvdist.permutation_test(estimator, [x, y], **options)
    for views, options, message in [
        ([x, y], {"confidence": 95}, "between 0 and 1"),
        ([x, y], {"n_resamples": 5}, "at least 39"),
        ([x, y], {"groups": np.arange(40) // 4}, "at least 15"),
        (noise(40, 15, 15), {}, "only 22 different rows in a draw"),
    ]:
        with pytest.raises(InputError, match=message):
            mvdist.bootstrap(CCA(), views, **options)


@each_estimator
def test_a_draw_of_every_row_gives_the_estimators_own_fit(estimator):
    views = [values * np.arange(1, values.shape[1] + 1) for values in linked_views(60)]
    resampled = ResampledRows.read(estimator, views, None, None, 0)
    draws = DeclaredDraws.of(resampled, resampled.declaration, resampled.groups, 0)
    expected = resampled.model.transform(list(resampled.block.values.values()))
    scores = list(map(np.matmul, draws.features, draws.solve(draws.features, 60, 2)))
    order, signs = alignment(scores, expected)
    for aligned, other in zip((view[:, order] * signs for view in scores), expected, strict=True):
        assert_allclose(aligned / aligned.std(axis=0), other / other.std(axis=0), atol=0.01)


def test_a_draw_is_partial_cca_of_the_rows_drawn():
    x, y = linked_views(50)
    resampled = ResampledRows.read(CCA(), [x, y], noise(50, 2)[0], np.arange(50) // 2, 0)
    (drawn,) = DeclaredDraws.of(resampled, resampled.declaration, resampled.groups, 5)(range(1))
    picks = np.random.default_rng([5, 0]).integers(25, size=25)
    x, y, z = (
        values[np.r_[2 * picks, 2 * picks + 1]] for values in resampled.block.values.values()
    )
    expected = qr_correlations(residuals(x, z), residuals(y, z))[:2]
    assert_allclose(sorted(drawn.correlations), sorted(expected))


def test_intervals_on_many_rows_match_normal_theory():
    x, y = noise(2000, 1, 1)
    table = mvdist.bootstrap(CCA(1), [x, x + y], 300).correlations
    lower, upper = np.tanh(np.arctanh(table["estimate"][1]) + np.array([-1.96, 1.96]) / 1997**0.5)
    assert table["upper"][1] == pytest.approx(upper, abs=0.005)
    assert lower - 0.015 < table["lower"][1] <= lower


def test_intervals_allow_for_the_upward_bias_on_noise():
    table = mvdist.bootstrap(CCA(), noise(60, 5, 5), 100).correlations
    assert table["estimate"][1] > 0.35
    assert (table["lower"] < 0).all()


def test_loadings_have_names_and_keep_their_signs():
    x, y = (framed(view, name) for view, name in zip(linked_views(), "xy", strict=True))
    # The sign rule looks at the largest weight, which is one of these two by turns.
    x["mirror"], x["flat"] = noise(300, 1)[0][:, 0] - x["x0"], 1.0
    result = mvdist.bootstrap(CCA(), {"x": x, "y": y}, 100)
    scores = CCA().fit([x, y]).transform([x, None])[0]
    for k in (1, 2):
        table = result.loadings["x"].loc[k]
        assert table.loc["flat"].isna().all()
        table = table.drop("flat")
        assert_allclose(table["estimate"], x.drop(columns="flat").corrwith(scores[k - 1]))
        assert (table["lower"] * table["upper"])[table["estimate"].abs() > 0.5].min() > 0
    assert len(result.to_frame()) == 2 + 2 * 13


def test_names_stay_text_in_a_notebook():
    result = mvdist.wilks_test(dict(zip(["<b>", "y"], linked_views(), strict=True)))
    assert "&lt;b&gt;" in result._repr_html_()


def test_the_commands_give_what_the_functions_give(tmp_path):
    views = dict(zip("xyz", map(framed, linked_views(60, (4, 3, 1))), strict=True))
    views["x"].columns = ["=1+1", "b", "c", "d"]
    corpus, out = str(tmp_path / "corpus"), tmp_path / "intervals.csv"
    mvdist.ingest(corpus, views)
    CCA(3, confounds="z").fit(views).save(tmp_path / "model")

    def run(*arguments):
        result = CliRunner().invoke(commands, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    facts = json.loads(run("test", corpus, "--model", tmp_path / "model", "--json"))
    expected = mvdist.permutation_test(CCA(3), views, confounds="z")
    assert [component["pvalue"] for component in facts["components"]] == list(expected.pvalues)
    facts = json.loads(run("test", corpus, "--wilks", "--confounds", "z", "--json"))
    assert facts["overall"][1]["F"] == pytest.approx(
        mvdist.wilks_test(views, "z").overall["F"]["Pillai"]
    )
    arguments = ("bootstrap", corpus, "--method", "CCA", "--confounds", "z", "--resamples", 40)
    assert json.loads(run(*arguments, "--out", out, "--json"))["n_resamples"] == 40
    assert "'=1+1" in set(pd.read_csv(out)["column"])
    with pytest.raises(InputError, match="exists"):
        run(*arguments, "--out", out)
