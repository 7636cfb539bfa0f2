"""`n_components="auto"` beside fixed numbers, and `predict` beside ridge regression.

MVDIST_SHARED=... python benchmarks/auto_components.py [PART ...] [--pairs N ...] [--fixed K ...]
"""

import argparse
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from retrieval_quality import multi30k
from scipy.stats import ortho_group
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import normalize

import mvdist
from mvdist.compute.partner_ranks import partner_ranks

DATA = Path(os.environ["MVDIST_SHARED"]) / "data"
ENCODERS = ("e5_en", "multi_de")


def embeddings(encoder, n_pairs):
    """Training pairs, and 1,000 new queries with an index of 7,000 that their partners lead."""
    data, order = np.load(DATA / "embeddings/embeddings.npz"), np.random.default_rng(0)
    order = order.permutation(12_000)
    old, new = (normalize(data[name].astype("f4"))[order] for name in ("minilm_en", encoder))
    new = new @ ortho_group.rvs(384, random_state=1).astype("f4")
    return [new[:n_pairs], old[:n_pairs]], [new[11_000:], np.roll(old[5000:], 1000, axis=0)]


def mfeat(*names):
    order = np.random.default_rng(0).permutation(2000)
    views = [np.loadtxt(DATA / "mfeat" / f"mfeat-{name}")[order] for name in names]
    return [view[:1000] for view in views], [view[1000:] for view in views]


def recall(queries, index):
    return 100 * np.mean(partner_ranks(queries, index)[0] == 1)


def recall_of(model, test):
    return recall(model.embed([test[0], None])[0], model.embed([None, test[1]])[1])


def compare_numbers(name, training, measure, fixed):
    found = mvdist.RidgeCCA("auto").fit(training)
    most = min(len(training[0]) - 1, *(view.shape[1] for view in training))
    # A fit keeps no more than the rows and columns allow.
    counts = sorted({min(count, most) for count in fixed})
    by_count = {count: measure(mvdist.RidgeCCA(count).fit(training)) for count in counts}
    cells = ", ".join(f"{count}: {value:.1f}" for count, value in by_count.items())
    print(f"| {name} | {found.n_components_} | {measure(found):.1f} | {cells} |", flush=True)


def on_embeddings(options):
    for encoder in ENCODERS:
        for n_pairs in options.pairs:
            training, test = embeddings(encoder, n_pairs)
            name = f"{encoder}, {n_pairs:,} pairs"
            compare_numbers(name, training, lambda m, test=test: recall_of(m, test), options.fixed)


def on_other_views(options):
    training, validation, _ = multi30k("test_2016_flickr")
    compare_numbers("Multi30k", training, lambda m: recall_of(m, validation), options.fixed)
    for names in (("fou", "kar"), ("zer", "fac")):
        training, test = mfeat(*names)
        name = f"mfeat, {' and '.join(names)}"
        compare_numbers(name, training, lambda m, test=test: recall_of(m, test), (8, 16, 32, 64))
    data = np.load(DATA / "wikipedia/wikipedia.npz")
    training, test = (
        [data[f"{v}_{part}"] for v in ("image", "text")] for part in ("train", "test")
    )

    def precision(model):
        table = mvdist.evaluate(model, test, data["y_test"]).retrieval
        return 100 * table["value"][table["measure"] == "mAP"].mean()

    compare_numbers("Wikipedia (mAP)", training, precision, (2, 4, 6, 9))
    compare_numbers("Wikipedia", training, lambda m: recall_of(m, test), (2, 4, 6, 9))


def on_omics(options):
    breast = np.load(DATA / "breast_tcga/breast_tcga.npz")
    mice = [pd.read_csv(DATA / "nutrimouse" / f"{view}.csv") for view in ("gene", "lipid")]
    tumours = [breast[f"{view}_train"] for view in ("mrna", "mirna", "protein")]
    for name, method, views in (
        ("Nutrimouse", mvdist.RidgeCCA, mice),
        ("Breast, mRNA and miRNA", mvdist.RidgeCCA, tumours[:2]),
        ("Breast, mRNA and protein", mvdist.RidgeCCA, tumours[::2]),
        ("Breast, three views", mvdist.GCCA, tumours),
    ):
        print(f"| {name} | {method('auto').fit(views).n_components_} |", flush=True)


def on_noise(options):
    for name, model in (
        ('RidgeCCA("auto")', mvdist.RidgeCCA("auto")),
        ("KernelCCA()", mvdist.KernelCCA(n_landmarks=20)),
    ):
        counts, held_out = [], []
        for seed in range(1000, 1000 + options.sets):
            model.fit(list(np.random.default_rng(seed).normal(size=(2, 60, 8))))
            counts.append(model.n_components_)
            held_out.append(model.cv_correlations_.mean())
        error = np.std(held_out, ddof=1) / len(held_out) ** 0.5
        print(f"| {name} | {np.mean(counts):.2f} | {np.mean(held_out):.3f} ± {error:.3f} |")


def on_prediction(options):
    for encoder in ENCODERS:
        for n_pairs in options.pairs:
            training, (queries, index) = embeddings(encoder, n_pairs)
            index, cells = normalize(index), []
            ridge = RidgeCV(np.geomspace(1e-4, 10, 21)).fit(*training)
            cells.append(f"ridge regression {recall(normalize(ridge.predict(queries)), index):.1f}")
            for method in options.methods:
                try:
                    model = mvdist.make_estimator(method, {"n_components": 384}).fit(training)
                except mvdist.InputError:
                    continue
                predicted = normalize(model.predict([queries, None]))
                cells.append(f"{method} {recall(predicted, index):.1f}")
            print(f"| {encoder}, {n_pairs:,} pairs |", " | ".join(cells), "|", flush=True)


PARTS = {
    "embeddings": on_embeddings,
    "others": on_other_views,
    "omics": on_omics,
    "noise": on_noise,
    "predict": on_prediction,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--pairs", nargs="+", type=int, default=(100, 400, 1000, 5000))
    parser.add_argument("--fixed", nargs="*", type=int, default=(64, 128, 256))
    parser.add_argument("--methods", nargs="+", default=("RidgeCCA", "CCA", "ProbabilisticCCA"))
    parser.add_argument("--sets", type=int, default=60, help="of noise")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        PARTS[part](arguments)
