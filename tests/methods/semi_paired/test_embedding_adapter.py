"""EmbeddingAdapter against oracles, on planted encoders, and where it has to refuse."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

import mvdist
from mvdist import EmbeddingAdapter, InputError, MvdistWarning
from mvdist.methods.semi_paired.alignment import agreement, coarse_search
from mvdist.methods.semi_paired.alignment.held_out import HeldOutRanks
from mvdist.methods.semi_paired.alignment.soft_matching import Points, matching_rounds
from tests.support.encoders import encoded, items, recall, upgrade


def mapped(model, rows):
    return model.transform({"new": rows})["new"]


def chosen(model):
    return model.comparison_.query("chosen").iloc[0]


@pytest.fixture
def short_search(monkeypatch):
    monkeypatch.setattr(coarse_search, "_MOST_GENERATIONS", 2)
    monkeypatch.setattr(agreement, "_ATTEMPTS", 1)


@pytest.fixture(scope="module")
def noisy_pairs():
    rows = items(200)
    return encoded(rows, seed=1, noise=0.3), encoded(rows, noise=0.3)


def test_the_orthogonal_map_is_scipys(noisy_pairs):
    x, y = (view - view.mean(axis=0) for view in noisy_pairs)
    model = EmbeddingAdapter(method="orthogonal").fit(noisy_pairs)
    expected = linalg.orthogonal_procrustes(x, y)[0] * linalg.norm(y) / linalg.norm(x)
    assert_allclose(model.weights_["view0"], expected, atol=1e-10)


def test_the_ridge_map_is_scikit_learns(noisy_pairs):
    x, y = noisy_pairs
    model = EmbeddingAdapter(method="ridge").fit([x, y])
    penalty = chosen(model)["ridge"] * x.var(axis=0).mean() * len(x)
    assert_allclose(model.transform([x, None])[0], Ridge(penalty).fit(x, y).predict(x), atol=1e-9)


def test_the_whitened_map_is_procrustes_of_whitened_rows(noisy_pairs):
    x, y = (view - view.mean(axis=0) for view in noisy_pairs)
    model = EmbeddingAdapter(method="whitened").fit(noisy_pairs)

    def whitened(rows):
        floored = np.cov(rows.T) + 0.1 * rows.var(axis=0, ddof=1).mean() * np.eye(40)
        return rows @ linalg.fractional_matrix_power(floored, -chosen(model)["whitening"] / 2)

    expected = whitened(x) @ linalg.orthogonal_procrustes(whitened(x), whitened(y))[0]
    expected *= linalg.norm(y) / linalg.norm(expected)
    assert_allclose(x @ model.weights_["view0"], expected, atol=1e-8)


def test_the_rounds_are_those_of_a_dense_loop():
    rng, widths = np.random.default_rng(0), [3, 5, 7]
    a, b, x, y = (rng.normal(size=shape) for shape in [(30, 6), (40, 8), (20, 6), (20, 8)])
    starts = rng.normal(size=(2, 3, 3))
    source, target = (
        Points(np.float32(rows), np.full(len(rows), 1 / len(rows), "f4"), np.float32(paired))
        for rows, paired in ((a, x), (b, y))
    )
    found, _ = matching_rounds(source, target, np.float32(starts), widths, 0.1)

    def pairs(width):
        return 0.1 / 20 * normalize(x[:, :width]).T @ normalize(y[:, :width])

    for start, result in zip(starts, found, strict=True):
        cross = start + pairs(3)
        for width, wider in ((3, 5), (5, 7)):
            rotated = normalize(a[:, :width]) @ linalg.polar(cross)[0]
            plan = np.exp(rotated @ normalize(b[:, :width]).T / 0.1)
            for _ in range(3):
                plan /= 30 * plan.sum(axis=1, keepdims=True)
                plan /= 40 * plan.sum(axis=0)
            cross = normalize(a[:, :wider]).T @ plan @ normalize(b[:, :wider]) + pairs(wider)
        assert_allclose(result, cross, atol=1e-5)


def test_two_lucky_pairs_are_one_standard_error_ahead_but_not_two():
    ranks = {"preferred": {0: np.r_[2, 2, np.ones(98)]}, "lucky": {0: np.ones(100)}}
    assert HeldOutRanks(ranks).choose() == "lucky"
    assert HeldOutRanks(ranks, n_errors=2).choose() == "preferred"


def test_a_choice_is_scored_on_folds_that_did_not_make_it():
    first, last = np.ones(20, int), np.full(20, 50)
    ranks = HeldOutRanks({"a": {0: first, 1: last}, "b": {0: last, 1: first}})
    assert ranks.choose() == "a"
    assert (ranks.nested() == 50).all()


@pytest.mark.slow
def test_a_few_pairs_and_unpaired_rows_give_the_map_in_one_pass(passes):
    training, test = upgrade(20)
    model = EmbeddingAdapter("old").fit(training)
    assert len(passes) == 1
    assert model.method_ == {"new": "self-learned"}
    assert (model.n_pairs_, model.n_gallery_["new"]) == (20, 620)
    assert min(recall(model, test), model.cv_recall_["new"]) > 0.9
    cosines = model.comparison_.groupby("method")["cosine"].max()
    assert cosines["self-learned"] > cosines[["orthogonal", "ridge"]].max() + 0.05
    assert_array_equal(model.transform(test)["old"], test["old"])


@pytest.mark.slow
def test_blocks_and_row_order_do_not_change_a_self_learned_map():
    training, test = upgrade(30, 300)
    backwards = mvdist.as_corpus({v: rows[::-1] for v, rows in training.items()}, block_rows=70)
    first, second = (EmbeddingAdapter("old").fit(views) for views in (training, backwards))
    assert first.method_ == {"new": "self-learned"}
    assert_allclose(mapped(first, test["new"]), mapped(second, test["new"]), atol=1e-10)


def test_the_held_out_recall_is_that_of_new_rows():
    rows = items(1200)
    new, old = encoded(rows, 48, 1, noise=0.4), encoded(rows, noise=0.4)
    # Copies must neither tie with a partner nor be trained on.
    twice = {"new": np.tile(new[:600], (2, 1)), "old": np.tile(old[:600], (2, 1))}
    model = EmbeddingAdapter("old").fit(twice)
    expected = recall(model, {"new": new[600:], "old": old[600:]})
    assert 0.2 < expected < 0.8
    assert model.cv_recall_["new"] == pytest.approx(expected, abs=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["arrays", "frames"])
def test_without_pairs_it_is_found_from_views_of_different_lengths(form, short_search, tmp_path):
    training, test = upgrade(0, 1000)
    views = {
        view: pd.DataFrame(rows).dropna().add_prefix("id", axis=0)
        for view, rows in training.items()
    }
    if form == "arrays":
        views = {"new": views["new"].to_numpy()[1:], "old": views["old"].to_numpy()}
    EmbeddingAdapter("old").fit(views).save(tmp_path / "model")
    model = mvdist.load_model(tmp_path / "model")
    assert recall(model, test) > 0.9
    assert model.agreement_["new"] > agreement.LEAST_AGREEMENT
    assert np.isnan(model.cv_recall_["new"])


@pytest.mark.slow
@pytest.mark.parametrize("other", ["topics", "noise"])
def test_unrelated_sets_are_refused(other, short_search):
    old, new = items(1000), items(900, 1, topics_seed=1)
    if other == "noise":
        new = np.random.default_rng(0).multivariate_normal(old.mean(axis=0), np.cov(old.T), 900)
    with pytest.raises(InputError, match="independent starts agree by"):
        EmbeddingAdapter().fit([new, old])


def test_wrong_pairs_are_refused():
    new, old = encoded(items(300)), items(300)
    with pytest.raises(InputError, match="no better than by chance"):
        EmbeddingAdapter().fit([np.roll(new, 1, axis=0), old])


def test_pairs_that_cannot_determine_a_map_are_refused_or_reported():
    rows = items(3000)
    new, old = encoded(rows, seed=1, noise=0.35), encoded(rows, noise=0.35)
    new[30:] = np.nan
    with pytest.warns(MvdistWarning, match="30 pairs .* do not determine a map"):
        EmbeddingAdapter().fit([new, old])
    new[19:] = np.nan
    with pytest.raises(InputError, match=r"19 pairs .* do not determine a map"):
        EmbeddingAdapter().fit([new, old])
    new[5:] = np.nan
    with pytest.raises(InputError, match=r"have 5 different pairs.* at least 200 unpaired rows"):
        EmbeddingAdapter().fit([new, old])


def test_several_sources_in_float16_with_constant_columns_export_as_matrix_and_offset():
    rows = items(400)
    views = {"new": encoded(rows, 48, 1), "old": encoded(rows), "small": rows[:, :24]}
    views = {name: np.float16(np.c_[view, np.full(400, 3)]) for name, view in views.items()}
    training = {name: view[:300].copy() for name, view in views.items()}
    training["new"][:100] = training["small"][200:] = np.nan
    model = EmbeddingAdapter("old").fit(training)
    test = {name: view[300:] for name, view in views.items()}
    arrays, results = mvdist.export_linear(model), model.transform(test)
    for view, values in test.items():
        exported = values @ arrays[f"{view}_matrix"] + arrays[f"{view}_offset"]
        assert_allclose(exported, results[view], atol=1e-9)
        assert_allclose(exported[:, -1], 3)
        assert recall(model, test, view) > 0.95


@pytest.mark.slow
def test_retraining_keeps_the_target_as_it_is(tmp_path):
    rows, corpus, registry = items(900), tmp_path / "corpus", tmp_path / "registry"
    views = {"new": encoded(rows, 48, 1), "old": encoded(rows)}
    for batch in (slice(400), slice(400, None)):
        mvdist.ingest(corpus, {view: values[batch] for view, values in views.items()})
        mvdist.retrain(EmbeddingAdapter("old"), corpus, registry)
    model = mvdist.load_model(registry)
    assert model.n_rows_ > 400
    assert_allclose(model.embed(views)["old"], normalize(views["old"]), atol=1e-6)
    assert recall(model, views) > 0.99
