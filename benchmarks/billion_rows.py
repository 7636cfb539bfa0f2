"""CCA over 1,000,000,000 synthetic rows of 16 + 16 columns, which the workers make block by block.

python benchmarks/billion_rows.py [--rows 1000000000] [--workers 2]
"""

import argparse
import time

import numpy as np
from harness import pinned_workers

import mvdist

WIDTH = 16
PLANTED = np.linspace(0.9, 0.05, WIDTH)


def generator():
    """Uniform sources, paired at the planted correlations and then mixed within each view."""
    fixed = np.random.default_rng(0)
    left, right = (
        np.linalg.qr(fixed.normal(size=(WIDTH, WIDTH)))[0] * fixed.uniform(1, 3, WIDTH)
        for _ in "xy"
    )
    paired = np.vstack([np.diag(PLANTED), np.diag(np.sqrt(1 - PLANTED**2))])
    left, right = np.float32(left), np.float32(paired @ right)

    def rows(start: int, stop: int) -> dict[str, np.ndarray]:
        sources = np.random.default_rng([1, start]).random((stop - start, 2 * WIDTH), "f4")
        return {"x": sources[:, :WIDTH] @ left, "y": sources @ right}

    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**9)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    corpus, memory, n_tasks = mvdist.from_function(generator(), options.rows), {}, [0]
    with pinned_workers(options.workers) as client:
        scheduler = client.cluster.scheduler

        def watch(title: str, done: int, n_rows: int) -> None:
            used = max(worker.memory.process for worker in list(scheduler.workers.values()))
            tenth = min(9, 10 * done // n_rows)
            memory[tenth] = max(used, memory.get(tenth, 0))
            n_tasks[0] = max(n_tasks[0], len(scheduler.tasks))

        with mvdist.watch_progress(watch):
            start = time.perf_counter()
            model = mvdist.CCA(WIDTH).fit(corpus)
            seconds = time.perf_counter() - start
    print(f"{model.n_rows_:,} synthetic rows in {corpus.n_blocks:,} blocks: {seconds:.0f} s")
    print(f"Largest error in a correlation: {np.abs(model.correlations_ - PLANTED).max():.1e}")
    print(f"Tasks in the graph: {n_tasks[0]:,}")
    print(
        "A worker's peak MB in each tenth:", *(round(n_bytes / 1e6) for n_bytes in memory.values())
    )


if __name__ == "__main__":
    main()
