"""Block coordinate ascent for one component of several views, as RGCCA and GCCA need.

It looks for one unit direction in each whitened view, and improves them view by view. Φ holds the
covariances between the views' scores and has a unit diagonal. Every scheme is convex in one view's
direction, so a step to its normalised gradient never loses. Several starts are improved side by
side, as columns.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.decompositions import eigh, pinv

Between = Mapping[tuple[int, int], Array]


class Scheme(NamedTuple):
    """What to maximise, as functions of Φ (starts, views, views) and the connection matrix.

    `slope` weighs the other views in one view's gradient. An `even` scheme ignores signs.
    """

    value: Callable[[Array, Array], Array]
    slope: Callable[[Array, Array, int], Array]
    even: bool


def _sum_of(term: Callable[[Array], Array], slope: Callable[[Array], Array], even: bool) -> Scheme:
    """Return the scheme that sums `term` of each covariance between linked views."""
    return Scheme(
        lambda phi, connection: np.sum(connection * term(phi), axis=(1, 2)),
        lambda phi, connection, view: connection[view] * slope(phi[:, view]),
        even,
    )


def _regression_on_others(phi: Array, connection: Array, view: int) -> Array:
    others = np.arange(len(connection)) != view
    # The pseudo-inverse, because two of the other views may agree perfectly.
    inverse = pinv(phi * np.outer(others, others), 1e-12, hermitian=True)
    return np.einsum("suv,sv->su", inverse, phi[:, view])


SCHEMES = {
    "horst": _sum_of(np.positive, np.ones_like, even=False),
    "factorial": _sum_of(np.square, np.positive, even=True),
    "centroid": _sum_of(np.abs, np.sign, even=True),
}
DETERMINANT = Scheme(lambda phi, _: -np.linalg.det(phi), _regression_on_others, even=True)


def block_between(between: Between, view: int, other: int) -> Array:
    """Return the covariance (view's width, other's width), whichever way round it is stored."""
    return between[view, other] if view < other else between[other, view].T


def unit_columns(columns: Array) -> Array:
    """Return the columns scaled to length 1. A column of zeros stays so."""
    lengths = np.sqrt(np.einsum("ds,ds->s", columns, columns))
    return columns / np.where(lengths > 0, lengths, 1)


def score_covariances(between: Between, directions: Sequence[Array]) -> Array:
    """Return Φ (starts, views, views) for each view's directions (width, starts)."""
    phi = np.tile(np.eye(len(directions)), (directions[0].shape[1], 1, 1))
    for (i, j), block in between.items():
        phi[:, i, j] = phi[:, j, i] = np.sum(directions[i] * (block @ directions[j]), axis=0)
    return phi


def ascend(
    between: Between,
    connection: Array,
    scheme: Scheme,
    starts: Sequence[Array],
    tolerance: float,
    max_iter: int,
) -> tuple[list[Array], bool]:
    """Improve the directions until they stop moving.

    Parameters
    ----------
    between : mapping
        For views i < j, the covariance between them after whitening.
    connection : ndarray of shape (views, views)
        The weight of each pair of views in the objective.
    scheme : Scheme
        The objective.
    starts : sequence of ndarray of shape (width, starts)
        Each view's first directions.
    tolerance, max_iter : float, int
        Stop when a cycle moves no direction further than `tolerance`, or after `max_iter` cycles.

    Returns
    -------
    directions : list of ndarray of shape (width, starts)
    converged : bool
    """
    directions = [unit_columns(start) for start in starts]
    phi = score_covariances(between, directions)
    views = range(len(directions))
    for _ in range(max_iter):
        moved = 0.0
        for view in views:
            others = [other for other in views if other != view]
            pulls = np.array([block_between(between, view, u) @ directions[u] for u in others])
            slopes = scheme.slope(phi, connection, view)[:, others]
            step = unit_columns(np.einsum("uds,su->ds", pulls, slopes))
            moved = max(moved, np.square(step - directions[view]).sum(axis=0).max())
            directions[view] = step
            phi[:, view, others] = phi[:, others, view] = np.einsum("uds,ds->su", pulls, step)
        if moved <= tolerance**2:
            return directions, True
    return directions, False


def agreeing_signs(phi: Array, connection: Array) -> Array:
    """Return a sign for each view, such that no single flip raises the linked covariances' sum."""
    linked = phi * connection
    signs = np.where(eigh(linked)[1][:, -1] < 0, -1.0, 1.0)
    while (support := signs * (linked @ signs)).min() < 0:
        signs[support.argmin()] *= -1
    return signs
