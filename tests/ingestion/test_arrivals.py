"""A job's sources are read file by file, each once."""

import os
import shutil
import warnings

import pandas as pd
import pytest

import mvdist
from mvdist.ingestion.source_files import SourceFile
from mvdist.storage.location import Location
from tests.support.assertions import assert_holds
from tests.support.paths import FORMATS
from tests.support.retraining import batch, scrambled
from tests.support.views import framed, linked_views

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
    (segment,) = mvdist.retrain(mvdist.CCA(), "corpus", "models").held
    mvdist.drop_segment("corpus", segment.name)
    mvdist.compact("corpus", 0)
    assert ingest(id=ids).added == 0
    result = write(2, {"y": late["y"]})
    assert (result.added, result.unchanged) == (50, 0)
    assert mvdist.CCA().fit(result.corpus).n_rows_ == 550


@pytest.mark.parametrize("fault", ["wild rows", "rescaled"])
def test_mending_a_file_undoes_no_deletion_or_correction_of_the_batchs_other_files(folder, fault):
    def write(name, views):
        for view, rows in views.items():
            rows.add_prefix("c").to_parquet(f"{view}/{name}.parquet")

    write(1, batch(0, 1000))
    ingest(id="id")
    mvdist.retrain(mvdist.CCA(), "corpus", "models")
    sound, other = batch(1000, 100), batch(1100, 30)
    faulty = sound["y"] * (5 if fault == "rescaled" else 1)
    faulty.loc[1007, 0] = 1e4
    write(2, sound | {"y": faulty})
    write(3, other)
    ingest(id="id")
    (segment,) = mvdist.retrain(mvdist.CCA(), "corpus", "models").held
    assert segment.n_rows == (130 if fault == "rescaled" else 1)

    mvdist.delete("corpus", [1101])
    corrected = other["x"].loc[[1103]] + 0.125
    mvdist.ingest("corpus", {"x": corrected.add_prefix("c")}, replace=True)
    mvdist.drop_segment("corpus", segment.name)
    with warnings.catch_warnings(action="ignore"):
        # If it was dropped, the corpus has no such row.
        mvdist.delete("corpus", [1102])
    write(2, {"y": sound["y"]})
    ingest(id="id")
    other["x"].update(corrected)
    views = {v: pd.concat([batch(0, 1000)[v], sound[v], other[v]]) for v in "xy"}
    assert_holds("corpus", **{v: rows.drop([1101, 1102]) for v, rows in views.items()})


def test_a_late_view_that_is_held_for_the_first_views_fault_passes_once_that_is_replaced(folder):
    def write(name, **views):
        for view, rows in views.items():
            rows.add_prefix("c").to_parquet(f"{view}/{name}.parquet")
        ingest(id="id")
        return mvdist.retrain(mvdist.CCA(), "corpus", "models")

    late = batch(1000, 100)
    write(1, **batch(0, 1000))
    with pytest.warns(mvdist.MvdistWarning, match="lack a view"):
        assert not write(2, y=scrambled(late)["y"]).held
    ((advice, _),) = write(2, x=late["x"]).remedies()
    assert "ingest that view's right values with --replace" in advice
    with pytest.raises(mvdist.InputError, match=r"mvdist ingest with --replace.*overwrite=True"):
        write(2, y=late["y"])
    mvdist.ingest("corpus", {"y": "y/2.parquet"}, id="id", replace=True)
    report = write(2)
    assert (report.outcome, report.held) == ("promoted", [])
    assert mvdist.CCA().fit(mvdist.open_corpus("corpus")).n_rows_ == 1100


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


def drop(job, day, ids):
    for view, rows in {"x": X, "y": Y}.items():
        (job / "in" / view).mkdir(parents=True, exist_ok=True)
        rows[20 * day : 20 * day + 20].to_csv(job / f"in/{view}/{day}.csv", index=bool(ids))


def run(job, ids, corpus=None):
    sources = {view: job / "in" / view for view in "xy"}
    return mvdist.ingest_new_files(corpus or job / "corpus", sources, id=ids)


def copy_with_new_times(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile)


@pytest.mark.parametrize("ids", ["id", None])
@pytest.mark.parametrize("move", [os.rename, copy_with_new_times])
@pytest.mark.parametrize("moved", ["job", "sources", "corpus"])
def test_moved_or_copied_files_are_not_read_again(tmp_path, monkeypatch, moved, move, ids):
    job, corpus, new = tmp_path / "old", tmp_path / "old/corpus", tmp_path / "new"
    drop(job, 0, ids)
    run(job, ids)
    mvdist.delete(corpus, ["item3" if ids else 3])
    mvdist.compact(corpus, 0)
    move(corpus if moved == "corpus" else job, new)
    job = job if moved == "corpus" else new
    if moved == "sources" and move is os.rename:
        shutil.move(new / "corpus", corpus)
    corpus = {"job": new / "corpus", "sources": corpus, "corpus": new}[moved]

    result = run(job, ids, corpus)
    assert (len(result.corpus), result.added, result.unchanged) == (19, 0, 0)
    drop(job, 1, ids)
    assert len(run(job, ids, corpus).corpus) == 39
    monkeypatch.setattr(SourceFile, "digest", None)
    assert len(run(job, ids, corpus).corpus.manifest.files) == 4


def test_a_file_that_changes_with_the_move_is_still_known(tmp_path):
    drop(tmp_path / "old", 0, None)
    run(tmp_path / "old", None)
    job = (tmp_path / "old").rename(tmp_path / "new")
    X.to_csv(job / "in/x/0.csv", index=False)
    with pytest.raises(mvdist.InputError, match="has changed since it was ingested"):
        run(job, None)


def test_files_of_the_same_name_in_another_folder_are_new(tmp_path):
    for day in range(2):
        drop(tmp_path / str(day), day, None)
        for file in tmp_path.glob(f"{day}/in/*/*"):
            file.rename(file.with_name("rows.csv"))
        assert run(tmp_path / str(day), None, tmp_path / "corpus").added == 20


def test_a_moved_job_keeps_its_summaries(tmp_path):
    job = tmp_path / "old"
    mvdist.ingest(job / "corpus", batch(0, 1000))
    mvdist.retrain(mvdist.CCA(), job / "corpus", job / "models")
    job = job.rename(tmp_path / "new")
    mvdist.ingest(job / "corpus", batch(1000))
    report = mvdist.retrain(mvdist.CCA(), job / "corpus", job / "models")
    assert report.record["n_rows_read"] <= 400


@pytest.mark.parametrize("moved", [False, True])
def test_files_that_mvdist_0_2_read_are_not_read_again(tmp_path, monkeypatch, recwarn, moved):
    """The fixture's job was at /tmp/old-job, and one of its four rows has been erased."""
    job = shutil.copytree(FORMATS / "1/job", tmp_path / "job")
    for place, file in enumerate(sorted(job.glob("in/*/*"))):
        os.utime(file, (place, 1e9 + place))
    if not moved:
        marks = SourceFile.marks_in_format_1

        def at_the_old_path(file):
            old = file.url.replace(str(job), "/tmp/old-job")
            resolved = file.location.resolve()
            with monkeypatch.context() as patch:
                patch.setattr(Location, "resolve", lambda _: resolved)
                return marks(file._replace(url=old))

        monkeypatch.setattr(SourceFile, "marks_in_format_1", at_the_old_path)
    assert len(run(job, None).corpus) == 3
    assert any("taken as moved" in str(warning.message) for warning in recwarn) == moved
    copy_with_new_times(job, tmp_path / "copy")
    assert len(run(tmp_path / "copy", None).corpus) == 3
