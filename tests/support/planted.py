"""Gaussian classes, in some of whose rows background has replaced one view."""

import numpy as np


def planted(seed, rate, n_rows=600, noise=0, background=1 / 3, n_views=2, failing=None, gap=8):
    """The views, each row's class (0 is background), and the view that it lost, or -1."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(3, n_rows, p=[background, *[(1 - background) / 2] * 2])
    lost = rng.choice(failing or n_views, n_rows)
    lost[(classes == 0) | (rng.random(n_rows) >= rate)] = -1
    views = [rng.normal(size=(n_rows, 2 + noise)) for _ in range(n_views)]
    for index, view in enumerate(views):
        view[:, 0] += np.array([0, gap, -gap])[classes] * (lost != index)
    return views, classes, lost


def first_labels(classes, counts, eligible=True):
    labels = np.full(len(classes), None)
    for label, count in zip(np.unique(classes).tolist(), counts, strict=True):
        labels[np.flatnonzero((classes == label) & eligible)[:count]] = label
    return labels
