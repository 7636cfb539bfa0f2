"""Ingest of two Parquet views with text ids, beside reading the files and writing the same bytes.

    python benchmarks/ingest_speed.py [--rounds 3] [--layout vectors|columns]

Each view has 1,000,000 synthetic rows in its own order, and lacks 10% of the ids. It needs about
20 GB of scratch space in the temporary folder.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import print_table, report, run, side_by_side, use_own_blas_kernels

# Rows a view, width, and the first id.
BATCHES = {
    "main": (1_000_000, 256, 0),
    "more": (10_000, 256, 2_000_000),
    "narrow": (1_000_000, 16, 0),
    "long": (10_000_000, 16, 0),
}
ROW_GROUP = 250_000


def write(folder: Path, layout: str) -> None:
    random = np.random.default_rng(0)
    for batch, (n_rows, width, first) in BATCHES.items():
        for view in "xy":
            numbers = first + random.permutation(round(n_rows / 0.9))[:n_rows]
            runs = np.array_split(numbers, max(1, n_rows // ROW_GROUP))
            tables = (table(ids, random.random((len(ids), width), "f4"), layout) for ids in runs)
            head = next(tables)
            with pq.ParquetWriter(folder / f"{batch}-{view}.parquet", head.schema) as writer:
                writer.write_table(head)
                for piece in tables:
                    writer.write_table(piece)
    report(lambda: None)


def table(numbers: np.ndarray, values: np.ndarray, layout: str) -> pa.Table:
    ids = {"id": [f"item-{number:012d}" for number in numbers]}
    if layout == "columns":
        return pa.table(ids | {f"c{index}": column for index, column in enumerate(values.T)})
    vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return pa.table(ids | {"vector": vectors})


def floor(folder: Path, batch: str) -> None:
    def copy() -> None:
        for view in "xy":
            columns = pq.read_table(folder / f"{batch}-{view}.parquet").columns[1:]
            with open(folder / f"floor-{view}", "wb") as file:
                dump([chunk for column in columns for chunk in column.chunks], file)

    report(copy)


def streamed_floor(folder: Path, batch: str) -> None:
    def copy() -> None:
        for view in "xy":
            source = pq.ParquetFile(
                folder / f"{batch}-{view}.parquet", buffer_size=2**16, pre_buffer=False
            )
            with open(folder / f"floor-{view}", "wb") as file:
                for rows in source.iter_batches(16_384):
                    dump(rows.columns[1:], file)

    report(copy)


def dump(arrays: list, file: IO[bytes]) -> None:
    for array in arrays:
        (array.flatten() if pa.types.is_nested(array.type) else array).to_numpy().tofile(file)


def ingest(folder: Path, batch: str) -> None:
    import mvdist.data.readers.files
    import mvdist.ingestion.ingest

    corpus = folder / ("main" if batch == "more" else batch)
    if batch != "more":
        shutil.rmtree(corpus, ignore_errors=True)
    views = {view: folder / f"{batch}-{view}.parquet" for view in "xy"}
    report(lambda: len(mvdist.ingest(corpus, views, id="id")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--layout", choices=["vectors", "columns"], default="vectors")
    parser.add_argument("--step", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        name, folder, argument = options.step
        steps = {"write": write, "floor": floor, "streamed": streamed_floor, "ingest": ingest}
        steps[name](Path(folder), argument)
        for copy in Path(folder).glob("floor-*"):
            copy.unlink()
        return
    with tempfile.TemporaryDirectory() as scratch:

        def step(name: str, argument: str) -> list[object]:
            return [sys.executable, __file__, "--step", name, scratch, argument]

        run(step("write", options.layout))
        commands = {
            "Read whole, and write": step("floor", "main"),
            "Read in batches, and write": step("streamed", "main"),
            "Ingest": step("ingest", "main"),
            "Append 1% more rows": step("ingest", "more"),
            "Ingest, 16 columns": step("ingest", "narrow"),
            "Ingest, 16 columns, ten times the rows": step("ingest", "long"),
        }
        results = side_by_side(commands, options.rounds)
    print_table(results, "Ingest")
    fastest = min(result.seconds for name, result in results.items() if name.startswith("Read"))
    ratio = results["Ingest"].seconds / fastest
    print(f"\nIngest takes {ratio:.2f} times the faster way to read and write.")


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
