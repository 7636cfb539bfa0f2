"""Saved models, the registry, and scores written to files."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose

import mvdist
from mvdist import CCA, DamagedDataError, InputError, load_model
from mvdist.model import score_files
from tests.support.assertions import assert_same_model
from tests.support.paths import FORMATS
from tests.support.views import framed, linked_views

X, Y = (framed(view) for view in linked_views(90))


@pytest.fixture(scope="module")
def model():
    return CCA().fit({"x": X, "y": Y})


def test_saving_again_replaces_the_model(model, tmp_path):
    CCA(1).fit([X, Y]).save(tmp_path)
    model.save(tmp_path)
    assert_same_model(load_model(tmp_path), model, 0)
    assert len(list(tmp_path.glob("*.npz"))) == 1


def test_saving_never_overwrites_other_files(model, tmp_path):
    mvdist.ingest(tmp_path / "corpus", [X, Y])
    for path, message in ((tmp_path, "did not make"), (tmp_path / "corpus", "mvdist corpus")):
        with pytest.raises(InputError, match=message):
            model.save(path)
    with pytest.raises(InputError, match="corpus folder, not a model"):
        load_model(tmp_path / "corpus")


@pytest.mark.parametrize("pattern", ["*.npz", "model.json"])
def test_a_damaged_model_names_its_file(model, tmp_path, pattern):
    model.save(tmp_path)
    (file,) = tmp_path.glob(pattern)
    whole = file.read_bytes()
    for damaged in (whole[:-9], whole.replace(b"array1", b"array2"), pickle.dumps(model)):
        file.write_bytes(damaged)
        with pytest.raises(DamagedDataError, match=file.name):
            load_model(tmp_path)
    file.unlink()
    with pytest.raises(DamagedDataError, match=f"{file.name} is missing"):
        load_model(tmp_path)


def test_racing_publishers_each_get_a_version(tmp_path):
    models = [CCA(count).fit([X, Y]) for count in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        versions = list(pool.map(lambda model: mvdist.publish_model(model, tmp_path), models))
    assert sorted(versions) == [1, 2, 3, 4]
    for model, version in zip(models, versions, strict=True):
        assert_same_model(load_model(tmp_path, version), model, 0)
    assert_same_model(load_model(tmp_path), models[versions.index(4)], 0)


def read_scores(path):
    if path.suffix == ".zarr":
        group = zarr.open_group(path, mode="r")
        return pd.DataFrame(np.hstack([group["x"][:], group["y"][:]]), group["ids"][:].tolist())
    table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    assert list(table.columns) == ["id", "x_0", "x_1", "y_0", "y_1"]
    return table.set_index("id")


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("suffix", ["zarr", "parquet", "csv"])
def test_scores_are_written_with_their_ids(
    request, monkeypatch, model, tmp_path, suffix, on_cluster
):
    if on_cluster:
        request.getfixturevalue("client")
    monkeypatch.setattr(score_files, "_ZARR_CHUNK_BYTES", 16 * 11)
    mvdist.ingest(tmp_path / "corpus", {"x": X[:70].iloc[:, ::-1]}, block_rows=9)
    corpus = mvdist.ingest(tmp_path / "corpus", {"y": Y[40:]})
    path = tmp_path / "out" / f"scores.{suffix}"
    CCA(3).fit({"x": X, "y": Y}).write_scores([X, Y], path)
    model.write_scores(corpus, path, overwrite=True)
    expected = pd.concat(model.transform([X[:70], Y[40:]]), axis=1)
    written = read_scores(path)
    assert len(written) == 90
    assert_allclose(written.loc[expected.index], expected)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("suffix", ["zarr", "parquet", "csv"])
def test_a_failed_write_keeps_the_earlier_scores(model, tmp_path, suffix):
    path = tmp_path / f"scores.{suffix}"
    model.write_scores([X, Y], path)
    with pytest.raises(InputError, match="NaN"):
        model.write_scores([X, Y.mask(Y > 3)], path, overwrite=True)
    assert len(read_scores(path)) == 90
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", ["zarr", "parquet", "csv"])
def test_scores_never_overwrite_other_files(model, tmp_path, suffix):
    path = tmp_path / f"genes.{suffix}"
    path.write_text("id,x_0,x_1,y_0,y_1\n1,2,3,4,5\n")
    with pytest.raises(InputError, match="choose another path"):
        model.write_scores([X, Y], path)
    assert path.read_text() == "id,x_0,x_1,y_0,y_1\n1,2,3,4,5\n"


@pytest.mark.parametrize("suffix", ["zarr", "parquet"])
def test_a_file_added_to_earlier_scores_is_not_lost(model, tmp_path, suffix):
    path = tmp_path / f"scores.{suffix}"
    model.write_scores([X, Y], path)
    (path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"also holds 'notes\.txt'"):
        model.write_scores([X, Y], path)


def test_ids_stay_text_in_a_spreadsheet(model, tmp_path):
    ids = ["=1+1", "@sum", "-5", "+a", 'say "a,b"']
    model.write_scores({"x": X[:5].set_axis(ids)}, tmp_path / "scores.csv")
    written = pd.read_csv(tmp_path / "scores.csv")["id"].tolist()
    assert written == ["'=1+1", "'@sum", "-5", "'+a", 'say "a,b"']


def test_the_first_stored_formats_still_open():
    folder = FORMATS / "1"
    corpus, expected = mvdist.open_corpus(folder / "corpus"), pd.read_csv(folder / "scores.csv")
    for version, columns in ((1, "ridge"), (2, "kernel")):
        scores = load_model(folder / "registry", version).transform(corpus)
        assert_allclose(np.hstack([scores["x"], scores["y"]]), expected.filter(like=columns))
