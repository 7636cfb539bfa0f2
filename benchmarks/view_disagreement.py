"""Detection, co-training and bootstrapping under planted disagreement, with default settings.

python benchmarks/view_disagreement.py gaussians --draws 20
python benchmarks/view_disagreement.py digits DATA_FOLDER [--draws 3]

Three rows of each class have labels, and do not disagree. Accuracy is on clean test rows, from the
second view alone, which is the one that bootstrapping teaches.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from planted_disagreement import BACKGROUND, Planted, few_labels, gaussians, shown_classes

import mvdist

LEARNERS = {
    "Labels alone": mvdist.CoTraining(n_rounds=0),
    "Co-training, plain": mvdist.CoTraining(),
    "filtered": mvdist.CoTraining(filtered=True),
    "Bootstrap, plain": mvdist.CrossViewBootstrap(filtered=False),
    "filtered ": mvdist.CrossViewBootstrap(),
}
PLAIN_ESTIMATE = mvdist.ViewDisagreement(None, threshold="mean", corrected=False)
CLEAN = 10_000


def mnist_halves(data, seed, rate, n_rows=1500):
    """Left and right halves of 1 to 9. A third of the rows are background: faint noise."""
    images, digits = data["test" if seed >= CLEAN else "train"]
    rng = np.random.default_rng(seed)
    rows = rng.choice(np.flatnonzero(digits > 0), n_rows, replace=False)
    classes = np.where(rng.random(n_rows) < 1 / 3, BACKGROUND, digits[rows])
    shown, disagree = shown_classes(rng, classes, rate)
    halves = [half.reshape(n_rows, -1) / 255 for half in np.split(images[rows], 2, axis=2)]
    views = [
        np.where(shown_classes[:, None] == BACKGROUND, np.abs(rng.normal(0, 0.1, half.shape)), half)
        for half, shown_classes in zip(halves, shown, strict=True)
    ]
    return Planted(views, classes, disagree)


def multiple_features(data, seed, rate):
    """Profile correlations and Karhunen-Loève coefficients, with the digit 0 as background."""
    order = np.random.default_rng(seed % CLEAN).permutation(2000)
    rows, rng = order[1500:] if seed >= CLEAN else order[:1500], np.random.default_rng(seed)
    classes = rows // 200
    shown, disagree = shown_classes(rng, classes, rate)
    zeros = rng.choice(rows[classes == BACKGROUND], len(rows))
    views = [
        view[np.where(shown_classes == classes, rows, zeros)]
        for view, shown_classes in zip(data, shown, strict=True)
    ]
    return Planted(views, classes, disagree)


def measure(generate, rate, seed, other_detector, learn):
    views, classes, disagree = generate(seed, rate)
    flags = mvdist.ViewDisagreement().fit(views).predict(views)
    found = flags[disagree].mean() if disagree.any() else np.nan
    other = other_detector.fit(views).predict(views)
    figures = [flags.mean(), found, np.mean(flags == disagree), np.mean(other == disagree)]
    if learn:
        test = generate(CLEAN + seed, 0)
        labels = few_labels(seed, classes, [3] * (classes.max() + 1), ~disagree)
        for model in LEARNERS.values():
            figures.append(model.fit(views, labels).score([None, test.views[1]], test.classes))
    return figures


def table(cases, only, draws, other_name, other_detector):
    names = ["Data", "Rate", "Flagged", "Found", "Right", other_name, *map(str.strip, LEARNERS)]
    print("|", " | ".join(names), "|\n" + "|---" * len(names) + "|")
    for name, generate, rates, learnt_rates in cases:
        for rate in rates if name in (only or [name]) else ():
            learn = rate in learnt_rates
            runs = [measure(generate, rate, seed, other_detector, learn) for seed in range(draws)]
            cells = [
                "" if np.isnan(mean) else f"{100 * mean:.1f}" for mean in np.mean(runs, axis=0)
            ]
            cells += [""] * (len(names) - 2 - len(cells))
            print(f"| {name} | {100 * rate:.0f} |", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["gaussians", "digits"])
    parser.add_argument(
        "data", nargs="?", type=Path, help="the folder that holds mnist/ and mfeat/"
    )
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="DATA", help="names in the first column")
    arguments = parser.parse_args()
    if arguments.experiment == "gaussians":
        cases = [
            ("Separation 8", gaussians, [0, 0.1, 0.3, 0.5, 0.7, 0.9], [0, 0.3, 0.5, 0.7, 0.9]),
            ("28 noise columns", partial(gaussians, noise=28), [0, 0.5, 0.7], [0.7]),
            ("Separation 4", partial(gaussians, separation=4), [0, 0.5, 0.7], [0.7]),
            ("60% background", partial(gaussians, background=0.6), [0.5], []),
            ("One view fails", partial(gaussians, failing=(0,)), [0.5], []),
        ]
        table(cases, arguments.only, arguments.draws, "Right, plain estimate", PLAIN_ESTIMATE)
        return
    with np.load(arguments.data / "mnist" / "mnist.npz") as file:
        mnist = {part: (file[f"images_{part}"], file[f"y_{part}"]) for part in ("train", "test")}
    mfeat = [np.loadtxt(arguments.data / "mfeat" / f"mfeat-{name}") for name in ("fac", "kar")]
    rates = [0, 0.3, 0.5, 0.7]
    cases = [
        ("MNIST halves", partial(mnist_halves, mnist), rates, [0, 0.7]),
        ("Multiple Features", partial(multiple_features, mfeat), rates, [0, 0.7]),
    ]
    table(
        cases,
        arguments.only,
        arguments.draws,
        'Right, "split"',
        mvdist.ViewDisagreement(threshold="split"),
    )


if __name__ == "__main__":
    main()
