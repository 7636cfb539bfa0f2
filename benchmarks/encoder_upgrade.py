"""Recall of a new encoder's queries in an old encoder's index, against the number of pairs.

    MVDIST_SHARED=FOLDER python benchmarks/encoder_upgrade.py adapter
    MVDIST_SHARED=FOLDER python benchmarks/encoder_upgrade.py shared --pairs 25 100 300 1000
    MVDIST_SHARED=FOLDER python benchmarks/encoder_upgrade.py refusals

12,000 captions were embedded by three encoders. The index has 7,000 of them from the old encoder,
and the last 1,000 are the queries. No fit sees those, and no unpaired row has its partner among the
others. The new space is rotated at random, since related encoders agree in part without any map.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from hidden_pairs import data_folder, semi_paired
from scipy.stats import ortho_group
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

import mvdist

OLD, ENCODERS = "minilm_en", ("e5_en", "multi_de")
FIRST_INDEXED, FIRST_NEW_ALONE, FIRST_QUERY = 5000, 8000, 11_000
SHARED_SPACES = {
    "RidgeCCA": partial(mvdist.RidgeCCA, 128),
    "SemiPairedCCA": partial(mvdist.SemiPairedCCA, 128),
}


class Split(NamedTuple):
    training: dict[str, np.ndarray]
    queries: np.ndarray
    index: np.ndarray


@cache
def vectors(encoder: str) -> np.ndarray:
    with np.load(data_folder() / "embeddings/embeddings.npz") as data:
        return normalize(data[encoder].astype(np.float32))


def shuffled(encoder: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    order = np.random.default_rng(seed).permutation(len(vectors(OLD)))
    rotation = ortho_group.rvs(vectors(encoder).shape[1], random_state=seed + 1)
    return vectors(encoder)[order] @ rotation.astype(np.float32), vectors(OLD)[order]


def split(encoder: str, n_pairs: int, seed: int) -> Split:
    new, old = shuffled(encoder, seed)
    if n_pairs:
        new_rows = np.r_[:n_pairs, FIRST_NEW_ALONE:FIRST_QUERY]
        old_rows = np.r_[:n_pairs, FIRST_INDEXED:FIRST_NEW_ALONE]
    else:
        old_rows, new_rows = np.split(np.arange(FIRST_QUERY), 2)
    training = semi_paired(new[new_rows], old[old_rows], n_pairs)
    views = dict(zip(("new", "old"), training, strict=True))
    return Split(views, new[FIRST_QUERY:], old[FIRST_INDEXED:])


def measure(make: Callable[[], Any], rows: Split) -> dict[str, Any]:
    """Return the recall@1 in per cent, the fit's own estimate of it, and its processor time."""
    started = time.process_time()
    try:
        model = make().fit(rows.training)
    except mvdist.InputError:
        return {"recall": np.nan, "chosen": "refused"}
    seconds = time.process_time() - started
    found = mvdist.match(model, {"new": rows.queries}, gallery={"old": rows.index}, k=1)
    is_right = found["match"] == found["id"] + FIRST_QUERY - FIRST_INDEXED
    result = {"recall": 100 * is_right.mean(), "seconds": seconds}
    if isinstance(model, mvdist.EmbeddingAdapter):
        return result | {"held-out": 100 * model.cv_recall_["new"], "chosen": model.method_["new"]}
    return result | {"chosen": getattr(model, "method_", "")}


def table(methods: dict[str, Callable[[], Any]], options: argparse.Namespace) -> None:
    for encoder in options.encoders:
        for n_pairs in options.pairs:
            for name, make in methods.items():
                runs = pd.DataFrame(
                    measure(make, split(encoder, n_pairs, seed)) for seed in options.seeds
                )
                means = runs.mean(numeric_only=True).round(1).to_dict()
                each = runs["recall"].round(1).tolist(), runs["chosen"].tolist()
                print(encoder, n_pairs, name, means, *each, flush=True)


def unrelated_sets(seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield pairs of sets that no map aligns."""
    new, old = shuffled(ENCODERS[0], seed)
    rng, captions = np.random.default_rng(seed), old[:5000]
    mean, covariance = captions.mean(axis=0), np.cov(captions.T)
    noise = rng.multivariate_normal(mean, covariance, (2, 5000), method="eigh")
    yield "noise with the captions' covariance", noise[0], captions
    yield "such noise on both sides", noise[0], noise[1]
    with np.load(data_folder() / "wikipedia/wikipedia.npz") as data:
        yield "Wikipedia's image features", data["image_train"], captions
    for n_topics in (2, 20):
        is_even = KMeans(n_topics, random_state=seed).fit_predict(old) % 2 == 0
        yield f"different halves of {n_topics} topics", new[is_even], old[~is_even]


def refusals(options: argparse.Namespace) -> None:
    for seed in options.seeds:
        cases = {name: semi_paired(new, old, 0) for name, new, old in unrelated_sets(seed)}
        new, old = shuffled(ENCODERS[0], seed)
        cases["25 wrong pairs"] = semi_paired(new[:3000], old[3000:6000], 25)
        for name, views in cases.items():
            try:
                mvdist.EmbeddingAdapter().fit(views)
                print(seed, name, "NOT REFUSED", flush=True)
            except mvdist.InputError as error:
                print(seed, name, "refused:", str(error)[:130], flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["adapter", "shared", "refusals"])
    parser.add_argument("--pairs", type=int, nargs="+", default=[0, 10, 25, 100, 1000, 5000])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--encoders", nargs="+", choices=ENCODERS, default=ENCODERS)
    options = parser.parse_args()
    # RidgeCCA leaves the unpaired rows out, and few pairs give it few components.
    warnings.simplefilter("ignore", mvdist.MvdistWarning)
    if options.what == "refusals":
        refusals(options)
    elif options.what == "shared":
        table(SHARED_SPACES, options)
    else:
        table({"EmbeddingAdapter": partial(mvdist.EmbeddingAdapter, "old")}, options)


if __name__ == "__main__":
    main()
