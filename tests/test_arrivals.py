"""A job's sources are read file by file, each once."""

import pandas as pd
import pytest
from retraining_support import batch
from support import assert_holds, framed, linked_views

import mvdist

X, Y = (framed(view).rename_axis("id") for view in linked_views(60))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for view in "xy":
        (tmp_path / view).mkdir()
    return tmp_path


def ingest(**options):
    return mvdist.ingest_new_files("corpus", {"x": "x", "y": "y/*.parquet"}, **options)


def test_only_new_files_are_read_so_deleted_rows_stay_deleted(folder):
    options = {"id": {"x": "id", "y": "id"}, "label": "diet"}
    X[:30].assign(diet="fish").to_parquet("x/1.parquet")
    with pytest.raises(mvdist.InputError, match="there are no files"):
        ingest(**options)
    Y[:20].to_parquet("y/1.parquet")
    assert ingest(**options).added == 30
    mvdist.delete("corpus", ["item3"])
    mvdist.compact("corpus", 0)
    assert ingest(**options).corpus.version == 3

    Y[20:].to_parquet("y/2.parquet")
    result = ingest(**options)
    assert (result.added, result.completed, result.unchanged) == (30, 10, 0)
    for file in folder.glob("y/*"):
        file.unlink()
    X[30:].assign(diet="sun").to_parquet("x/2.parquet")
    assert ingest(**options).completed == 30
    assert_holds("corpus", x=X.drop("item3"), y=Y.drop("item3"))


def test_a_rewritten_file_is_read_again(folder):
    X.to_parquet("x/1.parquet")
    Y[:50].to_parquet("y/1.parquet")
    ingest(id="id")
    Y[:40].to_parquet("y/1.parquet")
    assert (ingest(id="id").unchanged, ingest(id="id").unchanged) == (40, 0)
    (Y + 1).to_parquet("y/1.parquet")
    with pytest.raises(mvdist.InputError, match="already have a different value"):
        ingest(id="id")
    assert_holds(ingest(id="id", overwrite=True).corpus, x=X, y=Y + 1)


@pytest.mark.parametrize("ids", ["id", None])
def test_mending_one_file_of_a_dropped_batch_brings_back_all_its_views(folder, ids):
    def write(name, views):
        for view, rows in views.items():
            rows = rows.add_prefix("c").reset_index(drop=not ids)
            rows.to_parquet(f"{view}/{name}.parquet")
        return ingest(id=ids)

    write(1, batch(0, 500))
    mvdist.retrain(mvdist.CCA(), "corpus", "models")
    late = batch(500, 50)
    write(2, late | {"y": late["y"] * 5})
    (held,) = mvdist.retrain(mvdist.CCA(), "corpus", "models").held
    mvdist.drop_segment("corpus", held.name)
    mvdist.compact("corpus", 0)
    assert ingest(id=ids).added == 0
    result = write(2, {"y": late["y"]})
    assert (result.added, result.unchanged) == (50, 0)
    assert mvdist.CCA().fit(result.corpus).n_rows_ == 550


def test_without_ids_rows_are_never_doubled_or_mispaired(folder):
    def write(view, name, rows):
        pd.DataFrame(rows).reset_index(drop=True).to_parquet(f"{view}/{name}.parquet")

    write("x", 1, X[:30])
    write("y", 1, Y[:30])
    ingest()
    write("x", 2, X[30:])
    with pytest.raises(mvdist.InputError, match="'y' has no new file"):
        ingest()
    write("y", 2, Y[30:])
    assert_holds(ingest().corpus, x=X.reset_index(drop=True), y=Y.reset_index(drop=True))
    write("x", 1, X[:35])
    with pytest.raises(mvdist.InputError, match="has changed since it was ingested"):
        ingest()
