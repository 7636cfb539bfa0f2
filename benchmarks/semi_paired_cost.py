"""Processor time and quality of SemiPairedCCA and RidgeCCA, with default settings, on few pairs.

    MVDIST_SHARED=FOLDER python benchmarks/semi_paired_cost.py [--against OTHER ...] [--rounds 3]

Each OTHER is a folder that holds another version's `mvdist/`, which then takes turns with this one.
Every fit has a process of its own. No unpaired row has its partner among the others, and RidgeCCA
gets only the pairs.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from encoder_upgrade import FIRST_INDEXED, FIRST_NEW_ALONE, FIRST_QUERY, shuffled
from harness import print_machine, run, use_own_blas_kernels
from hidden_pairs import data_folder, semi_paired
from mnist_halves import halves

import mvdist

METHODS = ("RidgeCCA", "SemiPairedCCA")


class Task(NamedTuple):
    """Two views' shuffled rows, of which the first are the pairs and the last are the test rows."""

    x: np.ndarray
    y: np.ndarray
    n_components: int
    n_pairs: int
    x_alone: np.ndarray
    y_alone: np.ndarray
    n_test: int = 1000


def embeddings(encoder: str) -> Task:
    alone = np.r_[FIRST_NEW_ALONE:FIRST_QUERY], np.r_[FIRST_INDEXED:FIRST_NEW_ALONE]
    return Task(*shuffled(encoder, 0), 128, 300, *alone)


def mnist() -> Task:
    with np.load(data_folder() / "mnist/mnist.npz") as data:
        x, y = halves(data["images_train"][:7300])
    return Task(x, y, 20, 300, np.r_[300:3300], np.r_[3300:6300])


def mfeat() -> Task:
    order = np.random.default_rng(0).permutation(2000)
    x, y = (np.loadtxt(data_folder() / f"mfeat/mfeat-{view}")[order] for view in ("fac", "fou"))
    return Task(x, y, 9, 100, np.r_[100:550], np.r_[550:1000])


TASKS: dict[str, Callable[[], Task]] = {
    "e5_en": partial(embeddings, "e5_en"),
    "multi_de": partial(embeddings, "multi_de"),
    "mnist": mnist,
    "mfeat": mfeat,
}


def measure(task: Task, method: str) -> dict[str, object]:
    """Return a fit's processor time, and its mean correlation and recall@1 on the test rows."""
    pairs = np.arange(task.n_pairs)
    views = [task.x[pairs], task.y[pairs]]
    if method == "SemiPairedCCA":
        x, y = task.x[np.r_[pairs, task.x_alone]], task.y[np.r_[pairs, task.y_alone]]
        views = semi_paired(x, y, task.n_pairs)
    model, started = getattr(mvdist, method)(task.n_components), time.process_time()
    try:
        model.fit(dict(zip("xy", views, strict=True)))
    except np.linalg.LinAlgError as error:
        return {"chosen": repr(error)}
    seconds = time.process_time() - started
    x, y = task.x[-task.n_test :], task.y[-task.n_test :]
    found = mvdist.match(model, {"x": x}, gallery={"y": y}, k=1)
    return {
        "seconds": seconds,
        "correlation": model.score({"x": x, "y": y}),
        "recall %": 100 * np.mean(found["match"] == found["id"]),
        "chosen": getattr(model, "method_", ""),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, nargs="*", default=[])
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--fit", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.fit:
        task, method = options.fit
        print(json.dumps(measure(TASKS[task](), method)))
        return
    versions = {"this": Path(mvdist.__file__).parents[1]} | {f.name: f for f in options.against}
    runs = []
    turns = product(range(options.rounds), options.tasks, options.methods, versions)
    for _, task, method, version in turns:
        python = ["env", f"PYTHONPATH={versions[version]}", sys.executable]
        result = run([*python, __file__, "--fit", task, method])
        runs.append({"task": task, "method": method, "version": version, **result})
    print_machine()
    by_contender = pd.DataFrame(runs).groupby(["task", "method", "version", "chosen"], sort=False)
    print(by_contender.median().round(3).to_string())


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
