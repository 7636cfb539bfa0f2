"""Deleting and compacting, and what crashes, full disks and races leave behind."""

import errno
import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import count

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import mvdist
from mvdist import (
    ConcurrentWriteError,
    DamagedDataError,
    InputError,
    MvdistWarning,
    compact,
    delete,
    ingest,
    open_corpus,
)
from mvdist.data.store.manifest import Manifest
from mvdist.storage.location import Location
from tests.support.assertions import assert_holds, assert_same_model, contents
from tests.support.views import framed, linked_views

X, Y = (framed(view) for view in linked_views(40))
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["mvdist.ingestion.compact", "hypothesis", "pytest", "sklearn.datasets"]
)


def stored_bytes(root):
    return b"".join(path.read_bytes() for path in root.rglob("*") if path.is_file())


def test_deleted_rows_leave_the_new_version_and_can_return(tmp_path):
    first = ingest(tmp_path, {"x": X, "y": Y}, block_rows=8)
    with pytest.warns(MvdistWarning, match="no row with the id 'nobody'"):
        corpus = delete(tmp_path, [*X.index[8:20], "nobody", "item8"])
    kept = X.index.delete(range(8, 20))
    assert_holds(corpus, x=X.loc[kept])
    assert_holds(first, x=X)
    assert_same_model(
        mvdist.RidgeCCA().fit(corpus), mvdist.RidgeCCA().fit([X.loc[kept], Y.loc[kept]])
    )
    assert_holds(ingest(tmp_path, {"x": X[8:20] * 2}), x=pd.concat([X.loc[kept], X[8:20] * 2]))


def test_a_wholly_deleted_batch_can_be_ingested_again_under_new_ids(tmp_path):
    ingest(tmp_path, [X.to_numpy()])
    delete(tmp_path, range(30))
    assert len(delete(tmp_path, map(str, range(30, 40)))) == 0
    assert_holds(ingest(tmp_path, [X.to_numpy()]), view0=X.set_axis(range(40, 80)))


def test_compaction_removes_deleted_bytes_only_after_the_grace_period(tmp_path):
    for start in range(0, 40, 10):
        ingest(tmp_path, {"x": X[start : start + 10], "y": Y[start : start + 10]})
    reader, secret = open_corpus(tmp_path), X.loc["item33"].to_numpy().tobytes()
    before = mvdist.RidgeCCA().fit(delete(tmp_path, ["item33"]))

    result = compact(tmp_path)
    assert (result.n_rewritten, result.n_expired, result.n_waiting) == (4, 0, 5)
    assert len(result.corpus.manifest.segments) == 1
    assert_same_model(mvdist.RidgeCCA().fit(result.corpus), before)
    assert compact(tmp_path).corpus.version == result.corpus.version
    assert_holds(reader, x=X)
    assert secret in stored_bytes(tmp_path)

    assert compact(tmp_path, timedelta(microseconds=1)).n_expired == 5
    assert secret not in stored_bytes(tmp_path)
    assert b"item33" not in stored_bytes(tmp_path)
    assert_holds(tmp_path, x=X.drop("item33"))
    with pytest.raises(InputError, match="removed by a compaction"):
        open_corpus(tmp_path, version=4)
    with pytest.raises(DamagedDataError, match="compacted"):
        contents(reader)


def test_sparse_views_and_mixed_ids_survive_compaction(tmp_path):
    matrix = sparse.random(20, 50, 0.1, "csr", rng=0)
    ingest(tmp_path, {"x": matrix})
    ingest(tmp_path, {"x": pd.DataFrame(np.ones((2, 50)), ["a", "25"])})
    ingest(tmp_path, {"x": matrix[:3]})
    before = contents(tmp_path)["x"]
    assert len(before) == 25 and before.index.is_unique
    assert_holds(compact(tmp_path, 0).corpus, x=before)


STEPS = st.one_of(
    st.tuples(
        st.sampled_from(["x", "y", "label"]),
        st.dictionaries(st.integers(0, 9), st.integers(0, 2), min_size=1),
    ),
    st.tuples(st.just("delete"), st.sets(st.integers(0, 9), min_size=1)),
    st.tuples(st.just("compact"), st.sampled_from([0, 3600])),
)


@pytest.mark.filterwarnings("ignore:the corpus has no row")
@settings(max_examples=15)
@given(steps=st.lists(STEPS, min_size=3, max_size=8))
def test_any_history_matches_plain_dictionaries(tmp_path_factory, steps):
    def frame(values):
        return pd.DataFrame({"v": values}, dtype=float).rename_axis("id")

    root = tmp_path_factory.mktemp("corpus")
    model = {"x": {99: 0}, "y": {99: 0}, "label": {}}
    ingest(root, {"x": frame(model["x"]), "y": frame(model["y"])})
    for action, argument in steps:
        if action == "compact":
            compact(root, argument)
        elif action == "delete":
            delete(root, argument)
            model = {
                name: {k: v for k, v in rows.items() if k not in argument}
                for name, rows in model.items()
            }
        elif action == "label":
            nothing = frame(argument) * np.nan
            ingest(root, {"x": nothing}, pd.Series(argument).rename_axis("id"), replace=True)
        else:
            ingest(root, {action: frame(argument)}, replace=True, block_rows=3)
        model.get(action, {}).update(argument if action in model else {})
        corpus = open_corpus(root)
        assert_holds(corpus, x=frame(model["x"]), y=frame(model["y"]))
        assert contents(corpus)["labels"] == model["label"]
        assert len(corpus) == len(set().union(*model.values()))
        assert corpus.count_rows("x", "y") == len(model["x"].keys() & model["y"].keys())


def test_verify_names_every_damaged_chunk(tmp_path):
    corpus = ingest(tmp_path, {"x": X, "y": Y}, block_rows=10)
    assert corpus.verify() == 4 * 6
    (segment,) = (tmp_path / "segments").iterdir()
    (segment / "views/y/c/3/0").unlink()
    (segment / "ids/c/0").write_bytes(b"other")
    with pytest.raises(DamagedDataError, match=r"(?s)ids/c/0 fails.*views/y/c/3/0 is missing"):
        corpus.verify()


def changes(root):
    """A history of changes, in order."""
    return {
        "first": lambda: ingest(root, {"x": X[:30]}),
        "append": lambda: ingest(root, {"x": X[20:], "y": Y[25:]}),
        "delete": lambda: delete(root, X.index[:5]),
        "compact": lambda: compact(root, 0),
    }


def prepared(root, change):
    shutil.rmtree(root, ignore_errors=True)
    for name, earlier in changes(root).items():
        if name == change:
            break
        earlier()


def state(root):
    try:
        corpus = open_corpus(root)
    except InputError as error:
        assert "no corpus" in str(error) or "no version" in str(error) or "has no _mv" in str(error)
        return None
    corpus.verify()
    return {view: table.to_csv() for view, table in contents(corpus).items() if view in "xy"}


def fail_at(step, fail, patch):
    """Call `fail` in place of the so-manieth operation that changes a file."""
    calls = count()

    def operation(real, *arguments, **options):
        if next(calls) == step:
            fail()
        return real(*arguments, **options)

    for name in ("fsync", "link", "replace", "unlink", "rmdir"):
        patch(os, name, partial(operation, getattr(os, name)))
    return calls


def killed_at(step, root, change):
    fail_at(step, lambda: os.kill(os.getpid(), signal.SIGKILL), setattr)
    changes(root)[change]()


def disk_is_full():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.slow
@pytest.mark.parametrize("fault", [pytest.param("kill", marks=pytest.mark.slow), "full disk"])
@pytest.mark.parametrize("change", ["first", "append", "delete", "compact"])
def test_a_fault_at_any_step_leaves_a_whole_version(tmp_path, monkeypatch, change, fault):
    template, root = tmp_path / "template", tmp_path / "corpus"
    template.mkdir()
    prepared(root, change)
    before = state(root)
    if before:
        shutil.copytree(root, template, dirs_exist_ok=True)
    changes(root)[change]()
    after = state(root)
    # Every one of the first steps, then ever fewer: the later ones only clear files away.
    for step in (round(n * 1.02**n) for n in count()):
        shutil.rmtree(root)
        shutil.copytree(template, root)
        if fault == "kill":
            process = PROCESSES.Process(target=killed_at, args=(step, root, change))
            process.start()
            process.join()
            assert process.exitcode in (0, -signal.SIGKILL)
            succeeded = finished = process.exitcode == 0
        else:
            succeeded = False
            with monkeypatch.context() as patch, suppress(OSError):
                calls = fail_at(step, disk_is_full, patch.setattr)
                changes(root)[change]()
                succeeded = True
            finished = next(calls) <= step
        assert state(root) in ([after] if succeeded else [before, after])
        if state(root) != after:
            changes(root)[change]()
        compact(root, 0)
        assert state(root) == after
        assert len(list((root / "segments").iterdir())) == 1
        if finished:
            break
    assert step > 2


def ingest_until_acknowledged(root, start):
    for row in range(start, start + 10, 2):
        while True:
            with suppress(ConcurrentWriteError):
                ingest(root, {"x": X[row : row + 2]})
                break
        with suppress(ConcurrentWriteError):
            if start == 0:
                compact(root, 0)


@pytest.mark.slow
def test_racing_processes_lose_no_acknowledged_row(tmp_path):
    with ProcessPoolExecutor(4, PROCESSES) as pool:
        list(pool.map(ingest_until_acknowledged, [tmp_path] * 4, range(0, 40, 10)))
    assert_holds(tmp_path, x=X)
    assert open_corpus(tmp_path).verify()


@pytest.mark.parametrize("rival", ["writes", "removes"])
def test_compaction_shares_a_doomed_folder_with_its_writer(tmp_path, monkeypatch, rival):
    ingest(tmp_path, {"x": X})
    doomed = tmp_path / "segments" / "unlisted"
    (doomed / "ids").mkdir(parents=True)
    real, calls = os.rmdir, count()

    def raced(*arguments, **options):
        if not next(calls):
            (doomed / "late").touch() if rival == "writes" else real(doomed / "ids")
        real(*arguments, **options)

    monkeypatch.setattr(os, "rmdir", raced)
    compact(tmp_path, 0)
    compact(tmp_path, 0)
    assert not doomed.exists()
    assert_holds(tmp_path, x=X)


def test_a_folder_that_cannot_be_removed_is_reported(tmp_path, monkeypatch):
    def refused(*arguments, **options):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "rmdir", refused)
    with pytest.raises(PermissionError):
        Location.of(tmp_path).remove()


@pytest.mark.parametrize("moment", [(Manifest, "commit"), (Location, "write")])
def test_a_writer_overtaken_by_compactions_is_told_to_retry(tmp_path, monkeypatch, moment):
    ingest(tmp_path, {"x": X[:10]})
    real, calls = getattr(*moment), count()

    def overtaken(self, *arguments):
        if next(calls) == (0 if moment[1] == "commit" else 2):
            ingest(tmp_path, {"x": X[10:20]})
            compact(tmp_path, 0)
        return real(self, *arguments)

    monkeypatch.setattr(*moment, overtaken)
    with pytest.raises(ConcurrentWriteError):
        ingest(tmp_path, {"x": X[20:]})
    assert_holds(tmp_path, x=X[:20])
