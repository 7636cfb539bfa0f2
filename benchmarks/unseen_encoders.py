"""Recall between two image encoders, with default settings. No default was tuned on them.

    MVDIST_SHARED=FOLDER python benchmarks/image_encoders.py eth80_embeddings.npz
    python benchmarks/unseen_encoders.py eth80_embeddings.npz

The index has ResNet's vectors of all 3,280 photographs, and the queries are DINOv2's. They show 16
objects that no fit sees. A query must find its own photograph, among 40 other poses of its object.
No unpaired row has its partner among the others.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from hidden_pairs import semi_paired
from scipy.linalg import svd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import pairwise_distances_argmin

import mvdist

N_QUERY_OBJECTS = 16


class Split(NamedTuple):
    pairs: dict[str, np.ndarray]
    with_unpaired: dict[str, np.ndarray]
    queries: np.ndarray
    index: np.ndarray
    partners: np.ndarray


def split(path: str, n_pairs: int, seed: int) -> Split:
    with np.load(path) as data:
        new, old, objects = data["dino"], data["resnet"], data["object_id"]
    rng = np.random.default_rng(seed)
    is_query = np.isin(objects, rng.choice(np.unique(objects), N_QUERY_OBJECTS, replace=False))
    paired, others = np.split(rng.permutation(np.flatnonzero(~is_query)), [n_pairs])
    new_rows, old_rows = (np.r_[paired, others[half::2]] for half in (0, 1))
    training = semi_paired(new[new_rows], old[old_rows], n_pairs)
    pairs = {"new": new[paired], "old": old[paired]}
    with_unpaired = dict(zip(pairs, training, strict=True))
    return Split(pairs, with_unpaired, new[is_query], old, np.flatnonzero(is_query))


def nearest(mapped: np.ndarray, rows: Split) -> np.ndarray:
    return pairwise_distances_argmin(mapped, rows.index, metric="cosine")


def matched(model: Any, rows: Split) -> np.ndarray:
    found = mvdist.match(model, {"new": rows.queries}, gallery={"old": rows.index}, k=1)
    return found["match"].to_numpy()


def adapter(rows: Split) -> tuple[np.ndarray, str]:
    model = mvdist.EmbeddingAdapter(target="old").fit(rows.with_unpaired)
    remark = f"{model.method_['new']}, own estimate {100 * model.cv_recall_['new']:.0f}"
    return nearest(model.transform({"new": rows.queries})["new"], rows), remark


def procrustes(rows: Split) -> tuple[np.ndarray, str]:
    new, old = rows.pairs.values()
    new_mean, old_mean = new.mean(axis=0), old.mean(axis=0)
    left, _, right = svd((new - new_mean).T @ (old - old_mean), full_matrices=False)
    scale = np.linalg.norm(old - old_mean) / np.linalg.norm(new - new_mean)
    return nearest(scale * (rows.queries - new_mean) @ left @ right + old_mean, rows), ""


def ridge_regression(rows: Split) -> tuple[np.ndarray, str]:
    model = RidgeCV(np.logspace(-4, 2, 13)).fit(*rows.pairs.values())
    return nearest(model.predict(rows.queries), rows), ""


def ridge_cca(n_components: int | str, rows: Split) -> tuple[np.ndarray, str]:
    model = mvdist.RidgeCCA(n_components).fit(rows.pairs)
    predicted = nearest(model.predict({"new": rows.queries}, target="old"), rows)
    remark = f"{model.n_components_} components, predict {recall(predicted, rows):.1f}"
    return matched(model, rows), remark


def semi_paired_cca(rows: Split) -> tuple[np.ndarray, str]:
    model = mvdist.SemiPairedCCA("auto").fit(rows.with_unpaired)
    return matched(model, rows), f"{model.method_}, {model.n_components_} components"


def recall(found: np.ndarray, rows: Split) -> float:
    return 100 * float(np.mean(found == rows.partners))


def methods(n_pairs: int) -> dict[str, Callable[[Split], tuple[np.ndarray, str]]]:
    chosen: dict[str, Callable[[Split], tuple[np.ndarray, str]]] = {"EmbeddingAdapter": adapter}
    if n_pairs:
        chosen |= {"Procrustes": procrustes, "ridge regression": ridge_regression}
        counts = ["auto", *(count for count in (16, 64, 128, 256) if count < n_pairs)]
        chosen |= {f"RidgeCCA({count})": partial(ridge_cca, count) for count in counts}
    if n_pairs == 100:
        chosen["SemiPairedCCA(auto)"] = semi_paired_cca
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings")
    parser.add_argument("--pairs", type=int, nargs="+", default=[0, 25, 100, 1000])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("always", mvdist.MvdistWarning)
    for n_pairs in options.pairs:
        rows = split(options.embeddings, n_pairs, options.seed)
        for name, method in methods(n_pairs).items():
            started = time.process_time()
            try:
                found, remark = method(rows)
                result = f"{recall(found, rows):.1f} {remark}"
            except mvdist.InputError as error:
                result = f"refused: {error}"
            print(n_pairs, name, result, f"({time.process_time() - started:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
