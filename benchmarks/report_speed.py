"""What a report costs on a study of few rows and many columns, with default settings.

    MVDIST_SHARED=FOLDER OPENBLAS_NUM_THREADS=1 python benchmarks/report_speed.py [--only NAME ...]

The rows are 348 cells of the CITE-seq data. Its 1,642 most variable genes are dealt at random into
views. The confounds are the logarithms of each cell's total count and of three hashtag counts.
The report is on the training rows, so it fits the method five more times.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_machine, use_own_blas_kernels

from mvdist import GCCA, RidgeCCA, report

N_ROWS = 348
# Each job's estimator, and the widths of its views.
JOBS = {
    "GCCA with confounds": (GCCA(8, confounds="confounds"), (645, 574, 423)),
    "GCCA": (GCCA(8), (645, 574, 423)),
    "RidgeCCA": (RidgeCCA(8), (900, 742)),
}


def gene_views(widths: tuple[int, ...], with_confounds: bool) -> dict[str, pd.DataFrame]:
    cells = np.load(Path(os.environ["MVDIST_SHARED"], "data", "citeseq", "citeseq.npz"))
    counts = cells["rna"][:N_ROWS].astype(float)
    totals = counts.sum(axis=1, keepdims=True)
    genes = pd.DataFrame(np.log1p(1e4 * counts / totals), columns=cells["rna_names"])
    most_variable = np.argsort(-genes.to_numpy().var(axis=0))[: sum(widths)]
    dealt = np.split(np.random.default_rng(0).permutation(most_variable), np.cumsum(widths)[:-1])
    views = {f"genes{number}": genes.iloc[:, columns] for number, columns in enumerate(dealt)}
    if with_confounds:
        hashtags = cells["hto"][:N_ROWS, :3].astype(float)
        views["confounds"] = pd.DataFrame(np.hstack([np.log(totals), np.log1p(hashtags)]))
    return views


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS), metavar="NAME")
    options = parser.parse_args()
    print_machine()
    print("| Method | Fit, CPU s | Report, CPU s | Components that hold | Sum held out |")
    print("|---" * 5 + "|")
    for name in options.only:
        model, widths = JOBS[name]
        views = gene_views(widths, model.confounds is not None)
        start = time.process_time()
        model.fit(views)
        fitted = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            finding = report(model, views, Path(folder, "report.html"))
        seconds = f"{fitted - start:.1f} | {time.process_time() - fitted:.1f}"
        held_out = finding.components["held_out"].sum()
        print(f"| {name} | {seconds} | {finding.n_holding} | {held_out:.4f} |", flush=True)


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
