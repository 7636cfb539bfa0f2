"""A user's Zarr array is read whole or not at all, wherever the reading happens."""

import shutil

import dask.array as da
import pytest
import xarray as xr
import zarr

import mvdist
from mvdist.data.inputs import as_corpus
from tests.support.assertions import assert_same_model
from tests.support.views import linked_views

X, Y = linked_views(60)
LAYOUTS = {"v3": {}, "v2": {"zarr_format": 2}, "shards": {"shards": (20, X.shape[1])}}
SOURCES = {
    "zarr": lambda array: array,
    "dask": lambda array: da.from_zarr(array) * 1,
    "inline": lambda array: da.from_zarr(array, inline_array=True),
}


def stored(path, layout="v3"):
    return zarr.create_array(path, data=X, chunks=(10, X.shape[1]), **LAYOUTS[layout])


@pytest.mark.parametrize("source", SOURCES)
def test_workers_in_another_working_folder_read_it(client, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    model = mvdist.CCA().fit([SOURCES[source](stored("x.zarr")), Y])
    assert_same_model(model, mvdist.CCA().fit([X, Y]))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("source", SOURCES)
def test_workers_that_cannot_see_it_say_so(client, tmp_path, source, layout):
    corpus = as_corpus([SOURCES[source](stored(tmp_path / "x.zarr", layout)), Y])
    shutil.rmtree(tmp_path / "x.zarr")
    with pytest.raises(mvdist.DamagedDataError, match="every worker sees"):
        mvdist.CCA().fit(corpus)


@pytest.mark.parametrize("encoding", [{}, {"scale_factor": 0.5}], ids=["plain", "packed"])
def test_so_do_workers_that_cannot_see_what_xarray_opened(client, tmp_path, encoding):
    path, chunks = tmp_path / "x.zarr", {"chunks": (10, X.shape[1])}
    dataset = xr.Dataset({"x": (("item", "feature"), X)})
    dataset.to_zarr(path, encoding={"x": encoding | chunks}, consolidated=False)
    corpus = as_corpus([xr.open_zarr(path, consolidated=False)["x"].data, Y])
    assert_same_model(mvdist.CCA().fit(corpus), mvdist.CCA().fit([X, Y]))
    shutil.rmtree(path)
    with pytest.raises(mvdist.DamagedDataError, match="every worker sees"):
        mvdist.CCA().fit(corpus)


@pytest.mark.parametrize("layout", ["v3", "shards"])
def test_a_chunk_that_is_lost_after_the_check_is_missed(tmp_path, layout):
    corpus = as_corpus([stored(tmp_path / "x.zarr", layout), Y])
    (tmp_path / "x.zarr/c/1/0").unlink()
    with pytest.raises(mvdist.DamagedDataError, match="c/1/0 of its Zarr array is missing"):
        mvdist.CCA().fit(corpus)


def test_gaps_are_still_the_fill_value_through_dask(tmp_path):
    array = stored(tmp_path / "x.zarr")
    (tmp_path / "x.zarr/c/1/0").unlink()
    assert_same_model(mvdist.CCA().fit([da.from_zarr(array), Y]), mvdist.CCA().fit([array[:], Y]))
