"""Time and peak memory of I2SCCA as the rows grow tenfold, with 1% of them paired.

    python benchmarks/semi_paired_speed.py [--rows 200000] [--rounds 3]

The rows are synthetic: two float32 views of 128 columns, which share ten clusters. Their columns
differ in spread, so that the default `scale="auto"` builds both graphs of each view.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import print_table, report, run, side_by_side, use_own_blas_kernels

import mvdist

WIDTH, N_CLUSTERS, PAIRED_SHARE, BATCH_ROWS = 128, 10, 0.01, 100_000


def clustered_rows(n_rows: int, seed: int) -> list[np.ndarray]:
    centres = np.random.default_rng(0).normal(scale=0.4, size=(2, N_CLUSTERS, WIDTH))
    rng = np.random.default_rng(seed)
    labels, spreads = rng.integers(N_CLUSTERS, size=n_rows), np.linspace(1, 3, WIDTH)
    noise = rng.standard_normal((2, n_rows, WIDTH), np.float32)
    return list(((centres[:, labels] + noise) * spreads).astype(np.float32))


def write(path: str, n_rows: int) -> None:
    for batch, start in enumerate(range(0, n_rows, BATCH_ROWS), 1):
        x, y = clustered_rows(min(BATCH_ROWS, n_rows - start), batch)
        lot = np.random.default_rng([batch, 1]).uniform(-1, 1, len(x))
        x[lot < -PAIRED_SHARE] = y[lot > PAIRED_SHARE] = np.nan
        mvdist.ingest(path, [x, y])


def fit(path: str) -> dict[str, float]:
    model = mvdist.I2SCCA(N_CLUSTERS - 1).fit(mvdist.open_corpus(path))
    return {"pairs": model.n_pairs_, "test correlation": model.score(clustered_rows(10_000, 0))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", help=argparse.SUPPRESS)
    parser.add_argument("--fit", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        return report(lambda: write(options.write, options.rows))
    if options.fit:
        # Imported here, so that the time leaves it out.
        import dask_ml.cluster  # noqa: F401

        return report(lambda: fit(options.fit))
    with tempfile.TemporaryDirectory() as folder:
        commands = {}
        for n_rows in (options.rows, 10 * options.rows):
            path = Path(folder, str(n_rows))
            run([sys.executable, __file__, "--write", path, "--rows", n_rows])
            commands[f"{n_rows:,} rows"] = [sys.executable, __file__, "--fit", path]
        results = side_by_side(commands, options.rounds)
    print_table(results, next(iter(results)))
    for name, result in results.items():
        print(name, result.answer)
    return None


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
