"""What `preprocess` gains on real counts and text, and that it finds nothing where nothing is.

    MVDIST_SHARED=FOLDER python benchmarks/preprocess_quality.py real
    python benchmarks/preprocess_quality.py nulls [--sets 100] [--only NAME ...]

FOLDER holds data/citeseq/citeseq.npz and data/bbcsport/bbcsport.npz. `RidgeCCA` has its default
settings, and is judged on the 30% of the rows that it did not see.
"""

import argparse
import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import mvdist

Views = dict[str, Any]
REAL = {
    "citeseq": (("rna", "adt"), 5, [None, ["log_normalize", "clr:1"], "pearson_residuals"]),
    "bbcsport": (("segment1", "segment2"), 20, [None, "tfidf"]),
}


def real() -> None:
    for name, (keys, n_components, choices) in REAL.items():
        with np.load(Path(os.environ["MVDIST_SHARED"], f"data/{name}/{name}.npz")) as arrays:
            views = [sparse.csr_array(arrays[key]) for key in keys]
        order = np.random.default_rng(1).permutation(views[0].shape[0])
        training, test = (
            [view[rows] for view in views] for rows in np.split(order, [len(order) * 7 // 10])
        )
        for preprocess in choices:
            model = mvdist.RidgeCCA(n_components, preprocess=preprocess).fit(training)
            found = mvdist.match(model, test, "view0", k=1)
            print(
                f"{name:9} {preprocess!s:27} mean correlation {model.score(test):.2f}, "
                f"partner found first {np.mean(found['id'] == found['match']):.0%}"
            )


def shared_depth(rng: np.random.Generator) -> Views:
    depth = np.exp(0.5 * rng.normal(size=(100, 1)))
    levels = {v: np.exp(rng.normal(size=50) + 0.5 * rng.normal(size=(100, 50))) for v in "xy"}
    return {view: rng.poisson(depth * level) for view, level in levels.items()}


def shared_gaps(rng: np.random.Generator, batches: bool, by_batch: bool = False) -> Views:
    """Skewed views that miss cells in the same poor rows or, `by_batch`, in the same batches."""
    batch = np.arange(120) % 4
    views = {"batch": np.eye(4)[batch]} if batches else {}
    is_poor = rng.random((120, 1)) < 0.3
    for view in "xy":
        effects = rng.normal(size=(4, 20))[batch] * batches
        values = np.exp(3 + effects + 0.7 * rng.normal(size=(120, 20)))
        is_missing = is_poor & (rng.random(values.shape) < 0.7)
        if by_batch:
            is_missing = (batch[:, None] < 2) & (rng.random((4, 20)) < 0.6)[batch]
        views[view] = np.where(is_missing, np.nan, values)
    return views


def filled_beforehand(rng: np.random.Generator) -> Views:
    frames = {view: pd.DataFrame(rows) for view, rows in shared_gaps(rng, True).items()}
    return {view: frame.fillna(frame.mean()).to_numpy() for view, frame in frames.items()}


NULLS: dict[str, tuple[Callable[[np.random.Generator], Views], str | None]] = {
    "depth": (shared_depth, None),
    "depth-log": (shared_depth, "log_normalize"),
    "depth-pearson": (shared_depth, "pearson_residuals"),
    "rows": (partial(shared_gaps, batches=False), "fill"),
    "rows-confounds": (partial(shared_gaps, batches=True), "fill"),
    "rows-confounds-log": (partial(shared_gaps, batches=True), "log1p+fill"),
    "batches": (partial(shared_gaps, batches=False, by_batch=True), "fill"),
    "batches-confounds-log": (partial(shared_gaps, batches=True, by_batch=True), "log1p+fill"),
    "filled-beforehand": (filled_beforehand, "log1p"),
}


def nulls(names: list[str], n_sets: int) -> None:
    for name in names:
        draw, preprocess = NULLS[name]
        tests = []
        for seed in range(n_sets):
            views = draw(np.random.default_rng(seed))
            confounds = "batch" if "batch" in views else None
            model = mvdist.RidgeCCA(1, preprocess=preprocess, confounds=confounds)
            tests.append(mvdist.permutation_test(model, views, 19, random_state=seed))
        held_out = np.mean([test.cv_correlations for test in tests])
        n_found = sum(test.pvalues[0] <= 0.05 for test in tests)
        print(
            f"{name:22} {preprocess!s:18} mean held-out correlation {held_out:5.2f}, "
            f"found in {n_found} of {n_sets}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["real", "nulls"])
    parser.add_argument("--sets", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=list(NULLS), default=list(NULLS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", mvdist.MvdistWarning)
    real() if options.what == "real" else nulls(options.only, options.sets)


if __name__ == "__main__":
    main()
