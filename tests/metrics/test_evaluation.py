"""Measures against plain loops and scikit-learn, and what a model knows of its training rows."""

import json
from itertools import permutations

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

import mvdist
from mvdist import InputError, MvdistWarning
from mvdist.cli.main import commands
from mvdist.inference.finding import find
from mvdist.metrics import rankings
from mvdist.reductions import fingerprints
from tests.support.dense import pair_correlations
from tests.support.views import framed, linked_views

X, Y = linked_views(600)
LABELS = np.array(["low", "mid", "high"], object)[np.digitize(X[:, 0], [-1, 2])]
MODEL = mvdist.CCA(3).fit([X[:400], Y[:400]])
NEW = [X[400:], Y[400:]]


def measures(result, source="view0"):
    return result.retrieval[result.retrieval["source"] == source].set_index("measure")


@pytest.mark.parametrize("block_rows", [None, 17])
def test_the_measures_are_those_of_a_full_ranking(block_rows):
    x, y, labels = X[400:].copy(), Y[400:].copy(), LABELS[400:].copy()
    x[:10], y[10:30], labels[40:45] = np.nan, np.nan, None
    corpus = mvdist.as_corpus([x, y], labels, block_rows=block_rows)
    result = mvdist.evaluate(MODEL, corpus, k=[3, 20], similarity="cosine")
    left, right = MODEL.transform([x, y])
    assert_allclose(result.correlations["correlation"], pair_correlations([left[30:], right[30:]]))
    similar, gallery = 1 - cdist(left, right, "cosine"), np.r_[:10, 30:200]
    ranks = np.array([np.sum(similar[i, gallery] >= similar[i, i]) for i in range(30, 200)])
    classed = gallery[labels[gallery] != None]  # noqa: E711
    precisions = [
        average_precision_score(labels[classed] == labels[i], similar[i, classed])
        for i in np.r_[10:40, 45:200]
    ]
    expected = [np.mean(ranks <= 3), np.mean(ranks <= 20), np.mean(1 / ranks), np.mean(precisions)]
    assert_allclose(measures(result)["value"], expected)
    assert measures(result)["gallery"].tolist() == [180, 180, 180, 175]
    assert (result.seen, result.note) == (0, None)


def test_chance_levels_are_the_means_over_all_orders():
    orders = np.array(list(permutations([1, 1, 0, 0, 0])))
    precisions = [average_precision_score(order, -np.arange(5)) for order in orders]
    assert rankings.chance_average_precision(np.array(2), 5) == pytest.approx(np.mean(precisions))
    assert rankings.chance_reciprocal_rank(5) == pytest.approx(np.mean(1 / np.arange(1, 6)))


def test_unrelated_rows_score_at_chance():
    rng = np.random.default_rng(0)
    result = mvdist.evaluate(MODEL, [NEW[0], rng.permutation(NEW[1])], rng.integers(4, size=200))
    assert_allclose(result.retrieval["value"], result.retrieval["chance"], atol=0.03)
    noise = pair_correlations(rng.normal(size=(2, 200, 4000)))
    assert np.mean(noise > result.correlations["chance"][0]) == pytest.approx(0.05, abs=0.01)


def test_groups_and_repeats_raise_the_chance_correlation():
    chance = mvdist.evaluate(MODEL, [view[:20] for view in NEW]).correlations["chance"][0]
    repeated = mvdist.evaluate(MODEL, [np.repeat(view[:20], 10, axis=0) for view in NEW])
    grouped = mvdist.evaluate(MODEL, NEW, groups=np.arange(200) // 10)
    assert_allclose(
        [evaluation.correlations["chance"][0] for evaluation in (repeated, grouped)], chance
    )


@pytest.mark.parametrize("similarity", ["weighted", "distance"])
def test_ties_never_favour_the_model(similarity):
    mean = X[:400].mean(axis=0)
    for x, y in [(NEW[0], np.tile(Y[500], (200, 1))), (np.tile(mean, (200, 1)), NEW[1] * 0)]:
        found = measures(mvdist.evaluate(MODEL, [x, y], LABELS[400:], similarity=similarity))
        assert found["value"][:4].tolist() == pytest.approx([0, 0, 0, 1 / 200])
        assert found["value"]["mAP"] < found["chance"]["mAP"]


def test_a_sample_of_queries_is_ranked_among_all_rows(client):
    result = mvdist.evaluate(MODEL, mvdist.as_corpus(NEW, block_rows=50), n_queries=30, hubs=True)
    assert measures(result).loc["MRR", ["queries", "gallery"]].tolist() == [30, 200]
    assert measures(result)["value"]["MRR"] > 3 * measures(result)["chance"]["MRR"]


def test_views_without_pairs_are_judged_by_class():
    result = mvdist.evaluate(MODEL, [X[400:], Y[450:]], [LABELS[400:], LABELS[450:]])
    assert result.correlations.empty
    assert result.retrieval["measure"].tolist() == ["mAP", "mAP"]
    with pytest.raises(InputError, match="no row has two of the views"):
        mvdist.evaluate(MODEL, [np.r_[X[:5], X[:5] * np.nan], np.r_[Y[:5] * np.nan, Y[:5]]])


def seen(model, views):
    with pytest.warns(MvdistWarning, match="in the training set"):
        return mvdist.evaluate(model, views).seen


def test_training_rows_are_known_in_any_form(tmp_path):
    frames = [framed(view).astype("f4") for view in (X, Y)]
    mvdist.CCA().fit(mvdist.ingest(tmp_path / "c", [frame[:400] for frame in frames])).save(
        tmp_path / "m"
    )
    model = mvdist.load_model(tmp_path / "m")
    assert seen(model, [X[300:500], Y[300:500]]) == 0.5
    assert seen(model, [frame.iloc[399:, ::-1] for frame in frames]) == 1 / 201
    assert seen(MODEL, [frame[:400].to_numpy() for frame in frames]) == 1
    assert seen(MODEL, [np.nextafter(X[:80], 9), np.nextafter(Y[:80], 9)]) == 1
    assert seen(MODEL, [X[:80], Y[:80].round(3)]) == 1
    assert mvdist.evaluate(model, [frame[:80].round(3) for frame in frames]).seen is None


def test_relatives_of_training_rows_are_named():
    model = mvdist.CCA().fit([X[:400], Y[:400]], groups=np.arange(400) % 100)
    with pytest.warns(MvdistWarning, match="About 50% of these rows have relatives in"):
        assert mvdist.evaluate(model, NEW, groups=np.arange(200)).seen == 0


def test_coarse_rows_agree_by_chance():
    views = [np.sign(X[:, :2]), np.sign(Y[:, :2])]
    model = mvdist.CCA(1).fit([view[:400] for view in views])
    result = mvdist.evaluate(model, new := [view[400:] for view in views])
    assert result.seen is None
    assert result.correlations["chance"][0] == mvdist.evaluate(MODEL, NEW).correlations["chance"][0]
    assert find(model, new).n_independent == 200


def test_a_view_of_few_values_does_not_make_new_rows_look_old():
    sides = np.sign(Y[:, :2])
    model = mvdist.CCA().fit([X[:400], sides[:400]])
    assert mvdist.evaluate(model, [X[400:], sides[400:]]).seen == 0


def test_a_large_training_set_is_known_by_a_sample(monkeypatch):
    monkeypatch.setattr(fingerprints, "N_KEPT", 100)
    model = mvdist.CCA().fit(mvdist.as_corpus([X[:400], Y[:400]], block_rows=70))
    assert seen(model, [X[200:], Y[200:]]) == pytest.approx(0.5, abs=0.15)
    assert mvdist.evaluate(model, NEW).seen == 0
    assert "cannot tell" in mvdist.evaluate(model, [X[-12:], Y[-12:]]).note


def test_batches_and_retraining_know_their_rows(tmp_path):
    model = mvdist.CCA().partial_fit([X[:150], Y[:150]]).partial_fit([X[150:300], Y[150:300]])
    assert seen(model, [X, Y]) == 0.5
    for rows in (slice(400), slice(400, None)):
        corpus = mvdist.ingest(tmp_path / "corpus", [X[rows], Y[rows]])
        mvdist.retrain(mvdist.CCA(), corpus, tmp_path / "models")
    model = mvdist.load_model(tmp_path / "models", 2)
    assert seen(model, corpus) == model.n_rows_ / 600
    result = mvdist.evaluate(model, mvdist.held_out_rows(corpus))
    assert (result.seen, result.n_rows) == (0, 600 - model.n_rows_)


def test_the_command_says_that_rows_were_trained_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.save("model")
    mvdist.ingest("corpus", [X, Y], LABELS)
    words = ["evaluate", "model", "corpus", "-k", "2", "--out", "result.json"]
    text = CliRunner().invoke(commands, words, catch_exceptions=False).stdout
    assert "About 67% of these rows were in the training set" in text
    result = json.loads((tmp_path / "result.json").read_text())
    assert [row["measure"] for row in result["retrieval"]] == ["recall@2", "MRR", "mAP"] * 2


def test_wikipedia_by_label(shared):
    data = np.load(shared / "data" / "wikipedia" / "wikipedia.npz")
    train, test = (
        {v: data[f"{v}_{part}"] for v in ("image", "text")} for part in ("train", "test")
    )
    model = mvdist.CCA(9).fit(train)
    for similarity, least in (("cosine", [0.2415, 0.1965]), ("auto", [0.24, 0.19])):
        found = mvdist.evaluate(model, test, data["y_test"], similarity=similarity).retrieval
        assert (found["value"][found["measure"] == "mAP"] >= least).all()
