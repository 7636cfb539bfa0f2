"""KernelCCA on MNIST halves, beside scikit-learn's Nystroem followed by cca-zoo's RidgeCCA.

    MVDIST_SHARED=FOLDER python benchmarks/kernel_speed.py --peer-python PYTHON [--landmarks 1000]

Both get the same float64 rows, width and shrinkage. PYTHON is an interpreter that has cca-zoo.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
from harness import print_table, report, side_by_side, use_own_blas_kernels

GAMMA, SHRINKAGE, COMPONENTS = 0.02, 1e-5, 50


def halves(part: str, n_rows: int) -> list[np.ndarray]:
    with np.load(Path(os.environ["MVDIST_SHARED"], "data/mnist/mnist.npz")) as mnist:
        images = mnist[f"images_{part}"][:n_rows]
    return [half.reshape(n_rows, -1) / 255 for half in np.split(images, 2, axis=2)]


def with_mvdist(count: int):
    from mvdist import KernelCCA

    model = KernelCCA(COMPONENTS, n_landmarks=count, gamma=GAMMA, shrinkage=SHRINKAGE, scale=False)
    return lambda views: model.fit(views).transform


def peer(count: int):
    from cca_zoo.linear import RidgeCCA
    from sklearn.kernel_approximation import Nystroem

    def fit(views):
        maps = [Nystroem(gamma=GAMMA, n_components=count, random_state=seed) for seed in (0, 1)]
        features = list(map(Nystroem.fit_transform, maps, views))
        model = RidgeCCA(n_components=COMPONENTS, shrinkage=SHRINKAGE).fit(features)
        return lambda rows: model.transform(list(map(Nystroem.transform, maps, rows)))

    return fit


def step(name: str, count: int) -> None:
    fit, training = {"mvdist": with_mvdist, "peer": peer}[name](count), halves("train", 54_000)

    def test_sum(transform) -> float:
        left, right = transform(halves("test", 10_000))
        return float(np.trace(np.corrcoef(left.T, right.T), offset=COMPONENTS))

    report(lambda: fit(training), test_sum)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    parser.add_argument("--landmarks", type=int, nargs="*", default=[1000, 4000])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        step(options.step, options.landmarks[0])
        return
    pythons = {"mvdist": sys.executable, "peer": options.peer_python}
    for count in options.landmarks:
        commands = {
            name: [python, __file__, "--step", name, "--landmarks", count]
            for name, python in pythons.items()
            if python
        }
        results = side_by_side(commands, options.rounds)
        print_table(results, "mvdist")
        sums = ", ".join(f"{name} {result.answer:.2f}" for name, result in results.items())
        print(f"\n{count:,} landmarks. Sums of the test correlations: {sums}\n", flush=True)


if __name__ == "__main__":
    use_own_blas_kernels()
    main()
