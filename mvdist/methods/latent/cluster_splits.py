"""Ways to cut one cluster in two, from which EM can start.

Clusters that lie apart show along a principal axis or a canonical pair. Clusters that differ only
in how their views correlate have the same means, and show in the products of the two views.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mvdist.arrays import Array, Mask, reciprocal
from mvdist.linalg.decompositions import svd
from mvdist.linalg.moments import spans_of

_DIRECTIONS, _POWER_STEPS = 2, 15


def splits(rows: Array, scale: Array, ranks: Sequence[int], to_columns: Array) -> Iterator[Mask]:
    """Yield a few masks that each cut a cluster's rows in two.

    Parameters
    ----------
    rows : array (rows, rank)
        The cluster's rows less its mean, with the long ones shortened.
    scale : array (rank, rank)
        The cluster's scale matrix.
    ranks : two ints
        How many of the coordinates each view has.
    to_columns : array (rank, columns)
        From the coordinates to the standardised columns.
    """
    yield from map(_two_means, svd(rows @ to_columns)[0].T[:_DIRECTIONS])
    first, second = (
        np.linalg.solve(np.linalg.cholesky(scale[span, span]), rows[:, span].T).T
        for span in spans_of(ranks)
    )
    left, _, right = svd(first.T @ second)
    pairs = zip((first @ left).T[:_DIRECTIONS], (second @ right.T).T, strict=False)
    for one, other in pairs:
        yield _two_means(one + other)
        yield _above_median(np.abs(one + other) / (np.hypot(one, other) + 1e-300))
    yield from map(_above_median, _varying_products(first, second))


def _varying_products(first: Array, second: Array) -> Iterator[Array]:
    """Yield each row's x'My for a few M of unit length under which that varies most."""
    # At unit length, the products vary with the views' correlation and not with the tails.
    first, second = (v * reciprocal(np.linalg.norm(v, axis=1))[:, None] for v in (first, second))

    def products(matrix: Array) -> Array:
        values = np.vecdot(first @ matrix, second)
        return values - values.mean()

    matrices = np.random.default_rng(0).normal(size=(_DIRECTIONS, first.shape[1], second.shape[1]))
    for _ in range(_POWER_STEPS):
        steps = np.array([((first.T * products(m)) @ second).ravel() for m in matrices])
        matrices = svd(steps)[2].reshape(-1, *matrices.shape[1:])
    for matrix in matrices:
        yield products(matrix)
        # A single pair of directions has fewer numbers to get wrong.
        for _ in range(_POWER_STEPS):
            left, _, right = svd((first.T * products(matrix)) @ second)
            matrix = np.outer(left[:, 0], right[0])
        yield products(matrix)


def _two_means(values: Array) -> Mask:
    """Cut where the two sides' variances add up to the least."""
    ordered, counts = np.sort(values), np.arange(1, len(values))
    between = np.cumsum(ordered - values.mean())[:-1] ** 2 / (counts * (len(values) - counts))
    return values > ordered[between.argmax()]


def _above_median(values: Array) -> Mask:
    return values > np.median(values)
