"""Planted data for tensor and locality-preserving CCA."""

import numpy as np


def parity_views(n_rows, width=5, seed=0, n_views=3, noise=0.5):
    """Each view hides a random sign, and the signs multiply to 1. Any two views are independent."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(100)
    signs = rng.choice([-1.0, 1.0], (n_views, n_rows))
    signs[-1] = signs[:-1].prod(axis=0)
    return [
        np.c_[sign + noise * rng.normal(size=n_rows), rng.normal(size=(n_rows, width - 1))]
        @ np.linalg.qr(fixed.normal(size=(width, width)))[0]
        for sign in signs
    ]


SHAPES = (7, 5), (4, 6)


def planted_axes(shapes=SHAPES):
    """The two patterns' weights (size, 2) along each axis of each view."""
    rng = np.random.default_rng(100)
    return [np.linalg.qr(rng.normal(size=(size, 2)))[0] for size in np.ravel(shapes)]


def matrix_views(n_rows, shapes=SHAPES, seed=0):
    """Two stacks of matrices that share two factors, each with a pattern of rank one."""
    rng, axes = np.random.default_rng(seed), planted_axes(shapes)
    factors, views = rng.normal(size=(n_rows, 2)) * [3, 1.5], []
    for shape, a, b in zip(shapes, axes[::2], axes[1::2], strict=True):
        views.append(np.einsum("nk,hk,wk->nhw", factors, a, b) + rng.normal(size=(n_rows, *shape)))
    return views


def curved_views(n_rows, shape="arch", seed=0, noise=0.1):
    """One sheet, bent differently in two views of five columns: an "arch", or folded to an "S"."""
    rng, views = np.random.default_rng(seed), []
    along, across = rng.uniform(-1, 1, (2, n_rows))
    for bend in (1.5, 1.2):
        if shape == "arch":
            curve = 5 * np.c_[np.cos(bend * along), np.sin(bend * along)]
        else:
            angle = bend * np.pi * along
            curve = np.c_[np.sin(angle), np.sign(along) * (np.cos(angle) - 1)]
        rows = np.c_[curve, across, np.zeros((n_rows, 2))] + noise * rng.normal(size=(n_rows, 5))
        views.append(rows @ np.linalg.qr(rng.normal(size=(5, 5)))[0])
    return views
