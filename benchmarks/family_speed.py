"""GCCA, SparseCCA and wide RidgeCCA beside cca-zoo's: time, memory and held-out correlation.

    MVDIST_SHARED=FOLDER python benchmarks/family_speed.py --peer-python PYTHON [--rounds 3]

PYTHON is an interpreter that has cca-zoo. Both get the same float64 arrays in memory, and this
file scores both on the same test rows. "Given" fits one setting. "Tuned" is mvdist's default
beside a five-fold search over a small grid, of one value for all views, with cca-zoo's estimator.
Times are processor seconds.
"""

import argparse
import os
import sys
import time
from itertools import combinations
from pathlib import Path

import numpy as np
from harness import report, side_by_side, use_own_blas_kernels

COMPONENTS = {"GCCA": 5, "RidgeCCA": 5, "SparseCCA": 2}
GIVEN = {"GCCA": 0.1, "RidgeCCA": 0.9, "SparseCCA": 0.3}
GRIDS = {
    "GCCA": (0.001, 0.01, 0.1, 0.5),
    "RidgeCCA": (0.1, 0.5, 0.9, 0.99),
    "SparseCCA": (0.15, 0.3, 0.6, 1.0),
}
CASES = [
    ("RidgeCCA", "citeseq"),
    ("GCCA", "mfeat"),
    ("GCCA", "mnist"),
    ("SparseCCA", "tcga"),
    ("SparseCCA", "citeseq"),
]


def read(name: str) -> list[np.ndarray]:
    data = Path(os.environ["MVDIST_SHARED"], "data")
    if name == "mfeat":
        return [np.loadtxt(path) for path in sorted((data / name).glob("mfeat-*"))]
    if name == "tcga":
        arrays = np.load(data / "breast_tcga/breast_tcga.npz")
        return [arrays[f"{view}_train"] for view in ("mrna", "mirna", "protein")]
    if name == "citeseq":
        arrays = np.load(data / "citeseq/citeseq.npz")
        rna, proteins = arrays["rna"] * 1.0, np.log1p(arrays["adt"] * 1.0)
        rna = np.log1p(1e4 * rna / rna.sum(axis=1, keepdims=True))
        return [rna, proteins - proteins.mean(axis=1, keepdims=True)]
    images = np.load(data / "mnist/mnist.npz")["images_train"][:8000]
    quarters = [
        quarter for half in np.split(images, 2, axis=1) for quarter in np.split(half, 2, axis=2)
    ]
    return [quarter.reshape(len(images), -1) / 255 for quarter in quarters]


def split(name: str) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Every fourth row of a shuffle is for testing. All but pixels are standardised."""
    views = read(name)
    order = np.random.default_rng(0).permutation(len(views[0]))
    test, training = order[::4], np.delete(order, slice(None, None, 4))
    if name != "mnist":
        spreads = [view[training].std(axis=0, ddof=1, dtype=np.float64) for view in views]
        views = [
            v / np.where(spread > 0, spread, 1) for v, spread in zip(views, spreads, strict=True)
        ]
    return [view[training] for view in views], [view[test] for view in views]


def correlation(model, views: list[np.ndarray]) -> float:
    pairs = combinations(model.transform(views), 2)
    return float(
        np.mean(
            [
                np.corrcoef(*columns)[0, 1]
                for a, b in pairs
                for columns in zip(a.T, b.T, strict=True)
            ]
        )
    )


def with_mvdist(method: str, tuned: bool):
    import mvdist

    name = "penalty" if method == "SparseCCA" else "shrinkage"
    given = {} if tuned else {name: GIVEN[method], "scale": False}
    given |= {"deflation": "pma"} if method == "SparseCCA" else {}
    return getattr(mvdist, method)(COMPONENTS[method], **given).fit


def peer(method: str, tuned: bool):
    from cca_zoo import linear
    from cca_zoo.sparse import PMDCCA

    def fit(value: float, views: list[np.ndarray]):
        if method != "SparseCCA":
            return getattr(linear, method)(COMPONENTS[method], shrinkage=value).fit(views)
        return PMDCCA(COMPONENTS[method], l1_bound=value, random_state=0).fit(views)

    def search(views: list[np.ndarray]):
        folds = [np.arange(len(views[0])) % 5 == fold for fold in range(5)]

        def quality(value: float) -> float:
            fits = ((fit(value, [view[~rows] for view in views]), rows) for rows in folds)
            return sum(correlation(model, [view[rows] for view in views]) for model, rows in fits)

        return fit(max(GRIDS[method], key=quality), views)

    return search if tuned else lambda views: fit(GIVEN[method], views)


def step(contender: str, method: str, data: str, mode: str) -> None:
    training, test = split(data)
    fit = (with_mvdist if contender == "mvdist" else peer)(method, mode == "tuned")
    report(lambda: correlation(fit(training), test), clock=time.process_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--methods", nargs="+", default=list(COMPONENTS))
    parser.add_argument("--data", nargs="+", default=[data for _, data in CASES])
    parser.add_argument("--step", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        step(*options.step)
        return
    print(
        "| Method | Data | Setting | Seconds | cca-zoo over mvdist | Test correlation | Peak MB |"
    )
    print("|---" * 7 + "|")
    pythons = {"mvdist": sys.executable, "cca-zoo": options.peer_python}
    cases = [case for case in CASES if case[0] in options.methods and case[1] in options.data]
    for case in ((*case, mode) for case in cases for mode in ("given", "tuned")):
        commands = {who: [path, __file__, "--step", who, *case] for who, path in pythons.items()}
        ours, theirs = side_by_side(commands, options.rounds).values()
        cells = (
            f"{ours.seconds:.2f}, {theirs.seconds:.2f}",
            f"{theirs.seconds / ours.seconds:.1f}",
            f"{ours.answer:.3f}, {theirs.answer:.3f}",
            f"{ours.peak_mb:,.0f}, {theirs.peak_mb:,.0f}",
        )
        print("| " + " | ".join((*case, *cells)) + " |", flush=True)


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
