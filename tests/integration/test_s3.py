"""Corpora, models and scores on S3, against moto and SeaweedFS on loopback."""

import logging
import os
import pickle
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import numpy as np
import pandas as pd
import pytest
import s3fs
import zarr
from botocore.exceptions import ClientError
from moto.server import ThreadedMotoServer
from numpy.testing import assert_allclose
from s3fs.errors import translate_boto_error

import mvdist
from mvdist.storage.documents import Journal
from mvdist.storage.location import Location
from tests.support.assertions import assert_holds, assert_same_model
from tests.support.retraining import Site, batch, scrambled
from tests.support.seaweedfs import seaweedfs
from tests.support.services import run_mvdist
from tests.support.views import framed, linked_views

X, Y = (framed(view).rename_axis("id") for view in linked_views(40))
KEY, SECRET = "dummy-access-key", "dummy-secret-key"


@contextmanager
def moto():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture(scope="module", params=["moto", "seaweedfs"])
def s3(request, tmp_path_factory):
    if request.param == "seaweedfs" and not shutil.which("weed"):
        pytest.skip("SeaweedFS's weed is not on the PATH")
    server = (
        moto() if request.param == "moto" else seaweedfs(tmp_path_factory.mktemp("s3"), KEY, SECRET)
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "ACCESS_KEY_ID": KEY,
            "SECRET_ACCESS_KEY": SECRET,
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        with server as endpoint:
            patch.setenv("AWS_ENDPOINT_URL", endpoint)
            s3fs.S3FileSystem.clear_instance_cache()
            yield s3fs.S3FileSystem(use_listings_cache=False)


@pytest.fixture
def bucket(s3):
    name = uuid.uuid4().hex
    s3.mkdir(name)
    return f"s3://{name}"


@pytest.mark.slow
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
    segment = f"{root}/segments/{corpus.manifest.segments[0].name}"
    assert s3.find(f"{root}/segments") == s3.find(segment)
    s3.rm_file(f"{segment}/views/y/c/0/0")
    with pytest.raises(mvdist.DamagedDataError, match="views/y/c/0/0 is missing"):
        corpus.verify()
    with pytest.raises(mvdist.InputError, match="did not make"):
        mvdist.ingest(f"{bucket}/x", [X])


@pytest.mark.slow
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
    assert len({file.split("/")[1] for file in s3.find(bucket)}) == 6

    shown = run_mvdist("info", f"{bucket}/model")
    assert f"{bucket}/corpus, version 1" in shown.stdout
    texts = [*s3.cat(s3.find(bucket)).values(), pickle.dumps(corpus)]
    texts += [text.encode() for text in (caplog.text, shown.stdout, shown.stderr)]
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
    assert [(result.added, result.unchanged) for result in results] == [(400, 0), (0, 0)]
    bad = site.add(scrambled(batch(2000, 100)))
    report = site.run()
    assert (report.current, [segment.name for segment in report.held]) == (2, [bad])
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
        winners = [outcome for outcome in pool.map(commit, range(6)) if outcome is not None]
    assert winners == [journal.read(1)["writer"]]


def test_a_conflict_with_a_write_under_way_is_tried_again(bucket, monkeypatch):
    journal = Journal(Location.of(f"{bucket}/journal"), 1)
    journal.commit(1, {})
    filesystem = journal.folder.resolve()[0]
    put, calls = filesystem.pipe_file, count()

    def conflicting(*arguments, **options):
        if next(calls) < 2:
            response = {
                "Error": {"Code": "ConditionalRequestConflict", "Message": "Try again"},
                "ResponseMetadata": {"HTTPStatusCode": 409},
            }
            raise translate_boto_error(ClientError(response, "PutObject"))
        return put(*arguments, **options)

    monkeypatch.setattr(filesystem, "pipe_file", conflicting)
    journal.commit(2, {"writer": "second"})
    assert journal.read(2)["writer"] == "second"


def test_a_store_that_ignores_conditions_is_refused(bucket, monkeypatch):
    filesystem = Location.of(bucket).resolve()[0]
    put = filesystem.pipe_file
    monkeypatch.setattr(filesystem, "pipe_file", lambda path, data, mode="": put(path, data))
    with pytest.raises(mvdist.InputError, match="ignores conditional writes"):
        mvdist.ingest(f"{bucket}/corpus", [X])
    assert not Location.of(bucket).files()


def read_scores(url):
    if url.endswith(".zarr"):
        group = zarr.open_group(url, mode="r")
        return np.hstack([group["x"][:], group["y"][:]])
    read = pd.read_csv if url.endswith(".csv") else pd.read_parquet
    return read(url).drop(columns="id").to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["s.parquet", "s.csv", "s.zarr", "parts.parquet"])
def test_interrupted_scores_are_never_read_in_part(s3, bucket, tmp_path, monkeypatch, name):
    corpus = mvdist.ingest(tmp_path / "corpus", {"x": X, "y": Y}, block_rows=10)
    old, new = mvdist.RidgeCCA(1).fit(corpus), mvdist.RidgeCCA(1).fit({"x": X[:20], "y": Y[:20]})
    url, copy = f"{bucket}/{name}", Location.copy_to
    old.write_scores(corpus, tmp_path / name)
    new.write_scores(corpus, tmp_path / f"new-{name}")
    expected = [read_scores(f"{tmp_path}/{prefix}{name}") for prefix in ("", "new-")]
    if name == "parts.parquet":
        # As mvdist 0.2 wrote them.
        assert len(list((tmp_path / name).glob("part-*"))) > 1
        s3.put(str(tmp_path / name), url, recursive=True)
    else:
        old.write_scores(corpus, url)

    for failing_copy in count():
        copies = count()

        def interrupted(source, target, copies=copies, failing_copy=failing_copy):
            if next(copies) == failing_copy:
                raise OSError("the connection was lost")
            copy(source, target)

        monkeypatch.setattr(Location, "copy_to", interrupted)
        with suppress(OSError):
            new.write_scores(corpus, url, overwrite=True)
            break
        s3fs.S3FileSystem().invalidate_cache()
        if name in ("s.parquet", "s.csv"):
            assert_allclose(read_scores(url), expected[0])
        else:
            with pytest.raises((FileNotFoundError, ValueError)):
                read_scores(url)
    assert failing_copy > 0
    assert_allclose(read_scores(url), expected[1])
    assert not any("unfinished" in file for file in s3.find(bucket))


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
