"""Binary formats, folders and globs, and how sources are joined."""

import gzip
import shutil

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from scipy import io, sparse

import mvdist
from mvdist import DamagedDataError, InputError, MvdistWarning, ingest, open_files
from mvdist.data.readers import spill, table
from tests.support.assertions import assert_holds, assert_same_model, contents
from tests.support.views import framed, linked_views

X, Y = (framed(view).astype("float32").rename_axis("key") for view in linked_views(60))
PLAIN = pd.DataFrame(X.to_numpy())


@pytest.fixture(autouse=True)
def in_small_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(table, "BATCH_BYTES", 500)
    monkeypatch.setattr(spill, "RUN_BYTES", 300)


def write_vectors(path, frame, kind=None):
    vectors = pa.array(list(frame.to_numpy()), kind or pa.list_(pa.float32()))
    pq.write_table(pa.table({"key": frame.index, "vector": vectors}), path, row_group_size=25)


@pytest.mark.parametrize("kind", [None, pa.list_(pa.float32(), 6), pa.large_list(pa.float32())])
def test_parquet_is_outer_joined_and_stays_float32(kind):
    x, y = X[:50].sample(frac=1, random_state=0), Y[15:][::-1]
    write_vectors("x.parquet", x, kind)
    y.reset_index().assign(site="north").to_parquet("y.parquet")
    corpus = ingest("c", {"x": "x.parquet", "y": "y.parquet"}, id="key", label="site", block_rows=8)
    assert_holds(corpus, x=x, y=y)
    assert [spec.dtype for spec in corpus.views.values()] == ["float32", "float32"]
    assert corpus.views["y"].columns == tuple(Y.columns)
    assert contents(corpus)["labels"] == dict.fromkeys(y.index, "north")
    assert (len(corpus), corpus.count_rows("x", "y")) == (60, 35)


def test_a_null_vector_is_an_absent_view_and_a_short_one_is_refused():
    def write(*vectors):
        pq.write_table(pa.table({"id": [*"abc"], "v": list(vectors)}), "x.parquet")
        return open_files({"x": "x.parquet"}, id="id")

    assert_holds(write(None, [1, 2], [3, 4]), x=pd.DataFrame([[1, 2], [3, 4]], [*"bc"]))
    with pytest.raises(InputError, match="row 3, column 'v': the vector has 1 values"):
        write(None, [1, 2], [3])
    with pytest.raises(InputError, match="row 2, column 1 is empty"):
        write(None, [1, None], [3, 4])


@pytest.mark.parametrize("index", [X.index, X.index.rename(None), pd.RangeIndex(5, 65, name="n")])
def test_a_saved_index_gives_the_ids(index):
    x, y = X.set_axis(index), Y.set_axis(index)[::-1]
    x.to_parquet("x.parquet")
    y.to_parquet("y.parquet")
    assert_holds(open_files({"x": "x.parquet", "y": "y.parquet"}), x=x, y=y)


def test_csv_and_parquet_share_integer_ids():
    ids = pd.Index(np.arange(60) + 2**62, name="key")
    X.set_axis(ids).to_parquet("x.parquet")
    y = Y.set_axis(ids).astype(float)
    y[::-1].to_csv("y.csv")
    assert_holds(open_files({"x": "x.parquet", "y": "y.csv"}, id="key"), x=X.set_axis(ids), y=y)


def test_a_folder_or_glob_is_read_in_natural_order(tmp_path):
    (tmp_path / "day=1").mkdir()
    for number, start in ((2, 0), (10, 20), (11, 40)):
        np.save(f"day=1/part-{number}.npy", PLAIN[start : start + 20])
    (tmp_path / "day=1/_SUCCESS").touch()
    for source in ("day=1", "day=1/part-*.npy", "."):
        assert_holds(open_files({"x": source}), x=PLAIN)


def test_the_files_of_a_folder_are_matched_by_column_name_and_widened(tmp_path):
    (tmp_path / "x").mkdir()
    later = X[30:].astype(float) / 3
    X[:0].to_parquet("x/0.parquet")
    X[:30].to_parquet("x/1.parquet")
    later.iloc[:, ::-1].rename(columns=str.upper).to_parquet("x/2.parquet")
    assert_holds(open_files({"x": "x"}, id="key"), x=pd.concat([X[:30], later]))
    X[:1].to_parquet("x/3.parquet")
    with pytest.raises(InputError, match=r"3.parquet, row 1, .* repeated from .*1.parquet, row 1"):
        open_files({"x": "x"}, id="key")
    X.iloc[:, :4].to_parquet("x/3.parquet")
    with pytest.raises(InputError, match=r"3.parquet, row 1 differs .* lacks the columns 'c4'"):
        open_files({"x": "x"}, id="key")


def test_npz_arrays_give_views_ids_and_labels():
    np.savez("d.npz", x=X, y=Y, ids=X.index.to_numpy(str), digit=np.arange(60, dtype="u1"))
    corpus = open_files({"x": "d.npz#x", "y": "d.npz#y#1:3"}, id="ids", label="digit")
    assert_holds(corpus, x=X, y=Y.iloc[:, 1:3])
    assert contents(corpus)["labels"]["item7"] == 7
    with pytest.raises(InputError, match="has the arrays 'x', 'y', 'ids', 'digit'; pick one"):
        open_files({"x": "d.npz"})


@pytest.mark.parametrize("name", ["x.npz", "x.mtx", "x.mtx.gz"])
def test_sparse_files_stay_sparse(name):
    matrix = sparse.random(60, 500, 0.02, "csc", rng=0)
    sparse.save_npz("x.npz", matrix)
    io.mmwrite("x.mtx", matrix)
    with open("x.mtx", "rb") as plain, gzip.open("x.mtx.gz", "wb") as packed:
        shutil.copyfileobj(plain, packed)
    corpus = ingest("c", {"x": name})
    assert corpus.views["x"].sparse
    assert_holds(corpus, x=pd.DataFrame(matrix.toarray()))


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array])
def test_nan_in_an_array_file_follows_the_missing_option(wrap):
    values = wrap(np.array([[1, 0], [np.nan, 4], [3, 0]]))
    sparse.save_npz("x.npz", values) if sparse.issparse(values) else np.savez("x.npz", x=values)
    with pytest.raises(InputError, match="row 2, column 0 is empty"):
        open_files({"x": "x.npz"})
    assert list(contents(open_files({"x": "x.npz"}, missing="absent"))["x"].index) == [0, 2]
    with pytest.warns(MvdistWarning, match="filled 1"):
        corpus = open_files({"x": "x.npz"}, missing="mean")
    assert_holds(corpus, x=pd.DataFrame([[1, 0], [2, 4], [3, 0]]))


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_arrays_are_fitted_where_they_lie(tmp_path, monkeypatch, version, client):
    x = X.to_numpy().copy()
    x[20:40] = 0
    options = {"chunks": (20, 6), "zarr_format": version}
    zarr.create_array("x.zarr", data=x, **options)
    zarr.create_array("g.zarr", name="deep/y", data=Y.to_numpy(), **options)
    views = {"x": "x.zarr", "y": "g.zarr#deep/y#0:3"}
    with pytest.raises(
        DamagedDataError, match=r"x\.zarr: chunk \S+ .* is missing.*--gaps-are-fill"
    ):
        open_files(views)
    corpus = open_files(views, gaps_are_fill=True)
    assert all(isinstance(rows.data.array, zarr.Array) for rows in corpus.rows.views.values())
    assert_same_model(mvdist.CCA().fit(corpus), mvdist.CCA().fit([x, Y.to_numpy()[:, :3]]))
    (tmp_path / "x.zarr" / ("0.0" if version == 2 else "c/0/0")).write_bytes(b"damaged")
    with pytest.raises(DamagedDataError, match=r"x\.zarr: a chunk within rows 0 to"):
        mvdist.CCA().fit(corpus)


def test_an_emptied_shard_and_packed_numbers_are_refused(tmp_path):
    array = zarr.create_array("x.zarr", data=X.to_numpy(), chunks=(10, 6), shards=(30, 6))
    (tmp_path / "x.zarr/c/1/0").write_bytes(b"")
    with pytest.raises(DamagedDataError, match="c/1/0"):
        open_files({"x": "x.zarr"})
    array.attrs["scale_factor"] = 0.1
    with pytest.raises(InputError, match="packed"):
        open_files({"x": "x.zarr"})


@pytest.mark.filterwarnings("ignore::UserWarning:anndata", "ignore::UserWarning:zarr")
@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_anndata_gives_its_matrices_names_and_labels(name):
    cells = anndata.AnnData(
        sparse.csr_matrix(X.to_numpy()),
        obs=pd.DataFrame({"type": pd.Categorical(["T", "B"] * 30)}, X.index.rename(None)),
        var=pd.DataFrame(index=X.columns),
        layers={"counts": X.to_numpy() * 2},
        obsm={"X_pca": Y.to_numpy()},
    )
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad(name) if name.endswith("h5ad") else cells.write_zarr(name)
    Y[::-1].rename_axis(None).astype(float).to_csv("y.csv")
    views = {"x": name, "c": f"{name}#layers/counts#c1,c3", "p": f"{name}#X_pca", "y": "y.csv"}
    corpus = ingest("c", views, label="type")
    assert_holds(corpus, x=X, c=X[["c1", "c3"]] * 2, p=Y, y=Y)
    assert corpus.views["x"] == mvdist.data.base.ViewSpec(6, "float32", tuple(X.columns), True)
    assert contents(corpus)["labels"]["item1"] == "B"


@pytest.mark.parametrize(
    "name", ["x.parquet", "x.npy", "x.npz", "x.xlsx", "x.mtx", "x.h5ad", "x.csv.gz"]
)
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what the name says")
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        open_files({"x": name})


def test_a_pickle_is_never_loaded():
    np.save("x.npy", np.array([{"a": 1}], object))
    with pytest.raises(InputError, match=r"cannot read .*x\.npy"):
        open_files({"x": "x.npy"})


@pytest.mark.parametrize("ids", [X.index, pd.RangeIndex(100, 160, name="key")])
def test_files_that_have_ids_are_not_paired_by_position_unasked(ids):
    X.set_axis(ids).to_csv("x.csv")
    Y.set_axis(ids)[::-1].to_csv("y.csv")
    select = "#c*" if ids.dtype.kind != "i" else ""
    views = {"x": f"x.csv{select}", "y": f"y.csv{select}"}
    with pytest.raises(InputError, match=r"column 'key' look like ids; give --id .* --by-position"):
        open_files(views)
    assert len(open_files(views, by_position=True)) == 60


def test_doubtful_pairings_of_files_are_refused():
    X.rename_axis(None).to_csv("named.csv")
    Y.rename(index=str.upper).to_csv("other.csv")
    np.save("x.npy", X)
    np.save("short.npy", Y[:59])
    for views, options, message in [
        (["named.csv", "x.npy"], {}, r"named\.csv has ids .*x\.npy has none"),
        (["x.npy", "short.npy"], {}, r"x\.npy has 60, .*short\.npy has 59"),
        (["named.csv", "x.npy"], {"id": "key"}, r"x\.npy has no ids named 'key'"),
        (["named.csv", "other.csv"], {"id": "key"}, "no id in common"),
        (["x.npy"], {"label": "diet"}, "no file has the label column 'diet'"),
        (["x.npy"], {"replace": True}, "replace needs ids"),
        (["absent*.csv"], {}, "no files at"),
    ]:
        with pytest.raises(InputError, match=message):
            ingest("c", views, **options)


def test_an_empty_row_keeps_its_place_between_files(tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n1,2\n,\n5,6\n")
    (tmp_path / "y.csv").write_text("c,d\n1,2\n3,4\n5,6\n")
    corpus = open_files({"x": "x.csv", "y": "y.csv"})
    assert_holds(corpus, x=pd.DataFrame([[1, 2], [5, 6]], [0, 2]))
    (tmp_path / "y.csv").write_text("c,d\n,\n3,4\n5,6\n")
    with pytest.raises(InputError, match="empty rows in different places"):
        open_files({"x": "x.csv", "y": "y.csv"})


def test_labels_come_from_any_file_and_must_agree(tmp_path):
    (tmp_path / "x.csv").write_text("id,a,diet\nm1,1,fish\nm2,2,NA\n")
    (tmp_path / "y.csv").write_text("Sample,b,diet\nm2,1,3\nm1,2,sun\n")
    (tmp_path / "meta.csv").write_text("id,litter,note\nm2,007,x\nm1,7,y\nm9,1,z\n")
    views, ids = {"x": "x.csv#a", "y": "y.csv#b"}, {None: "id", "y": "Sample"}
    with pytest.raises(InputError, match=r"gives id 'm1' the label 'sun', but another .* 'fish'"):
        open_files(views, id=ids, label="diet")
    stored = contents(open_files(views, id=ids, label={"y": "diet"}, group="meta.csv#litter"))
    assert (stored["labels"], stored["groups"]) == (
        {"m1": "sun", "m2": "3"},
        {"m1": "7", "m2": "007"},
    )


def test_a_days_files_may_share_no_id_if_they_complete_stored_rows():
    ingest("c", {"x": X[:30], "y": Y[:20]})
    X[30:].to_parquet("x.parquet")
    Y[20:30].to_parquet("y.parquet")
    assert_holds(ingest("c", {"x": "x.parquet", "y": "y.parquet"}, id="key"), x=X, y=Y[:30])


def numbered(ids, name="id"):
    return pd.DataFrame({"x": np.add(ids, 0.5), "y": np.add(ids, 0.25), name: ids})


def save(frame, name, **options):
    (frame.to_csv if name.endswith("csv") else frame.to_parquet)(name, **options)
    return name


def test_a_named_index_is_ids_even_if_it_counts_from_one():
    patients = numbered(np.arange(1, 21)).set_index("id")
    ingest("c", {"a": save(patients, "a.parquet")})
    assert_holds(ingest("c", {"b": save(patients[::-1], "b.parquet")}), a=patients, b=patients)
    patients.set_axis(pd.RangeIndex(1, 21, name="id")).to_parquet("a.parquet")
    pq.write_table(pq.read_table("a.parquet").slice(5), "filtered.parquet")
    with pytest.raises(InputError, match="no id column"):
        open_files(["filtered.parquet"], id="id")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("dropped", [[], [3]])
@pytest.mark.parametrize("select", ["", "#x,y"])
def test_a_saved_index_does_not_hide_the_real_ids(suffix, dropped, select):
    a, b = numbered(np.arange(100, 130)), numbered(np.arange(100, 130)[::-1], "sample_id")
    views = [
        save(frame.drop(dropped), f"{name}.{suffix}") + select
        for name, frame in (("a", a), ("b", b))
    ]
    with pytest.raises(InputError, match=r"looks? like ids; give --id"):
        open_files(views)
    with pytest.raises(InputError, match="no id column 'mouse'"):
        open_files(views, id="mouse")
    corpus = open_files(views, id={"view0": "id", "view1": "sample_id"})
    assert_holds(corpus, view1=b.drop(dropped).set_index("sample_id"))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_leftover_row_numbers_in_a_file_replace_nothing(suffix):
    ingest("c", [save(PLAIN.add_prefix("c"), f"a.{suffix}")])
    with pytest.raises(InputError, match="index has no name"):
        ingest("c", [save(PLAIN.add_prefix("c").drop([2, 3, 7]) + 1, f"b.{suffix}")], replace=True)


def test_other_kinds_of_id_stop_pairing_by_position():
    levels = pd.MultiIndex.from_product([range(30), range(2)], names=["subject", "visit"])
    for name, rows in (("a", slice(None)), ("b", slice(None, None, -1))):
        X.set_axis(levels)[rows].to_parquet(f"{name}.parquet")
        np.savez(f"{name}.npz", x=X[rows], names=X.index[rows].to_numpy(str))
        obs = pd.DataFrame({"cell": X.index[rows].to_numpy()}, [*map(str, range(60))])
        anndata.AnnData(X[rows].to_numpy(), obs).write_h5ad(f"{name}.h5ad")
    for suffix in ("parquet", "npz#x", "h5ad"):
        with pytest.raises(InputError, match="look like ids"):
            open_files([f"a.{suffix}", f"b.{suffix}"])
    assert open_files(["a.parquet"]).views["view0"].width == 6
    assert_holds(open_files(["a.npz", "b.npz"], id="NAMES"), view1=X)


def test_a_partitioned_folder_gives_its_key_and_is_not_paired_by_position():
    table = X.reset_index().assign(topic=["a b", "7"] * 30)
    table.to_parquet("parts", partition_cols=["topic"], index=False)
    np.save("y.npy", Y)
    with pytest.raises(InputError, match="partitioning has changed the rows' order"):
        open_files(["parts#c*", "y.npy"])
    stored = contents(open_files(["parts"], id="key", label="topic"))
    assert stored["labels"] == dict(zip(X.index, ["a b", "7"] * 30, strict=True))


def test_empty_partitions_are_passed_over(tmp_path):
    for folder in ("vectors", "texts"):
        (tmp_path / folder).mkdir()
    write_vectors("vectors/0.parquet", X[:0])
    nulls = pa.table({"key": ["gone"], "vector": pa.array([None], pa.list_(pa.float32()))})
    pq.write_table(nulls, "vectors/1.parquet")
    write_vectors("vectors/2.parquet", X)
    (tmp_path / "texts/0.csv").touch()
    Y.astype(float).to_csv("texts/1.csv")
    corpus = open_files({"x": "vectors", "y": "texts"}, id="key")
    assert len(corpus) == 61
    assert_holds(corpus, x=X, y=Y)


def test_a_file_of_labels_gives_its_one_column(tmp_path):
    np.save("x.npy", X[:3])
    pd.Series([7, 8, 7], name="y").to_csv("saved.csv")
    pd.DataFrame({"y": ["7", "8", "7"]}).to_parquet("typed.parquet")
    (tmp_path / "bare.txt").write_text("cat\ndog\ncat\n")
    (tmp_path / "two.csv").write_text("a,b\n1,2\n3,4\n5,6\n")
    for name, expected in [
        ("saved.csv", [7, 8, 7]),
        ("typed.parquet", [7, 8, 7]),
        ("bare.txt", ["cat", "dog", "cat"]),
    ]:
        assert [*contents(open_files(["x.npy"], label=name))["labels"].values()] == expected
    with pytest.raises(InputError, match="pick one with FILE#COLUMN"):
        open_files(["x.npy"], label="two.csv")


def test_row_numbers_that_run_on_through_a_folder_are_no_ids(tmp_path):
    (tmp_path / "x").mkdir()
    for start in (0, 30):
        PLAIN[start : start + 30].add_prefix("c").astype(float).to_csv(f"x/{start}.csv")
    np.save("y.npy", Y)
    assert_holds(open_files({"x": "x", "y": "y.npy"}), x=PLAIN)
