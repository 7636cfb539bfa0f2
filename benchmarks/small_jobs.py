"""What a small job pays: a fit to 2,000 rows of 100 + 100 columns in memory, and start-up.

It also times the demo, and `mvdist run` on the demo's job when no row is new. The fits are in
processor seconds, and the commands in seconds on the clock.

    python benchmarks/small_jobs.py [--peer-python PYTHON] [--rounds 7]

PYTHON is an interpreter that has cca-zoo.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from harness import print_table, report, side_by_side, use_own_blas_kernels

MVDIST = Path(sys.executable).with_name("mvdist")
USUAL_IMPORTS = "import pandas, sklearn.cross_decomposition"
STARTS = {
    USUAL_IMPORTS: [sys.executable, "-c", USUAL_IMPORTS],
    "import mvdist": [sys.executable, "-c", "import mvdist"],
    "mvdist --help": [MVDIST, "--help"],
    "from mvdist import CCA": [sys.executable, "-c", "from mvdist import CCA"],
    "mvdist demo": [MVDIST, "demo"],
    "mvdist run, nothing new": [MVDIST, "run", "idle.yaml"],
}
IDLE_JOB = (
    "corpus: mvdist-demo/corpus.zarr\nregistry: mvdist-demo/models\nparams: {n_components: 5}"
)


def fit(tool: str, warm: bool) -> None:
    if tool == "mvdist":
        from mvdist import CCA
    else:
        from cca_zoo.linear import CCA

    views = list(np.random.default_rng(0).normal(size=(2, 2000, 100)))
    if warm:
        CCA(n_components=10).fit(views)
    report(lambda: bool(CCA(n_components=10).fit(views)), clock=time.process_time)


def compare_starts(rounds: int) -> None:
    starts = {name: [sys.executable, __file__, "--step", name] for name in STARTS}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("idle.yaml").write_text(IDLE_JOB)
        print_table(side_by_side(starts, rounds), USUAL_IMPORTS, memory=False)


def compare_fits(peer_python: str | None, rounds: int) -> None:
    pythons = {"cca-zoo": peer_python, "mvdist": sys.executable}
    for turn in ("first", "second"):
        fits = {
            f"{tool}, {turn} fit": [python, __file__, "--step", f"{tool}, {turn} fit"]
            for tool, python in pythons.items()
            if python
        }
        print_table(side_by_side(fits, rounds), next(iter(fits)), memory=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--fits-only", action="store_true")
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step in STARTS:
        if options.step == "mvdist demo":
            shutil.rmtree("mvdist-demo", ignore_errors=True)
        report(lambda: len(subprocess.check_output(STARTS[options.step])))
    elif options.step:
        fit(options.step.split(",")[0], "second" in options.step)
    else:
        if not options.fits_only:
            compare_starts(options.rounds)
        compare_fits(options.peer_python, options.rounds)


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
