"""CCA on 1,048,576 stored rows of 512 + 512 float32 columns, beside its floor, and on a cluster.

    python benchmarks/cca_speed.py [--rounds 3] [--corpus PATH]

It needs 5 GB of memory for the floor and as much scratch space. A corpus at PATH is kept.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from harness import pinned_workers, print_table, report, run, side_by_side
from stored_views import BLOCK_ROWS, COMPONENTS, write

import mvdist

ROWS = 128 * BLOCK_ROWS


def floor(path: str, threaded_blas: bool) -> None:
    from threadpoolctl import threadpool_limits

    corpus = mvdist.open_corpus(path)
    (whole,) = corpus.split(list(corpus.views), corpus.n_blocks)
    blocks = [np.hstack(list(block.values.values())) for block in whole.read({})]

    def product(z: np.ndarray) -> float:
        return float((z.T @ z)[0, 0])

    product(blocks[0])
    if threaded_blas:
        report(lambda: sum(map(product, blocks)))
        return
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        report(lambda: sum(pool.map(product, blocks)))


def own(path: str, method: str, workers: int = 0) -> None:
    model, open_corpus = getattr(mvdist, method)(COMPONENTS), mvdist.open_corpus
    with pinned_workers(workers) if workers else nullcontext():
        report(lambda: model.fit(open_corpus(path)).correlations_.tolist())


STEPS = {
    "Products, BLAS threads": lambda path: floor(path, True),
    "Products, a thread a block": lambda path: floor(path, False),
    "CCA": lambda path: own(path, "CCA"),
    "RidgeCCA": lambda path: own(path, "RidgeCCA"),
    "CCA, two workers": lambda path: own(path, "CCA", 2),
    "CCA, one worker": lambda path: own(path, "CCA", 1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--corpus")
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        STEPS.get(options.step, lambda path: report(lambda: write(path, ROWS)))(options.corpus)
        return
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(options.corpus or Path(scratch, "corpus"))
        command = [sys.executable, __file__, "--corpus", path, "--step"]
        if not path.exists():
            run([*command, "write"])
        results = side_by_side({name: [*command, name] for name in STEPS}, options.rounds)
    print_table(results, "CCA")
    seconds = {name: own.seconds for name, own in results.items()}
    fastest = min(own for name, own in seconds.items() if name.startswith("Products"))
    scaling = seconds["CCA, one worker"] / seconds["CCA, two workers"]
    print(f"\nCCA takes {seconds['CCA'] / fastest:.2f} times the faster row of products.")
    print(f"Two workers are {scaling:.2f} times as fast as one.")


if __name__ == "__main__":
    main()
