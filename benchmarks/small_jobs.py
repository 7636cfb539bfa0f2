"""What a small job pays: a fit to 2,000 rows of 100 + 100 columns in memory, and start-up.

    python benchmarks/small_jobs.py [--peer-python PYTHON] [--rounds 7]

PYTHON is an interpreter that has cca-zoo.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
from harness import print_table, report, side_by_side, use_own_blas_kernels

STARTS = {
    "import sklearn.base": [sys.executable, "-c", "import sklearn.base"],
    "import mvdist": [sys.executable, "-c", "import mvdist"],
    "mvdist --help": [Path(sys.executable).with_name("mvdist"), "--help"],
    "from mvdist import CCA": [sys.executable, "-c", "from mvdist import CCA"],
}


def fit(tool: str, warm: bool) -> None:
    if tool == "mvdist":
        from mvdist import CCA
    else:
        from cca_zoo.linear import CCA

    views = list(np.random.default_rng(0).normal(size=(2, 2000, 100)))
    if warm:
        CCA(n_components=10).fit(views)
    report(lambda: bool(CCA(n_components=10).fit(views)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step in STARTS:
        report(lambda: len(subprocess.check_output(STARTS[options.step])))
    elif options.step:
        fit(options.step.split(",")[0], "second" in options.step)
    else:
        starts = {name: [sys.executable, __file__, "--step", name] for name in STARTS}
        print_table(side_by_side(starts, options.rounds), "import sklearn.base", memory=False)
        pythons = {"cca-zoo": options.peer_python, "mvdist": sys.executable}
        for turn in ("first", "second"):
            fits = {
                f"{tool}, {turn} fit": [python, __file__, "--step", f"{tool}, {turn} fit"]
                for tool, python in pythons.items()
                if python
            }
            print_table(side_by_side(fits, options.rounds), next(iter(fits)), memory=False)


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
