"""KernelCCA on the left and right halves of MNIST: its score, time and memory.

    MVDIST_SHARED=FOLDER python benchmarks/mnist_halves.py [--landmarks 1000 4000 16000]

FOLDER holds data/mnist/mnist.npz, with `images_train` and `images_test`. Every setting but the
number of components and landmarks is the default. The score is the sum of the top 50 correlations
on the test images or, with --validation, on the last 6,000 training images, which no fit reads.
The floor is the processor time of the float32 products of all the features, measured on a part.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np
from harness import print_machine, report, run, use_own_blas_kernels

COMPONENTS, ROWS = 50, 54_000


def halves(images: np.ndarray) -> list[np.ndarray]:
    return [half.reshape(len(images), -1) / 255 for half in np.split(images, 2, axis=2)]


def floor_seconds(width: int) -> float:
    part = np.random.default_rng(0).random((4000, min(width, 8000)), np.float32)
    start = time.process_time()
    part.T @ part
    return (time.process_time() - start) * ROWS / len(part) * (width / part.shape[1]) ** 2


def step(name: str, validation: bool) -> None:
    import mvdist

    with np.load(Path(os.environ["MVDIST_SHARED"], "data/mnist/mnist.npz")) as mnist:
        images = mnist["images_train"]
        scored = halves(images[ROWS:] if validation else mnist["images_test"])
    training = halves(images[:ROWS])
    if name.isdigit():
        model, width = mvdist.KernelCCA(COMPONENTS, n_landmarks=int(name)), 2 * int(name)
    else:
        model, width = getattr(mvdist, name)(COMPONENTS), images[0].size

    def fit() -> float:
        start = time.process_time()
        model.fit(training)
        return time.process_time() - start

    floor = floor_seconds(width)
    report(fit, lambda seconds: (model.correlations(scored).sum(), seconds, seconds / floor))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--landmarks", nargs="*", default=["1000", "4000"])
    parser.add_argument("--validation", action="store_true", help="leave the test images unread")
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        step(options.step, options.validation)
        return
    print_machine()
    print("| Model or landmarks | Score | CPU seconds | Over the floor | Peak MB |")
    print("|---" * 5 + "|")
    for name in ("CCA", "RidgeCCA", *options.landmarks):
        found = run([sys.executable, __file__, "--step", name, *sys.argv[1:]])
        score, seconds, ratio = found["answer"]
        cells = f"{score:.2f} | {seconds:.0f} | {ratio:.2f} | {found['peak_mb']:,.0f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
