"""Many appends: merged segments, manifests of changes, and every version still as it was."""

import errno
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import mvdist
from mvdist.data.store.manifest import Manifest, Segment, expire, manifests, read_manifest
from mvdist.ingestion import merging
from mvdist.ingestion.segment_writer import _BlockWriter
from mvdist.storage.location import Location
from tests.support.assertions import assert_holds, contents
from tests.support.paths import FORMATS
from tests.support.retraining import Site, batch, scrambled


@pytest.fixture
def early_merges(monkeypatch):
    monkeypatch.setattr(merging, "FAN_IN", 2)


def rows_of(corpus):
    """Everything that a reader gets, in order."""
    views = list(corpus.views)
    blocks = [block for part in corpus.split(views, 1) for block in part.read({})]
    rows = []
    for block in blocks:
        for row, row_id in enumerate(block.ids.tolist()):
            values = {
                view: (sparse.csr_array(values[[row]]).toarray().tolist(), block.digest(view)[row])
                for view, values in block.values.items()
                if block.present[view][row]
            }
            label = None if block.labels is None else block.labels[row]
            rows.append((row_id, values, label, "" if block.groups is None else block.groups[row]))
    return rows


def table(ids, dtype=float):
    values = np.random.default_rng(len(ids)).integers(0, 9, (len(ids), 2))
    return pd.DataFrame(values.astype(dtype), pd.Index(ids, name="id"))


def varied_history(root):
    """Changes that between them alter every type that a segment can have."""
    yield mvdist.ingest(root, {"x": sparse.csr_array(np.eye(5, 2)), "y": np.ones((5, 2), "i2")})
    yield mvdist.ingest(root, {"y": table(range(10, 17), "i2")}, block_rows=3)
    yield mvdist.delete(root, [1, 11])
    yield mvdist.ingest(root, {"x": table([20, 21])}, ["a", "b"], groups=["g", "h"])
    yield mvdist.ingest(root, {"y": table(["p", "q", "r"], "f4")})
    yield mvdist.ingest(root, {"z": table([12, 20, 30])})
    for start in range(40, 70, 5):
        yield mvdist.ingest(root, {"y": table(range(start, start + 5))}, block_rows=2)
        yield mvdist.delete(root, [start - 38 if start == 40 else start - 1])


@pytest.mark.slow
def test_merging_changes_no_version(tmp_path, monkeypatch):
    expected = [rows_of(corpus) for corpus in varied_history(tmp_path / "plain")]
    monkeypatch.setattr(merging, "FAN_IN", 2)
    pinned = list(varied_history(tmp_path / "merged"))
    assert len(pinned[-1].manifest.segments) < 6
    for version, corpus in enumerate(pinned, 1):
        reopened = mvdist.open_corpus(tmp_path / "merged", version)
        assert rows_of(corpus) == rows_of(reopened) == expected[version - 1]
        assert len(reopened) == len(expected[version - 1])
        assert reopened.verify()
    stored = {path.parent.name for path in tmp_path.glob("merged/segments/*/zarr.json")}
    assert stored == pinned[-1].manifest.segment_names

    mvdist.compact(tmp_path / "merged")
    assert rows_of(pinned[1]) == expected[1]
    assert rows_of(mvdist.compact(tmp_path / "merged", 0).corpus) == expected[-1]
    assert len(list(tmp_path.glob("merged/segments/*"))) == 1


def test_a_reader_in_the_middle_of_a_segment_follows_it(tmp_path, early_merges):
    first = mvdist.ingest(tmp_path, {"x": table(range(12))}, block_rows=2)
    (part,) = first.split(["x"], 6)
    blocks = part.read({})
    ids = next(blocks).ids.tolist()
    for start in range(20, 80, 20):
        mvdist.ingest(tmp_path, {"x": table(range(start, start + 12))})
    assert list(tmp_path.glob("segments/*/merged.json"))
    assert ids + [row_id for block in blocks for row_id in block.ids] == list(range(12))


@pytest.mark.slow
def test_held_and_unchecked_segments_are_never_merged(tmp_path, early_merges):
    site = Site(tmp_path)
    site.add(batch(0, 1000))
    site.run()
    bad = site.add(scrambled(batch(1000)))
    unchecked = [site.add(batch(start)) for start in range(2000, 7000, 1000)]
    assert mvdist.open_corpus(site.corpus).manifest.segment_names > {bad, *unchecked}
    site.run()
    held_out = contents(mvdist.held_out_rows(site.corpus))["x"]
    site.add(batch(9000))
    assert unchecked[0] not in mvdist.open_corpus(site.corpus).manifest.segment_names
    assert [segment.name for segment in site.run().held] == [bad]
    after = contents(mvdist.held_out_rows(site.corpus))["x"]
    assert set(after.index[after.index < 9000]) == set(held_out.index)
    site.assert_as_from_scratch()


def test_an_append_outlives_a_failed_merge(tmp_path, early_merges, monkeypatch):
    for start in (0, 2, 4):
        mvdist.ingest(tmp_path, {"x": table([start, start + 1])})
    write = _BlockWriter.write

    def full_disk(self, *arguments):
        receipt = write(self, *arguments)
        if self.segments[0].merged:
            raise OSError(errno.ENOSPC, "No space left on device")
        return receipt

    monkeypatch.setattr(_BlockWriter, "write", full_disk)
    with pytest.warns(mvdist.MvdistWarning, match="rows were added.*No space"):
        assert len(mvdist.ingest(tmp_path, {"x": table([6, 7])})) == 8
    assert len(list(tmp_path.glob("segments/*"))) == 4


def segment(name, n_rows=1):
    return Segment(str(name), n_rows, n_rows, n_rows, [], False, False, False)


@pytest.mark.parametrize("spread", [0, 1, 3])
def test_a_year_of_appends_leaves_few_segments_and_copies(spread):
    sizes = np.random.default_rng(0).lognormal(3, spread, 8760).astype(int) + 1
    segments, n_copied = [], 0
    for name, size in enumerate(sizes):
        segments.append(segment(name, size))
        if sources := next(merging._due_merges(segments[: -merging.FAN_IN]), None):
            merged = segment(f"merged {name}", sum(source.n_rows for source in sources))
            segments = merging._replacing(segments, sources, merged)
            n_copied += merged.n_rows
        assert len(segments) < 100
    assert n_copied < 5 * sizes.sum()


NAMES = st.lists(st.integers(0, 9), unique=True)


@settings(max_examples=15)
@given(
    st.lists(st.tuples(NAMES, NAMES, st.sampled_from(["ingest"] * 5 + ["compact"])), max_size=12)
)
def test_any_manifests_are_read_back_from_their_changes(tmp_path_factory, steps):
    root, written = Location.of(tmp_path_factory.mktemp("corpus")), []
    for version, (names, files, operation) in enumerate(steps, 1):
        manifest = Manifest(
            version,
            operation,
            segments=[segment(name, 1 + (name in files)) for name in names],
            batches={str(name): [name, version] for name in names[:2]},
            files={str(file): f"stamp {len(names) % 2}" for file in files},
        )
        manifest.commit(root)
        for earlier in written if operation == "compact" else ():
            expire(root, earlier.version)
        written = [manifest] if operation == "compact" else [*written, manifest]
        assert [read_manifest(root, one.version) for one in written] == written


def test_manifests_grow_in_step_with_the_appends():
    root, files, sizes = Location.of("memory://in-step"), {}, []
    for version in range(1, 513):
        files = files | {f"{version:020}": "stamp" * 10}
        Manifest(version, "ingest", files=files).commit(root)
        sizes.append(manifests(root).entry(version).size())
    root.remove()
    assert np.mean(sizes) < 1.3 * np.mean(sizes[:64])


def test_an_append_reads_no_ids_of_other_rows(tmp_path, monkeypatch):
    mvdist.ingest(tmp_path, {"x": table(["a", "m", "z"])})
    mvdist.ingest(tmp_path, {"x": table(["0", "1"])})
    read, files = Location.read_array, []
    monkeypatch.setattr(Location, "read_array", lambda file: files.append(file) or read(file))
    mvdist.ingest(tmp_path, {"x": table(["b", "y"])})
    assert [file.url.split("/segments/")[1][33:] for file in files] == [
        "zarr.json",
        "id_hashes/c/0",
    ]


def test_format_1_takes_appends_and_keeps_its_held_out_rows(tmp_path, early_merges):
    root = shutil.copytree(FORMATS / "1/corpus", tmp_path / "corpus")
    versions = [rows_of(mvdist.open_corpus(root, version)) for version in (1, 2, 3)]
    old = contents(root)
    held_out = {row[0] for row in rows_of(mvdist.held_out_rows(root, 0.3))}
    assert held_out
    assert mvdist.ingest(root, {"x": old["x"]}).version == 3
    for day in range(4):
        new = old["x"].rename(index=f"{day}-{{}}".format) + day + 1
        appended = mvdist.ingest(root, {"x": new})
    assert list(root.glob("segments/*/merged.json"))
    assert [rows_of(mvdist.open_corpus(root, version)) for version in (1, 2, 3)] == versions
    for corpus in (appended, mvdist.compact(root).corpus):
        assert corpus.manifest.first_format == 1
        assert_holds(corpus, y=old["y"])
        now = {row[0] for row in rows_of(mvdist.held_out_rows(corpus, 0.3))}
        assert now & {row[0] for row in versions[-1]} == held_out


def test_format_2_still_opens():
    values = np.arange(4.0).reshape(2, 2)
    days = pd.concat(pd.DataFrame(values + 10 * day, [f"{day}a", f"{day}b"]) for day in range(4))
    expected = [days[:2], days[:4], days[:6], days[:6].drop("0b"), days.drop("0b")]
    for version, rows in enumerate(expected, 1):
        corpus = mvdist.open_corpus(FORMATS / "2/corpus", version)
        assert corpus.verify()
        assert_holds(corpus, x=rows)
