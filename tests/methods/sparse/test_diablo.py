"""DIABLO against mixOmics' vignette and a dense version, and in every place that takes a model."""

import json

import dask
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import mvdist
from mvdist import DIABLO, InputError, MvdistWarning
from mvdist.cli.main import commands
from mvdist.inference.finding import find
from tests.support.assertions import assert_same_up_to_sign

WIDTHS = {"a": 30, "b": 20, "c": 12}


def study(n_rows, seed=0):
    """Three classes that differ in the first four columns of each view, and a nuisance factor."""
    rng = np.random.default_rng(seed)
    labels, nuisance = rng.integers(3, size=n_rows), rng.normal(size=(n_rows, 1))
    shifts = np.array([[2, 2, 0, 0], [0, 0, 2, 2], [0, 0, 0, 0]])[labels] * [1.3, 1, 1, 0.8]
    views = {view: rng.normal(size=(n_rows, width)) for view, width in WIDTHS.items()}
    for values in views.values():
        values[:, :4] += shifts
        values[:, 6:] += nuisance
    return views, np.array(["x", "y", "z"])[labels]


def quantity(views):
    """A continuous outcome, of which two views each know a half."""
    noise = np.random.default_rng(0).normal(size=len(views["a"]))
    return views["a"][:, 4] + views["b"][:, 5] + 0.3 * noise


def dense_diablo(views, labels, keep, design):
    """Two components, from the rows themselves. Returns each view's scores and vote weight."""
    blocks = [*views.values(), pd.get_dummies(labels).to_numpy(float)]
    blocks = [(block - block.mean(axis=0)) / block.std(axis=0, ddof=1) for block in blocks]
    links = np.pad(design * (1 - np.eye(3)), (0, 1), constant_values=1) - np.diag([0, 0, 0, 1])
    found = []
    for _ in range(2):
        leading = np.linalg.svd(np.hstack(blocks[:3]).T @ blocks[3])[2][0]
        scores = np.tile(blocks[3] @ leading, (4, 1))
        for v in [0, 1, 2, 3] * 100:
            pull = blocks[v].T @ (links[v] @ scores)
            cut = np.sort(abs(pull))[-keep - 1] if v < 3 else 0
            weights = np.sign(pull) * (abs(pull) - cut).clip(min=0)
            scores[v] = blocks[v] @ weights / np.linalg.norm(weights)
        fitted = [np.outer(score, score) / (score @ score) for score in scores[:3]]
        blocks = [
            block - hat @ block
            for block, hat in zip(blocks, [*fitted, np.mean(fitted, 0)], strict=True)
        ]
        found.append(scores)
    weights = np.mean([np.corrcoef(scores)[3, :3] for scores in found], axis=0)
    return np.transpose(found, (1, 2, 0))[:3], weights


def test_it_gives_the_vignettes_genes_and_five_errors(shared):
    with np.load(shared / "data/breast_tcga/breast_tcga.npz") as file:
        data = dict(file)
    keep = {"mrna": [8, 25], "mirna": [14, 5], "protein": [10, 5]}
    views = {view: data[f"{view}_train"] for view in keep}
    model = DIABLO(2, keep=keep, design=0.1, rule="vote").fit(
        views, data["class_names"][data["y_train"]]
    )
    genes = data["mrna_names"][model.selected_["mrna"][0]]
    assert " ".join(genes) == "ZNF552 KDM4B CCNA2 LRIG1 PREX1 FUT8 C4orf34 TTC39A"
    guesses = model.predict({view: data[f"{view}_test"] for view in ("mrna", "mirna")})
    confusion = pd.crosstab(data["class_names"][data["y_test"]], guesses)
    assert list(confusion) == ["Basal", "Her2", "LumA"]
    assert_array_equal(confusion, [[20, 1, 0], [0, 13, 1], [0, 3, 32]])


@pytest.mark.parametrize(
    ("route", "budget", "design"),
    [("covariance", "1GB", 0), ("cross-covariance", "400kB", 0.3), ("passes", "100kB", 0.1)],
)
def test_every_route_gives_the_scores_and_votes_of_deflated_rows(route, budget, design):
    views, labels = study(90)
    with dask.config.set({"mvdist.summary-budget": budget}):
        model = DIABLO(2, keep=3, design=design, rule="vote").fit(views, labels)
    scores, weights = dense_diablo(views, labels, 3, design)
    assert model.route_ == route
    assert_allclose(list(model.vote_weights_.values()), weights, atol=1e-5)
    votes = np.zeros((90, 3))
    for view, expected, weight in zip(views, scores, weights, strict=True):
        assert_same_up_to_sign(model.transform(views)[view], expected, 1e-4)
        centroids = pd.DataFrame(expected).groupby(labels).mean().to_numpy()
        nearest = np.linalg.norm(expected[:, None] - centroids, axis=2).argmin(axis=1)
        assert_array_equal(model.predict({view: views[view]}), model.classes_[nearest])
        votes[np.arange(90), nearest] += weight / weights.sum()
    assert_allclose(model.decision_function(views), votes, atol=1e-5)


def test_the_discriminant_is_that_of_the_scores_of_the_given_views():
    """It shrinks their correlations by scores / (scores + rows), which here is next to nothing."""
    views, labels = study(3000)
    model = DIABLO(2, keep=3).fit(views, labels, ordered=False)
    for given in (views, {"c": views["c"], "a": views["a"]}):
        scores = np.hstack(list(model.transform(given).values()))
        fisher = LinearDiscriminantAnalysis(priors=np.ones(3) / 3).fit(scores, labels)
        expected = np.diff(fisher.decision_function(scores))
        assert_allclose(np.diff(model.decision_function(given)), expected, atol=0.15)


def test_the_halves_of_digits_pool_what_each_can_tell():
    """Their votes can be no better than the better half."""
    pixels, digits = load_digits(return_X_y=True)
    fitted, new = np.hsplit(pixels[:1200:2], 2), np.hsplit(pixels[1:1200:2], 2)
    model = DIABLO(5, keep=10, scale=False).fit(fitted, digits[:1200:2], ordered=False)
    halves = [model.score(given, digits[1:1200:2]) for given in ([new[0], None], [None, new[1]])]
    assert model.score(new, digits[1:1200:2]) > max(halves) + 0.08


def test_a_view_cannot_name_a_class_that_it_never_saw():
    (views, labels), (new, truth) = study(150), study(300, seed=1)
    views["c"][labels == "z"] = np.nan
    model = DIABLO(2, keep=4).fit(views, labels)
    assert set(model.predict({"c": new["c"]})) == {"x", "y"}
    assert model.score(new, truth) > 0.95


def test_a_column_that_is_the_class_decides_it():
    views, labels = study(60)
    views["a"][:, 0] = labels == "x"
    assert DIABLO(1, keep=1).fit(views, labels == "x").cv_error_ == 0


def test_the_defaults_find_the_columns_in_any_order_of_the_views():
    (views, labels), new = study(150), study(2000, seed=1)
    model, turned = DIABLO().fit(views, labels), DIABLO().fit(dict(reversed(views.items())), labels)
    assert model.n_components_ == 2
    assert (model.keep_, model.selected_) == (turned.keep_, turned.selected_)
    assert model.cv_error_ == turned.cv_error_ == pytest.approx(1 - model.score(*new), abs=0.06)
    for first, second in model.selected_.values():
        assert {0, 2} <= {*first, *second}
        assert len({*first, *second}) <= 10


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_separable_classes_get_no_more_components_than_they_need(n_classes):
    rows, labels = make_blobs(150, 120, centers=n_classes, cluster_std=2, random_state=0)
    model = DIABLO().fit(np.hsplit(rows, 2), labels)
    assert (model.n_components_, model.cv_error_) == (n_classes - 1, 0)


def test_few_wide_rows_are_read_once_for_all_the_products(passes):
    views, labels = study(60)
    views["a"] = np.c_[views["a"], np.random.default_rng(1).normal(size=(60, 2500))]
    held = DIABLO(1, keep=3).fit(views, labels)
    assert (passes.count("Products"), held.route_) == (0, "cross-covariance")
    with dask.config.set({"mvdist.summary-budget": "4MB"}):
        read = DIABLO(1, keep=3).fit(views, labels)
    assert "Products" in passes
    assert (held.selected_, held.cv_error_) == (read.selected_, read.cv_error_)
    assert_allclose(held.space_.cv_correlations_, read.space_.cv_correlations_)


def test_shuffled_labels_have_the_error_of_chance():
    views, labels = study(90)
    shuffles = [np.random.default_rng(seed).permutation(labels) for seed in range(6)]
    errors = [DIABLO(1).fit(views, shuffled).cv_balanced_error_ for shuffled in shuffles]
    assert np.mean(errors) == pytest.approx(2 / 3, abs=0.06)


def test_repeats_share_a_fold_although_their_outcomes_differ():
    rng = np.random.default_rng(0)
    views = list(np.tile(rng.normal(size=(2, 30, 40)), (4, 1)))
    outcome = np.tile(rng.normal(size=30), 4) + 0.1 * rng.normal(size=120)
    assert DIABLO(2, keep=20).fit(views, outcome).cv_r2_ < 0.1


def test_rows_that_lack_a_view_count_with_confounds_too(tmp_path):
    def in_batches(views):
        batch = np.arange(len(views["a"])) % 4
        shifts = np.random.default_rng(0).normal(size=(4, 30)) * 5
        shifted = {v: values + shifts[batch, : WIDTHS[v]] for v, values in views.items()}
        return shifted | {"batch": np.eye(4)[batch]}

    (views, labels), (new, truth) = study(150), study(500, seed=1)
    views, new, labels = in_batches(views), in_batches(new), labels.astype(object)
    for number, view in enumerate(WIDTHS):
        views[view][number::3] = np.nan
    labels[:5] = None
    with pytest.warns(MvdistWarning, match="left out 5 of 150 rows, which lack a label"):
        DIABLO(2, keep=4, confounds="batch").fit(views, labels).save(tmp_path)
    model = mvdist.load_model(tmp_path)
    assert model.n_rows_ == 145
    assert model.score(new, truth) > 0.9
    assert model.score({"c": new["c"], "batch": new["batch"]}, truth) > 0.8
    for number, view in enumerate(WIDTHS):
        new[view][number::3] = np.nan
    assert model.cv_error_ == pytest.approx(1 - model.score(new, truth), abs=0.06)
    with pytest.raises(InputError, match="needs the view 'batch'"):
        model.predict({"a": new["a"]})


def test_a_continuous_outcome_is_regressed_on_the_views_that_are_given():
    views, new = study(200)[0], study(1000, seed=1)[0]
    model = DIABLO().fit(views, quantity(views))
    assert (model.selected_["a"][0][0], model.selected_["b"][0][0]) == (4, 5)
    assert model.score(new, quantity(new)) == pytest.approx(model.cv_r2_, abs=0.03)
    assert model.cv_r2_ > 0.9
    for given in (views, {"b": views["b"]}):
        scores = np.hstack([np.ones((200, 1)), *model.transform(given).values()])
        expected = scores @ np.linalg.lstsq(scores, quantity(views))[0]
        assert_allclose(model.predict(given), expected, atol=1e-6)
    assert not hasattr(model, "decision_function")


def test_many_whole_numbers_are_a_quantity_unless_said_to_be_classes():
    views = study(100)[0]
    ages = np.round(50 + 10 * quantity(views))
    with pytest.warns(MvdistWarning, match="taken as a continuous outcome"):
        assert DIABLO(1, keep=1).fit(views, ages).cv_r2_ > 0.8
    assert len(DIABLO(1, keep=1, outcome="classes").fit(views, ages).classes_) == len(set(ages))


def test_numbers_read_from_a_text_file_are_a_continuous_outcome(tmp_path):
    views, ids = study(60)[0], pd.Index([f"p{row}" for row in range(60)], name="id")
    table = pd.DataFrame(views["a"], ids).add_prefix("gene").assign(dose=quantity(views))
    table.to_csv(tmp_path / "a.csv")
    corpus = mvdist.open_files({"a": tmp_path / "a.csv"}, id="id", label="dose")
    expected = DIABLO(1, keep=1).fit([views["a"]], quantity(views))
    assert DIABLO(1, keep=1).fit(corpus).score(corpus) == pytest.approx(
        expected.score([views["a"]], quantity(views))
    )


def test_columns_go_by_name_and_lists_are_answered_with_lists():
    views, labels = study(60)
    frames = [pd.DataFrame(views[view], range(9, 69)).add_prefix(view) for view in "ab"]
    model = DIABLO(keep=[[2], [3]]).fit(frames, labels)
    weights = model.weights_["view1"][0]
    assert set(weights.index[weights != 0]) == set(model.selected_["view1"][0])
    absent, scores = model.transform([None, frames[1].iloc[:, ::-1]])
    assert absent is None
    assert_allclose(scores[0], (frames[1] - frames[1].mean()) @ weights)
    assert DIABLO(1, keep=2).fit(frames[:1], labels).n_components_ == 1


@pytest.mark.slow
@pytest.mark.parametrize("continuous", [False, True])
def test_tests_and_reports_count_only_what_predicts_the_outcome(continuous, tmp_path):
    views, labels = study(120)
    outcome = quantity(views) if continuous else labels
    shuffled, model = np.random.default_rng(1).permutation(outcome), DIABLO(1, keep=4, design=1)
    assert mvdist.permutation_test(model, views, 99, y=shuffled).pvalues[0] > 0.05
    assert not find(model.fit(views, shuffled), views, shuffled).holds
    model.set_params(design=0).fit(views, outcome)
    assert mvdist.permutation_test(model, views, 99, y=outcome).pvalues[0] == 0.01
    assert find(model, views, outcome).holds


@pytest.mark.slow
def test_a_continuous_outcome_is_retrained_and_served_by_the_commands(tmp_path, monkeypatch):
    def run(*words):
        return CliRunner().invoke(commands, words, catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        views = study(200, seed)[0]
        corpus = mvdist.ingest("corpus", views, quantity(views)[:: -1 if seed == 2 else 1])
        report = mvdist.retrain(DIABLO(1, keep=1), corpus, "models", holdout=0.3)
        assert report.needs_attention == (seed == 2)
    assert mvdist.list_models("models")[1]["comparison"]["measure"] == "R²"
    assert mvdist.report_version("models", "corpus", "report.html").holds
    views = study(50, 3)[0]
    mvdist.ingest("new", views, quantity(views))
    assert json.loads(run("evaluate", "models", "new", "--json"))["accuracy"][0]["value"] > 0.9
    assert run("predict", "models", "new").startswith("id,prediction")
    assert len(run("transform", "models", "new").splitlines()) == 51


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, None, "needs labels"),
        ({"outcome": "continuous"}, ["x", "y"] * 15, "must be finite numbers, got 'x'"),
        ({}, [*range(29), "unknown"], "must be finite numbers, got 'unknown'"),
        ({"design": np.ones((3, 3))}, [0, 1] * 15, "zeros on its diagonal"),
        ({"rule": "max"}, [0, 1] * 15, "rule must be"),
        ({"keep": [5, 5]}, [0, 1] * 15, "keep has 2 values"),
        ({"keep": 13}, [0, 1] * 15, "at most 12 for view 'c'"),
    ],
)
def test_bad_input_is_explained(options, labels, message):
    with pytest.raises(InputError, match=message):
        DIABLO(**options).fit(study(30)[0], labels)
