"""Retraining with many views, with a giant group, and after many appends."""

import json
import shutil
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest

import mvdist
from mvdist.data.block import Block
from mvdist.lifecycle.holdout import Holdout
from mvdist.storage.documents import Journal
from tests.support.assertions import contents
from tests.support.paths import FORMATS
from tests.support.retraining import Site, batch


@pytest.mark.slow
def test_fifty_narrow_views_are_checked_within_a_small_budget(tmp_path):
    def views(seed, n_rows):
        rng = np.random.default_rng(seed)
        factors = rng.normal(size=(n_rows, 2))
        return {f"v{i}": factors + 0.5 * rng.normal(size=(n_rows, 2)) for i in range(50)}

    site, bad = Site(tmp_path, mvdist.GCCA(2, shrinkage=0.1, scale=True)), views(1, 100)
    bad["v7"] = bad["v7"][::-1]
    with dask.config.set({"mvdist.memory": "500MB"}):
        site.add(views(0, 1000), block_rows=1000)
        site.run()
        name = site.add(bad)
        (held,) = site.run().held
    assert held.name == name
    assert "'v7'" in held.reason
    assert held.reason.endswith("more")


def held_out_group():
    names = np.array([f"site {number}" for number in range(100)], object)
    block = Block(
        np.arange(100), {"x": np.zeros((100, 1))}, {"x": np.ones(100, bool)}, groups=names
    )
    return names[Holdout(0.1).is_held_out(block)][0]


def groups_of(views, n_giant):
    ids = views["x"].index
    return pd.Series(
        np.where(np.arange(len(ids)) < n_giant, held_out_group(), ids.astype(str)), ids
    )


def ids_of(rows):
    return set(contents(rows)["x"].index)


@pytest.mark.parametrize("n_giant", [800, 1800])
def test_a_giant_group_is_trained_on_and_stays_on_that_side(tmp_path, n_giant):
    site, views = Site(tmp_path), batch(0, 2000)
    site.add(views, groups=groups_of(views, n_giant), block_rows=2000)
    training = ids_of(mvdist.training_rows(site.corpus))
    assert training >= set(range(n_giant))
    assert site.run().record["n_training_rows"] == len(training) > 1800

    # It is no longer a giant, but the current version has learnt from it.
    site.add(batch(5000, 6000), block_rows=6000)
    report = site.run()
    assert (report.outcome, report.record["incremental"]) == ("promoted", True)
    assert {row for row in ids_of(mvdist.training_rows(site.corpus)) if row < 5000} == training
    assert not ids_of(mvdist.held_out_rows(site.corpus)) & training
    site.assert_as_from_scratch()


def test_a_large_group_short_of_a_giant_stays_held_out(tmp_path):
    site, views = Site(tmp_path), batch(0, 2000)
    site.add(views, groups=groups_of(views, 450), block_rows=2000)
    assert ids_of(mvdist.held_out_rows(site.corpus)) >= set(range(450))


def test_arrays_train_on_a_giant_group_too():
    views = batch(0, 2000)
    rows = mvdist.as_corpus(views, groups=groups_of(views, 1800))
    assert len(mvdist.training_rows(rows)) > 1900


@pytest.mark.filterwarnings("ignore:left out")
def test_a_corpus_of_an_earlier_release_keeps_its_held_out_rows(tmp_path):
    corpus = shutil.copytree(FORMATS / "1/corpus", tmp_path / "corpus")
    specs, rng = mvdist.open_corpus(corpus).views, np.random.default_rng(0)
    ids = pd.Index([f"new-{number}" for number in range(2000)], name="id")
    views = {
        view: pd.DataFrame(rng.normal(size=(2000, spec.width)), ids, spec.columns)
        for view, spec in specs.items()
    }
    mvdist.ingest(corpus, views, groups=pd.Series(held_out_group(), ids))
    assert len(mvdist.held_out_rows(corpus)) >= 2000
    report = mvdist.retrain(mvdist.RidgeCCA(1, shrinkage=0.5), corpus, tmp_path / "models")
    assert any("large groups are held out whole" in note for note in report.notes)


def test_a_job_of_an_earlier_release_keeps_its_held_out_rows_and_landmarks(tmp_path):
    job = shutil.copytree(FORMATS / "1/kernel_job", tmp_path / "job")
    corpus, registry = job / "corpus", job / "registry"
    held_out = set(json.loads((job / "held_out.json").read_text()))
    rng = np.random.default_rng(1)
    for day in range(2):
        assert {row for row in ids_of(mvdist.held_out_rows(corpus)) if row[0] == "r"} == held_out
        factor, ids = rng.normal(size=(100, 1)), [f"day{day}-{row}" for row in range(100)]
        views = {
            view: pd.DataFrame(factor + 0.3 * rng.normal(size=(100, 2)), ids, ["p", "q"], "f4")
            for view in "xy"
        }
        mvdist.ingest(corpus, views)
        report = mvdist.retrain(mvdist.KernelCCA(1, n_landmarks=6), corpus, registry, tolerance=1)
        assert (report.current, report.record["kept_landmarks"]) == (day + 2, True)
        mvdist.prune_models(registry, 1)
        mvdist.compact(corpus, 0)


@pytest.mark.slow
def test_a_run_reads_and_keeps_no_more_after_many_appends(tmp_path, monkeypatch):
    site, read, n_reads = Site(tmp_path), Journal.read, []

    def counted(journal, number):
        n_reads[-1] += journal.folder.name == "journal"
        return read(journal, number)

    monkeypatch.setattr(Journal, "read", counted)
    for hour in range(73):
        n_reads.append(0)
        site.add(batch(10_000 * hour, 10 if hour else 2000), block_rows=2000)
        if hour % 8 == 0:
            report = site.run()
    assert (report.current, report.needs_attention) == (10, False)
    assert n_reads[72] == n_reads[16]
    assert len(report.record["segments"]) < 40
    assert len(list(Path(site.corpus, "verdicts").iterdir())) < 60
    site.assert_as_from_scratch()
