"""Clustering with default settings, beside scikit-learn's spectral clustering of the joined views.

python benchmarks/clustering.py accuracy DATA_FOLDER [--seeds 3]
python benchmarks/clustering.py size [--rows 1000000]

Accuracy is the share of rows in their class, under the best pairing of clusters with classes.
scikit-learn gets a graph of 10 neighbours, and the better result of two: of the columns as they
are, and standardised, with tf-idf for words.
"""

import argparse
import warnings
from itertools import chain
from pathlib import Path

import dask.array as da
import numpy as np
from harness import report
from labelled_sets import labelled_sets
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import SpectralClustering
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import StandardScaler

from mvdist import CCAClustering, MultiviewSpectralClustering

GRAPHS = ("joint", "summed", "coregularized")
# Choosing the shrinkage of their wide views takes long.
WITHOUT_CCA = ("webkb", "webkb_binary", "internet_ads", "yaleb", "eth80")


def accuracy(classes, clusters):
    counts = contingency_matrix(classes, clusters)
    return 100 * counts[linear_sum_assignment(-counts)].sum() / len(classes)


def scikit_learn(views, classes):
    as_given = [view.toarray() if sparse.issparse(view) else view for view in views]
    scaled = [
        TfidfTransformer().fit_transform(view).toarray()
        if sparse.issparse(view)
        else StandardScaler().fit_transform(view)
        for view in views
    ]
    model = SpectralClustering(classes.max() + 1, affinity="nearest_neighbors", random_state=0)
    found = [model.fit_predict(np.hstack(joined, dtype=float)) for joined in (as_given, scaled)]
    return max(found, key=lambda clusters: accuracy(classes, clusters))


def bundled_sets():
    """scikit-learn's small tables, cut into views, with their rows shuffled like the others'."""
    for load, n_views in (load_iris, 2), (load_wine, 2), (load_breast_cancer, 3):
        rows, classes = load(return_X_y=True)
        order = np.random.default_rng(0).permutation(len(rows))
        views = np.array_split(rows[order], n_views, axis=1)
        yield load.__name__.removeprefix("load_"), views, classes[order]


def compare(data, n_seeds):
    headings = ["Set", "Default (range)", *GRAPHS, "scikit-learn", "CCAClustering", "ARI of both"]
    print(f"| {' | '.join(headings)} |\n" + "|---" * len(headings) + "|")
    for name, views, classes in chain(labelled_sets(data), bundled_sets()):
        count, reference = classes.max() + 1, scikit_learn(views, classes)
        runs = [
            MultiviewSpectralClustering(count, random_state=seed).fit_predict(views)
            for seed in range(n_seeds)
        ]
        others = [MultiviewSpectralClustering(count, graph=g).fit_predict(views) for g in GRAPHS]
        others += [
            reference,
            None if name in WITHOUT_CCA else CCAClustering(count).fit_predict(views),
        ]
        scores = [accuracy(classes, clusters) for clusters in runs]
        cells = [
            f"{np.mean(scores):.1f} ({min(scores):.1f} to {max(scores):.1f})",
            *("-" if found is None else f"{accuracy(classes, found):.1f}" for found in others),
            ", ".join(f"{adjusted_rand_score(classes, c):.2f}" for c in (runs[0], reference)),
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def size(n_rows):
    """Ten planted clusters in two float32 views of 128 columns, made block by block."""
    classes, generator = da.arange(n_rows, chunks=10_000) % 10, da.random.default_rng(0)
    means = 5 * (classes[:, None] == np.arange(128)).astype(np.float32)
    views = [
        means + generator.standard_normal(means.shape, chunks=means.chunks, dtype=np.float32)
        for _ in range(2)
    ]
    report(
        lambda: MultiviewSpectralClustering(10).fit_predict(views).compute(),
        lambda clusters: accuracy(classes.compute(), clusters),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["accuracy", "size"])
    parser.add_argument("data", type=Path, nargs="?", help="the folder that holds the data sets")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if arguments.study == "size":
        size(arguments.rows)
    else:
        compare(arguments.data, arguments.seeds)


if __name__ == "__main__":
    main()
