"""CCA and RidgeCCA on 1,048,576 stored rows of each kind, beside their floor, and on a cluster.

    MVDIST_SHARED=FOLDER python benchmarks/cca_speed.py [--kinds embeddings] [--keep FOLDER]

The contenders take turns, and each ratio is taken within a round, as a shared machine's speed
drifts. It needs 5 GB of memory for the floor and as much scratch space.
"""

import argparse
import os
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
from harness import pinned_workers, print_machine, use_own_blas_kernels
from stored_views import COMPONENTS, KINDS, write
from threadpoolctl import threadpool_limits

import mvdist

RATIOS = [
    ("CCA", "floor"),
    ("RidgeCCA", "CCA"),
    ("two workers", "CCA"),
    ("one worker", "two workers"),
    ("one core's floor", "floor"),
]


def floor(blocks: list[np.ndarray], n_threads: int | None) -> None:
    """A thread for each block is faster than threads inside each product, and padding helps."""

    def product(z: np.ndarray) -> float:
        width = z.shape[1]
        return np.matmul(z.T, z, out=np.empty((width, width | 16), z.dtype)[:, :width])[0, 0]

    with threadpool_limits(1), ThreadPoolExecutor(n_threads) as pool:
        sum(pool.map(product, blocks))


def fit(method: type, path: Path) -> None:
    method(COMPONENTS).fit(mvdist.open_corpus(path))


def rounds_of(path: Path, n_rounds: int, on_workers: bool) -> dict[str, list[float]]:
    corpus = mvdist.open_corpus(path)
    (whole,) = corpus.split(list(corpus.views), corpus.n_blocks)
    blocks = [np.hstack(list(block.values.values()), dtype="f4") for block in whole.read({})]
    cca = partial(fit, mvdist.CCA, path)
    turns = {
        "floor": (nullcontext, partial(floor, blocks, os.cpu_count())),
        "CCA": (nullcontext, cca),
        "RidgeCCA": (nullcontext, partial(fit, mvdist.RidgeCCA, path)),
    }
    if on_workers:
        # Each cluster lives only for its turn, since an idle one takes time from the others.
        turns |= {
            "two workers": (partial(pinned_workers, 2), cca),
            "one worker": (partial(pinned_workers, 1), cca),
            "one core's floor": (nullcontext, partial(floor, blocks, 1)),
        }
    seconds: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(n_rounds):
        for name, (setting, work) in turns.items():
            with setting():
                start = time.perf_counter()
                work()
                seconds[name].append(time.perf_counter() - start)
    return seconds


def print_ratios(kind: str, seconds: dict[str, list[float]]) -> None:
    for names in RATIOS:
        if names[0] in seconds:
            first, second = (np.array(seconds[name]) for name in names)
            ratios = first / second
            print(
                f"| {kind} | {' over '.join(names)} | "
                f"{np.median(first):.1f}, {np.median(second):.1f} | "
                f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f}) |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=2**20)
    parser.add_argument("--workers", action="store_true", help="also on one worker and on two")
    parser.add_argument("--keep", type=Path, help="a folder in which the corpora stay")
    options = parser.parse_args()
    use_own_blas_kernels()
    # Without shrinkage, pixels that only one digit sets make the image halves correlate perfectly.
    warnings.filterwarnings("ignore", ".*correlate perfectly")
    print_machine()
    print("| Rows | Times | Median seconds | Median ratio (range) |\n|---|---|---|---|")
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(options.keep or scratch, f"{kind}-{options.rows}")
            if not path.exists():
                write(path, KINDS[kind], options.rows)
            print_ratios(kind, rounds_of(path, options.rounds, options.workers))


if __name__ == "__main__":
    main()
