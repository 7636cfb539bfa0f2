"""What appending 1,000 rows costs, to a corpus of 500,000 text ids and to one of 5,000,000.

    python benchmarks/append_growth.py [--rounds 5]

The views are Parquet files of two columns, so that the ids are most of the work. The new ids lie
scattered among the stored ones. Each append runs in a new process, and times are processor seconds.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from harness import print_table, report, run, side_by_side, use_own_blas_kernels
from ingest_speed import table

import mvdist.data.readers.files
import mvdist.ingestion.ingest

SIZES, N_APPENDED = (500_000, 5_000_000), 1000


def add_rows(folder: Path, size: int) -> None:
    """Write the corpus of `size` rows if there is none yet, and else append to it."""
    corpus, random = folder / str(size), np.random.default_rng(0)
    n_stored = len(mvdist.open_corpus(corpus)) if corpus.exists() else 0
    numbers = random.permutation(2 * size)[n_stored:][: N_APPENDED if n_stored else size]
    rows = table(numbers, random.random((len(numbers), 2), "f4"), "columns")
    views = {view: folder / f"{view}.parquet" for view in "xy"}
    for path in views.values():
        pq.write_table(rows, path)
    report(lambda: len(mvdist.ingest(corpus, views, id="id")), clock=time.process_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        add_rows(Path(options.step[0]), int(options.step[1]))
        return
    with tempfile.TemporaryDirectory() as scratch:
        commands = {
            f"{size:,} ids": [sys.executable, __file__, "--step", scratch, size] for size in SIZES
        }
        for command in commands.values():
            run(command)
        results = side_by_side(commands, options.rounds)
    for size, result in zip(SIZES, results.values(), strict=True):
        assert result.answer == size + options.rounds * N_APPENDED
    print_table(results, next(iter(results)), memory=False)


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
