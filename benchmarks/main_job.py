"""`mvdist run` on two workers, from a million real embeddings in Parquet files to a model.

    MVDIST_SHARED=FOLDER python benchmarks/main_job.py [--rows 1048576]

It prints the rows that the fit read, and checks the model against float64 products of its rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import print_machine, use_own_blas_kernels
from stored_views import embeddings

import mvdist

FILE_ROWS = 65_536
VIEWS = ("english", "german")
JOB = """\
corpus: corpus
registry: models
sources: {english: english, german: german}
ingest: {id: item}
params: {n_components: 64}
cluster: {workers: 2}
"""


def write_files(folder: Path, n_rows: int) -> None:
    for number in range(n_rows // FILE_ROWS):
        ids = [f"item{number * FILE_ROWS + row}" for row in range(FILE_ROWS)]
        for view, rows in zip(VIEWS, embeddings("float32", number, FILE_ROWS), strict=True):
            vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
            (folder / view).mkdir(exist_ok=True)
            table = pa.table({"item": ids, "embedding": vectors})
            pq.write_table(table, folder / view / f"part-{number:04}.parquet")


def main(folder: Path, n_rows: int) -> None:
    write_files(folder, n_rows)
    (folder / "job.yaml").write_text(JOB)
    start = time.perf_counter()
    command = [sys.executable, "-m", "mvdist", "run", "job.yaml"]
    env = os.environ | {"PREFECT_HOME": str(folder / "prefect")}
    subprocess.run(command, cwd=folder, env=env, check=True, stdout=sys.stderr)
    print(f"The run took {time.perf_counter() - start:.0f} s.")
    record = mvdist.list_models(folder / "models")[-1]
    print(f"The fit read {record['n_rows_read']:,} rows, of {n_rows:,} in the corpus.")
    with patch("mvdist.fitting.fold_moments._FLOAT32_WORK", np.inf):
        mvdist.retrain(mvdist.RidgeCCA(64), folder / "corpus", folder / "float64")
    found, exact = (mvdist.load_model(folder / name) for name in ("models", "float64"))
    gap = np.abs(found.correlations_ - exact.correlations_).max()
    print(f"Its 64 correlations are within {gap:.0e} of float64's.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2**20)
    options = parser.parse_args()
    use_own_blas_kernels()
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.rows)
