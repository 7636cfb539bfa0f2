"""Sum of the top 50 test correlations between the left and right halves of MNIST.

    MVDIST_SHARED=FOLDER python benchmarks/mnist_halves.py [--landmarks 1000 4000]

FOLDER holds data/mnist/mnist.npz, with `images_train` and `images_test`. Every setting but the
number of components and landmarks is the default, so none has seen the test rows.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

import mvdist


def halves(images: np.ndarray) -> list[np.ndarray]:
    return [half.reshape(len(images), -1) / 255 for half in np.split(images, 2, axis=2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--landmarks", type=int, nargs="*", default=[1000, 4000])
    parser.add_argument("--kmeans", action="store_true", help="k-means landmarks")
    options = parser.parse_args()
    with np.load(Path(os.environ["MVDIST_SHARED"], "data/mnist/mnist.npz")) as mnist:
        training, test = halves(mnist["images_train"][:54_000]), halves(mnist["images_test"])
    landmarks = "kmeans" if options.kmeans else "uniform"
    kernels = [mvdist.KernelCCA(50, n_landmarks=n, landmarks=landmarks) for n in options.landmarks]
    for model in (mvdist.CCA(50), mvdist.RidgeCCA(50), *kernels):
        start = time.perf_counter()
        model.fit(training)
        seconds = time.perf_counter() - start
        print(f"{model!r:70} {model.correlations(test).sum():6.2f} {seconds:7.1f} s", flush=True)


if __name__ == "__main__":
    main()
