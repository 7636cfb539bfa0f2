"""A release's corpora and registries with a history, which holds every other kind of stored file.

| Folder | What has happened to it |
|---|---|
| `appended` | Many appends with merges, a replaced and a deleted row, and expired versions |
| `from-files` | A job on CSV files: an index, a dropped and a quarantined batch, and a rollback |
| `pruned` | The version that drew the landmarks has been pruned |
| `series` | The rows are in order, and held out in stretches |
| `giant-group` | One group has most of the rows, and was moved to the training side |

The rows must never change, because the tests compare them with what releases stored.
"""

import json
import shutil
import warnings
from datetime import timedelta

import numpy as np
import pandas as pd

import mvdist
from mvdist.compute.precision import choose_precision
from mvdist.storage.serialiser import Packed
from tests.support.assertions import contents

N_APPENDS = 34


def table(start, n_rows, size=1):
    """Views "x" and "y" of the items numbered from `start`, with the values of "y" times `size`."""
    rng = np.random.RandomState(start)
    ids = pd.Index([f"item-{number}" for number in range(start, start + n_rows)], name="id")
    factor = rng.normal(size=(n_rows, 1))
    x, y = (factor + 0.3 * rng.normal(size=(2, n_rows, 3))).round(2)
    return {"x": pd.DataFrame(x, ids, [*"abc"]), "y": pd.DataFrame(y * size, ids, [*"def"])}


def appended_rows(day):
    """Two rows. Some days' have a missing cell, or lack a view."""
    views = table(2 * day, 2)
    if day % 5 == 1:
        views["x"].iloc[0, 1] = np.nan
    if day % 7 == 2:
        views["y"] = views["y"][:1]
    return views


def write_appended(folder):
    corpus = folder / "corpus"
    mvdist.ingest(corpus, appended_rows(0))
    mvdist.delete(corpus, ["item-0"])
    mvdist.compact(corpus, grace=timedelta(0))
    for day in range(1, N_APPENDS):
        mvdist.ingest(corpus, appended_rows(day), missing="keep")
    mvdist.ingest(corpus, {"x": appended_rows(3)["x"] + 1}, replace=True)
    mvdist.delete(corpus, ["item-9"])


def save_files(folder, start, n_rows=100, size=1):
    for view, frame in table(start, n_rows, size).items():
        (folder / view).mkdir(parents=True, exist_ok=True)
        frame.to_csv(folder / view / f"{start}.csv")


def ingest_files(folder):
    return mvdist.ingest_new_files(folder / "corpus", {v: folder / v for v in "xy"}, id="id")


def retrain(folder):
    estimator = mvdist.KernelCCA(n_landmarks=8) if folder.name == "pruned" else mvdist.RidgeCCA()
    return mvdist.retrain(estimator, folder / "corpus", folder / "registry", tolerance=1)


def write_from_files(folder):
    def run(start, n_rows=100, size=1):
        save_files(folder, start, n_rows, size)
        ingest_files(folder)
        return retrain(folder)

    run(0, 500)
    mvdist.mark_embedded(folder / "registry", 1)
    run(500)
    run(600)
    (dropped,) = run(700, size=3).held
    mvdist.drop_segment(folder / "corpus", dropped.name)
    run(800, size=3)
    mvdist.rollback(folder / "registry", 2)


def write_pruned(folder):
    for start, n_rows in ((0, 500), (500, 100)):
        mvdist.ingest(folder / "corpus", table(start, n_rows))
        retrain(folder)
    mvdist.prune_models(folder / "registry", keep=1)


def write_series(folder):
    walks = {view: frame.cumsum().reset_index(drop=True) for view, frame in table(0, 600).items()}
    mvdist.ingest(folder / "corpus", {v: walk.rename_axis("day") for v, walk in walks.items()})
    retrain(folder)


def write_giant_group(folder):
    """A group's hash decides whether it is held out, so names are tried until one is."""
    for attempt in range(100):
        groups = [f"giant-{attempt}"] * 600 + [f"small-{number}" for number in range(400)]
        mvdist.ingest(folder / "corpus", table(0, 1000), groups=groups)
        retrain(folder)
        if (folder / "corpus/holdout").exists():
            return
        shutil.rmtree(folder)


def write_precision(file):
    """Only a large job chooses float32 products, so this choice is stored without its job."""
    rows = np.random.RandomState(0).normal(size=(400, 16))
    normalised = rows - rows.mean(axis=1, keepdims=True)
    file.write_bytes(Packed(choose_precision([normalised, rows])).to_bytes("precision"))


def state(folder):
    """What a corpus and its registry say of themselves, as JSON values."""
    versions = mvdist.list_models(folder / "registry")
    held_out = contents(mvdist.held_out_rows(folder / "corpus"))["x"].index
    return {
        "n_rows": len(mvdist.open_corpus(folder / "corpus")),
        "held_out": held_out.tolist(),
        "quarantined": [segment.name for segment in mvdist.held_segments(folder / "corpus")],
        "versions": [
            [one["version"], one["status"], bool(one.get("embedded"))] for one in versions
        ],
    }


def vectors(folder):
    """The current version's search vectors for a few new rows."""
    rows = {"x": table(5000, 5)["x"]}
    return np.asarray(mvdist.load_model(folder / "registry").embed(rows)["x"]).tolist()


JOB_WRITERS = {
    "from-files": write_from_files,
    "pruned": write_pruned,
    "series": write_series,
    "giant-group": write_giant_group,
}


def write(folder):
    with warnings.catch_warnings(action="ignore", category=mvdist.MvdistWarning):
        write_appended(folder / "appended")
        write_precision(folder / "precision.bin")
        for name, write_job in JOB_WRITERS.items():
            job = folder / name
            write_job(job)
            expected = {"state": state(job), "vectors": vectors(job)}
            (job / "expected.json").write_text(json.dumps(expected))
            shutil.rmtree(job / "corpus/summaries")
