"""Default `RidgeCCA` on both sides of each border between its routes: time, memory and answer.

    python benchmarks/route_borders.py [BORDER ...]

Each shape is fitted once, in a process of its own, and the two sides of a border share their data.
Times are processor seconds on one thread. The peak includes the data and the libraries, and
the test correlation is the mean of two components on new rows.
"""

import argparse
import sys
import time

import numpy as np
from harness import print_machine, report, run, use_own_blas_kernels
from scipy import sparse

import mvdist

N_TEST_ROWS = 1000
# The rows and the two views' widths, on each side.
BORDERS = {
    "few rows": [(60, 200, 200), (60, 201, 201)],
    "1,000 columns": [(60, 1000, 500), (60, 1001, 500)],
    "columns per row": [(400, 500, 500), (400, 501, 501)],
    "second view": [(200, 3000, 250), (200, 3000, 251)],
    "sparse columns per row": [(400, 500, 500), (400, 501, 501)],
    "subspace rows": [(2000, 6000, 20), (2001, 6000, 20)],
    "sparse subspace columns": [(2001, 5000, 20), (2001, 5001, 20)],
}


def make_views(n_rows: int, widths: list[int], is_sparse: bool) -> list:
    """Two shared factors in noise. A sparse view keeps only the highest twentieth of its cells."""
    rng = np.random.default_rng(0)
    factors, views = rng.normal(size=(n_rows, 2)), []
    for width in widths:
        signal = factors @ rng.normal(size=(2, width)) * (3 + 3 * is_sparse) / np.sqrt(width)
        view = signal + rng.normal(size=(n_rows, width))
        views.append(sparse.csr_array(view * (view > 1.65)) if is_sparse else view)
    return views


def fit(border: str, side: int) -> None:
    most_rows, *most_widths = BORDERS[border][-1]
    n_rows, *widths = BORDERS[border][side]
    views = make_views(most_rows + N_TEST_ROWS, most_widths, border.startswith("sparse"))
    views = [view[:, :width] for view, width in zip(views, widths, strict=True)]
    training, test = [view[:n_rows] for view in views], [view[most_rows:] for view in views]
    # A first fit does the imports.
    mvdist.RidgeCCA(2).fit(make_views(500, [3, 3], False))
    report(
        lambda: mvdist.RidgeCCA(2).fit(training),
        lambda model: [model.route_, model.score(test)],
        time.process_time,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("borders", nargs="*", default=list(BORDERS))
    parser.add_argument("--side", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side is not None:
        fit(options.borders[0], options.side)
        return
    print_machine()
    print(
        "| Border | Rows x columns | Route | Seconds | Peak MB | Test correlation |\n"
        + "|---" * 6
        + "|"
    )
    for border in options.borders:
        for side, (n_rows, first, second) in enumerate(BORDERS[border]):
            found = run([sys.executable, __file__, border, "--side", side])
            route, correlation = found["answer"]
            print(
                f"| {border} | {n_rows:,} x ({first:,} + {second:,}) | {route} | "
                f"{found['seconds']:.2f} | {found['peak_mb']:,.0f} | {correlation:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
