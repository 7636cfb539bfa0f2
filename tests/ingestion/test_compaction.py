"""Compaction within a memory budget, and on a full disk."""

import errno
import os
import tracemalloc

import dask
import numpy as np
import pandas as pd
import pytest

import mvdist
from mvdist.storage.location import Location
from tests.support.assertions import assert_holds

BLOCK = 4096


def rows(start, n_rows, width=100):
    values = np.random.default_rng(start).normal(size=(n_rows, width))
    return pd.DataFrame(values, pd.RangeIndex(start, start + n_rows, name="id"))


@pytest.mark.slow
def test_memory_stays_within_the_budget(tmp_path):
    narrow = rows(0, 60_000, 2).rename(index="item-{}".format)
    mvdist.ingest(tmp_path, {"x": narrow}, block_rows=2000)
    mvdist.delete(tmp_path, ["item-7"])
    with dask.config.set({"mvdist.memory": "100kB"}), pytest.raises(mvdist.MemoryBudgetError):
        mvdist.compact(tmp_path)
    with dask.config.set({"mvdist.memory": "4MB"}):
        tracemalloc.start()
        corpus = mvdist.compact(tmp_path, 0).corpus
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 4e6
    assert_holds(corpus, x=narrow.drop("item-7"))


def test_every_unfinished_file_goes(tmp_path):
    mvdist.ingest(tmp_path, {"x": rows(0, 5)})
    for folder in ("", "manifests/", "verdicts/", "summaries/owner/", "segments/"):
        Location.of(tmp_path / f"{folder}.mvdist-unfinished-1").write(b"half")
    Location.of(tmp_path / ".mvdist-unfinished-2/part").write(b"half")
    assert mvdist.compact(tmp_path).corpus.version == 1
    assert not list(tmp_path.rglob(".mvdist-unfinished-*"))


def used(folder):
    files = {
        path.stat().st_ino: path.stat().st_size for path in folder.rglob("*") if path.is_file()
    }
    return sum(-(-size // BLOCK) * BLOCK for size in files.values())


@pytest.fixture
def fill_disk(tmp_path, monkeypatch):
    """From the call on, files can grow only by `spare` bytes and by what is removed."""

    def fill(spare=0):
        capacity = used(tmp_path) + spare

        def fsync(descriptor):
            if used(tmp_path) > capacity:
                os.ftruncate(descriptor, 0)
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", fsync)

    return fill


def test_a_killed_writer_s_files_go_from_a_full_disk(tmp_path, fill_disk):
    mvdist.ingest(tmp_path, {"x": rows(0, 200)})
    Location.of(tmp_path / "segments/killed/views/x/c/0/0").write(bytes(10 * BLOCK))
    fill_disk()
    assert_holds(mvdist.compact(tmp_path).corpus, x=rows(0, 200))
    assert not (tmp_path / "segments/killed").exists()


def test_old_versions_make_room_for_erasing_one_segment_at_a_time(tmp_path, fill_disk):
    for start in range(0, 1500, 300):
        mvdist.ingest(tmp_path, {"x": rows(start, 300)})
    mvdist.delete(tmp_path, [*range(300), 301, 601, 901])
    expected = pd.concat(rows(start, 300) for start in range(300, 1500, 300)).drop([301, 601, 901])
    fill_disk(2 * BLOCK)
    with pytest.warns(mvdist.MvdistWarning, match="were not merged"):
        result = mvdist.compact(tmp_path, 0)
    assert (result.n_rewritten, result.n_waiting) == (3, 0)
    assert_holds(tmp_path, x=expected)
    erased = rows(600, 300).loc[601].to_numpy().tobytes()
    assert not any(erased in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_rows_that_cannot_be_erased_are_reported(tmp_path, fill_disk):
    mvdist.ingest(tmp_path, {"x": rows(0, 300)})
    mvdist.delete(tmp_path, [1])
    fill_disk()
    with pytest.raises(OSError, match=r"not all erased; free about 234\.\d+ kiB"):
        mvdist.compact(tmp_path, 0)
    assert_holds(tmp_path, x=rows(0, 300).drop(1))
