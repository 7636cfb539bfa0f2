"""Test accuracy of the kernel classifiers with default settings.

    MVDIST_SHARED=FOLDER python benchmarks/kernel_classifier_accuracy.py [CASE ...]

absent: Multiple Features' Fourier and Karhunen-Loève views, digits 0-4 against 5-9, when training
rows lack a view. digits: its six views and ten classes. rows: from 1,000 to 100,000 generated
rows, with the automatic C and with others. probabilities: log loss and calibration error, beside
scikit-learn's calibrated SVC.
"""

import argparse
import time

import numpy as np
from hidden_pairs import data_folder
from kernel_classifier_speed import clustered
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import mvdist
from mvdist.methods.svm.mkl import RULES
from mvdist.model.classifier import Classifier

DIGITS = np.arange(2000) // 200


def features(names: str) -> list[np.ndarray]:
    return [np.loadtxt(data_folder() / f"mfeat/mfeat-{name}") for name in names.split()]


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def split_score(
    model: Classifier, views: list[np.ndarray], share: float, drop: bool, seed: int
) -> float:
    rng, labels = np.random.default_rng(seed), DIGITS >= 5
    train, test = np.split(rng.permutation(2000), 2)
    lacks = np.where(rng.random(1000) < share, rng.integers(2, size=1000), -1)
    if drop:
        train, lacks = train[lacks < 0], lacks[lacks < 0]
    given = [np.where(lacks[:, None] == at, np.nan, view[train]) for at, view in enumerate(views)]
    return model.fit(given, labels[train]).score([view[test] for view in views], labels[test])


def absent() -> None:
    views = features("fou kar")
    show("Method", "Complete", "50% lack a view", "90% lack a view", "90%, those rows dropped")
    others = [
        mvdist.PSVM2V(),
        mvdist.SVM2K(),
        mvdist.ReducedSVM(),
        mvdist.MKL(),
        mvdist.KernelLDA(),
    ]
    for model in [mvdist.RPSVM2V(), mvdist.RPSVM2V(n_landmarks=100), *others]:
        cells = []
        for share, drop in [(0, False), (0.5, False), (0.9, False), (0.9, True)]:
            if model in others and (drop or share == 0.5):
                cells.append("")
                continue
            scores = [100 * split_score(model, views, share, drop, seed) for seed in range(5)]
            cells.append(f"{np.mean(scores):.1f} ± {np.std(scores):.1f}")
        show(model, *cells)


def digits() -> None:
    views = features("fac fou kar mor pix zer")
    train, test = np.split(np.random.default_rng(0).permutation(2000), 2)
    show("Method", "Accuracy", "CPU s", "Weights of fac, fou, kar, mor, pix, zer")
    for model in [*map(mvdist.MKL, RULES), mvdist.ReducedSVM(), mvdist.KernelLDA()]:
        start = time.process_time()
        model.set_params(n_landmarks=100).fit([view[train] for view in views], DIGITS[train])
        seconds = time.process_time() - start
        accuracy = model.score([view[test] for view in views], DIGITS[test])
        weights = [f"{weight[0]:.2f}" for weight in getattr(model, "weights_", {}).values()]
        show(model, f"{accuracy:.1%}", f"{seconds:.0f}", ", ".join(weights))


def rows() -> None:
    test = clustered(20_000, seed=4)
    show("Rows", "Automatic C", "Passes", "Accuracy", "With C / 30", "With 30 C")
    for n_rows in (10**3, 10**4, 10**5):
        training = clustered(n_rows, seed=3)
        model = mvdist.RPSVM2V(n_landmarks=200).fit(*training)
        cost, scores = model.C_["view0"], [model.score(*test)]
        for factor in (1 / 30, 30):
            other = mvdist.RPSVM2V(n_landmarks=200, C=cost * factor, ridge=model.ridge_, tol=1e-3)
            scores.append(other.fit(*training).score(*test))
        show(f"{n_rows:,}", f"{cost:.3g}", model.n_passes_, *(f"{score:.1%}" for score in scores))


def calibration_error(labels: np.ndarray, chances: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, in ten bins of confidence."""
    confidence, is_right = chances.max(axis=1), chances.argmax(axis=1) == labels
    bins = np.minimum(10 * confidence, 9).astype(int)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(labels)


def probabilities() -> None:
    pages = np.load(data_folder() / "webkb/webkb.npz")
    # The views, the labels, how many rows to train on, and whether SVC standardises.
    tasks = {
        "Digits, 10 classes": (features("fou zer"), DIGITS, 600, True),
        "Digits, 2 classes": (features("fou kar"), DIGITS // 5, 300, True),
        "WebKB": ([pages["page"], pages["link"]], pages["y"], 300, False),
    }
    show("Method", *tasks)
    for method in ("SVC", "ReducedSVM", "MKL", "RPSVM2V", "PSVM2V", "SVM2K", "KernelLDA"):
        cells = []
        for views, labels, n_train, standardise in tasks.values():
            parts = np.split(np.random.default_rng(0).permutation(len(labels)), [n_train])
            train, test = ([view[part] for view in views] for part in parts)
            if method == "SVC":
                svc = CalibratedClassifierCV(SVC(C=10), ensemble=False)
                model = make_pipeline(StandardScaler(with_std=standardise), svc)
                train, test = np.hstack(train), np.hstack(test)
            else:
                model = mvdist.make_estimator(method)
            found = labels[parts[1]], model.fit(train, labels[parts[0]]).predict_proba(test)
            cells.append(f"{log_loss(*found):.3f} ({calibration_error(*found):.3f})")
        show(method, *cells)


if __name__ == "__main__":
    cases = {"absent": absent, "digits": digits, "rows": rows, "probabilities": probabilities}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    for case in parser.parse_args().cases or cases:
        cases[case]()
