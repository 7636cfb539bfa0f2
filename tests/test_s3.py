"""Corpora, models and scores on S3, against a moto server on loopback."""

import logging
import os
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pandas as pd
import pytest
import s3fs
import zarr
from moto.server import ThreadedMotoServer
from numpy.testing import assert_allclose
from retraining_support import Site, batch, scrambled
from support import assert_holds, assert_same_model, framed, linked_views, run_mvdist

import mvdist
from mvdist.storage.documents import Journal
from mvdist.storage.location import Location

X, Y = (framed(view).rename_axis("id") for view in linked_views(40))
KEY, SECRET = "dummy-access-key", "dummy-secret-key"


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "ACCESS_KEY_ID": KEY,
            "SECRET_ACCESS_KEY": SECRET,
            "DEFAULT_REGION": "us-east-1",
            "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield s3fs.S3FileSystem(use_listings_cache=False)
    server.stop()


@pytest.fixture
def bucket(s3):
    name = uuid.uuid4().hex
    s3.mkdir(name)
    return f"s3://{name}"


def test_a_corpus_lives_its_whole_life_there(s3, bucket):
    root = f"{bucket}/deep/corpus.zarr"
    X[:20].to_parquet(f"{bucket}/x/part-0.parquet")
    X[20:].to_parquet(f"{bucket}/x/part-1.parquet")
    Y[::-1].to_csv(f"{bucket}/y.csv.gz")
    mvdist.ingest(root, {"x": f"{bucket}/x"}, id="id", block_rows=16)
    assert_holds(mvdist.ingest(root, {"y": f"{bucket}/y.*"}, id="id"), x=X, y=Y)
    mvdist.delete(root, ["item3"])
    corpus = mvdist.compact(root, 0).corpus
    assert_holds(root, x=X.drop("item3"), y=Y.drop("item3"))
    (segment,) = s3.ls(f"{root}/segments")
    s3.rm_file(f"{segment}/views/y/c/0/0")
    with pytest.raises(mvdist.DamagedDataError, match="views/y/c/0/0 is missing"):
        corpus.verify()
    with pytest.raises(mvdist.InputError, match="did not make"):
        mvdist.ingest(f"{bucket}/x", [X])


def test_models_and_scores_hold_no_credential(s3, bucket, caplog):
    caplog.set_level(logging.INFO)
    corpus = mvdist.ingest(f"{bucket}/corpus", {"x": X, "y": Y}, block_rows=16)
    with mvdist.connect(workers=1):
        model = mvdist.RidgeCCA().fit(corpus)
        for name in ("s.parquet", "s.zarr", "s.csv") * 2:
            model.write_scores(corpus, f"{bucket}/{name}", overwrite=True)
    model.save(f"{bucket}/model")
    mvdist.publish_model(model, f"{bucket}/registry")
    for name in ("model", "registry"):
        assert_same_model(mvdist.load_model(f"{bucket}/{name}"), mvdist.RidgeCCA().fit([X, Y]))
    expected = model.transform({"x": X})["x"]
    assert_allclose(pd.read_parquet(f"{bucket}/s.parquet").filter(like="x_"), expected)
    assert_allclose(pd.read_csv(f"{bucket}/s.csv").filter(like="x_"), expected)
    assert_allclose(zarr.open_group(f"{bucket}/s.zarr", mode="r")["x"][:], expected)
    assert len(s3.ls(bucket)) == 6

    shown = run_mvdist("info", f"{bucket}/model")
    assert f"{bucket}/corpus, version 1" in shown.stdout
    texts = [*s3.cat(s3.find(bucket)).values(), pickle.dumps(corpus)]
    texts += [own.encode() for own in (caplog.text, shown.stdout, shown.stderr)]
    assert not any(word.encode() in text for text in texts for word in (KEY, SECRET))


@pytest.mark.slow
def test_retraining_and_the_registry_work_there(s3, bucket):
    site = Site(bucket)
    site.add(batch(0, 1000), block_rows=1000)
    site.run()
    for view, rows in batch(1000).items():
        rows.rename(columns=str).to_parquet(f"{bucket}/incoming/{view}/1.parquet")
    sources = {view: f"{bucket}/incoming/{view}" for view in "xy"}
    results = [mvdist.ingest_new_files(site.corpus, sources, id="id") for _ in range(2)]
    assert [(own.added, own.unchanged) for own in results] == [(400, 0), (0, 0)]
    bad = site.add(scrambled(batch(2000, 100)))
    report = site.run()
    assert (report.current, [own.name for own in report.held]) == (2, [bad])
    assert report.record["n_rows_read"] <= 400
    site.assert_as_from_scratch()
    assert mvdist.rollback(site.registry) == 1
    mvdist.promote(site.registry, 2)
    assert mvdist.prune_models(site.registry, 1) == [1]
    assert site.model().n_rows_ == report.record["n_training_rows"]
    texts = s3.cat(s3.find(bucket)).values()
    assert not any(word.encode() in text for text in texts for word in (KEY, SECRET))


def test_one_of_racing_commits_wins(bucket):
    journal = Journal(Location.of(f"{bucket}/journal"), 1)

    def commit(writer):
        with suppress(mvdist.ConcurrentWriteError):
            journal.commit(1, {"writer": writer})
            return writer
        return None

    journal.commit(2, {})
    with pytest.raises(mvdist.ConcurrentWriteError):
        journal.commit(2, {"late": True})
    with ThreadPoolExecutor(6) as pool:
        winners = [own for own in pool.map(commit, range(6)) if own is not None]
    assert winners == [journal.read(1)["writer"]]


def test_absent_credentials_or_buckets_give_one_line(s3, bucket):
    anonymous = {name: value for name, value in os.environ.items() if value not in (KEY, SECRET)}
    for result, message in [
        (run_mvdist("info", f"{bucket}/corpus", env=anonymous), "credentials"),
        (run_mvdist("info", "s3://absent/corpus"), "there is no corpus"),
    ]:
        assert result.stderr.count("\n") == 1
        assert message in result.stderr


def test_a_password_in_a_url_is_not_shown():
    assert str(Location.of("sftp://me:word@host/corpus?token=t")) == "sftp://host/corpus"
