"""Binary codes against a dense version of the method, and their search against counted bits."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import mvdist
from mvdist import InputError
from mvdist.cli.main import commands
from mvdist.methods.hashing.quantisation import quantising_rotation
from tests.support.views import linked_views

X, Y = linked_views(400, (8, 7), noise=0.3)
VIEWS = {"image": X, "text": Y}


def hashing(n_bits=16, n_components=4):
    return mvdist.CrossModalHashing(n_bits, n_components=n_components, shrinkage=0, scale=False)


MODEL = hashing().fit(VIEWS)


def hamming(queries, gallery):
    return np.bitwise_count(queries[:, None] ^ gallery).sum(axis=2, dtype=int)


def test_the_codes_are_those_of_a_dense_loop():
    cca = mvdist.CCA(4).fit(VIEWS)
    strengths = cca.correlations_.clip(max=0.99)
    points = np.vstack(cca.transform([X, Y])) * np.sqrt(strengths / (1 - strengths**2))
    rotation = linalg.polar(np.random.default_rng(0).normal(size=(4, 16)))[0]
    for _ in range(50):
        rotation = linalg.polar(points.T @ np.where(points @ rotation > 0, 1, -1))[0]
    codes = np.vstack(MODEL.embed([X, Y]))
    assert (codes.dtype, codes.shape, MODEL.metric_) == (np.uint8, (800, 2), "hamming")
    assert_array_equal(np.unpackbits(codes, axis=1), points @ rotation > 0)


@pytest.mark.parametrize("width", [3, 8, 12])
def test_no_round_raises_the_loss(width):
    points, losses = np.random.default_rng(0).laplace(size=(200, width)), []
    for n_rounds in range(12):
        rotation = quantising_rotation(points, 8, n_rounds, seed=0)
        assert_allclose(linalg.svdvals(rotation), 1)
        # For any width this is the distance between the points and their signs turned back.
        losses.append(np.sum(points**2) - 2 * np.abs(points @ rotation).sum())
    assert (np.diff(losses) <= 1e-9).all()
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("block_rows", [7, 400])
def test_match_counts_bits_and_puts_the_earlier_of_equal_rows_first(block_rows):
    distances = hamming(*MODEL.embed([X[:60], Y]))
    order = np.argsort(distances, axis=1, kind="stable")[:, :30]
    gallery = mvdist.as_corpus({"text": Y}, block_rows=block_rows)
    table = mvdist.match(MODEL, {"image": X[:60]}, gallery=gallery, k=30)
    assert_array_equal(table["match"], order.ravel())
    assert_array_equal(table["similarity"], -np.take_along_axis(distances, order, 1).ravel())


def test_the_real_scores_can_still_be_searched():
    tables = (
        mvdist.match(model, VIEWS, k=2, similarity="weighted")
        for model in (MODEL, mvdist.CCA(4).fit(VIEWS))
    )
    pd.testing.assert_frame_equal(*tables)


def test_saved_exported_lazy_and_written_codes_are_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected, arrays = MODEL.embed(VIEWS)["text"], mvdist.export_linear(MODEL)
    assert_array_equal(
        np.packbits((Y - arrays["text_mean"]) @ arrays["text_matrix"] > 0, 1), expected
    )
    assert_array_equal(MODEL.embed(mvdist.as_corpus(VIEWS))["text"].compute(), expected)
    MODEL.save("model")
    gaps = {"image": X, "text": np.vstack([Y[:-1], np.full(7, np.nan)])}
    mvdist.ingest("corpus", gaps)
    words = ["embed", "model", "corpus", "--out", "codes.parquet"]
    assert "Metric: hamming. Width: 16." in CliRunner().invoke(commands, words).stdout
    *written, absent = pd.read_parquet("codes.parquet")["text"]
    assert absent is None
    assert_array_equal(written, expected[:-1], strict=False)
    with pytest.raises(InputError, match="no code can say so"):
        MODEL.embed(gaps)


@pytest.mark.parametrize("n_bits", [12, 10**6])
def test_only_whole_bytes_are_taken(n_bits):
    with pytest.raises(InputError, match="multiple of 8, up to 4,096"):
        hashing(n_bits).fit(VIEWS)


def test_a_retrain_reads_only_new_rows_and_keeps_the_bits(tmp_path):
    corpus, registry = tmp_path / "corpus", tmp_path / "models"
    for rows, n_components in ((slice(300), 3), (slice(300, None), 4)):
        mvdist.ingest(corpus, [X[rows], Y[rows]])
        report = mvdist.retrain(hashing(32, n_components), corpus, registry)
    assert (report.outcome, report.record["incremental"]) == ("promoted", True)
    first, second = (mvdist.load_model(registry, version).embed([X, Y])[0] for version in (1, 2))
    assert np.bitwise_count(first ^ second).sum(axis=1).mean() < 2
    report = mvdist.retrain(hashing(64), corpus, registry)
    assert "The width changes from 32 bits to 64 bits." in report.headline


def test_64_bits_keep_the_mean_average_precision_on_wikipedia(shared):
    data = np.load(shared / "data/wikipedia/wikipedia.npz")
    model = mvdist.CrossModalHashing().fit([data["image_train"], data["text_train"]])
    test = [data["image_test"], data["text_test"]]
    codes, real = (
        mvdist.evaluate(model, test, data["y_test"], similarity=kind)
        .retrieval.query("measure == 'mAP'")["value"]
        .to_numpy()
        for kind in ("auto", "weighted")
    )
    assert (codes > real - 0.01).all()
    assert (codes > [0.255, 0.205]).all()
