"""Co-training on WebKB's pages and links, from 3 labelled course pages and 9 others.

python benchmarks/co_training_webkb.py DATA_FOLDER [--draws 20]

Accuracy is on the 1,039 pages whose labels were hidden.
"""

import argparse
from pathlib import Path

import numpy as np
from planted_disagreement import few_labels
from scipy import sparse

import mvdist

MODELS = {
    "Labels alone": mvdist.CoTraining(n_rounds=0),
    "Default": mvdist.CoTraining(),
    "Filtered": mvdist.CoTraining(filtered=True),
}


def accuracies(views, classes, seed):
    labels = few_labels(seed, classes, [3, 9])
    hidden = np.where(np.equal(labels, None), classes, None)
    return [model.fit(views, labels).score(views, hidden) for model in MODELS.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds webkb/")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    print(
        f"| File | {' | '.join(MODELS)} | Draws in which the default beats labels alone | Flagged |"
    )
    print("|---" * (len(MODELS) + 3) + "|")
    for name in ("webkb", "webkb_binary"):
        with np.load(arguments.data / "webkb" / f"{name}.npz") as file:
            views, classes = (
                {view: sparse.csr_array(file[view]) for view in ("page", "link")},
                file["y"],
            )
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
        runs = 100 * np.array([accuracies(views, classes, seed) for seed in seeds])
        cells = " | ".join(f"{errors.mean():.1f} ± {errors.std():.1f}" for errors in runs.T)
        wins = f"{np.sum(runs[:, 1] > runs[:, 0])} of {len(runs)}"
        flagged = 100 * mvdist.ViewDisagreement().fit(views).predict(views).mean()
        print(f"| {name} | {cells} | {wins} | {flagged:.1f} |", flush=True)


if __name__ == "__main__":
    main()
