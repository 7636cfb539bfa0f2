"""What the search for a study design, and the review that gives cautions, add to a large fit.

    python benchmarks/inspection_cost.py

The fit has fixed settings and its rows are in memory, so it is as quick as a fit can be. Times are
processor seconds on one thread, the least of three runs.
"""

import time
from collections import Counter
from contextlib import ExitStack
from unittest import mock

import dask
import numpy as np

import mvdist
from mvdist.model import estimator
from mvdist.model.shared_space import SharedSpace
from mvdist.reductions.review_sample import ReviewSample

SHAPES = [(1_000_000, 64), (200_000, 384), (48_000, 1000)]
PARTS = [
    ("inspection", estimator, "inspect_design"),
    ("cautions", SharedSpace, "_reviewed"),
    ("cautions", ReviewSample, "summarise"),
    ("cautions", ReviewSample, "merge"),
]


def timed(function, name, seconds):
    def call(*arguments):
        start = time.process_time()
        result = function(*arguments)
        seconds[name] += time.process_time() - start
        return result

    return call


def seconds_of_fit(views):
    seconds = Counter()
    with ExitStack() as stack:
        for name, owner, attribute in PARTS:
            wrapper = timed(getattr(owner, attribute), name, seconds)
            stack.enter_context(mock.patch.object(owner, attribute, wrapper))
        timed(mvdist.RidgeCCA(10, shrinkage=0.1, scale=True).fit, "fit", seconds)(views)
    return seconds


def main():
    dask.config.set(num_workers=1)
    print("| Rows x columns | Fit | Inspection | Cautions | Share |\n|---|---|---|---|---|")
    for n_rows, width in SHAPES:
        views = np.random.default_rng(0).standard_normal((2, n_rows, width), np.float32)
        views[1, :, :10] += views[0, :, :10]
        runs = [seconds_of_fit(list(views)) for _ in range(3)]
        names = ("fit", "inspection", "cautions")
        fit, inspection, cautions = (min(run[name] for run in runs) for name in names)
        print(
            f"| {n_rows:,} x {width} + {width} | {fit:.2f} | {inspection:.3f} | {cautions:.3f} | "
            f"{(inspection + cautions) / fit:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
