"""What a retrain reads, and how long it takes, after 1% is appended to a large corpus.

    python benchmarks/retrain_speed.py [--rows 1048576] [--rounds 3]

It writes two float32 views of 512 columns, 4.3 GB by default, to a temporary folder. Each round
appends a further 1%, retrains, and fits the whole corpus from scratch.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from threading import Lock
from unittest.mock import patch

import dask.array as da
import numpy as np
from harness import use_own_blas_kernels

import mvdist
from mvdist.storage.location import Location

WIDTH, FACTORS, BLOCK_ROWS = 512, 16, 8192
LOADINGS = np.random.default_rng(0).normal(size=(FACTORS, 2 * WIDTH)).astype(np.float32) / 8


def rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((n_rows, FACTORS), np.float32) * np.linspace(2, 0.5, FACTORS)
    return factors.astype(np.float32) @ LOADINGS + rng.standard_normal((n_rows, 2 * WIDTH), "f4")


def views(both):
    return {"x": both[:, :WIDTH], "y": both[:, WIDTH:]}


def measured(work):
    """The seconds, the bytes that were read from each kind of file, and the result."""
    counts, lock = Counter(), Lock()

    def counting(read):
        def counted(location):
            data = read(location)
            with lock:
                counts["chunks" if "/segments/" in location.url else "other"] += len(data)
            return data

        return counted

    readers = {name: counting(getattr(Location, name)) for name in ("read", "read_array")}
    with patch.multiple(Location, **readers):
        start = time.perf_counter()
        result = work()
        return time.perf_counter() - start, counts, result


def size(folder, pattern):
    return sum(file.stat().st_size for file in folder.glob(pattern) if file.is_file())


def main(folder, n_rows, rounds):
    corpus, registry, estimator = folder / "corpus", folder / "models", mvdist.RidgeCCA(10)
    shape = da.empty((n_rows, 2 * WIDTH), dtype=np.float32, chunks=(BLOCK_ROWS, -1))
    made = shape.map_blocks(lambda chunk, block_id: rows(len(chunk), block_id), meta=shape._meta)
    mvdist.ingest(corpus, views(made))

    def retrain():
        return mvdist.retrain(estimator, corpus, registry)

    runs = {"First run": [measured(retrain)], "Retrain": [], "Full fit": [], "Nothing new": []}
    shares = []
    for number in range(rounds):
        mvdist.ingest(corpus, views(rows(round(n_rows / 100), (1, 1, number))))
        runs["Retrain"].append(measured(retrain))
        assert runs["Retrain"][-1][2].outcome == "promoted"
        shares.append(runs["Retrain"][-1][1]["chunks"] / size(corpus, "segments/**/c/**/*"))
        runs["Nothing new"].append(measured(retrain))
        runs["Full fit"].append(measured(lambda: estimator.fit(mvdist.open_corpus(corpus))))

    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    print("| Run | Seconds (range) | Chunks read, MB | Other files read, MB |\n|---|---|---|---|")
    for name, records in runs.items():
        times, read = [seconds for seconds, _, _ in records], records[0][1]
        spread = f"{statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f})"
        print(f"| {name} | {spread} | {read['chunks'] / 1e6:,.0f} | {read['other'] / 1e6:,.0f} |")
    scratch = estimator.fit(mvdist.training_rows(corpus)).correlations_
    gap = np.abs(mvdist.load_model(registry).correlations_ - scratch).max()
    print(f"\nA retrain read at most {max(shares):.3%} of the corpus's chunk bytes.")
    print(f"Its correlations differ from a fit from scratch by {gap:.1e}.")
    print(f"The cache takes {size(corpus, 'summaries/*/*') / 1e6:,.0f} MB.")


if __name__ == "__main__":
    use_own_blas_kernels()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2**20)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="mvdist-benchmark-") as scratch:
        main(Path(scratch), arguments.rows, arguments.rounds)
