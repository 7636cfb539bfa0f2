"""Test accuracy of the image networks with default settings, and of a linear SVM on the pixels.

    MVDIST_SHARED=FOLDER python benchmarks/image_accuracy.py [--sets yaleb] [--splits 3]

USPS has one split, so only `random_state` varies there. PCANet and RandNet-1 see the image itself
or, for ETH-80, the mean of its two planes. The SVM sees the image, or both planes.
"""

import argparse
import time

import numpy as np
from image_sets import SETS, load, split
from sklearn.svm import LinearSVC

import mvdist

METHODS = ("CCANet", "PCANet", "RandNet-1", "RandNet-2", "pixels")


def accuracy(method: str, name: str, seed: int) -> float:
    (views, y), (training, test) = load(name), split(name, seed)
    if method == "pixels":
        return of_pixels(
            np.stack(views, axis=1) if "eth80" in name else views[0], y, training, test
        )
    if method in ("PCANet", "RandNet-1"):
        views = [np.mean(views, axis=0, dtype=np.float32) if "eth80" in name else views[0]]
    model = mvdist.make_estimator(method.partition("-")[0], {"random_state": seed})
    model.fit([view[training] for view in views], y[training])
    return model.score([view[test] for view in views], y[test])


def of_pixels(images: np.ndarray, y: np.ndarray, training: np.ndarray, test: np.ndarray) -> float:
    pixels = images.reshape(len(y), -1).astype(np.float64)
    pixels /= np.linalg.norm(pixels, axis=1, keepdims=True)
    pixels -= pixels[training].mean(axis=0)
    # The SVM's weights lie in the span of the training rows, where it is solved sooner.
    pixels = pixels @ np.linalg.svd(pixels[training], full_matrices=False)[2].T
    pixels /= np.linalg.norm(pixels[training], axis=1).mean()
    model = LinearSVC(C=30, dual=False).fit(pixels[training], y[training])
    return model.score(pixels[test], y[test])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    for name in options.sets:
        for method in options.methods:
            start = time.process_time()
            scores = [100 * accuracy(method, name, seed) for seed in range(options.splits)]
            spread = np.std(scores, ddof=1) if len(scores) > 1 else np.nan
            each, seconds = (
                " ".join(f"{score:.2f}" for score in scores),
                time.process_time() - start,
            )
            print(
                f"{name:14} {method:10} {np.mean(scores):.1f} ± {spread:.1f}  ({each})  "
                f"{seconds / len(scores):.0f} CPU s a split",
                flush=True,
            )


if __name__ == "__main__":
    main()
