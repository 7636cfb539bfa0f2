"""How well some features tell classes apart, and how much ridge they need.

Least squares on ±1 targets stands in for the classifier, since one decomposition then serves every
ridge.
"""

from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array, Codes, Mask
from mvdist.compute.products import centred_products
from mvdist.errors import InputError
from mvdist.linalg.decompositions import eigh
from mvdist.linalg.moments import Moments, total
from mvdist.selection.folds import choose_folds

# As shares of the features' total scatter, largest first.
_RIDGES = 10.0 ** -np.arange(0.5, 8.1, 0.25)
_ENOUGH_HELD_OUT = 1500
# A larger ridge is steadier and quicker to fit, so it wins unless it is this much worse.
_SLACK = 0.01
_NEGLIGIBLE = 5e-3
# Fewer rows than this say nothing when held out.
_FEWEST_ROWS = 10
_RIDGE_OF_FEW_ROWS = 0.01


class BestRidge(NamedTuple):
    """The squared hinge loss, as a share of a constant's, at the ridge λ of Σ error² + λ‖w‖²."""

    loss: float
    ridge: float


def best_ridge(features: Array, codes: Codes, folds: Codes) -> BestRidge:
    """Cross-validate features (rows, columns), given each row's class code and fold number."""
    classes = np.unique(codes)
    targets = np.where(codes[:, None] == classes[int(len(classes) == 2) :], 1.0, -1.0)
    centred = features - features.mean(axis=0)
    scatter = float(np.vdot(centred, centred))
    # Features that differ only by rounding are constant.
    if scatter <= 1e-20 * np.vdot(features, features) or len(classes) < 2:
        return BestRidge(1.0, 1.0)
    sizes = np.bincount(folds).tolist()
    try:
        scored = choose_folds(sizes, [1.0] * len(sizes), len(codes), enough=_ENOUGH_HELD_OUT).sizes
    except InputError:
        scored = {}
    if len(codes) < _FEWEST_ROWS or not scored:
        return BestRidge(1.0, _RIDGE_OF_FEW_ROWS * scatter)
    if centred.shape[1] > len(centred):
        centred = np.transpose(np.linalg.qr(centred.T, mode="r"))
    by_fold = {f: centred_products([centred], np.flatnonzero(folds == f)) for f in np.unique(folds)}
    losses = np.zeros(len(_RIDGES))
    for fold in scored:
        training = total(moments for other, moments in by_fold.items() if other != fold)
        losses += _losses(centred, targets, training, folds == fold, scatter * _RIDGES)
    losses /= sum(scored.values()) * targets.var(axis=0).sum()
    chosen = np.argmax(losses <= (1 + _SLACK) * losses.min() + _NEGLIGIBLE)
    return BestRidge(float(losses.min()), float(scatter * _RIDGES[chosen]))


def _losses(centred: Array, targets: Array, training: Moments, held: Mask, ridges: Array) -> Array:
    """Return for each ridge the squared hinge loss of the `held` out rows."""
    means = targets[~held].mean(axis=0)
    variances, axes = eigh(training.scatter)
    cross = axes.T @ (centred.T @ ((targets - means) * ~held[:, None]))
    scores, held_targets = (centred[held] - training.mean) @ axes, targets[held]
    shrinking, losses = 1 / (variances[:, None] + ridges), np.zeros(len(ridges))
    for target, products, offset in zip(held_targets.T, cross.T, means, strict=True):
        predictions = offset + scores @ (products[:, None] * shrinking)
        losses += np.sum(np.maximum(1 - target[:, None] * predictions, 0) ** 2, axis=0)
    return losses
