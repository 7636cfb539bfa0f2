"""A release's retraining jobs, with all that a run leaves for later runs.

Each job in the archive is a corpus with one quarantined segment, and a registry with one version.
"""

import json
import shutil

import numpy as np
import pandas as pd
from scipy import sparse

import mvdist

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
    "kernel-confounds": ("KernelCCA", FEW | {"confounds": "age"}, "with-age"),
}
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
    if kind == "with-age":
        views["age"] = rng.normal(size=(n_rows, 1)).round(1).astype(np.float32)
    elif kind == "sparse":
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


def write(folder):
    for name in JOBS:
        write_job(Job(folder / name))


def write_job(job):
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
