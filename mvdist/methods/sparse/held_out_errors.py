"""How much of the target a view's scores explain on held-out folds, from covariances alone."""

from collections.abc import Sequence

import numpy as np

from mvdist.arrays import Array, reciprocal
from mvdist.methods.sparse.problems import Covariances, Rows


def score_moments(
    covariances: Covariances,
    view: int,
    target: int,
    weights: Array,
    rows: Sequence[Rows],
    count: int,
) -> tuple[Array, Array]:
    """Return the covariances of a view's last `count` scores with all its scores and the target.

    `weights` are (problems, scores, width), and `rows` has each problem's. The results are
    (problems, count, scores) and (problems, count, the target's width).
    """
    flat = {view: weights[:, -count:].reshape(-1, weights.shape[2])}
    repeated, shape = [union for union in rows for _ in range(count)], (len(rows), count, -1)
    with_columns = covariances.products(view, flat, repeated)[view].reshape(shape)
    with_target = covariances.products(target, flat, repeated)[view].reshape(shape)
    return with_columns @ weights.mT, with_target


def added_variance(
    covariances: Covariances,
    view: int,
    target: int,
    weights: Array,
    slopes: Array,
    folds: tuple[Sequence[Rows], Sequence[Rows]],
    factors: Array,
) -> tuple[Array, Array]:
    """Return the held-out variance (problems,) of the target that the last score adds.

    `folds` has each problem's training rows, on which its scores are uncorrelated, and its held-out
    rows, which are centred on their own means. The target's columns are multiplied by `factors`.
    `slopes` (problems, earlier scores, columns) are theirs on the training rows, and the second
    result has the last score's too.
    """
    within, with_target = score_moments(covariances, view, target, weights, folds[0], 1)
    slope = with_target * factors * reciprocal(within[..., -1:])
    within, with_target = score_moments(covariances, view, target, weights, folds[1], 1)
    with_errors = with_target * factors - within[..., :-1] @ slopes
    added = np.vecdot(slope, 2 * with_errors - within[..., -1:] * slope)[:, 0]
    return added, np.hstack([slopes, slope])
