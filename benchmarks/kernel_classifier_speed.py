"""RPSVM2V on many rows: time, passes, peak memory and accuracy, beside scikit-learn's SVC.

    python benchmarks/kernel_classifier_speed.py [--rows 125000 250000 500000] [--method RPSVM2V]

Each fit runs once, in a process of its own. The peak includes its data. MKL with the product rule
follows, since like SVC it sees both views at once. SVC then gets the views side by side, on ever
more rows, until it takes longer than the method's largest fit did.
"""

import argparse
import sys
import time
from typing import Any

import numpy as np
from harness import report, run, use_own_blas_kernels
from sklearn.svm import SVC

import mvdist

TEST_ROWS = 20_000
PARAMETERS = {"MKL": {"rule": "product"}}
CLUSTERS, FACTORS, WIDTH = 40, 8, 20


def clustered(n_rows: int, seed: int, noise: float = 0.3) -> tuple[list[np.ndarray], np.ndarray]:
    """Two bent and noisy views of overlapping clusters, which take the two classes in turn."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    cluster = rng.integers(CLUSTERS, size=n_rows)
    factors = world.normal(size=(CLUSTERS, FACTORS))[cluster]
    factors += 2 * noise * rng.normal(size=factors.shape)
    views = []
    for mixing in world.normal(size=(2, FACTORS, WIDTH)) / FACTORS**0.5:
        view = np.tanh(factors @ mixing, dtype=np.float32)
        views.append(view + np.float32(noise) * rng.standard_normal(view.shape, np.float32))
    return views, cluster % 2


def fit_once(method: str, n_rows: int) -> None:
    views, labels = clustered(n_rows, seed=1)
    test_views, test_labels = clustered(TEST_ROWS, seed=2)
    if method == "SVC":
        model, views, test_views = SVC(cache_size=1000), np.hstack(views), np.hstack(test_views)
    else:
        model = mvdist.make_estimator(method, {"n_landmarks": 200} | PARAMETERS.get(method, {}))

    def work() -> dict[str, Any]:
        start, cpu = time.perf_counter(), time.process_time()
        model.fit(views, labels)
        fitted, cpu = time.perf_counter(), time.process_time() - cpu
        return {
            "fit": fitted - start,
            "cpu": cpu,
            "accuracy": model.score(test_views, test_labels),
            "predict": time.perf_counter() - fitted,
            "passes": getattr(model, "n_passes_", ""),
        }

    report(work)


def measure(method: str, n_rows: int, clock: str) -> float:
    result = run([sys.executable, __file__, "--once", "--method", method, "--rows", n_rows])
    answer = result["answer"]
    print(
        f"| {method} | {n_rows:,} | {answer['fit']:.1f} | {answer['cpu']:.1f} | {answer['passes']} "
        f"| {result['peak_mb']:,.0f} | {answer['accuracy']:.2%} | {answer['predict']:.2f} |",
        flush=True,
    )
    return answer[clock]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[125_000, 250_000, 500_000])
    parser.add_argument("--method", default="RPSVM2V")
    parser.add_argument("--clock", choices=["fit", "cpu"], default="fit", help="what SVC must meet")
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.once:
        return fit_once(options.method, options.rows[0])
    print("| Method | Rows | Fit s | CPU s | Passes | Peak MB | Accuracy | Predict s |")
    print("|---" * 8 + "|")
    allowed = max(measure(options.method, n_rows, options.clock) for n_rows in options.rows)
    measure("MKL", max(options.rows), options.clock)
    n_rows = 13_000
    while measure("SVC", n_rows, options.clock) < allowed and n_rows < max(options.rows):
        n_rows = int(round(1.25 * n_rows, -3))
    return None


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
