"""Other libraries' tables and arrays keep their keys, wherever rows are taken."""

from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

import mvdist
from mvdist import CCA, InputError, RidgeCCA
from tests.support.views import linked_views

anndata, mudata, pl = map(pytest.importorskip, ("anndata", "mudata", "polars"))

X, Y = linked_views(80)
IDS = pd.Index([f"s{row:02d}" for row in range(80)], name="sample")
FX, FY = (pd.DataFrame(view, IDS).add_prefix(name) for name, view in (("x", X), ("y", Y)))
SHUFFLED = np.random.default_rng(0).permutation(80)
EXPECTED = CCA(2).fit([X, Y])
CLASSES = pd.Series(np.where(X[:, 0] > 0, "high", "low"), IDS, name="kind")


def data_array(frame):
    return xr.DataArray(frame, dims=("sample", min(frame.columns)))


def sparse_anndata(frame):
    data = anndata.AnnData(frame)
    data.X = sparse.csr_matrix(data.X)
    return data


KEYED = {
    "polars": lambda frame: pl.from_pandas(frame.reset_index()),
    "lazy polars": lambda frame: pl.from_pandas(frame.reset_index()).lazy(),
    "Arrow": pa.Table.from_pandas,
    "Arrow batch": lambda frame: pa.RecordBatch.from_pydict(frame.reset_index().to_dict("list")),
    "records": lambda frame: frame.to_records(),
    "xarray": data_array,
    "xarray on Dask": lambda frame: data_array(frame).chunk(sample=17),
    "xarray, no index": lambda frame: data_array(frame).drop_indexes("sample"),
    "Dataset": xr.Dataset.from_dataframe,
    "AnnData": anndata.AnnData,
    "sparse AnnData": sparse_anndata,
}


@pytest.fixture(params=KEYED)
def keyed(request):
    return KEYED[request.param]


def test_rows_join_on_their_keys_and_columns_match_by_name(keyed):
    model = CCA(2).fit([keyed(FX), keyed(FY.iloc[SHUFFLED])])
    assert_allclose(model.correlations_, EXPECTED.correlations_)
    assert list(model.weights_["view0"].index) == list(FX.columns)
    scores = model.transform([keyed(FX.iloc[SHUFFLED, ::-1]), None])[0]
    assert list(scores.index) == list(IDS[SHUFFLED])
    assert_allclose(scores, EXPECTED.transform([X[SHUFFLED], None])[0], atol=1e-8)


def test_rows_that_one_view_lacks_are_absent(keyed, tmp_path):
    corpus = mvdist.ingest(tmp_path / "c.zarr", {"x": keyed(FX[5:]), "y": keyed(FY[:-7][::-1])})
    assert (len(corpus), corpus.count_rows("x", "y")) == (80, 68)
    with pytest.warns(mvdist.MvdistWarning, match="left out 12"):
        assert_allclose(
            CCA(2).fit(corpus).correlations_, CCA(2).fit([X[5:-7], Y[5:-7]]).correlations_
        )


def test_keys_on_one_side_only_are_refused(keyed):
    with pytest.raises(InputError, match="pairing is in doubt"):
        CCA(2).fit([keyed(FX), Y])


def test_confounds_join_on_their_keys(keyed):
    confounds = pd.DataFrame({"c0": X[:, 1] * Y[:, 2], "c1": np.sin(np.arange(80))}, IDS)
    expected = mvdist.wilks_test([FX, FY], confounds).overall
    shuffled = keyed(confounds.iloc[SHUFFLED])
    pd.testing.assert_frame_equal(mvdist.wilks_test([FX, FY], shuffled).overall, expected)
    model = RidgeCCA(2, confounds="c").fit({"x": FX, "y": FY, "c": confounds})
    scores = model.transform({"x": keyed(FX[::-1]), "c": shuffled})["x"]
    assert_allclose(scores, model.transform({"x": FX, "c": confounds})["x"][::-1], atol=1e-8)


@pytest.mark.parametrize(
    "convert",
    [
        xr.DataArray,
        lambda labels: pl.from_pandas(labels.reset_index()),
        lambda labels: pa.Table.from_pandas(labels.to_frame()),
    ],
)
def test_labels_and_groups_join_on_their_keys(convert):
    given = convert(CLASSES.iloc[SHUFFLED])
    rows = mvdist.as_corpus([FX, FY], given, given).first_rows(80)
    assert_array_equal(rows.labels, CLASSES)
    assert_array_equal(rows.groups, CLASSES)


@pytest.mark.parametrize(
    "convert",
    [
        pl.Series,
        pa.array,
        xr.DataArray,
        lambda labels: np.array([labels]),
        lambda labels: pd.Series(labels, pd.RangeIndex(80).astype(str)),
    ],
)
def test_labels_without_keys_go_by_position(convert):
    rows = mvdist.as_corpus([anndata.AnnData(X), Y], convert(list(CLASSES))).first_rows(80)
    assert_array_equal(rows.labels, CLASSES)


def test_a_classifier_answers_by_key(keyed):
    model = mvdist.KernelLDA(n_landmarks=10).fit([FX, FY], CLASSES)
    answers = model.predict([keyed(FX.iloc[SHUFFLED]), keyed(FY)])
    assert_array_equal(answers[IDS], model.predict([FX, FY]))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_containers_give_all_the_views():
    both = mudata.MuData({"x": anndata.AnnData(FX), "y": anndata.AnnData(FY.iloc[SHUFFLED])})
    dataset = xr.Dataset({"x": data_array(FX), "y": data_array(FY).T})
    for views in (both, dataset):
        model = CCA(2).fit(views)
        assert_allclose(model.correlations_, EXPECTED.correlations_)
        assert list(model.transform(views)) == ["x", "y"]
        assert_allclose(model.predict({"x": views["x"]}).loc[IDS], EXPECTED.predict([X, None]))
    with pytest.raises(InputError, match="holds the modalities 'x', 'y'"):
        CCA(2).fit([both, FY])


def test_series_with_other_starts_join_on_time():
    days = pd.date_range("2000-01-01", periods=80)
    x, y = (xr.DataArray(view, {"time": days}, ("time", dim)) for view, dim in ((X, "p"), (Y, "q")))
    with pytest.warns(mvdist.MvdistWarning, match="left out"):
        model = CCA(2).fit([x[:68], y[12:]])
    assert_allclose(model.correlations_, CCA(2).fit([X[12:68], Y[12:68]]).correlations_)


def test_a_field_is_matched_by_its_coordinates():
    coords = {"sample": IDS, "lat": [10, 20], "lon": [0.5, 1.5]}
    field = xr.DataArray(X[:, :4].reshape(80, 2, 2), coords)
    model = CCA(2).fit([field, FY])
    assert model.views_["view0"].columns[1] == "lat=10 lon=1.5"
    flipped = model.transform([field.isel(lat=[1, 0]), None])[0]
    assert_allclose(flipped, model.transform([field, None])[0])


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.Table.from_pandas, KEYED["polars"]])
def test_a_column_of_vectors(convert):
    vectors = pd.DataFrame({"vector": [*X[:-1].tolist(), None]}, IDS)
    corpus = mvdist.as_corpus({"x": convert(vectors.iloc[SHUFFLED]), "y": FY})
    rows = corpus.first_rows(80)
    assert_array_equal(rows.present["x"], SHUFFLED != 79)
    assert_array_equal(rows.values["x"][rows.present["x"]], X[SHUFFLED[SHUFFLED != 79]])


@pytest.mark.parametrize(
    ("view", "message"),
    [
        (pd.DataFrame({"v": [[1.0, 2], [3.0]] * 40}), "must have one shape"),
        (pd.DataFrame({"v": [[1.0, 2], 3.0] * 40}), "must have one shape"),
        (pd.DataFrame({"v": [["a", "b"]] * 80}), "not of numbers"),
        (pd.DataFrame({"v": X.tolist(), "w": X[:, 0]}), "pick 'v' alone"),
        (pd.DataFrame(X).assign(subject_id=SHUFFLED), "'subject_id' looks like ids"),
        (pl.DataFrame({"a": list(IDS), "b": list(IDS), "x": X[:, 0]}), "not real numbers"),
        (type("Table", (), {"columns": ["a"], "__array__": lambda *_: X})(), "cannot read"),
        (anndata.AnnData(obs=FX[[]]), "has no X"),
    ],
)
def test_what_cannot_be_read_is_named(view, message):
    with pytest.raises(InputError, match=message):
        CCA(1).fit([view, Y])


def test_a_numeric_id_column_of_polars_is_the_key():
    x, y = (pl.from_numpy(view).with_row_index("id", 1000) for view in (X, Y))
    assert_allclose(CCA(2).fit([x, y[SHUFFLED]]).correlations_, EXPECTED.correlations_)


@pytest.mark.parametrize("features_in_rows", [False, True])
def test_what_loadmat_gives(features_in_rows, tmp_path):
    cells, names = np.empty((1, 2), object), np.array(CLASSES, object)[:, None]
    cells[0] = [view.T if features_in_rows else view for view in (sparse.csc_array(X), Y)]
    io.savemat(tmp_path / "set.mat", {"X": cells, "y": names})
    loaded = io.loadmat(tmp_path / "set.mat")
    for views in (loaded, loaded["X"]):
        assert_allclose(CCA(2).fit(views).correlations_, EXPECTED.correlations_)
        assert len(EXPECTED.transform(views)) == 2
    assert_array_equal(mvdist.as_corpus(loaded, loaded["y"]).first_rows(80).labels, CLASSES)


@pytest.mark.parametrize("convert", [np.asarray, da.from_array])
@pytest.mark.parametrize("shape", [(80, -1, 1, 1), (80, 1, -1), (80, -1, 1)])
def test_axes_of_length_one_do_not_count(shape, convert):
    corpus = mvdist.as_corpus({"x": convert(X.reshape(shape))})
    assert_array_equal(corpus.first_rows(80).values["x"], X)
    images = convert(np.zeros((5, 1, 3, 4, 1)))
    assert mvdist.as_corpus({"x": images}).views["x"].shape == (3, 4)


def test_text_confounds_become_indicators():
    confounds = pd.DataFrame({"site": np.resize(["a", "b", "c"], 80), "age": X[:, 2]}, IDS)
    numbers = pd.get_dummies(confounds, dtype=float)
    model, expected = (
        RidgeCCA(2, confounds="c").fit({"x": FX, "y": FY, "c": given})
        for given in (confounds, numbers)
    )
    one_site = model.transform({"x": FX[::3], "c": confounds[::3]})["x"]
    assert_allclose(one_site, expected.transform({"x": FX[::3], "c": numbers[::3]})["x"], atol=1e-8)
    tests = (mvdist.wilks_test([FX, FY], given).overall for given in (confounds, numbers))
    pd.testing.assert_frame_equal(*tests)
    with pytest.raises(InputError, match="unexpected columns 'site=d'"):
        model.transform({"x": FX[:2], "c": confounds[:2].assign(site="d")})


def test_split_views_and_functions_keep_the_names():
    table = pl.from_pandas(FX.join(FY))
    model = mvdist.SplitViews(CCA(2), [list(FX), list(FY)]).fit(table)
    assert_allclose(model.transform(table[:, ::-1]), model.transform(table))
    with pytest.raises(InputError, match="different row keys"):
        mvdist.from_function(lambda start, stop: [FX[start:stop], FY[::-1][start:stop]], 80)


def test_a_declared_missing_value_is_not_a_number():
    coded = np.where(np.arange(80)[:, None] < 3, -99.9, X).astype(np.float32)
    corpus = mvdist.as_corpus({"x": xr.DataArray(coded, attrs={"_FillValue": -99.9})})
    assert corpus.first_rows(80).present["x"].sum() == 77
    with pytest.raises(InputError, match=r"declares -99\.9"):
        mvdist.as_corpus({"x": zarr.create_array({}, data=coded, attributes={"_FillValue": -99.9})})


def test_decimal_ids_are_the_integers_that_they_spell():
    ids = np.arange(0, 800, 10)
    decimals = [Decimal(f"{number}.0000000000") for number in ids]
    views = [pd.DataFrame(X, decimals), pd.DataFrame(Y, ids).iloc[SHUFFLED]]
    assert_allclose(CCA(2).fit(views).correlations_, EXPECTED.correlations_)


NUMBERS = 1000 + 7 * np.arange(80)
DAYS = pd.date_range("2000-01-01", periods=80)


def assert_joined(convert):
    """`convert` gives a view from its values and their rows' places in the right order."""
    model = CCA(2).fit([convert(X, np.arange(80)), convert(Y[SHUFFLED], SHUFFLED)])
    assert_allclose(model.correlations_, EXPECTED.correlations_)


def with_column(name, keys, values):
    return pd.DataFrame(values).add_prefix("v").assign(**{name: keys})


@pytest.mark.parametrize(
    "convert",
    [
        lambda values, rows: pl.from_pandas(with_column("participant", NUMBERS[rows], values)),
        lambda values, rows: pa.table(with_column("id", [*map(Decimal, rows.tolist())], values)),
        lambda values, rows: pd.DataFrame({"key": IDS[rows], "vector": list(values)}),
        lambda values, rows: [row for _, row in pd.DataFrame(values, IDS[rows]).iterrows()],
        lambda values, rows: anndata.AnnData(
            values, pd.DataFrame({"cell": IDS[rows]}).rename(index=str)
        ),
        lambda values, rows: xr.DataArray(values.T, {"time": DAYS[rows]}, ("place", "time")),
        lambda values, rows: xr.DataArray(values.T, {"sample": IDS[rows]}, ("gene", "sample")),
        lambda values, rows: xr.DataArray(
            values, {"a": ("s", IDS[rows].to_numpy()), "b": ("s", rows / 3)}, ("s", "p")
        ),
        lambda values, rows: xr.DataArray(
            values,
            {"t": ("t", rows - rows[0], {"units": f"days since {DAYS[rows[0]]}"})},
            ("t", "p"),
        ),
    ],
)
def test_keys_in_other_places_are_used(convert):
    assert_joined(convert)


@pytest.mark.parametrize("names", [("participant", "Subject"), ("foo", "bar")])
def test_numeric_keys_among_a_frames_columns_are_refused(names):
    views = [with_column(names[0], NUMBERS, X), with_column(names[1], NUMBERS[SHUFFLED], Y)]
    with pytest.raises(InputError, match=f"column {names[0]!r} .*set_index"):
        CCA(2).fit(views)


def test_a_year_in_both_frames_is_refused():
    years = pd.Series(2000 + np.arange(80) // 8, IDS)
    with pytest.raises(InputError, match="look like one key"):
        CCA(2).fit([FX.assign(year=years), FY.assign(year=years).iloc[SHUFFLED]])


def test_stations_by_dates_are_in_doubt_unless_another_view_settles_it():
    by_station = xr.DataArray(X.T, {"station": list(FX.columns), "time": DAYS})
    with pytest.raises(InputError, match="along 'station' or along 'time'"):
        CCA(2).fit([by_station, pd.DataFrame(Y, DAYS)])
    model = CCA(2).fit([by_station, xr.DataArray(Y, {"time": DAYS}, ("time", "p"))])
    assert_allclose(model.correlations_, EXPECTED.correlations_)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_array_is_not_parted_from_its_coordinates_or_fill_value(version, tmp_path):
    data = xr.Dataset({"dated": (("time", "p"), X), "coded": (("row", "p"), X)}, {"time": DAYS})
    data.to_zarr(tmp_path, zarr_format=version, encoding={"coded": {"_FillValue": -5.0}})
    for name, message in (("dated", "has coordinates"), ("coded", "declares -5")):
        with pytest.raises(InputError, match=message):
            CCA(2).fit([zarr.open_group(tmp_path)[name], Y])


@pytest.mark.parametrize("convert", [pd.DataFrame, xr.DataArray])
def test_a_code_is_refused_until_it_is_said_to_be_real(convert):
    random = np.random.default_rng(0)
    ids = pd.Index([f"s{row}" for row in range(40)], name="sample")
    clean, other = (pd.DataFrame(random.normal(size=(40, 3)), ids, [*"abc"]) for _ in "xy")
    coded = clean.copy()
    coded.loc["s7", "b"] = -999
    view = convert(coded)
    for use in (CCA(1).fit, CCA(1).fit([clean, other]).transform):
        with pytest.raises(InputError, match=r"row 's7', column 'b': -999 looks like a code"):
            use([view, other])

    view.attrs["real"] = [-999]
    bare = CCA(1).fit([coded.to_numpy(), other.to_numpy()])
    assert_allclose(CCA(1).fit([view, other[::-1]]).correlations_, bare.correlations_)
    coded.loc["s7"] = np.nan
    expected = CCA(1).fit([clean.drop("s7"), other.drop("s7")]).correlations_
    with pytest.warns(mvdist.MvdistWarning, match="left out 1 of 40 rows"):
        assert_allclose(CCA(1).fit([convert(coded.copy()), other]).correlations_, expected)
