"""SemiPairedCCA against RidgeCCA, where the unpaired rows may not help.

    MVDIST_SHARED=FOLDER python benchmarks/semi_paired_correlation.py [--components 20]

The figure is the mean test correlation. With "hidden" partners every unpaired row's partner is
among the other view's rows; with "absent" partners none is.
"""

import argparse
import gzip
import time

import numpy as np
from hidden_pairs import data_folder, semi_paired
from mnist_halves import halves
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import mvdist

Views = list[np.ndarray]


def mnist() -> tuple[Views, Views]:
    with np.load(data_folder() / "mnist/mnist.npz") as data:
        return halves(data["images_train"][:54_000]), halves(data["images_test"])


def multi30k() -> tuple[Views, Views]:
    def sentences(name: str) -> list[str]:
        with gzip.open(data_folder() / f"multi30k/{name}.gz", "rt", encoding="utf-8") as file:
            return list(file)

    training, test = [], []
    for language in ("en", "de"):
        features = make_pipeline(TfidfVectorizer(min_df=2), TruncatedSVD(300, random_state=0))
        training.append(features.fit_transform(sentences(f"train.{language}")))
        test.append(features.transform(sentences(f"test_2016_flickr.{language}")))
    return training, test


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--components", type=int, default=20)
    parser.add_argument("--pairs", type=int, nargs="+", default=[200, 1000])
    parser.add_argument("--seed", type=int, default=0, help="of the draw of the pairs")
    options = parser.parse_args()
    print("| Data | Pairs | Partners | RidgeCCA | SemiPairedCCA | Change | Winner | Seconds |")
    print("|---" * 8 + "|")
    for name, load in (("MNIST halves", mnist), ("Multi30k", multi30k)):
        training, test = load()
        order = np.random.default_rng(options.seed).permutation(len(training[0]))
        x, y = (view[order] for view in training)
        for n_pairs in options.pairs:
            ridge = mvdist.RidgeCCA(options.components).fit([x[:n_pairs], y[:n_pairs]]).score(test)
            apart = x[: len(x) // 2], np.vstack([y[:n_pairs], y[len(x) // 2 :]])
            for partners, views in (("hidden", (x, y)), ("absent", apart)):
                start = time.perf_counter()
                model = mvdist.SemiPairedCCA(options.components, judge="correlation")
                model.fit(semi_paired(*views, n_pairs))
                seconds, score = time.perf_counter() - start, model.score(test)
                winner = model.method_ + f", {model.rounds_} rounds" * bool(model.rounds_)
                cells = [name, f"{n_pairs:,}", partners, f"{ridge:.3f}", f"{score:.3f}"]
                cells += [f"{score / ridge - 1:+.1%}", winner, f"{seconds:.0f}"]
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
