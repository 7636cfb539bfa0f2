"""How often the gate passes sound batches and holds broken ones, on real and generated data.

    MVDIST_SHARED=FOLDER python benchmarks/retrain_gate.py

Each trial fits RidgeCCA to half of a data set and judges batches drawn from the other half by the
rules that a run applies to a new segment. A fault is applied to the second view.
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import ortho_group
from sklearn.datasets import load_digits

import mvdist
from mvdist.data.block import Block
from mvdist.lifecycle.gate.profile import Profile
from mvdist.lifecycle.holdout import Holdout

SIZES = (5, 20, 200)
FAULTS = {
    "scrambled": lambda y, rng, world: y[np.roll(np.arange(len(y)), 1)],
    "rotated": lambda y, rng, world: y @ world["rotation"],
    "times 2": lambda y, rng, world: y * 2,
    "times 0.5": lambda y, rng, world: y * 0.5,
    "shifted by 1 sd": lambda y, rng, world: y + world["sd"] * rng.choice([-1, 1], y.shape[1]),
    "shifted by 3 sd": lambda y, rng, world: y + 3 * world["sd"] * rng.choice([-1, 1], y.shape[1]),
}


def generated(noise, widths, n_rows=20_000):
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=n_rows)
    factors = rng.normal(size=(10, 10))[labels] + rng.normal(size=(n_rows, 10))
    views = [
        factors @ rng.normal(size=(10, width)) + noise * rng.normal(size=(n_rows, width))
        for width in widths
    ]
    return *views, labels


def data_sets():
    yield "Generated, strong", generated(4, (128, 96))
    yield "Generated, weak", generated(20, (128, 96))
    digits = load_digits()
    yield (
        "Digit halves",
        (*(h.reshape(-1, 32) for h in np.split(digits.images, 2, 2)), digits.target),
    )
    if folder := os.environ.get("MVDIST_SHARED"):
        data = Path(folder) / "data"
        mnist = np.load(data / "mnist/mnist.npz")
        halves = np.split(mnist["images_train"][:20_000] / 255, 2, axis=2)
        yield "MNIST halves", (*(h.reshape(-1, 392) for h in halves), mnist["y_train"][:20_000])
        views = (np.loadtxt(data / f"mfeat/mfeat-{name}") for name in ("fou", "kar"))
        yield "Multiple Features", (*views, np.arange(2000) // 200)
        wiki = np.load(data / "wikipedia/wikipedia.npz")
        yield "Wikipedia", (wiki["text_train"], wiki["image_train"], wiki["y_train"])


def block_of(x, y):
    present = np.ones(len(x), bool)
    return Block(np.arange(len(x)), {"x": x, "y": y}, {"x": present, "y": present})


def trial(x, y, labels, rng, quarantined):
    old, new = np.array_split(rng.permutation(len(x)), 2)
    rows = block_of(x[old], y[old])
    held_out = Holdout(0.1).is_held_out(rows)
    model = mvdist.RidgeCCA(5).fit(rows.take(~held_out).values)
    scorer = model.fitted_.scorer(mvdist.as_corpus(rows.values))
    profile = Profile.of(scorer, rows.take(held_out))
    world = {"rotation": ortho_group.rvs(y.shape[1], random_state=rng), "sd": y.std(axis=0)}

    def judge(kind, size, first, second):
        faults, _ = profile.find_faults(
            profile.measuring(scorer).summarise(block_of(first, second))
        )
        quarantined[kind, size].append(bool(faults))

    for size in SIZES:
        for label in np.unique(labels):
            one_class = rng.permutation(new[labels[new] == label])[:size]
            judge("sound, one class", size, x[one_class], y[one_class])
            mixed = rng.choice(new, size, replace=False)
            judge("sound", size, x[mixed], y[mixed])
            for kind, fault in FAULTS.items():
                judge(kind, size, x[mixed], fault(y[mixed], rng, world))
    return model.cv_correlations_[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    trials, kinds = parser.parse_args().trials, ["sound", "sound, one class", *FAULTS]
    print(f"Per cent held, of {10 * trials} batches each of {' / '.join(map(str, SIZES))} rows\n")
    print(
        "| Data (first correlation) |", " | ".join(kinds), "|\n" + "|---" * (len(kinds) + 1) + "|"
    )
    for name, data in data_sets():
        rng, quarantined = np.random.default_rng(1), defaultdict(list)
        first = np.mean([trial(*data, rng, quarantined) for _ in range(trials)])
        cells = (
            " / ".join(f"{100 * np.mean(quarantined[k, n]):.0f}" for n in SIZES) for k in kinds
        )
        print(f"| {name} ({first:.2f}) |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
