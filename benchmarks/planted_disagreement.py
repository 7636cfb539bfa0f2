"""Two views with a known share of rows in which background has replaced one of them."""

from typing import NamedTuple

import numpy as np

BACKGROUND = 0


class Planted(NamedTuple):
    views: list[np.ndarray]
    classes: np.ndarray
    disagree: np.ndarray


def shown_classes(rng, classes, rate, failing=(0, 1)):
    """What each view shows, when a share of the foreground rows lose one of the `failing` views."""
    disagree = (classes != BACKGROUND) & (rng.random(len(classes)) < rate)
    lost = rng.choice(failing, len(classes))
    return [np.where(disagree & (lost == view), BACKGROUND, classes) for view in (0, 1)], disagree


def gaussians(seed, rate, n_rows=600, separation=8, noise=0, background=1 / 3, failing=(0, 1)):
    """Unit Gaussians at 0 (background) and at ± `separation` on one of 2 + `noise` columns."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(3, n_rows, p=[background, *[(1 - background) / 2] * 2])
    shown, disagree = shown_classes(rng, classes, rate, failing)
    views = [rng.normal(size=(n_rows, 2 + noise)) for _ in shown]
    for view, in_view in zip(views, shown, strict=True):
        view[:, 0] += np.array([0, separation, -separation])[in_view]
    return Planted(views, classes, disagree)


def few_labels(seed, classes, counts, eligible=True):
    """So many labels of each class, on eligible rows, and None elsewhere."""
    rng, labels = np.random.default_rng(seed), np.full(len(classes), None)
    for label, count in enumerate(counts):
        rows = np.flatnonzero((classes == label) & eligible)
        labels[rng.choice(rows, count, replace=False)] = label
    return labels
