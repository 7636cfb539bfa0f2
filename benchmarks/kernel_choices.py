"""What the choices of the kernel methods gain on real data, with default settings.

    MVDIST_SHARED=FOLDER python benchmarks/kernel_choices.py [CASE ...] [--only NAME]

rules: MKL's rules with few labels and added views of noise. columns: the classifiers with and
without column weights. precomputed: kernel matrices beside the named kernel.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
from hidden_pairs import data_folder
from kernel_classifier_accuracy import DIGITS, features, show
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import mvdist
from mvdist.methods.svm import kernel_choice

RULES = (
    *("mean", "simplemkl", "centred_alignment"),
    *("bayesian", "boosted", "semi_supervised", "unsupervised"),
)
NOISE_WIDTHS = (2, 5, 20, 50)
N_DRAWS = 5
Rows = tuple[list[Any], np.ndarray]


def take(views: list[Any], labels: np.ndarray, rows: np.ndarray) -> Rows:
    return [view[rows] for view in views], labels[rows]


def few_label_tasks() -> Iterator[tuple[str, list[Any], np.ndarray, int, bool, dict[str, Any]]]:
    """Yield a name, the views and labels, the labels a class, whether to add noise, and options."""
    yield "Digits", features("fou zer mor"), DIGITS // 5, 25, False, {}
    yield "Digits + noise", features("fou zer mor"), DIGITS // 5, 25, True, {}
    pages = np.load(data_folder() / "webkb/webkb.npz")
    views = [sparse.csr_array(pages[view]) for view in ("page", "link")]
    yield "WebKB + noise", views, pages["y"], 10, True, {}
    news = np.load(data_folder() / "bbcsport/bbcsport.npz")
    views = [sparse.csr_array(news[view]) for view in ("segment1", "segment2")]
    steps = {"view0": "tfidf", "view1": "tfidf"}
    yield "BBC Sport + noise", views, news["y"], 5, True, {"preprocess": steps}
    kernels = [{"gamma": 4.0**power / 128} for power in range(-2, 4)]
    yield "One view", features("kar"), DIGITS // 5, 25, False, {"kernels": kernels, "scale": True}


def rules(only: str | None) -> None:
    """Half of the rows train, of which a few have labels."""
    warnings.filterwarnings("ignore", "left out")
    for name, views, labels, n_labels, add_noise, options in few_label_tasks():
        if only not in (None, name):
            continue
        results: dict[str, list[tuple[float, float, float]]] = {rule: [] for rule in RULES}
        for seed in range(N_DRAWS):
            rng = np.random.default_rng(seed)
            noise = [rng.normal(size=(len(labels), width)) for width in NOISE_WIDTHS] * add_noise
            halves = np.array_split(rng.permutation(len(labels)), 2)
            (training, truth), test = (take(views + noise, labels, half) for half in halves)
            known = np.concatenate([np.flatnonzero(truth == c)[:n_labels] for c in set(truth)])
            some_labels = np.where(np.isin(range(len(truth)), known), truth, None)
            for rule in RULES:
                start = time.process_time()
                model = mvdist.MKL(rule, **options).fit(training, some_labels)
                seconds = time.process_time() - start
                on_noise = sum(map(np.sum, list(model.weights_.values())[len(views) :]))
                results[rule].append((100 * model.score(*test), on_noise, seconds))
        show(name, "Accuracy", "Weight on noise", "CPU s")
        for rule, found in results.items():
            (accuracy, on_noise, seconds), spread = np.mean(found, axis=0), np.std(found, axis=0)[0]
            show(rule, f"{accuracy:.1f} ± {spread:.1f}", f"{on_noise:.2f}", f"{seconds:.1f}")


def many_label_tasks() -> Iterator[tuple[str, Rows, Rows]]:
    rng = np.random.default_rng(0)
    parts = np.split(rng.permutation(2000), [1200])
    for name, views in [("Digits, fou + kar", "fou kar"), ("Digits, fou + mor", "fou mor")]:
        yield name, *(take(features(views), DIGITS, part) for part in parts)
    views = [(view - view.mean(axis=0)) / view.std(axis=0) for view in features("fou kar")]
    views = [np.hstack([view, rng.normal(size=(2000, 200))]) for view in views]
    yield "Digits, idle columns", *(take(views, DIGITS, part) for part in parts)
    data = np.load(data_folder() / "wikipedia/wikipedia.npz")
    parts = [
        [data[f"{key}_{part}"] for key in ("image", "text", "y")] for part in ("train", "test")
    ]
    yield "Wikipedia", *(([image, text], labels) for image, text, labels in parts)
    data, halves = np.load(data_folder() / "mnist/mnist.npz"), []
    for part in ("train", "test"):
        images = data[f"images_{part}"][:3000] / 255
        views = [half.reshape(3000, -1) for half in np.split(images, 2, axis=2)]
        halves.append((views, data[f"y_{part}"][:3000]))
    yield "MNIST halves", *halves


def columns(only: str | None) -> None:
    show("Data", "Without weights", "Default", "Views that kept weights")
    for name, training, test in many_label_tasks():
        cells = []
        for context in patch.object(kernel_choice, "can_share", lambda *_: False), nullcontext():
            start = time.process_time()
            with context:
                model = mvdist.make_estimator(only or "KernelLDA").fit(*training)
            seconds = time.process_time() - start
            cells.append(f"{model.score(*test):.1%}, {seconds:.1f} s")
        show(name, *cells, list(model.scale_.values()).count("shared"))


def precomputed(only: str | None) -> None:
    """Each row is a group, so that both forms have the same folds."""
    views = [(view - view.mean(axis=0)) / view.std(axis=0) for view in features("fou kar")]
    parts, gamma = np.split(np.random.default_rng(0).permutation(2000), 2), 0.01
    (training, labels), (test, _) = (take(views, DIGITS, part) for part in parts)
    grams = [rbf_kernel(view, gamma=gamma) for view in training]
    new_grams = [rbf_kernel(*pair, gamma) for pair in zip(test, training, strict=True)]
    show("Method", "Largest difference on new rows", "Named, CPU s", "Precomputed, CPU s")
    for method, named, answer, y in [
        ("KernelCCA", {"gamma": gamma}, "transform", None),
        ("MKL", {"kernels": [{"gamma": gamma}]}, "predict_proba", labels),
    ]:
        answers, seconds = [], []
        forms = (
            (named | {"scale": False}, training, test),
            ({"kernel": "precomputed"}, grams, new_grams),
        )
        for options, rows, new_rows in forms:
            start = time.process_time()
            model = mvdist.make_estimator(method, options).fit(rows, y, groups=np.arange(1000))
            seconds.append(f"{time.process_time() - start:.1f}")
            answers.append(np.array(getattr(model, answer)(new_rows)))
        show(method, f"{np.abs(answers[0] - answers[1]).max():.0e}", *seconds)


if __name__ == "__main__":
    cases = {"rules": rules, "columns": columns, "precomputed": precomputed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--only", metavar="NAME", help="one task of rules, or method of columns")
    arguments = parser.parse_args()
    for case in arguments.cases or cases:
        cases[case](arguments.only)
