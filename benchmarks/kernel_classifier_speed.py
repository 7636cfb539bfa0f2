"""Kernel classifiers on many rows, with default settings, beside scikit-learn's SVC in equal time.

    MVDIST_SHARED=FOLDER python benchmarks/kernel_classifier_speed.py [DATA ...] [--methods ...]

Each fit runs once, in a process of its own, and the peak includes its data. SVC gets the views side
by side, on ever more rows, until it takes more processor time than the first method did.

clusters: generated rows. mnist: the left and right halves of its images, digits 0-4 against 5-9.
usps: the halves of its images and of their shifts by one pixel, with ten classes.
"""

import argparse
import sys
import time
from typing import Any

import numpy as np
from harness import report, run, use_own_blas_kernels
from hidden_pairs import data_folder
from scipy import ndimage
from sklearn.svm import SVC

import mvdist

CLUSTERS, FACTORS, WIDTH = 40, 8, 20
PARAMETERS = {"MKL": {"rule": "product"}}
# For each data set: the training rows, SVC's first rows, and its C.
SIZES = {
    "clusters": (500_000, 20_000, 1),
    "mnist": (54_000, 14_000, 10),
    "usps": (36_455, 36_455, 10),
}

Rows = tuple[list[np.ndarray], np.ndarray]


def clustered(n_rows: int, seed: int, noise: float = 0.3) -> Rows:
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


def halves(images: np.ndarray, labels: np.ndarray) -> Rows:
    return [half.reshape(len(half), -1).astype("f4") for half in np.split(images, 2, 2)], labels


def load(data: str, n_rows: int) -> tuple[Rows, Rows]:
    """The first `n_rows` training rows, and the test rows."""
    if data == "clusters":
        return clustered(n_rows, seed=1), clustered(20_000, seed=2)
    if data == "mnist":
        file = np.load(data_folder() / "mnist/mnist.npz")
        training = halves(
            file["images_train"][:n_rows] / np.float32(255), file["y_train"][:n_rows] // 5
        )
        return training, halves(file["images_test"] / np.float32(255), file["y_test"] // 5)
    train, test = (np.loadtxt(data_folder() / f"usps/zip.{part}.gz") for part in ("train", "test"))
    images, test_images = (rows[:, 1:].reshape(-1, 16, 16) for rows in (train, test))
    shifts = [(0, 0, 0), (0, 0, 1), (0, 0, -1), (0, 1, 0), (0, -1, 0)]
    images = np.vstack([ndimage.shift(images, shift, order=0, cval=-1) for shift in shifts])
    labels = np.tile(train[:, 0].astype(int), len(shifts))
    return halves(images[:n_rows], labels[:n_rows]), halves(test_images, test[:, 0].astype(int))


def fit_once(data: str, method: str, n_rows: int) -> None:
    (views, labels), (test_views, test_labels) = load(data, n_rows)
    if method == "SVC":
        model = SVC(C=SIZES[data][2], cache_size=1000)
        views, test_views = np.hstack(views), np.hstack(test_views)
    else:
        model = mvdist.make_estimator(method, PARAMETERS.get(method, {}))

    def work() -> dict[str, Any]:
        start = time.process_time()
        model.fit(views, labels)
        fitted = time.process_time()
        return {
            "fit": fitted - start,
            "accuracy": model.score(test_views, test_labels),
            "predict": time.process_time() - fitted,
            "passes": getattr(model, "n_passes_", ""),
        }

    report(work)


def measure(data: str, method: str, n_rows: int) -> float:
    result = run([sys.executable, __file__, data, "--once", method, n_rows])
    answer = result["answer"]
    print(
        f"| {data} | {method} | {n_rows:,} | {answer['fit']:.1f} | {answer['passes']} "
        f"| {result['peak_mb']:,.0f} | {answer['accuracy']:.2%} | {answer['predict']:.2f} |",
        flush=True,
    )
    return answer["fit"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", metavar="DATA", help=", ".join(SIZES))
    parser.add_argument("--methods", nargs="+", default=["RPSVM2V", "ReducedSVM", "KernelLDA"])
    parser.add_argument("--once", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.once:
        return fit_once(options.data[0], options.once[0], int(options.once[1]))
    print("| Data | Method | Rows | Fit, CPU s | Passes | Peak MB | Accuracy | Predicting, CPU s |")
    print("|---" * 8 + "|")
    for data in options.data or SIZES:
        all_rows, n_rows, _ = SIZES[data]
        allowed, *_ = (measure(data, method, all_rows) for method in options.methods)
        while (seconds := measure(data, "SVC", n_rows)) < allowed and n_rows < all_rows:
            # Its time grows with about the square of the rows.
            n_rows = min(all_rows, int(round(1.05 * n_rows * (allowed / seconds) ** 0.5, -3)))
    return None


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
