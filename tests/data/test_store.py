"""The stored corpus: what goes in comes out, and damage is never read as data."""

import json
import pickle
import shutil

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse

import mvdist
from mvdist import DamagedDataError, InputError, MvdistWarning, ingest, open_corpus
from mvdist.ingestion import segment_writer
from tests.support.assertions import assert_holds, contents
from tests.support.views import framed, linked_views

X, Y = (framed(view) for view in linked_views(50))


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my corpus [1].zarr"


def files(root):
    return sorted(path for path in root.rglob("*") if path.is_file())


def test_ids_labels_groups_and_absences_come_back(root):
    labels = pd.Series({"item0": "é", "item1": 3, "item2": 2.5, "item3": "3", "item4": ""})
    groups = pd.Series({"item0": "family", "item49": 7})
    x, y = X[:40].astype("float32"), (Y[10:] * 10).astype("int16")
    ingest(root, {"x": x, "y": y[::-1]}, labels, groups=groups, block_rows=7)
    corpus = pickle.loads(pickle.dumps(open_corpus(root)))
    assert_holds(corpus, x=x, y=y)
    assert contents(corpus)["labels"] == labels.to_dict()
    assert contents(corpus)["groups"] == {"item0": "family", "item49": "7"}
    assert [spec.dtype for spec in corpus.views.values()] == ["float32", "int16"]
    assert (len(corpus), corpus.count_rows("x"), corpus.count_rows("x", "y")) == (50, 40, 30)


def test_a_segment_is_plain_zarr(root):
    ingest(root, {"x": X, "y": Y[:45] * 0}, np.nan * pd.Series(0, X.index), block_rows=7)
    (segment,) = (root / "segments").iterdir()
    group = zarr.open_group(segment, mode="r")
    assert group["ids"][:].tolist() == list(X.index)
    assert_array_equal(group["views/x"][:], X)
    assert_array_equal(group["views/y"][:], (Y[:45] * 0).reindex(X.index))
    assert group["present"][:].sum(axis=0).tolist() == [50, 45]


def test_sparse_stays_sparse(root):
    matrix = sparse.vstack([sparse.random(40, 900, 0.01, rng=0), sparse.csr_array((10, 900))])
    corpus = ingest(root, [matrix, Y.to_numpy()], block_rows=10)
    assert corpus.views["view0"].sparse
    assert sum(path.stat().st_size for path in files(root)) < 50 * 900 * 8 / 5
    assert_holds(corpus, view0=pd.DataFrame(matrix.toarray()))
    first = zarr.open_group(next((root / "segments").iterdir()), mode="r")["views/view0/0"]
    parts = tuple(first[name][:] for name in ("data", "indices", "indptr"))
    assert_array_equal(sparse.csr_array(parts, (10, 900)).toarray(), matrix.toarray()[:10])


def test_a_long_batch_spans_segments(root, monkeypatch):
    monkeypatch.setattr(segment_writer, "MAX_SEGMENT_BLOCKS", 3)
    corpus = ingest(root, {"x": X, "y": Y}, block_rows=4)
    assert len(corpus.manifest.segments) == 5
    assert_holds(corpus, x=X, y=Y)


def test_workers_write_dask_arrays(root, client):
    corpus = ingest(root, [da.from_array(X.to_numpy(), chunks=9), Y.to_numpy()], block_rows=8)
    assert_holds(corpus, view0=X.reset_index(drop=True), view1=Y.reset_index(drop=True))


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "short": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "altered": flip_a_bit,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_any_chunk_is_an_error_that_names_it(root, damage):
    labels = pd.Series(range(50), X.index)
    ingest(root, {"x": X, "y": Y[:45]}, labels, groups=labels, block_rows=25)
    corpus = ingest(root, {"y": Y})
    chunks = [path for path in files(root) if not path.name.endswith(".json")]
    assert len(chunks) == 8 * 3 + 1
    for chunk in chunks:
        whole = chunk.read_bytes()
        DAMAGE[damage](chunk)
        with pytest.raises(DamagedDataError) as error:
            # A fit needs no hashes of ids, but an append does.
            ingest(root, {"y": Y}) if "id_hashes" in chunk.parts else mvdist.CCA().fit(corpus)
        assert str(chunk) in str(error.value)
        chunk.write_bytes(whole)


def test_a_valid_chunk_in_the_wrong_place_is_caught(root):
    corpus = ingest(root, [X, Y], block_rows=25)
    (chunks,) = root.glob("segments/*/views/view0/c")
    shutil.copy(chunks / "0/0", chunks / "1/0")
    with pytest.raises(DamagedDataError, match="view0/c/1/0"):
        mvdist.CCA().fit(corpus)


def test_an_edited_or_newer_manifest_is_refused(root):
    ingest(root, [X, Y])
    path = root / "manifests/00000001.json"
    path.write_text(path.read_text().replace('"n_rows": 50', '"n_rows": 40'))
    with pytest.raises(DamagedDataError, match="was altered"):
        open_corpus(root)
    path.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match=r"format version 99.*upgrade"):
        open_corpus(root)


def test_other_folders_are_never_touched(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(InputError, match="mvdist did not make"):
            ingest(path, [X, Y])
        with pytest.raises(InputError, match="not an mvdist corpus"):
            open_corpus(path)
    with pytest.raises(InputError, match="no corpus at"):
        open_corpus(tmp_path / "typo")
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize("name", ["../up", "a/b", ".", "ids", "zarr.json"])
def test_a_view_name_cannot_leave_its_folder(root, name):
    with pytest.raises(InputError, match="cannot be named"):
        ingest(root, {name: X})
    assert not root.exists()


def test_a_url_works_like_a_path(tmp_path):
    url = f"memory://{tmp_path.name}/corpus.zarr"
    ingest(url, {"x": X[:30], "y": Y[:20]})
    ingest(url, {"x": X, "y": Y})
    assert_holds(url, x=X, y=Y)


def test_a_reader_keeps_its_version(root):
    first = ingest(root, {"x": X[:30]})
    ingest(root, {"x": X * 2}, replace=True)
    for corpus in (first, open_corpus(root, version=1)):
        assert_holds(corpus, x=X[:30])
    assert_holds(root, x=X * 2)


def test_a_later_view_completes_its_rows(root):
    ingest(root, {"x": X[:40]}, block_rows=16)
    ingest(root, {"y": Y[10:][::-1]}, pd.Series({"item12": "late"}))
    corpus = ingest(root, {"x": X.iloc[:, ::-1], "y": Y})
    assert len(corpus) == corpus.count_rows("x", "y") == 50
    assert_holds(corpus, x=X, y=Y)
    assert contents(corpus)["labels"] == {"item12": "late"}


def test_the_same_data_again_changes_nothing(root):
    ingest(root, {"x": X, "y": Y[:40]})
    before = files(root)
    assert ingest(root, {"y": Y[:30][::-1], "x": X.iloc[:, ::-1]}).version == 1
    assert files(root) == before


def test_rows_without_ids_get_fresh_ones_and_a_repeated_batch_is_reported(root):
    x, y = X.to_numpy(), Y.to_numpy()
    ingest(root, {"x": x[:30], "y": y[:30]})
    ingest(root, [pd.DataFrame(x[30:]), y[30:]])
    with pytest.warns(MvdistWarning, match="repeat a batch"):
        corpus = ingest(root, {"y": y[:30], "x": x[:30]}, block_rows=4)
    assert_holds(corpus, x=pd.DataFrame(x), y=pd.DataFrame(y))


@pytest.mark.parametrize(
    ("views", "options", "message"),
    [
        ({"x": X + np.eye(50, 6, -7)}, {}, "different value of view 'x', such as id 'item7'"),
        ({"x": X}, {"y": ["b"] * 50}, "different label"),
        ({"x": X.iloc[:, :5]}, {}, "lacks the columns 'c5'"),
        ({"x": np.ones((4, 5))}, {}, "has 5 columns, expected 6"),
        ({"z": np.ones((4, 6))}, {}, "but not 'z'"),
        ({"x": np.ones((4, 6))}, {"replace": True}, "replace needs ids"),
        ({"x": np.where(np.eye(40, 6, -39), np.nan, 1)}, {"block_rows": 4}, "NaN at row 39"),
    ],
)
def test_a_refused_batch_leaves_no_trace(root, views, options, message):
    ingest(root, {"x": X}, ["a"] * 50)
    before = files(root)
    with pytest.raises(InputError, match=message):
        ingest(root, views, **options)
    assert files(root) == before


def test_leftover_row_numbers_are_not_taken_for_stored_ids(root):
    x, y = X.reset_index(drop=True), Y.reset_index(drop=True)
    ingest(root, {"x": x, "y": y[:20].reindex(x.index)})
    for views, replace in (({"y": y[20:]}, False), ({"x": x[x["c0"] > 0] + 1}, True)):
        with pytest.raises(InputError, match=r"index has no name.*reset_index"):
            ingest(root, views, replace=replace)
    assert_holds(ingest(root, {"y": y[20:].rename_axis("id")}), x=x, y=y)


def test_a_wider_dtype_is_not_cut_down(root):
    whole = (X[:20] * 0 + 3).astype("uint8")
    ingest(root, {"x": whole})
    ingest(root, {"x": X[20:]})
    assert_holds(ingest(root, {"y": Y}), x=pd.concat([whole, X[20:]]))


def test_the_loser_of_a_race_is_told_to_retry(root, monkeypatch):
    from mvdist.ingestion import ingest as module

    stale = ingest(root, {"x": X[:10]}).manifest
    ingest(root, {"x": X[10:20]})
    before = files(root)
    with monkeypatch.context() as patch, pytest.raises(mvdist.ConcurrentWriteError, match="retry"):
        patch.setattr(module, "latest_manifest", lambda root: stale)
        ingest(root, {"x": X[20:]})
    assert files(root) == before
    assert_holds(ingest(root, {"x": X[20:]}), x=X)
