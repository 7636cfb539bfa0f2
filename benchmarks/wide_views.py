"""Default RidgeCCA on wide and sparse views: quality, time and peak memory.

    MVDIST_SHARED=FOLDER python benchmarks/wide_views.py [CASE ...]

Each case runs once, in a process of its own. The peak includes its data.
"""

import argparse
import gzip
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from family_speed import read
from harness import report, run
from hidden_pairs import data_folder
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

import mvdist

Work = Callable[[], dict[str, Any]]


def facts(model: mvdist.RidgeCCA) -> dict[str, Any]:
    return {"route": model.route_, "held-out": model.cv_correlations_[:3].round(3).tolist()}


def multi30k() -> Work:
    def sentences(name: str) -> list[str]:
        with gzip.open(data_folder() / f"multi30k/{name}.gz", "rt", encoding="utf-8") as file:
            return list(file)

    training, test = [], []
    for language in ("en", "de"):
        words = TfidfVectorizer(ngram_range=(1, 2))
        training.append(words.fit_transform(sentences(f"train.{language}")))
        test.append(words.transform(sentences(f"test_2016_flickr.{language}")))

    def work() -> dict[str, Any]:
        model = mvdist.RidgeCCA(n_components=100).fit(training)
        nearest = cosine_similarity(*model.transform(test)).argmax(axis=1)
        return facts(model) | {"recall@1": np.mean(nearest == np.arange(len(nearest)))}

    return work


def fitting(views: list[Any]) -> Work:
    return lambda: facts(mvdist.RidgeCCA(n_components=3).fit(views))


CASES: dict[str, Callable[[], Work]] = {
    "multi30k": multi30k,
    "citeseq": lambda: fitting(read("citeseq")),
    "dense-noise": lambda: fitting(list(np.random.default_rng(0).normal(size=(2, 200, 100_000)))),
    "sparse-noise": lambda: fitting(
        [sparse.random_array((5000, 50_000), density=0.002, rng=seed) for seed in (0, 1)]
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        report(CASES[options.step]())
        return
    for case in options.cases or CASES:
        result = run([sys.executable, __file__, "--step", case])
        print(
            f"{case}: {result['seconds']:.0f} s, {result['peak_mb']:,.0f} MB, {result['answer']}",
            flush=True,
        )


if __name__ == "__main__":
    main()
