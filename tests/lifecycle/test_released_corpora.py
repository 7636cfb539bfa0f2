"""Corpora and registries with a history, written by a release, open with all of that history."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mvdist
from mvdist.storage.serialiser import unpack
from tests.support.assertions import assert_holds
from tests.support.releases import corpora
from tests.support.releases.archives import unpacked, versions
from tests.support.retraining import landmarks_of


@pytest.fixture(params=versions("corpora"))
def release(request, tmp_path):
    return unpacked("corpora", request.param, tmp_path)


def test_the_archive_has_every_kind_of_file(release):
    for pattern in (
        "appended/corpus/segments/*/merged.json",
        "appended/corpus/segments/*/id_hashes",
        "appended/corpus/dropped/*",
        "from-files/corpus/verdicts/*.passed.json",
        "from-files/corpus/verdicts/*.held.json",
        "from-files/corpus/undone/*.json",
        "from-files/registry/models/*/profile.bin",
        "from-files/registry/models/*/limits.bin",
        "pruned/registry/kept/*.bin",
        "giant-group/corpus/holdout/*.json",
    ):
        assert list(release.glob(pattern)), pattern


def test_a_long_history_gives_its_rows(release):
    path = release / "appended/corpus"
    days = [corpora.appended_rows(day) for day in range(corpora.N_APPENDS)]
    # This version's segments were merged later.
    early = mvdist.open_corpus(path, 5)
    assert_holds(early, x=pd.concat(day["x"] for day in days[:3]).drop("item-0"))

    days[3]["x"] += 1
    rows = {v: pd.concat(day[v] for day in days).drop(["item-0", "item-9"]) for v in "xy"}
    assert_holds(mvdist.open_corpus(path), **rows)
    assert mvdist.open_corpus(path).verify()
    with pytest.raises(mvdist.InputError, match="compact"):
        mvdist.open_corpus(path, 1)
    assert len(mvdist.ingest(path, corpora.table(1000, 5))) == len(rows["x"]) + 5


@pytest.mark.parametrize("name", corpora.JOB_WRITERS)
def test_a_job_has_its_versions_held_out_rows_and_vectors(release, name):
    expected = json.loads((release / name / "expected.json").read_text())
    assert corpora.state(release / name) == expected["state"]
    assert_allclose(corpora.vectors(release / name), expected["vectors"], 1e-5, 1e-6)


def test_a_moved_job_knows_its_files_and_reads_a_mended_batch_again(release):
    job = release / "from-files"
    assert corpora.ingest_files(job).added == 0
    corpora.table(700, 100)["y"].to_csv(job / "y/700.csv")
    assert corpora.ingest_files(job).added == 100


def test_a_job_keeps_its_index_pin_and_quarantine(release):
    job = release / "from-files"
    corpora.save_files(job, 900)
    corpora.ingest_files(job)
    report = corpora.retrain(job)
    assert (report.current, report.record["index"]["version"]) == (2, 1)
    (held,) = report.held
    assert list(mvdist.held_ids(job / "corpus", held.name))[:1] == ["item-800"]


def test_the_landmarks_of_a_pruned_version_are_kept(release):
    job = release / "pruned"
    mvdist.ingest(job / "corpus", corpora.table(600, 100))
    assert corpora.retrain(job).record["kept_landmarks"]
    assert landmarks_of(job / "registry", 3) == landmarks_of(job / "registry", 2)


def test_a_choice_of_float32_keeps_its_weak_direction(release):
    precision = unpack((release / "precision.bin").read_bytes(), "precision")
    ((view, directions),) = precision.weak.items()
    assert (precision.dtype, view) == ("float32", 0)
    # The columns of that view add up to zero.
    assert_allclose(directions.weights / directions.weights[0], 1, 1e-6)
