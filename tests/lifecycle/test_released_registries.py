"""A retraining job that a release began goes on, with all that the release left for later runs.

Each job in the archive is a corpus with one quarantined segment, and a registry with one version.
A release adds its own archive, once:
`python -m tests.lifecycle.test_released_registries ARCHIVE.zip`.
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import orthogonal_procrustes

import mvdist
from tests.support.paths import FORMATS
from tests.support.retraining import landmarks_of

ARCHIVES = sorted(FORMATS.glob("registries-*.zip"))
FEW = {"n_landmarks": 8}
# Each job's method, parameters and kind of rows. Between them they keep every kind of choice.
JOBS = {
    "kernel": ("KernelCCA", FEW, "plain"),
    "k-means": ("KernelCCA", FEW | {"landmarks": "kmeans", "kernel": "laplacian"}, "plain"),
    "sparse-kernel": ("KernelCCA", FEW | {"scale": False}, "sparse"),
    "svm": ("SVM2K", FEW, "labelled"),
    "product-kernel": ("MKL", FEW | {"rule": "product"}, "labelled"),
    "discriminant": ("KernelLDA", FEW, "labelled"),
    "precision": ("RidgeCCA", {}, "plain"),
    "semi-paired": ("SemiCCA", {}, "semi-paired"),
    "co-training": ("CoTraining", {}, "labelled"),
    "network": ("PCANet", {"n_filters": 2, "patch_size": 3, "block_size": 4}, "images"),
}
WITH_LANDMARKS = [job for job, (_, params, _) in JOBS.items() if "n_landmarks" in params]
N_FIRST_ROWS = 500


def ingest(corpus, kind, start, n_rows, size=1):
    """Append rows with the ids from `start`, and with the values of view "y" times `size`."""
    rng = np.random.default_rng(start)
    ids = np.arange(start, start + n_rows)
    factor = rng.normal(size=(n_rows, 1)) + 3 * (ids % 2)[:, None]
    width = {"images": 16, "sparse": 3000}.get(kind, 3)
    views = {view: factor + 0.3 * rng.normal(size=(n_rows, width)) for view in "xy"}
    views["y"] *= size
    views = {view: values.round(1).astype(np.float32) for view, values in views.items()}
    if kind == "sparse":
        views = {
            v: sparse.csr_array(values * (np.arange(width) < 3)) for v, values in views.items()
        }
    elif kind == "images":
        views = {view: values.reshape(-1, 4, 4) for view, values in views.items()}
    labels = ids % 2 if kind in ("labelled", "images") else None
    if kind in ("sparse", "images"):
        return mvdist.ingest(corpus, views, y=labels)
    frames = {v: pd.DataFrame(values, pd.Index(ids, name="id")) for v, values in views.items()}
    if kind == "semi-paired":
        frames["y"] = frames["y"][ids % 5 > 0]
    return mvdist.ingest(corpus, frames, y=labels)


def ids_of(rows):
    parts = rows.split(list(rows.views), 1)
    return {int(row) for part in parts for block in part.read({}) for row in block.ids}


class Job:
    def __init__(self, folder):
        self.corpus, self.registry = folder / "corpus", folder / "registry"
        self.folder = folder
        self.method, self.params, self.kind = JOBS[folder.name]

    def append(self, start, n_rows=100, size=1):
        return ingest(self.corpus, self.kind, start, n_rows, size)

    def retrain(self, **params):
        estimator = mvdist.make_estimator(self.method, self.params | params)
        return mvdist.retrain(estimator, self.corpus, self.registry, tolerance=1)

    def expected(self, key):
        return json.loads((self.folder / "expected.json").read_text())[key]


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def release(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["precision", "kernel"])
def test_the_next_version_is_turned_onto_the_released_one(release, name):
    job = Job(release / name)
    job.append(1000)
    report = job.retrain()
    assert report.record["index"]["version"] == report.record["space_of"] == 1
    rows = mvdist.held_out_rows(job.corpus)
    old, new = (mvdist.load_model(job.registry, n).embed(rows)["x"].compute() for n in (1, 2))
    assert_allclose(orthogonal_procrustes(new, old)[0], np.eye(old.shape[1]), atol=0.05)


@pytest.mark.parametrize("name", JOBS)
def test_a_job_keeps_its_landmarks_held_out_rows_and_quarantine(release, name):
    job = Job(release / name)
    for version, start in ((2, 1000), (3, 2000)):
        job.append(start)
        report = job.retrain()
        assert (report.outcome, report.current, report.unchecked) == ("promoted", version, False)
        assert [segment.name for segment in report.held] == job.expected("quarantined")
        assert not re.search("could not be read|job has changed", " ".join(report.notes))
        assert report.record["kept_landmarks"] == (name in WITH_LANDMARKS)
        assert landmarks_of(job.registry, version) == landmarks_of(job.registry, 1)
    assert bool(landmarks_of(job.registry, 1)) == (name in WITH_LANDMARKS)
    held_out = ids_of(mvdist.held_out_rows(job.corpus))
    assert {row for row in held_out if row < N_FIRST_ROWS} == set(job.expected("held_out"))


@pytest.mark.parametrize("name", JOBS)
def test_a_job_judges_new_rows_by_its_stored_profile(release, name):
    """With the held-out rows gone, no profile can be made again."""
    job = Job(release / name)
    mvdist.delete(job.corpus, job.expected("held_out"))
    faulty = job.append(1000, size=3).manifest.segments[-1].name
    reasons = {segment.name: segment.reason for segment in job.retrain().held}
    assert "times the usual" in reasons[faulty]


@pytest.mark.parametrize("name", ["kernel", "discriminant"])
def test_other_parameters_get_other_landmarks(release, name):
    job = Job(release / name)
    report = job.retrain(random_state=1)
    assert not report.record["kept_landmarks"]
    assert landmarks_of(job.registry, 2).isdisjoint(landmarks_of(job.registry, 1))


@pytest.mark.parametrize("news", ["class", "view"])
def test_a_new_class_or_view_gets_new_landmarks(release, news):
    job = Job(release / "discriminant")
    ids, rng = pd.RangeIndex(1000, 1100, name="id"), np.random.default_rng(0)
    labels = ids % 2 + 2 * (news == "class")
    factor = rng.normal(size=(100, 1)) + 3 * (ids.to_numpy() % 2)[:, None]
    views = {
        view: pd.DataFrame(factor + 0.3 * rng.normal(size=(100, 3)), ids, dtype="f4")
        for view in ("xyz" if news == "view" else "xy")
    }
    mvdist.ingest(job.corpus, views, y=labels.to_numpy())
    report = job.retrain()
    assert (report.candidate, report.record["kept_landmarks"]) == (2, False)


def test_a_discriminant_keeps_its_ridge_until_it_loses_its_landmarks(release):
    job = Job(release / "discriminant")

    def total_ridge(version):
        model = mvdist.load_model(job.registry, version)
        return model.ridge_ * model.n_rows_

    job.append(1000)
    job.retrain()
    assert total_ridge(2) == pytest.approx(total_ridge(1))
    mvdist.rollback(job.registry, 1)
    mvdist.delete(job.corpus, range(300))
    assert not job.retrain().record["kept_landmarks"]
    assert total_ridge(3) != pytest.approx(total_ridge(1))


def write(job):
    job.append(0, N_FIRST_ROWS)
    job.retrain()
    job.append(N_FIRST_ROWS, 50, size=3)
    (quarantined,) = job.retrain().held
    held_out = sorted(ids_of(mvdist.held_out_rows(job.corpus)))
    expected = {"quarantined": [quarantined.name], "held_out": held_out}
    (job.folder / "expected.json").write_text(json.dumps(expected))
    # One job shows that another release's cache does no harm. The others' would only take room.
    if job.folder.name != "kernel":
        shutil.rmtree(job.corpus / "summaries")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for job_name in JOBS:
            write(Job(Path(scratch, job_name)))
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", scratch)
