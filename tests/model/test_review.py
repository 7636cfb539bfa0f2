"""What a component rests on, held-out correlations for every fit, and each pair of views."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_breast_cancer

import mvdist
from mvdist.cli.main import commands
from mvdist.engine.runner import PassRunner
from mvdist.reductions.folds import fold_numbers
from tests.support.views import linked_views

FIXED = {"shrinkage": 0.01, "scale": True}


def noise(n_rows, width, n_views=2, seed=0):
    return list(np.random.default_rng(seed).normal(size=(n_views, n_rows, width)))


def with_wild_rows(n_rows, rows, width=6):
    views = noise(n_rows, width)
    for view in views:
        view[rows] += 3 * np.sqrt(n_rows / len(rows))
    return views


def counts_that_share_only_depth():
    rng = np.random.default_rng(0)
    depth = np.exp(0.5 * rng.normal(size=(200, 1)))
    return [rng.poisson(depth * np.exp(rng.normal(2, size=20))) for _ in "xy"]


def two_of_three_share():
    x, y, z = noise(400, 4, n_views=3)
    y[:, :2] = x[:, :2].sum(axis=1, keepdims=True) + 0.65 * y[:, :2]
    return {"x": x, "y": y, "z": z}


def fit_by_command(folder, views, *options):
    mvdist.ingest(folder / "corpus", views)
    arguments = ["fit", str(folder / "corpus"), "--out", str(folder / "model"), *options]
    result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
    return " ".join(result.stdout.split())


@pytest.mark.parametrize(
    "model", [mvdist.CCA(1), mvdist.ProbabilisticCCA(1), mvdist.SparseCCA(1, penalty=0.6)]
)
def test_one_column_against_one_is_named(model):
    x, y = (pd.DataFrame(view, columns=list("abcde")) for view in noise(100, 5))
    y["d"] = 12 * x["b"] + 0.1 * y["d"]
    (caution,) = model.fit({"x": x, "y": y}).cautions_
    assert (caution.component, caution.kind, caution.names) == (1, "columns", ("b", "d"))
    assert caution.strength == pytest.approx(x["b"].corr(y["d"]))


def test_a_column_in_both_views_is_named_although_one_view_has_others_like_it():
    tumours = load_breast_cancer(as_frame=True).data.sample(100, random_state=0)
    others = pd.DataFrame(noise(100, 5)[0], tumours.index, list("abcde"))
    others["c"] = (tumours["mean area"] / 100).round(1)
    (caution,) = mvdist.CCA(1).fit([tumours.iloc[:, :10], others]).cautions_
    assert (caution.kind, caution.names) == ("columns", ("mean area", "c"))


def test_a_printed_summary_has_every_pair_of_views():
    x, y, z = two_of_three_share().values()
    summary = mvdist.GCCA(1).fit({"noise": z, "genes": x, "lipids": y}).summary()
    with pd.option_context("display.max_columns", 4):
        assert "genes and lipids" in repr(summary)


def test_a_strong_factor_in_many_columns_is_no_caution():
    factor = np.random.default_rng(1).normal(size=(100, 1))
    model = mvdist.CCA(2).fit([factor + 0.05 * view for view in noise(100, 12)])
    assert model.correlations_[0] > 0.999
    assert model.cautions_ == ()


@pytest.mark.parametrize("n_rows", [200, 60_000])
def test_a_handful_of_rows_is_named_however_many_there_are(n_rows):
    rows = [17, n_rows // 2, n_rows - 5]
    (caution,) = mvdist.CCA(1).fit(with_wild_rows(n_rows, rows)).cautions_
    assert (caution.kind, sorted(caution.names)) == ("rows", rows)


def test_sound_rows_cost_no_further_pass(passes):
    factor = np.random.default_rng(1).standard_t(5, size=(30_000, 1))
    model = mvdist.CCA(3).fit([factor + view for view in noise(30_000, 4)])
    assert (model.cautions_, len(passes)) == ((), 1)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_depth_is_named_until_the_remedy_is_taken(container):
    views = list(map(container, counts_that_share_only_depth()))
    model = mvdist.RidgeCCA(1, **FIXED).fit(views)
    assert [caution.kind for caution in model.cautions_] == ["totals"]
    assert "pearson_residuals" in repr(model.summary())
    assert model.set_params(preprocess="pearson_residuals").fit(views).cautions_ == ()


@pytest.mark.slow
def test_the_summary_the_command_and_the_report_give_the_same_sentence(tmp_path):
    ids = [f"<b>{number}" for number in range(120)]
    x, y = (pd.DataFrame(view, ids) for view in with_wild_rows(120, [7]))
    printed = fit_by_command(tmp_path, {"x": x, "y": y}, "--method", "CCA", "-k", "1")
    model = mvdist.load_model(tmp_path / "model")
    sentence = str(model.cautions_[0])
    assert "'<b>7'" in sentence
    assert sentence in printed
    assert sentence in repr(model.summary().round(2))
    mvdist.report(model, {"x": x, "y": y}, tmp_path / "report.html")
    for page in ((tmp_path / "report.html").read_text(), model._repr_html_()):
        assert "rests on 1 row" in page
        assert "<b>7" not in page


def test_a_fixed_fit_is_cross_validated_as_by_hand_but_only_when_asked(passes):
    views = dict(zip("xy", linked_views(), strict=True))
    model = mvdist.CCA(2).fit(views)
    assert len(passes) == 1
    rows = PassRunner.of(mvdist.as_corpus(views)).map_blocks(lambda b: b.fold_keys(), "Folds")
    folds, by_fold = fold_numbers(np.concatenate(rows), 0), []
    for fold in range(5):
        refit = mvdist.CCA(2).fit([view[folds != fold] for view in views.values()])
        by_fold.append(refit.correlations([view[folds == fold] for view in views.values()]))
    expected = np.average(by_fold, axis=0, weights=np.bincount(folds.astype(int)) - 1)
    assert_allclose(model.held_out_.correlations, expected)
    assert_allclose(model.summary()["correlation", "held out"], expected)


def test_wide_noise_shows_its_held_out_correlation(tmp_path):
    views = dict(zip("xy", noise(60, 150), strict=True))
    options = ["-k", "1", "--set", "shrinkage=0.001", "--set", "scale=true", "--json"]
    facts = json.loads(fit_by_command(tmp_path, views, *options))
    assert facts["correlations"][0] > 0.999
    assert abs(facts["held_out_correlations"][0]) < 0.3


def test_batches_that_a_refit_never_saw_do_not_correlate():
    batch = np.arange(240) % 24
    shifts = 5 * np.random.default_rng(1).normal(size=(24, 1))[batch]
    x, y = (view + shifts for view in noise(240, 1))
    views = {"x": x, "y": y, "batch": np.eye(24)[batch]}
    model = mvdist.CCA(1, confounds="batch").fit(views, groups=batch)
    assert abs(model.held_out_.correlations[0]) < 0.2


def test_too_few_rows_are_said_to_give_no_figure():
    model = mvdist.CCA(1).fit(noise(9, 2), groups=np.zeros(9))
    assert model.held_out_.correlations is None
    assert "no held-out correlation" in repr(model.summary())


def test_a_pickle_holds_the_figure_and_not_the_rows():
    views = noise(500, 3)
    model = mvdist.CCA(1).fit(views)
    pickled = pickle.dumps(model)
    assert views[0][0].tobytes() not in pickled
    assert_allclose(pickle.loads(pickled).held_out_.correlations, model.held_out_.correlations)


@pytest.mark.parametrize(
    "model",
    [
        mvdist.GCCA(1),
        mvdist.GCCA(1, **FIXED),
        pytest.param(mvdist.ProbabilisticCCA(1), marks=pytest.mark.slow),
    ],
)
def test_each_pair_of_views_has_its_correlations(model):
    views = two_of_three_share()
    scores = model.fit_transform(views)
    table = model.pair_correlations_
    for first, second in model.linked_pairs_:
        expected = np.corrcoef(scores[first][:, 0], scores[second][:, 0])[0, 1]
        assert table.at[(first, second, 1), "training"] == pytest.approx(expected, abs=0.1)
    assert_allclose(table["held_out"], [0.95, 0, 0], atol=0.15)
    assert model.summary().iloc[0, :2].min() > 0.93


def test_the_command_leads_with_the_pair_that_shares_the_factor(tmp_path):
    printed = fit_by_command(tmp_path, two_of_three_share(), "-k", "1")
    assert "held-out 1 x and y 0.9" in printed


def test_a_pair_that_no_row_has_gets_no_held_out_correlation():
    x, y, z = (pd.DataFrame(view, range(1, 401)) for view in two_of_three_share().values())
    model = mvdist.GCCA(1, partial_rows=True).fit({"x": x, "y": y[:200], "z": z[200:]})
    assert model.pair_correlations_["held_out"].isna().tolist() == [False, False, True]


def test_retraining_saves_the_cautions_and_its_own_held_out_rows_figures(tmp_path):
    views = dict(zip("xy", counts_that_share_only_depth(), strict=True))
    run = mvdist.retrain(
        mvdist.CCA(1), mvdist.ingest(tmp_path / "rows", views), tmp_path / "models"
    )
    model = mvdist.load_model(tmp_path / "models")
    assert [caution.kind for caution in model.cautions_] == ["totals"]
    assert_allclose(model.held_out_.correlations, run.record["held_out_correlations"])
    assert str(model.cautions_[0]) in run.notes


@pytest.mark.slow
def test_the_report_has_a_row_for_each_pair(tmp_path):
    views = two_of_three_share()
    finding = mvdist.report(mvdist.GCCA(1, **FIXED).fit(views), views, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    first_row = page.split("<bdi>x</bdi> and <bdi>y</bdi>")[1].split("</tr>")[0]
    assert f"<b>{finding.pairs['held_out'].max():.2f}</b>" in first_row
    assert page.index("<bdi>x</bdi> and <bdi>y</bdi>") < page.index("Mean of the pairs")


def test_the_command_refits_on_more_rows_than_the_fit_keeps(tmp_path, monkeypatch):
    monkeypatch.setattr("mvdist.reductions.training_notes._MOST_SAMPLED", 200)
    views = dict(zip("xy", noise(900, 15), strict=True))
    assert "too small" in mvdist.CCA(1).fit(views).held_out_.basis
    printed = fit_by_command(tmp_path, views, "--method", "CCA", "-k", "1")
    assert "fitted again 5 times to four fifths of the rows" in printed
