"""CCA on 1,048,576 stored rows of 512 + 512 float32 columns, beside its floor, and on a cluster.

    python benchmarks/cca_speed.py [--rounds 5] [--corpus PATH]

The contenders take turns, and each ratio is taken within a round, as a shared machine's speed
drifts. It needs 5 GB of memory for the floor and as much scratch space. A corpus at PATH is kept.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
from harness import pinned_workers
from stored_views import BLOCK_ROWS, COMPONENTS, write
from threadpoolctl import threadpool_limits

import mvdist

ROWS = 128 * BLOCK_ROWS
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
        return np.matmul(z.T, z, out=np.empty((width, width + 16), z.dtype)[:, :width])[0, 0]

    with threadpool_limits(1), ThreadPoolExecutor(n_threads) as pool:
        sum(pool.map(product, blocks))


def fit(method: type, path: Path) -> None:
    method(COMPONENTS).fit(mvdist.open_corpus(path))


def rounds_of(path: Path, n_rounds: int) -> dict[str, list[float]]:
    corpus = mvdist.open_corpus(path)
    (whole,) = corpus.split(list(corpus.views), corpus.n_blocks)
    blocks = [np.hstack(list(block.values.values())) for block in whole.read({})]
    cca = partial(fit, mvdist.CCA, path)
    # Each cluster lives only for its turn, since an idle one takes time from the others.
    turns = {
        "floor": (nullcontext, partial(floor, blocks, os.cpu_count())),
        "CCA": (nullcontext, cca),
        "RidgeCCA": (nullcontext, partial(fit, mvdist.RidgeCCA, path)),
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
        print(", ".join(f"{name} {own[-1]:.1f} s" for name, own in seconds.items()), flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--corpus", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = options.corpus or Path(scratch, "corpus")
        if not path.exists():
            write(path, ROWS)
        seconds = rounds_of(path, options.rounds)
    print("\n| Times | Median seconds | Median ratio (range) | Fastest runs |\n|---|---|---|---|")
    for names in RATIOS:
        first, second = (np.array(seconds[name]) for name in names)
        ratios = first / second
        print(
            f"| {' over '.join(names)} | {np.median(first):.1f}, {np.median(second):.1f} | "
            f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f}) | "
            f"{first.min() / second.min():.2f} |"
        )


if __name__ == "__main__":
    main()
