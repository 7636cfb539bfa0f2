"""Measure the constants of the cost model on one core, and give its predictions.

    python benchmarks/cost_model.py

A row of d float32 columns costs a core a d² + b d + c seconds. The widths here are not those of the
runs that the model is checked against.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import dask
import numpy as np
from billion_rows import generator
from harness import print_machine, use_own_blas_kernels
from scipy.optimize import nnls
from stored_views import COMPONENTS, gaussian, write
from threadpoolctl import threadpool_limits

import mvdist

# Each view's width, the rows in a block, and the blocks.
TRIALS = ((24, 65_536, 64), (192, 16_384, 16), (768, 4096, 16))


def seconds(work) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def trial(folder: Path, width: int, block_rows: int, n_blocks: int) -> tuple[float, float]:
    """The seconds for a row, and those of the central solve."""
    times = []
    for count in (1, n_blocks):
        path = folder / f"{width}-{count}"
        write(path, partial(gaussian, width), count * block_rows, block_rows)
        corpus = mvdist.open_corpus(path)
        times.append(seconds(lambda corpus=corpus: mvdist.CCA(COMPONENTS).fit(corpus)))
    per_row = (times[1] - times[0]) / ((n_blocks - 1) * block_rows)
    return per_row, max(0, times[0] - per_row * block_rows)


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with (
        tempfile.TemporaryDirectory() as scratch,
        threadpool_limits(1),
        dask.config.set(num_workers=1),
        # A small job would otherwise be done in float64.
        patch("mvdist.fitting.fold_moments._FLOAT32_WORK", 0),
    ):
        per_row, solves = zip(*(trial(Path(scratch), *sizes) for sizes in TRIALS), strict=True)
        rows = generator()
        making = seconds(lambda: [rows(0, 65_536) and None for _ in range(20)]) / (20 * 65_536)
    # Errors are relative, and noise must not make a cost negative.
    powers = np.vander([2 * sizes[0] for sizes in TRIALS]) / np.array(per_row)[:, None]
    a, b, c = constants = nnls(powers, np.ones(len(TRIALS)))[0]
    print(f"a = {a:.2e}, b = {b:.2e}, c = {c:.2e}; the solve at d = 1,536 takes {solves[-1]:.1f} s")
    for name, n_rows, width, cores, extra in [
        ("cca_speed, two cores", 2**20, 1024, 2, 0),
        (f"billion_rows, with {making:.1e} s to make a row", 10**9, 32, 2, making),
        ("10^9 rows of 768 + 768 columns, 100 cores", 10**9, 1536, 100, 0),
        ("the same, 800 cores", 10**9, 1536, 800, 0),
    ]:
        compute = n_rows * (np.polyval(constants, width) + extra) / cores
        print(f"{name}: {compute + solves[-1] * (width / 1536) ** 3:.1f} s")


if __name__ == "__main__":
    use_own_blas_kernels()
    print_machine()
    main()
