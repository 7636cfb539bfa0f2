"""Binary files as their own libraries write them: read with their keys, or refused by name."""

import gzip
import json
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import feather
from scipy import io, sparse

from mvdist import DamagedDataError, InputError, open_files
from mvdist.data.readers import table

anndata, h5py, mudata = map(pytest.importorskip, ("anndata", "h5py", "mudata"))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(30, 5)).round(3), RNG.normal(size=(30, 4)).round(3)
IDS = np.array([f"s{row:02d}" for row in range(30)], object)
NAMES = [f"g{column}" for column in range(5)]
CLASSES = np.arange(30) % 3
SHUFFLED = RNG.permutation(30)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # So that every reader gives several batches.
    monkeypatch.setattr(table, "BATCH_BYTES", 300)


def read(views, **options):
    """All the rows of these files, and the corpus."""
    corpus = open_files(views if isinstance(views, dict) else {"x": views}, **options)
    return corpus.first_rows(len(corpus)), corpus


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


def assert_paired(views, **options):
    rows, corpus = read(views, **options)
    assert_allclose(dense(rows.values["x"]), X)
    assert_allclose(dense(rows.values["y"]), Y)
    return rows, corpus


def write_10x(folder, rows, barcodes, prefix="", types=None):
    Path(folder).mkdir(exist_ok=True)
    with gzip.open(f"{folder}/{prefix}matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(rows.T))
    features = {"id": [f"E{n}" for n in range(rows.shape[1])]}
    features |= {"symbol": [f"g{min(n, 7)}" for n in range(rows.shape[1])], "type": types or "RNA"}
    for name, frame in (("barcodes", barcodes), ("features", features)):
        path = f"{folder}/{prefix}{name}.tsv.gz"
        pd.DataFrame(frame).to_csv(path, sep="\t", header=False, index=False)


@pytest.mark.parametrize("source", ["x", "x/matrix.mtx.gz", "x/*.gz"])
def test_10x_folders_join_on_their_barcodes(source):
    write_10x("x", X, IDS)
    write_10x("y", Y[SHUFFLED], IDS[SHUFFLED], prefix="GSM1_")
    rows, corpus = assert_paired({"x": source, "y": "y"})
    assert (list(rows.ids), list(corpus.views["x"].columns)) == (list(IDS), NAMES)
    assert corpus.views["x"].sparse


def test_10x_feature_types_are_views():
    both, types = np.c_[X, Y], ["Gene Expression"] * 5 + ["Antibody Capture"] * 4
    write_10x("run", both, IDS, types=types)
    matrix = sparse.csc_array(both.T)
    with h5py.File("run.h5", "w") as file:
        for key in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{key}"] = getattr(matrix, key)
        file["matrix/barcodes"] = IDS.astype("S")
        features = pd.read_csv(
            "run/features.tsv.gz", sep="\t", names=["id", "name", "feature_type"]
        )
        for key in features:
            file[f"matrix/features/{key}"] = features[key].to_numpy("S")
    for name in ("run", "run.h5"):
        _, corpus = assert_paired({"x": f"{name}#Gene Expression", "y": f"{name}#antibody capture"})
        assert corpus.views["y"].columns == ("g5", "g6", "g7 (E7)", "g7 (E8)")


def test_a_matrix_of_another_name_and_a_readme():
    write_10x("x", X, IDS)
    Path("x/matrix.mtx.gz").rename("x/counts.mtx.gz")
    Path("x/README.md").write_text("# Counts\nOf some cells.\n")
    assert list(read("x")[0].ids) == list(IDS)


def test_a_10x_folder_that_does_not_fit_is_refused():
    write_10x("x", X, IDS[:-1])
    with pytest.raises(InputError, match=r"\(5, 30\), but 29 barcodes and 5 features"):
        read("x")


@pytest.mark.parametrize(
    "header", ["30000000000 4 1", "4 30000000000 1", "900000000 4 1", "4 4 30000000000000"]
)
def test_a_header_that_declares_too_much_is_refused(header):
    Path("x.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n{header}\n1 1 2.5\n")
    with pytest.raises(InputError, match=r"x\.mtx"):
        read("x.mtx")


def test_matrix_market_numbers_are_read_to_their_ends():
    def read_cell(field, cell):
        Path("x.mtx").write_text(
            f"%%MatrixMarket matrix coordinate {field} general\n% a, b\n2 1 2\n1 1 {cell}\n2 1 3\n"
        )
        return read("x.mtx")[0].values["x"][0, 0]

    assert (read_cell("integer", "1e+05"), read_cell("integer", "2.5")) == (100_000, 2.5)
    assert read_cell("integer", "7").dtype == np.int64
    for cell in ("2,5", "1.5D+02"):
        with pytest.raises(InputError, match="among its numbers"):
            read_cell("real", cell)


def write_mudata(name):
    obs = pd.DataFrame(index=IDS)
    rna = anndata.AnnData(sparse.csr_matrix(X), obs, pd.DataFrame(index=NAMES), layers={"n": 2 * X})
    both = mudata.MuData({"rna": rna, "prot": anndata.AnnData(Y[SHUFFLED], obs.iloc[SHUFFLED])})
    both.obs["kind"] = pd.Series(CLASSES, IDS)
    both.write_zarr(name) if name.endswith("zarr") else both.write(name)


@pytest.mark.parametrize("name", ["d.h5mu", "d.zarr"])
def test_mudata_joins_its_modalities_on_their_names(name):
    write_mudata(name)
    for x, y in (("#rna", "#prot"), ("#mod/rna/X", "#mod/prot#X")):
        rows, corpus = assert_paired({"x": name + x, "y": name + y}, label="kind")
        assert list(rows.labels) == list(CLASSES)
        assert list(corpus.views["x"].columns) == NAMES
    assert_allclose(read(f"{name}#rna#n#g1,g3")[0].values["x"], 2 * X[:, [1, 3]])
    with pytest.raises(InputError, match="has the modalities"):
        read(name)
    if name.endswith("zarr"):
        assert_paired({"x": f"{name}/mod/rna/X", "y": f"{name}/mod/prot"})


@pytest.mark.parametrize("turn", [False, True])
def test_plain_hdf5(turn):
    for name, rows, order in (("x", X, slice(None)), ("y", Y, SHUFFLED)):
        with h5py.File(f"{name}.h5", "w") as file:
            values = rows[order].T if turn else rows[order]
            file.create_dataset("train/values", data=values, chunks=(3, 3), compression="gzip")
            file["train/ids"], file["kind"] = IDS[order].astype("S"), CLASSES[order][None]
    views = {"x": "x.h5#values", "y": "y.h5"}
    rows, _ = assert_paired(views, id="ids", label="kind")
    assert (list(rows.ids), list(rows.labels)) == (list(IDS), list(CLASSES))
    with pytest.raises(InputError, match="look like ids"):
        read(views | {"y": "y.h5#values"}, items="columns" if turn else None)


def test_groups_with_ids_of_their_own_do_not_pair_by_position():
    with h5py.File("d.h5", "w") as file:
        for name, rows, order in (("x", X, slice(None)), ("y", Y, SHUFFLED)):
            file[f"{name}/values"], file[f"{name}/names"] = rows[order], (7 + np.arange(30))[order]
    views = {"x": "d.h5#x", "y": "d.h5#y"}
    with pytest.raises(InputError, match=r"'x/names' and .* 'y/names' look like ids"):
        read(views)
    assert_paired(views, id="names")


def test_an_array_for_each_item():
    with h5py.File("x.h5", "w") as file:
        file.update({f"items/{key}": row for key, row in zip(IDS, X, strict=True)})
    np.savez("y.npz", **dict(zip(IDS[SHUFFLED], Y[SHUFFLED], strict=True)))
    with pytest.raises(InputError, match=r"give FILE#\* if each is an item's vector"):
        read("y.npz")
    assert list(assert_paired({"x": "x.h5#items/*", "y": "y.npz#*"})[0].ids) == list(IDS)


def test_records_links_and_vectors_of_any_length():
    records = pd.DataFrame(X, IDS, NAMES).rename_axis("key").to_records(index_dtypes="S3")
    np.save("x.npy", records)
    with h5py.File("d.h5", "w") as file:
        file["table"], file["link"] = records, h5py.SoftLink("/table")
        vectors = file.create_dataset("y/vectors", (30,), h5py.vlen_dtype("f8"))
        for row, vector in enumerate(Y[SHUFFLED]):
            vectors[row] = vector
        file["y/key"] = IDS[SHUFFLED].astype("S")
    for name in ("x.npy", "d.h5#table", "d.h5#link"):
        _, corpus = assert_paired({"x": name, "y": "d.h5#y/vectors"}, id="key")
        assert list(corpus.views["x"].columns) == NAMES


def test_a_fill_value_is_missing_only_if_it_is_a_usual_code():
    for fill, n_present in ((-9999, 28), (0, 30)):
        values = np.where(np.arange(30)[:, None] < 2, fill, X)
        zarr.create_array("x.zarr", data=values, fill_value=fill, overwrite=True)
        with h5py.File("x.h5", "w") as file:
            file.create_dataset("v", data=values, fillvalue=fill)
        for name in ("x.zarr", "x.h5"):
            assert read(name)[0].present["x"].sum() == n_present


def test_hdf5_that_is_not_what_it_seems():
    with h5py.File("x.h5", "w") as file:
        file["coded"] = np.where(np.arange(30)[:, None] < 2, -1, (10 * X).astype("i2") + 100)
        file["coded"].attrs["_FillValue"] = -1
        file.create_dataset("unfinished", (3 * 10**10, 5), "f4", chunks=(10, 5))[:30] = X
        file.create_dataset("packed", data=X).attrs["scale_factor"] = 2
    assert read("x.h5#coded")[0].present["x"].sum() == 28
    with pytest.raises(DamagedDataError, match="never written"):
        read("x.h5#unfinished")
    with pytest.raises(InputError, match="packed numbers"):
        read("x.h5#packed")


def test_numeric_ids_beside_the_arrays_are_not_passed_over():
    np.savez("x.npz", v=X, ids=100 + np.arange(30))
    np.savez("y.npz", v=Y[SHUFFLED], sample_id=100 + SHUFFLED)
    with pytest.raises(InputError, match="look like ids"):
        read({"x": "x.npz#v", "y": "y.npz#v"})
    assert_paired({"x": "x.npz", "y": "y.npz"}, id={"x": "ids", "y": "sample_id"})


WRITERS = {
    "classic.nc": lambda data, name: data.to_netcdf(name, engine="scipy"),
    "hdf.nc": lambda data, name: data.to_netcdf(name, engine="h5netcdf"),
    "named.h5": lambda data, name: data.to_netcdf(name, engine="h5netcdf"),
    "2.zarr": lambda data, name: data.to_zarr(name, zarr_format=2),
    "3.zarr": lambda data, name: data.to_zarr(name, zarr_format=3),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_series_join_on_their_decoded_times(kind):
    days = pd.date_range("2000-01-01", periods=30)
    x = xr.Dataset({"v": (("time", "gene"), X)}, {"time": days, "gene": NAMES})
    WRITERS[kind](x, f"x{kind}")
    WRITERS[kind](xr.Dataset({"v": (("p", "time"), Y[12:].T)}, {"time": days[12:]}), f"y{kind}")
    for options in ({"id": "time"}, {"items": {"y": "columns"}}):
        rows, corpus = read({"x": f"x{kind}", "y": f"y{kind}#v"}, **options)
        assert list(corpus.views["x"].columns) == NAMES
        assert_array_equal(rows.present["y"], np.arange(30) >= 12)
        assert_allclose(rows.values["y"][12:], Y[12:])
    if kind.endswith("zarr"):
        assert list(read(f"x{kind}/v")[0].ids) == list(rows.ids)


@pytest.mark.parametrize(
    "encoding", [{"_FillValue": -1.0}, {"_FillValue": -1, "dtype": "i2", "scale_factor": 0.001}]
)
@pytest.mark.parametrize("kind", WRITERS)
def test_declared_fill_values_and_packing_are_decoded(kind, encoding):
    field = np.where(np.arange(30)[:, None] < 3, np.nan, Y).reshape(30, 1, 2, 2)
    data = xr.Dataset({"v": (("t", "level", "lat", "lon"), field)}, {"lat": [5, 6], "lon": [7, 8]})
    data["v"].encoding = encoding
    WRITERS[kind](data, kind)
    rows, corpus = read(kind)
    assert corpus.views["x"].columns[1] == "lat=5 lon=8"
    assert_array_equal(rows.present["x"], np.arange(30) >= 3)
    assert_allclose(rows.values["x"][3:], Y[3:], atol=1e-6)


def test_the_items_of_a_field_are_its_dates_unless_that_is_in_doubt():
    days = pd.date_range("2000-01-01", periods=30)
    xr.DataArray(X.T, {"time": days}, ("p", "time")).to_netcdf("x.nc")
    stations = {"station": list("abcd"), "time": days[SHUFFLED]}
    xr.DataArray(Y[SHUFFLED].T, stations).to_netcdf("y.nc")
    with pytest.raises(InputError, match="along 'station' or along 'time'; give --id time"):
        read("y.nc")
    assert_paired({"x": "x.nc", "y": "y.nc"}, id={"y": "time"})
    assert list(read("y.nc", items="rows")[0].ids) == list("abcd")


def test_months_join_only_if_they_count_from_one_date():
    for name, rows, start in (("x", X, 1960), ("y", Y, 1960), ("z", Y, 1961)):
        months = ("t", np.arange(30) + 0.5, {"units": f"months since {start}-01-01"})
        xr.DataArray(rows, {"t": months}, ("t", "p")).to_netcdf(f"{name}.nc")
    assert_paired({"x": "x.nc", "y": "y.nc"})
    assert len(read({"x": "x.nc", "y": "z.nc"})[1]) == 60


@pytest.mark.parametrize("kind", WRITERS)
def test_variables_along_one_dimension_are_columns(kind):
    frame = pd.DataFrame(np.c_[X, Y], 5 + np.arange(30), [*NAMES, *"abcd"]).rename_axis("key")
    WRITERS[kind](xr.Dataset.from_dataframe(frame), kind)
    rows, _ = assert_paired({"x": f"{kind}#g*", "y": f"{kind}#a,b,c,d"})
    assert list(rows.ids) == list(frame.index)


def test_what_netcdf_declares_without_a_fill_value():
    packed = np.where(np.arange(30)[:, None] < 3, -32767, np.round(1000 * X)).astype("i2")
    attributes = {"scale_factor": 0.001, "valid_range": np.array([-5000, 5000], "i2")}
    xr.DataArray(packed, name="v", attrs=attributes).to_netcdf("x.nc")
    rows, _ = read("x.nc")
    assert_array_equal(rows.present["x"], np.arange(30) >= 3)
    assert_allclose(rows.values["x"][3:], X[3:], atol=1e-6)
    flagged = np.where(np.arange(30)[:, None] < 3, 7.5, X)
    xr.DataArray(flagged, name="v", attrs={"valid_max": 5.0}).to_netcdf("y.nc")
    with pytest.raises(InputError, match=r"outside its valid range .* --na 7\.5"):
        read("y.nc")
    assert read("y.nc", na=7.5)[0].present["x"].sum() == 27
    assert_array_equal(read("y.nc", real="v")[0].values["x"], flagged)


def test_a_lost_chunk_of_coordinates_is_refused():
    data = xr.Dataset({"v": (("t", "p"), X)}, {"t": 5 + np.arange(30)})
    data.to_zarr("x.zarr", zarr_format=2, encoding={"t": {"chunks": (10,)}})
    Path("x.zarr/t/1").unlink()
    with pytest.raises(DamagedDataError, match="chunk 1"):
        read("x.zarr")


def save_matlab_73(name, variables):
    """As MATLAB lays out HDF5: every array transposed, and cells as references."""

    def add(group, key, value):
        if isinstance(value, dict):
            node = group.create_group(key)
            for field, inner in value.items():
                add(node, field, inner)
        elif sparse.issparse(value):
            node, value = group.create_group(key), sparse.csc_array(value)
            node["data"], node["ir"], node["jc"] = value.data, value.indices, value.indptr
            node.attrs["MATLAB_sparse"] = value.shape[0]
        elif isinstance(value, str):
            node = group.create_dataset(key, data=np.array([[*map(ord, value)]], "u2").T)
            node.attrs["MATLAB_class"] = np.bytes_("char")
        elif value.dtype == object:
            node = group.create_dataset(key, value.shape[::-1], h5py.ref_dtype)
            for place, cell in np.ndenumerate(value):
                node[place[::-1]] = add(cells, f"c{len(cells)}", cell).ref
        else:
            node = group.create_dataset(key, data=np.atleast_2d(value).T)
        return node

    with h5py.File(name, "w", userblock_size=512) as file:
        cells = file.create_group("#refs#")
        for key, value in variables.items():
            add(file, key, value)
    with open(name, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def cell_array(*views):
    cells = np.empty((1, len(views)), object)
    for number, view in enumerate(views):
        cells[0, number] = view
    return cells


@pytest.mark.parametrize("save", [io.savemat, save_matlab_73])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_matlab_cell_arrays_and_structs(save, turn):
    cells = cell_array(sparse.csc_array(turn(X)), turn(Y))
    save("plain.mat", {"X": cells})
    assert_paired({"x": "plain.mat#X/0", "y": "plain.mat#X/1"})
    save("set.mat", {"data": {"a": turn(X), "b": turn(Y)}, "gt": CLASSES, "ids": IDS[:, None]})
    views = {"x": "set.mat#data/a", "y": "set.mat#data/b"}
    assert_paired(views)
    rows, _ = assert_paired(views, id="ids", label="gt")
    assert (list(rows.ids), list(rows.labels)) == (list(IDS), list(CLASSES))
    np.save("y.npy", Y)
    rows, _ = assert_paired({"x": "plain.mat#X/0", "y": "y.npy"}, label="set.mat#gt")
    assert list(rows.labels) == list(CLASSES)


@pytest.mark.parametrize("labels", [cell_array(CLASSES, CLASSES), np.eye(3)[CLASSES]])
def test_matlab_labels_for_each_view_or_class(labels):
    io.savemat("set.mat", {"X": cell_array(X.T, Y.T), "truth": labels})
    rows, _ = assert_paired({"x": "set.mat#X{1}", "y": "set.mat#X{2}"}, label="truth")
    assert list(rows.labels) == list(CLASSES)


def test_wide_cells_of_one_shape_need_labels_or_an_option():
    io.savemat("x.mat", {"X": cell_array(X.T, -X.T)})
    with pytest.raises(InputError, match="--items rows or --items columns"):
        read("x.mat#X/0")
    assert_array_equal(read("x.mat#X/0", items="columns")[0].values["x"], X)
    io.savemat("x.mat", {"X": cell_array(X.T, -X.T), "y": CLASSES})
    assert_array_equal(read("x.mat#X/0")[0].values["x"], X)


def test_matlab_features_with_names_or_means_stay_columns():
    io.savemat("x.mat", {"X": X, "mu": X.mean(axis=0), "names": np.array(NAMES, object)})
    assert_allclose(read("x.mat#X")[0].values["x"], X)
    splits = {"X": cell_array(X[:20], X[20:]), "y": cell_array(CLASSES[:20], CLASSES[20:])}
    io.savemat("splits.mat", splits)
    assert_allclose(read("splits.mat#X/0")[0].values["x"], X[:20])


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.zarr", "x.h5"])
def test_arrays_with_items_in_columns_and_axes_of_length_one(name):
    def save(array):
        if name == "x.h5":
            with h5py.File(name, "w") as file:
                file["v"] = array
        elif name == "x.zarr":
            zarr.create_array(name, data=array, overwrite=True)
        else:
            (np.save if name == "x.npy" else np.savez)(name, array)

    for shape in ((30, 5, 1, 1), (30, 1, 5)):
        save(X.reshape(shape))
        rows, corpus = read(name)
        assert_array_equal(rows.values["x"], X)
        assert not hasattr(corpus.views["x"], "shape")
    save(X.T)
    assert_array_equal(read(f"{name}#1:3", items="columns")[0].values["x"], X[:, 1:3])
    save(Y.reshape(30, 2, 2, 1))
    assert read(name)[1].views["x"].shape == (2, 2)


def test_a_folder_of_vectors_has_a_row_for_each_file():
    for name, rows in (("x", X), ("y", Y)):
        Path(name).mkdir()
        for key, row in zip(IDS, rows, strict=True):
            np.save(f"{name}/{key}.npy", row)
    assert_paired({"x": "x", "y": "y"})


def write_stream(data, name):
    with pa.ipc.new_stream(name, data.schema) as writer:
        writer.write_table(data, max_chunksize=7)


@pytest.mark.parametrize("write", [feather.write_feather, write_stream])
def test_arrow_files(write):
    frame = pd.DataFrame(X, pd.RangeIndex(100, 130, name="key"), NAMES)
    write(pa.Table.from_pandas(frame), "x.feather")
    keys = pa.array([str(100 + row) for row in SHUFFLED], pa.string_view())
    write(pa.table({"key": keys, "v": Y[SHUFFLED].tolist()}), "y.arrow")
    assert_paired({"x": "x.feather", "y": "y.arrow"}, id="key")


def test_a_hugging_face_folder():
    data = pa.table({"key": IDS, "x": X.tolist(), "y": Y[:, None].tolist()})
    shards = [f"data-0000{shard}-of-00002.arrow" for shard in (0, 1)]
    for split in ("set/train", "set/test"):
        Path(split).mkdir(parents=True)
        for name, start in zip([*shards, "cache-1f.arrow"], (0, 15, 0), strict=True):
            write_stream(data.slice(start, 15), f"{split}/{name}")
        state = {"_data_files": [{"filename": name} for name in shards]}
        Path(split, "state.json").write_text(json.dumps(state))
        Path(split, "dataset_info.json").write_text("{}")
    Path("set/dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    assert_paired({"x": "set/train#x", "y": "set/train#y"}, id="key")
    with pytest.raises(InputError, match="has the splits"):
        read("set#x")
    Path("set/test", shards[1]).unlink()
    with pytest.raises(InputError, match="not there: 'data-00001"):
        read("set/test#x")


@pytest.mark.parametrize("n_sparse", [0, 15, 30])
def test_spark_vectors(n_sparse):
    values = np.where(X > 0, X, 0)
    cells = [
        {"type": 0, "size": 5, "indices": row.nonzero()[0], "values": row[row != 0]}
        if number < n_sparse
        else {"type": 1, "values": row}
        for number, row in enumerate(values)
    ]
    kinds = [pa.int8(), pa.int32(), pa.list_(pa.int32()), pa.list_(pa.float64())]
    kind = pa.struct(zip(["type", "size", "indices", "values"], kinds, strict=True))
    pq.write_table(pa.table({"features": pa.array([None, *cells], kind)}), "x.parquet")
    rows, corpus = read("x.parquet")
    assert corpus.views["x"].sparse == bool(n_sparse)
    assert_array_equal(rows.present["x"], np.arange(31) > 0)
    assert_array_equal(dense(rows.values["x"])[1:], values)


def test_a_column_of_tensors():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    pq.write_table(pa.table({"v": tensors}), "x.parquet.gzip")
    assert_array_equal(read("x.parquet.gzip")[0].values["x"], X)


@pytest.mark.parametrize("first", [0, 10**17, 10**27])
def test_decimal_ids_are_the_numbers_that_they_spell(first):
    ids = [first + 10 * row for row in range(30)]
    keys = pa.array(map(Decimal, ids), pa.decimal128(38, 10))
    pq.write_table(pa.table({"key": keys, "v": X.tolist()}), "x.parquet")
    frame = pd.DataFrame(Y, list(map(str, ids))).add_prefix("y")
    frame.iloc[SHUFFLED].to_csv("y.csv", index_label="key")
    assert len(assert_paired({"x": "x.parquet", "y": "y.csv"}, id="key")[0]) == 30


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("white_is_zero", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8", "u8"])
def test_grey_tiffs_are_right_or_refused(dtype, white_is_zero, order, compression):
    limits = np.finfo("f2") if dtype[0] == "f" else np.iinfo(dtype)
    pixels = np.array([[limits.min, 1, 100], [limits.max // 2 + 9, 7, limits.max]], dtype)
    photometric = "miniswhite" if white_is_zero else "minisblack"
    tifffile.imwrite(
        "x.tif", pixels, photometric=photometric, byteorder=order, compression=compression
    )
    try:
        values = read("x.tif")[0].values["x"]
    except InputError:
        assert order == ">" or dtype[1] == "8" or (white_is_zero and dtype not in ("u1", "u2"))
        return
    expected = (limits.max - pixels if white_is_zero else pixels) / (257 if dtype == "u2" else 1)
    assert_allclose(values, expected.reshape(1, -1), rtol=1e-6)


def test_deep_colours_in_separate_planes_are_right_or_refused():
    pixels = np.stack([257 * np.array([[0, 1, 100], [120, 7, 255]], "u2")] * 3)
    tifffile.imwrite("x.tif", pixels, photometric="rgb", planarconfig="separate")
    with pytest.raises(InputError, match="separate planes"):
        read("x.tif")
    tifffile.imwrite(
        "x.tif", pixels, photometric="rgb", planarconfig="separate", compression="zlib"
    )
    assert_array_equal(read("x.tif")[0].values["x"], [[0, 1, 100, 120, 7, 255]])


@pytest.mark.parametrize("suffix", ["dta", "sav", "safetensors", "rds", "tar.gz", "loom", "nii.gz"])
def test_a_format_that_is_not_read_is_named(suffix):
    Path(f"x.{suffix}").write_bytes(b"\x80\xff")
    with pytest.raises(InputError, match=f"does not read .{suffix.removesuffix('.gz')} files"):
        read(f"x.{suffix}")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("x.h5ad", "anndata.io", "anndata"),
        ("x73.mat", "h5py", "hdf5"),
        ("x.nc", "h5netcdf", "netcdf"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(name, module, extra, monkeypatch):
    SAMPLES[name](name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        read(name)


SAMPLES = {
    "x.npz": lambda name: np.savez(name, X),
    "x.feather": lambda name: feather.write_feather(
        pa.table({"v": X.tolist()}), name, "uncompressed"
    ),
    "x.arrow": lambda name: write_stream(pa.table({"v": X.tolist()}), name),
    "x.mat": lambda name: io.savemat(name, {"X": cell_array(X)}),
    "x73.mat": lambda name: save_matlab_73(name, {"X": cell_array(X)}),
    "classic.nc": lambda name: xr.DataArray(X).to_netcdf(name, engine="scipy"),
    "x.nc": lambda name: xr.DataArray(X).to_netcdf(name, engine="h5netcdf"),
    "x.h5ad": lambda name: anndata.AnnData(X).write_h5ad(name),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_that_is_cut_short_is_refused(name):
    SAMPLES[name](name)
    assert_array_equal(read(name)[0].values["x"], X)
    whole = Path(name).read_bytes()
    for share in (0, 0.05, 0.5, 0.9):
        Path(name).write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(InputError, match=name):
            read(name)
