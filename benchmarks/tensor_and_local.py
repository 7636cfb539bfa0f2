"""`TensorCCA` and `LocalityPreservingCCA` beside simpler methods, on held-out rows.

    MVDIST_SHARED=FOLDER python benchmarks/tensor_and_local.py PART [--draws N]

The parts are planted, digits, objects, local and nulls. Every setting is a default, except the
shrinkage in "objects", whose thousands of fits would else each search for one.
"""

import argparse
import os
import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mvdist
from mvdist import GCCA, KernelCCA, LocalityPreservingCCA, RidgeCCA, TensorCCA

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.nonlinear_views import curved_views, matrix_views, parity_views
from tests.support.views import linked_views

DATA = Path(os.environ.get("MVDIST_SHARED", ""), "data")


def row(name, values, form=".2f"):
    print(f"| {name} | {' | '.join(format(value, form) for value in values)} |", flush=True)


def halves(views, seed=0, n_training=1000):
    order = np.random.default_rng(seed).permutation(len(views[0]))
    return ([view[rows] for view in views] for rows in np.split(order, [n_training]))


def mfeat(*names):
    return [np.loadtxt(DATA / f"mfeat/mfeat-{name}") for name in names]


def flat(stacks):
    return [stack.reshape(len(stack), -1) for stack in stacks]


def planted(n_draws):
    print("| Parity: rows, columns | TensorCCA | GCCA | KernelCCA |")
    for n_rows, width in (300, 5), (1000, 20), (1000, 50):
        found = []
        for seed in range(n_draws):
            training, test = parity_views(n_rows, width, seed), parity_views(2000, width, 99)
            models = TensorCCA(1), GCCA(1), KernelCCA(1, n_landmarks=100)
            found.append([model.fit(training).score(test) for model in models])
        row(f"{n_rows}, {width}", np.mean(found, axis=0))
    print("| Matrices of 16 by 16: rows | TensorCCA | RidgeCCA |")
    for n_rows in 100, 500:
        found, test = [], matrix_views(2000, [(16, 16)] * 2, 99)
        for seed in range(n_draws):
            training = matrix_views(n_rows, [(16, 16)] * 2, seed)
            as_columns = RidgeCCA().fit(flat(training)).score(flat(test))
            found.append([TensorCCA().fit(training).score(test), as_columns])
        row(n_rows, np.mean(found, axis=0))


def digits(n_draws):
    print("| Multiple Features, 5-NN on 9 scores a view | TensorCCA | GCCA |")
    views, found = [*mfeat("fou", "kar", "zer"), np.arange(2000) // 200], []
    for seed in range(n_draws):
        (*training, labels), (*test, truth) = halves(views, seed)
        for model in TensorCCA(9), GCCA(9):
            classifier = make_pipeline(StandardScaler(), KNeighborsClassifier())
            classifier.fit(np.hstack(model.fit_transform(training)), labels)
            found.append(classifier.score(np.hstack(model.transform(test)), truth))
    row("Accuracy", np.reshape(found, (-1, 2)).mean(axis=0), ".1%")


def objects(n_draws):
    """Each object is 41 grey images of 16 by 16. It gets the class of the likest of 40 others."""
    with np.load(DATA / "eth80/eth80_64.npz") as data:
        order = np.lexsort((*data["angles"].T, data["object_id"]))
        grey = data["images"][order].mean(axis=3).reshape(80, 41, 16, 4, 16, 4).mean(axis=(3, 5))
        labels = data["y"][order][::41]

    def shared_axis(axis):
        def similarity(first, second):
            stacks = [np.moveaxis(images, axis, 0) for images in (first, second)]
            model = TensorCCA(3, shrinkage=0.9, tol=1e-2)
            return model.fit(stacks, ordered=False).correlations_.mean()

        return similarity

    def shared_pixels(first, second):
        model = RidgeCCA(10, shrinkage=0.9, scale="view")
        return model.fit(
            [flat([first])[0].T, flat([second])[0].T], ordered=False
        ).correlations_.mean()

    similarities = {
        "Nearest mean image": lambda a, b: -np.linalg.norm(a.mean(axis=0) - b.mean(axis=0)),
        "Nearest images": lambda a, b: -cdist(*flat([a, b])).min(axis=1).mean(),
        "Pixels shared (RidgeCCA)": shared_pixels,
        "Viewpoints shared (TensorCCA)": shared_axis(0),
        "Image rows shared (TensorCCA)": shared_axis(1),
    }
    hits = {name: [] for name in [*similarities, "The last three together"]}
    for seed in range(n_draws):
        rng = np.random.default_rng(seed)
        by_class = np.array([rng.permutation(np.flatnonzero(labels == c)) for c in range(8)])
        known, new = by_class[:, :5].ravel(), by_class[:, 5:].ravel()
        tables = [
            np.reshape([similarity(grey[a], grey[b]) for a, b in product(new, known)], (40, 40))
            for similarity in similarities.values()
        ]
        tables.append(sum(table / table.std() for table in tables[2:]))
        for name, table in zip(hits, tables, strict=True):
            hits[name].extend(labels[known][table.argmax(axis=1)] == labels[new])
    for name, found in hits.items():
        row(name, [np.mean(found)], ".1%")


def local(n_draws):
    print(
        "| Correlation, recall@10 of 1,000 | RidgeCCA | | Default | | 10 neighbours | | Paper's | |"
    )
    sets = {
        "Arch": (2, lambda seed: curved_views(2000, "arch", seed)),
        "S": (2, lambda seed: curved_views(2000, "S", seed)),
        "fou, kar": (5, lambda seed: mfeat("fou", "kar")),
        "kar, zer": (5, lambda seed: mfeat("kar", "zer")),
        "fou, mor": (5, lambda seed: mfeat("fou", "mor")),
    }
    for name, (count, draw) in sets.items():
        found, chosen = [], []
        for seed in range(n_draws):
            training, test = halves(draw(seed), seed)
            models = [
                RidgeCCA(count),
                LocalityPreservingCCA(count),
                LocalityPreservingCCA(count, n_neighbors=10),
                LocalityPreservingCCA(count, n_neighbors=10, edges="all"),
            ]
            for model in models:
                matches = mvdist.match(model.fit(training), test, k=10)
                found += [model.score(test), (matches["id"] == matches["match"]).sum() / 1000]
            chosen.append(models[1].n_neighbors_)
        row(f"{name} (chose {chosen})", np.reshape(found, (n_draws, -1)).mean(axis=0))


def nulls(n_draws):
    print("| Null | Share with p <= 0.05 | Mean held-out correlation |")
    tensor, local = TensorCCA(1), LocalityPreservingCCA(1)

    def skewed(*shape):
        return lambda seed: list(np.random.default_rng(seed).exponential(size=shape))

    def two_linked(seed):
        x, y, z = skewed(3, 150, 5)(seed)
        return [x, x + y, z]

    cases = {
        "Three skewed views": (tensor, skewed(3, 150, 5)),
        "Two skewed views linked, one apart": (tensor, two_linked),
        "Three normal views linked in pairs": (tensor, lambda s: linked_views(150, (5,) * 3, s)),
        "Two skewed stacks": (tensor, skewed(2, 150, 5, 4)),
        "LocalityPreservingCCA, skewed": (local, skewed(2, 150, 5)),
    }
    for name, (model, draw) in cases.items():
        tests = [mvdist.permutation_test(model, draw(seed), 99) for seed in range(n_draws)]
        found = [(test.pvalues[0] <= 0.05, test.cv_correlations[0]) for test in tests]
        row(name, np.mean(found, axis=0), ".3f")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (planted, digits, objects, local, nulls)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", mvdist.MvdistWarning)
    parts[options.part](options.draws)
