"""The similarities on validation rows, and Wikipedia's test figures.

MVDIST_SHARED=... python benchmarks/retrieval_quality.py
"""

import gzip
import os
from pathlib import Path

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import mvdist

DATA = Path(os.environ["MVDIST_SHARED"]) / "data"
SIMILARITIES = {
    "cosine": {"similarity": "cosine"},
    "distance": {"similarity": "distance"},
    "weighted": {"similarity": "weighted"},
    "weighted, hubs": {"similarity": "weighted", "hubs": True},
}


def multi30k(held_out="val"):
    training, validation = [], []
    for language in ("en", "de"):
        words = make_pipeline(
            TfidfVectorizer(min_df=2), TruncatedSVD(300, n_iter=2, random_state=0)
        )
        lines = [
            gzip.decompress((DATA / "multi30k" / f"{part}.{language}.gz").read_bytes()).splitlines()
            for part in ("train", held_out)
        ]
        training.append(words.fit_transform(lines[0]))
        validation.append(words.transform(lines[1]))
    return training, validation, None


def mnist_halves():
    data = np.load(DATA / "mnist" / "mnist.npz")
    halves = [
        half.reshape(-1, 392) / np.float32(255) for half in np.split(data["images_train"], 2, 2)
    ]
    held_out = slice(54_000, 56_000)
    return (
        [half[:54_000] for half in halves],
        [half[held_out] for half in halves],
        data["y_train"][held_out],
    )


def wikipedia():
    data = np.load(DATA / "wikipedia" / "wikipedia.npz")
    fitted, held_out = np.split(np.random.default_rng(0).permutation(2173), [1500])
    views = [data["image_train"], data["text_train"]]
    return (
        [view[fitted] for view in views],
        [view[held_out] for view in views],
        data["y_train"][held_out],
    )


def compare_similarities():
    print("| Data | Components | Measure |", " | ".join(SIMILARITIES), "|\n" + "|---" * 7 + "|")
    for load, counts in ((multi30k, (2, 100)), (mnist_halves, (2, 50)), (wikipedia, (2, 9))):
        training, validation, labels = load()
        for count in counts:
            model = mvdist.RidgeCCA(count).fit(training)
            found = [
                mvdist.evaluate(model, validation, labels, **options).retrieval
                for options in SIMILARITIES.values()
            ]
            for measure in ("MRR", "mAP")[: 1 + (labels is not None)]:
                cells = [
                    f"{table['value'][table['measure'] == measure].mean():.3f}" for table in found
                ]
                print(f"| {load.__name__} | {count} | {measure} |", " | ".join(cells), "|")


def wikipedia_test():
    data = np.load(DATA / "wikipedia" / "wikipedia.npz")
    train, test = (
        {v: data[f"{v}_{part}"] for v in ("image", "text")} for part in ("train", "test")
    )
    print("\n| Method | Image to text | Text to image |\n|---|---|---|")
    for method in ("CCA", "RidgeCCA", "KernelCCA", "ClusterCCA"):
        model = mvdist.make_estimator(method, {"n_components": 9}).fit(train, data["y_train"])
        found = mvdist.evaluate(model, test, data["y_test"]).retrieval.query("measure == 'mAP'")
        print(f"| {method} |", " | ".join(f"{value:.3f}" for value in found["value"]), "|")
    print("| Chance |", " | ".join(f"{value:.3f}" for value in found["chance"]), "|")


if __name__ == "__main__":
    compare_similarities()
    wikipedia_test()
