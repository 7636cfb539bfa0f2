"""Why plain CCA gives poor filters, from one split's training images alone.

    MVDIST_SHARED=FOLDER python benchmarks/image_filters.py [--set yaleb] [--seed 1]

For the first stage's filters it prints their mean frequency in cycles a pixel and the share of the
patches' variance that their span holds. Accuracy is leave-one-out, in closed form, of a
least-squares classifier on the features. The networks see no labels, so by default each patch
loses its own mean.
"""

import argparse

import numpy as np
from image_sets import load, split
from numpy.lib.stride_tricks import sliding_window_view

from mvdist import CCANet, PCANet, RandNet
from mvdist.methods.networks.mean_removal import held_out_decisions

MODELS = (
    CCANet(shrinkage=1e-4),
    CCANet(shrinkage=1e-4, mean_removal="image"),
    CCANet(shrinkage=0.1),
    CCANet(),
    CCANet(mean_removal="image"),
    PCANet(),
    RandNet(),
)


def frequency(bank: np.ndarray) -> float:
    power = np.abs(np.fft.fft2(bank - bank.mean(axis=(1, 2), keepdims=True), (32, 32))) ** 2
    return (power * np.hypot(*np.meshgrid(*[np.fft.fftfreq(32)] * 2))).sum() / power.sum()


def share_of_variance(bank: np.ndarray, images: np.ndarray) -> float:
    windows = sliding_window_view(images[:50].astype(float), bank.shape[1:], (1, 2))
    patches = windows.reshape(-1, bank[0].size)
    patches = patches - patches.mean(axis=1, keepdims=True)
    span = np.linalg.qr(bank.reshape(len(bank), -1).T)[0]
    return ((patches @ span) ** 2).sum() / (patches**2).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=("eth80", "yaleb"), default="eth80")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    (views, y), (training, _) = load(options.set), split(options.set, options.seed)
    views, y = [view[training] for view in views], y[training]
    print(f"{'':50} frequency  variance  accuracy")
    for model in MODELS:
        decisions, _ = held_out_decisions(model.fit_transform(views), y, model.C)
        accuracy = np.mean(decisions.argmax(axis=1) == y)
        bank = model.filters_["view0"][0]
        share = share_of_variance(bank, views[0])
        print(f"{model!r:50} {frequency(bank):9.2f} {share:9.1%} {accuracy:9.1%}", flush=True)


if __name__ == "__main__":
    main()
