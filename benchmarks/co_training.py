"""Co-training against its own labels alone, on every labelled set, with default settings.

python benchmarks/co_training.py DATA_FOLDER [--draws N] [--first-seed 2000] [--only NAME ...]

Accuracy is on the rows whose labels were hidden. The defaults were chosen on seeds below 2000.
"""

import argparse
from pathlib import Path

import numpy as np
from labelled_sets import labelled_sets
from planted_disagreement import few_labels
from sklearn.metrics import accuracy_score, balanced_accuracy_score

import mvdist

MODELS = mvdist.CoTraining(n_rounds=0), mvdist.CoTraining()
# Besides three labels a class.
OTHER_COUNTS = {"webkb": [[3, 9]], "webkb_binary": [[3, 9]], "internet_ads": [[10, 10], [3, 17]]}


def cases(data):
    """Yield a name, views, a function from a seed to the classes, and each class's labels."""
    for name, views, classes in labelled_sets(data):
        for counts in [np.minimum(3, np.bincount(classes) // 2), *OTHER_COUNTS.get(name, [])]:
            yield name, views, lambda seed, classes=classes: classes, counts
        if name == "mfeat fac kar":
            for counts in ([10, 10], [18, 2]):
                yield "mfeat, one digit", views, lambda seed, y=classes: y == seed % 10, counts
        if name == "mnist":
            rows = np.isin(classes, [4, 9])
            halves, nines = [view[rows] for view in views], classes[rows] == 9
            yield "mnist, 4 and 9", halves, lambda seed, nines=nines: nines, [3, 3]


def figures(views, classes, counts, seed):
    """Return accuracy and balanced accuracy (2, models), in percent."""
    labels = few_labels(seed, classes, counts)
    hidden = np.equal(labels, None)
    guesses = [model.fit(views, labels).predict(views)[hidden] for model in MODELS]
    return [
        [100 * measure(classes[hidden], guess) for guess in guesses]
        for measure in (accuracy_score, balanced_accuracy_score)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds webkb/, mfeat/ and so on")
    parser.add_argument("--draws", type=int, help="by default 10, or 3 for the slowest sets")
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="names in the first column")
    arguments = parser.parse_args()
    print("| Set | Labels | Draws | Labels alone | Co-training | Gain | Balanced gain |")
    print("|---" * 7 + "|")
    for name, views, classes_of, counts in cases(arguments.data):
        if arguments.only and name not in arguments.only:
            continue
        draws = arguments.draws or (10 if len(counts) == 2 or views[0].shape[0] < 200 else 3)
        seeds = range(arguments.first_seed, arguments.first_seed + draws)
        runs = np.array([figures(views, 1 * classes_of(seed), counts, seed) for seed in seeds])
        (alone, together), (gains, balanced) = runs[:, 0].mean(axis=0), np.diff(runs)[..., 0].T
        labels = " + ".join(map(str, counts)) if len(counts) == 2 else "3 a class"
        print(
            f"| {name} | {labels} | {draws} | {alone:.1f} | {together:.1f} | {gains.mean():+.1f} ± "
            f"{gains.std(ddof=1) / np.sqrt(draws):.1f} | {balanced.mean():+.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
