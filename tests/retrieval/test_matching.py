"""Matches against brute force, and the export of a linear model."""

import io
import runpy
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import mvdist
from mvdist import InputError
from mvdist.cli.main import commands
from mvdist.compute import neighbours
from mvdist.retrieval import matching
from tests.support.paths import ROOT
from tests.support.views import framed, linked_views

X, Y = linked_views(400, (8, 7), noise=0.3)
MODEL = mvdist.CCA(6).fit({"image": X, "text": Y})
VIEWS = {"image": X[:150], "text": Y[:150]}


def brute_force(model, queries, gallery, kind="distance"):
    left, right = model.transform([queries, gallery])
    strengths = model.correlations_.clip(0, 0.99)
    weights = 1 if kind == "cosine" else np.sqrt(strengths / (1 - strengths**2))
    if kind == "distance":
        return -cdist(left * weights, right * weights, "sqeuclidean")
    return 1 - cdist(left * weights, right * weights, "cosine")


def assert_best(table, similarities, k, query_ids=None, gallery_ids=None):
    order = np.argsort(-similarities, axis=1, kind="stable")[:, :k]
    query_ids = np.arange(len(order)) if query_ids is None else query_ids
    assert_array_equal(table["id"], np.repeat(query_ids, order.shape[1]))
    assert_array_equal(table["rank"], np.tile(np.arange(order.shape[1]) + 1, len(order)))
    assert_array_equal(
        table["match"], (order if gallery_ids is None else gallery_ids[order]).ravel()
    )
    expected = np.take_along_axis(similarities, order, 1).ravel()
    assert_allclose(table["similarity"], expected, atol=1e-9)


@given(
    seed=st.integers(0, 2**16),
    k=st.integers(1, 12),
    kind=st.sampled_from(["plain", "ties", "close", "wild", "rising"]),
)
def test_a_search_in_any_pieces_is_brute_force(seed, k, kind):
    rng = np.random.default_rng(seed)
    queries, rows = rng.normal(size=(23, 4)), rng.normal(size=(90, 4))
    if kind == "ties":
        queries, rows = queries.round(), rows.round()
    elif kind == "close":
        rows = rows[0] + 1e-9 * rows
    elif kind == "wild":
        rows[7] *= 1e60
    elif kind == "rising":
        rows = rows[np.argsort(rows @ queries[0])]
    with pytest.MonkeyPatch.context() as patch:
        for name, size in {"_TILE_QUERIES": 5, "_TILE_ROWS": 32, "_MOST_PENDING": 40}.items():
            patch.setattr(neighbours, name, size)
        searches = [neighbours.ProductSearch(queries, k, int) for _ in range(2)]
        for index, ids in enumerate(np.split(np.arange(90), np.sort(rng.integers(0, 91, 3)))):
            searches[index // 2].add(rows[ids], ids)
    best = searches[0].best + searches[1].best
    assert_array_equal(best.ids, np.argsort(-queries @ rows.T, axis=1, kind="stable")[:, :k])


@pytest.mark.parametrize("kind", ["weighted", "cosine", "distance"])
def test_each_similarity_on_views_of_different_lengths(kind):
    table = mvdist.match(MODEL, [X[:30], Y], k=4, similarity=kind)
    assert_best(table, brute_force(MODEL, X[:30], Y, kind), 4)


def test_few_real_components_are_compared_by_distance():
    assert_best(mvdist.match(MODEL, [X[:9], Y], k=3), brute_force(MODEL, X[:9], Y, "distance"), 3)
    assert mvdist.export_linear(MODEL)["metric"] == "euclidean"
    x, noise = np.random.default_rng(0).normal(size=(2, 400, 7))
    assert mvdist.export_linear(mvdist.CCA(7).fit([x, x + noise]))["metric"] == "cosine"


def test_hubs_lose_their_mean_similarity_to_the_nearest_queries():
    plain = brute_force(MODEL, X[:150], Y[:150], "weighted")
    expected = plain - np.sort(plain, axis=0)[-10:].mean(axis=0) / 2
    assert_best(mvdist.match(MODEL, VIEWS, k=3, similarity="weighted", hubs=True), expected, 3)


def test_blocks_batches_and_workers_change_nothing(client, monkeypatch, tmp_path):
    monkeypatch.setattr(matching, "_BATCH_ROWS", 16)
    monkeypatch.setattr(matching, "_BATCHES_PER_PASS", 3)
    frames = {"image": framed(X[:70]), "text": framed(Y[:70])}
    corpus, ids = mvdist.ingest(tmp_path, frames, block_rows=25), frames["text"].index.to_numpy()
    expected = brute_force(MODEL, X[:70], Y[:70])
    table = mvdist.match(MODEL, corpus, "text", k=2).set_index(["id", "rank"]).loc[ids]
    assert_best(table.reset_index(), expected.T, 2, ids, ids)
    lazy = {"text": da.from_array(Y[:70], chunks=20)}
    assert_best(mvdist.match(MODEL, {"image": X[:9]}, gallery=lazy, k=99), expected[:9], 99)


def test_partners_are_proposed_for_the_rows_that_lack_a_view():
    images, texts = framed(X[:60]), framed(Y[40:90], start=40)
    views, alone = {"image": images, "text": texts}, images.index[:40].to_numpy()
    for unpaired, rows in ((True, texts[20:]), ("queries", texts)):
        table = mvdist.match(MODEL, views, k=2, unpaired=unpaired).set_index("id").loc[alone]
        expected = brute_force(MODEL, X[:40], rows.to_numpy())
        assert_best(table.reset_index(), expected, 2, alone, rows.index.to_numpy())
    with pytest.raises(InputError, match="no row has the view 'image' and lacks 'text'"):
        mvdist.match(MODEL, VIEWS, unpaired=True)
    with pytest.raises(InputError, match="no row has the view 'text' and lacks 'image'"):
        mvdist.match(MODEL, {"image": images, "text": texts[:20]}, unpaired=True)


def test_absent_rows_are_neither_queries_nor_matches():
    x, y = X[:6].copy(), Y[:6].copy()
    x[1], y[[0, 4]] = np.nan, np.nan
    asking, sought = np.array([0, 2, 3, 4, 5]), np.array([1, 2, 3, 5])
    expected = brute_force(MODEL, X[asking], Y[sought])
    assert_best(mvdist.match(MODEL, [x, y]), expected, 10, asking, sought)


def test_a_component_that_runs_backwards_in_one_view_still_matches():
    views = linked_views(200, (5, 5, 5), noise=0.1)
    model = mvdist.GCCA(3, shrinkage=0, scale=False).fit(views)
    expected = mvdist.match(model, views, "view0", "view2", k=1)
    signs = np.array([1, -1, 1])
    model.maps_["view2"].steps[0].weights[:] *= signs
    every = np.r_[np.ones(6), signs]
    model.score_covariance_ *= np.outer(every, every)
    assert_array_equal(
        mvdist.match(model, views, "view0", "view2", k=1)["match"], expected["match"]
    )
    with pytest.raises(InputError, match="say which of the views"):
        mvdist.match(model, views)


def test_confounds_are_removed_before_matching():
    site = np.random.default_rng(0).normal(size=(400, 1))
    views = {"image": X + 5 * site, "text": Y - 5 * site, "site": site}
    model = mvdist.CCA(3, confounds="site").fit(views)
    scores = model.transform(views)
    expected = 1 - cdist(scores["image"], scores["text"], "cosine")
    assert_best(mvdist.match(model, views, k=1, similarity="cosine"), expected, 1)
    with pytest.raises(InputError, match="confounds"):
        mvdist.export_linear(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 10**6}, "k is at most"),
        ({"source": "audio"}, "source must name"),
        ({"similarity": "dot"}, "similarity must be"),
        ({"out": "matches.txt"}, ".parquet or .csv"),
        ({"gallery": {"image": X}, "target": "text"}, "not among the views 'image'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        mvdist.match(MODEL, VIEWS, **options)


def test_the_command_writes_ids_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.save("model")
    ids = pd.Index(["=1+1", "007", "a,b", "@x"], name="id")
    pd.DataFrame(X[:4], ids).to_parquet("images.parquet")
    pd.DataFrame(Y[:4], ids).to_parquet("texts.parquet")
    np.save("gallery.npy", Y)

    def run(*arguments):
        words = ["match", "model", "image=images.parquet", "-k", "1", *arguments]
        return CliRunner().invoke(commands, words, catch_exceptions=False).stdout

    table = pd.read_csv(io.StringIO(run("text=texts.parquet", "--id", "id")), dtype=str)
    assert set(table["match"]) <= set(table["id"]) == {"'=1+1", "007", "a,b", "'@x"}
    run("--gallery", "text=gallery.npy", "--id", "image=id", "--out", "matches.parquet")
    table = pd.read_parquet("matches.parquet").set_index("id").loc[ids].reset_index()
    assert_best(table, brute_force(MODEL, X[:4], Y), 1, ids.to_numpy())


@pytest.mark.parametrize("method", ["RidgeCCA", "ProbabilisticCCA", "SemiCCA"])
def test_an_export_needs_only_numpy(method, tmp_path):
    model = mvdist.make_estimator(method, {"n_components": 3})
    model.fit({"image": framed(X + 100), "text": framed(Y)})
    mvdist.export_linear(model, tmp_path / "model.npz")
    file, plain = np.load(tmp_path / "model.npz"), mvdist.export_linear(model, weighted=False)
    assert list(file["text_columns"]) == list(framed(Y))
    assert_allclose((Y - plain["text_mean"]) @ plain["text_matrix"], model.transform([None, Y])[1])
    left, right = (
        (values - file[f"{v}_mean"]) @ file[f"{v}_matrix"] for v, values in VIEWS.items()
    )
    table = mvdist.match(model, VIEWS, k=2, similarity="weighted")
    assert_best(table, 1 - cdist(left, right, "cosine"), 2)


def test_a_kernel_model_has_no_export():
    model = mvdist.KernelCCA(n_landmarks=10, gamma=0.1, shrinkage=0.1, scale=False).fit([X, Y])
    with pytest.raises(InputError, match="not linear"):
        mvdist.export_linear(model)


@pytest.mark.filterwarnings("ignore:left out")
def test_the_worked_example_finds_the_lost_partners(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / "match_embeddings.py"))
    best = pd.read_parquet(tmp_path / "partners.parquet").query("rank == 1")
    assert len(best) == 200
    assert (best["id"].str[-4:] == best["match"].str[-4:]).mean() > 0.9
