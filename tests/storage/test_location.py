"""URLs, their secrets, and stores on which a commit is not safe."""

import errno
import os
import threading
import traceback
from functools import partial
from http.server import (
    BaseHTTPRequestHandler,
    HTTPServer,
    SimpleHTTPRequestHandler,
    ThreadingHTTPServer,
)

import dask.array
import fsspec
import pytest
import zarr
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.utils import infer_storage_options

import mvdist
from mvdist.storage.documents import Journal
from mvdist.storage.location import Location
from tests.support.assertions import assert_same_model
from tests.support.views import framed, linked_views

X, Y = (framed(view) for view in linked_views(30))


class HostedFileSystem(MemoryFileSystem):
    """Like FTP: the host is not part of a path, and there is no atomic create."""

    protocol = "hosted"

    @classmethod
    def _strip_protocol(cls, path):
        return infer_storage_options(path)["path"].rstrip("/")


fsspec.register_implementation("hosted", HostedFileSystem, clobber=True)


@pytest.mark.parametrize(
    ("url", "name", "shown"),
    [
        ("https://host/e.parquet?sig=SECRET/x%3D", "e.parquet", "https://host/e.parquet"),
        ("https://SECRET@host/e.csv.gz?SECRET", "e.csv.gz", "https://host/e.csv.gz"),
        ("ftp://me:SECRET@SECRET@host:21/in/", "in", "ftp://host:21/in"),
        ("abfss://box@account.net/in/?sv=1&sig=SECRET", "in", "abfss://box@account.net/in"),
        ("zip://a.csv::ftp://me:SECRET@host/a.zip", "a.zip", "zip://a.csv::ftp://host/a.zip"),
        ("s3://bucket/day=?/part-?.csv", "part-?.csv", "s3://bucket/day=?/part-?.csv"),
        ("/data/what?a=1.csv", "what?a=1.csv", "/data/what?a=1.csv"),
    ],
)
def test_a_url_has_a_name_and_is_shown_without_secrets(url, name, shown):
    location = Location.of(url)
    assert (location.name, str(location)) == (name, shown)
    assert "SECRET" not in repr(location)
    assert str(location / "inner") == f"{shown}/inner"
    assert (location / "inner").parent == location


@pytest.mark.parametrize("source", ["in", "in/*/*.csv", "in/day/a.csv"])
def test_a_listed_file_keeps_the_login_host_and_query(source):
    location = Location.of(f"hosted://me:word@host:21/{source}?sig=1")
    assert location.listed("/in/day/a.csv").url == "hosted://me:word@host:21/in/day/a.csv?sig=1"


@pytest.mark.parametrize("status", [403, 404, 500])
def test_a_failed_request_shows_no_secret(status):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

        def log_message(self, *arguments):
            pass

    secret = "hunter/2=".upper()
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=partial(server.serve_forever, 0.01), daemon=True).start()
        url = f"http://me:{secret[:6]}@127.0.0.1:{server.server_port}/e.npy?sig={secret}"
        with pytest.raises(OSError, match=r"e\.npy") as failure:
            Location.of(url).read()
        server.shutdown()
    assert secret[:6] not in "".join(traceback.format_exception(failure.value))


def without_hard_links(*arguments):
    raise OSError(errno.EPERM, "Operation not permitted")


@pytest.mark.parametrize("reason", ["no atomic way", "no hard links"])
def test_commits_are_refused_where_they_could_race(tmp_path, monkeypatch, reason):
    monkeypatch.setattr(os, "link", without_hard_links)
    folder = f"hosted://host{tmp_path}" if reason == "no atomic way" else tmp_path
    model = mvdist.CCA().fit([X, Y])
    with pytest.raises(mvdist.InputError, match=reason):
        mvdist.ingest(f"{folder}/corpus", [X, Y])
    with pytest.raises(mvdist.InputError, match=reason):
        mvdist.publish_model(model, f"{folder}/registry")
    assert not (Location.of(folder) / "corpus").names()
    # These have one writer, and need no commit.
    model.save(f"{folder}/model")
    model.write_scores([X, Y], f"{folder}/scores.parquet")
    assert_same_model(mvdist.load_model(f"{folder}/model"), model)


@pytest.mark.parametrize("hint", [None, b"", b"1", b"7", b"-1", b"\xff"])
def test_a_journal_finds_its_end_whatever_the_hint_says(tmp_path, hint):
    journal = Journal(Location.of(tmp_path), 1)
    for number in (1, 2, 3):
        journal.commit(number, {})
    journal.remove_hint()
    if hint is not None:
        (tmp_path / ".latest.json").write_bytes(hint)
    assert journal.latest() == 3


def test_a_commit_survives_the_clearing_of_drafts(tmp_path, monkeypatch):
    folder, link = Location.of(tmp_path), os.link

    def cleared_first(*arguments):
        monkeypatch.setattr(os, "link", link)
        folder.remove_unfinished()
        link(*arguments)

    monkeypatch.setattr(os, "link", cleared_first)
    (folder / "deep/file").publish(b"whole", replace=False)
    assert [path.read_bytes() for path in (tmp_path / "deep").iterdir()] == [b"whole"]


@pytest.fixture
def web_server(tmp_path):
    """Serves `tmp_path`, and answers 503 to the paths for which `is_down` holds."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            return self.send_error(503) if server.is_down(self.path) else super().send_head()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.is_down, server.url = lambda path: False, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=partial(server.serve_forever, 0.01), daemon=True).start()
        yield server
        server.shutdown()


def assert_would_be_tried_again(call):
    with pytest.raises(OSError, match="cannot reach") as failure:
        call()
    assert type(failure.value) is OSError


def test_an_outage_is_not_taken_for_a_missing_source(tmp_path, web_server):
    X.to_csv(tmp_path / "x.csv", index=False)
    corpus = tmp_path / "corpus"
    run = partial(mvdist.ingest_new_files, corpus, {"x": f"{web_server.url}/x.csv?sig=1"})
    web_server.is_down = lambda path: True
    assert_would_be_tried_again(run)
    web_server.is_down = lambda path: False
    assert run().added == len(X)
    with pytest.raises(mvdist.InputError, match="there is no file"):
        mvdist.ingest_new_files(corpus, {"x": f"{web_server.url}/typo.csv"})
    web_server.shutdown()
    web_server.server_close()
    assert_would_be_tried_again(run)


def test_an_outage_is_not_taken_for_the_end_of_a_journal_or_for_damage(tmp_path, web_server):
    for rows in (X[:10], X[10:]):
        mvdist.ingest(tmp_path / "corpus", {"x": rows, "y": Y.loc[rows.index]})
    (tmp_path / "corpus/manifests/.latest.json").write_text("1")
    for part in ("00000002.json", "/views/"):
        web_server.is_down = lambda path, part=part: part in path
        assert_would_be_tried_again(
            lambda: mvdist.CCA().fit(mvdist.open_corpus(f"{web_server.url}/corpus"))
        )


def test_an_outage_is_not_taken_for_a_gap_in_a_zarr_array(tmp_path, web_server):
    zarr.create_array(tmp_path / "x.zarr", data=X.to_numpy(), chunks=(10, X.shape[1]))
    x = dask.array.from_zarr(f"{web_server.url}/x.zarr")
    web_server.is_down = lambda path: "/c/1/" in path
    assert_would_be_tried_again(lambda: mvdist.CCA().fit([x, Y.to_numpy()]))
