"""`embed`: the vectors that `match` searches, in memory and as Parquet."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import NearestNeighbors

import mvdist
from mvdist import InputError
from mvdist.cli.main import commands
from tests.support.views import framed

X, NOISE = np.random.default_rng(0).normal(size=(2, 200, 8)) * [[[1]], [[0.6]]]
VIEWS = {"image": X, "text": X + NOISE * np.linspace(0.7, 1.3, 8)}
MODEL = mvdist.CCA(8).fit(VIEWS)


@pytest.mark.parametrize(("n_components", "metric"), [(3, "euclidean"), (8, "cosine")])
def test_a_plain_search_of_the_vectors_is_match(n_components, metric):
    model = mvdist.CCA(n_components).fit(VIEWS)
    vectors, arrays = model.embed(VIEWS), mvdist.export_linear(model)
    assert (model.metric_, vectors["text"].dtype) == (metric, np.float32)
    search = NearestNeighbors(n_neighbors=4, metric=metric).fit(vectors["text"])
    nearest = search.kneighbors(vectors["image"], return_distance=False)
    assert_array_equal(mvdist.match(model, VIEWS, k=4)["match"], nearest.ravel())
    exported = (X - arrays["image_mean"]) @ arrays["image_matrix"]
    if metric == "cosine":
        exported /= np.linalg.norm(exported, axis=1, keepdims=True)
    assert_allclose(vectors["image"], exported, atol=1e-6)


def test_it_answers_in_kind(passes):
    expected = MODEL.embed(VIEWS)["text"]
    absent, listed = MODEL.embed([None, VIEWS["text"]])
    assert absent is None
    assert_array_equal(listed, expected)
    frame = framed(VIEWS["text"])
    assert MODEL.embed({"text": frame})["text"].index.equals(frame.index)
    assert np.isnan(MODEL.embed({"text": np.full((1, 8), np.nan)})["text"]).all()
    lazy = MODEL.embed(mvdist.as_corpus(VIEWS, block_rows=30))["text"]
    assert isinstance(lazy, da.Array)
    assert not passes
    assert (lazy.shape, lazy.dtype) == (expected.shape, np.float32)
    assert_allclose(lazy.compute(), expected, atol=1e-6)


def test_the_command_writes_a_list_column_for_each_view(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = {"image": framed(X), "text": framed(VIEWS["text"])[50:]}
    mvdist.ingest("corpus", frames, block_rows=25)
    mvdist.publish_model(MODEL, "models")
    mvdist.publish_model(mvdist.CCA(2).fit(VIEWS), "models")
    words = ["embed", "models", "corpus", "--out", "vectors.parquet", "--version", "1", "--json"]
    facts = json.loads(CliRunner().invoke(commands, words, catch_exceptions=False).stdout)
    assert (facts["metric"], facts["model_version"], facts["width"]) == ("cosine", "1", 8)
    schema = pq.read_table("vectors.parquet").schema
    assert schema.metadata == {b"metric": b"cosine", b"model_version": b"1"}
    assert schema.types == [pa.string(), pa.list_(pa.float32()), pa.list_(pa.float32())]
    table = pd.read_parquet("vectors.parquet").set_index("id")
    for view, expected in MODEL.embed(frames).items():
        assert_allclose(np.stack(table[view][expected.index]), expected, atol=1e-6)
    assert table["text"].isna().sum() == 50


def test_a_model_outside_a_registry_is_known_by_its_weights(tmp_path):
    MODEL.save(tmp_path / "model")
    first, loaded, other = (
        model.write_vectors(VIEWS, tmp_path / "vectors.parquet")["model_version"]
        for model in (MODEL, mvdist.load_model(tmp_path / "model"), mvdist.CCA(7).fit(VIEWS))
    )
    assert first == loaded != other


def test_only_parquet_is_written_and_never_over_scores(tmp_path):
    with pytest.raises(InputError, match=r"end it in \.parquet$"):
        MODEL.write_vectors(VIEWS, tmp_path / "vectors.csv")
    MODEL.write_scores(VIEWS, tmp_path / "scores.parquet")
    with pytest.raises(InputError, match="already holds an mvdist scores folder"):
        MODEL.write_vectors(VIEWS, tmp_path / "scores.parquet")
