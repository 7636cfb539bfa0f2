"""One unit direction in each whitened view, improved view by view.

Φ holds the covariances between the views' scores and has a unit diagonal. Every scheme is convex
in one view's direction, so a step to its normalised gradient never loses. Several starts climb
side by side, as columns.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mvdist.linalg.covariance import Array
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


def oriented(between: Between, view: int, other: int) -> Array:
    return between[view, other] if view < other else between[other, view].T


def unit_columns(columns: Array) -> Array:
    lengths = np.sqrt(np.einsum("ds,ds->s", columns, columns))
    return columns / np.where(lengths > 0, lengths, 1)


def score_covariances(between: Between, directions: Sequence[Array]) -> Array:
    """Φ for each column of the directions."""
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
    """The directions reached, and whether the last cycle moved them less than the tolerance."""
    directions = [unit_columns(own) for own in starts]
    phi = score_covariances(between, directions)
    views = range(len(directions))
    for _ in range(max_iter):
        moved = 0.0
        for view in views:
            others = [other for other in views if other != view]
            pulls = np.array([oriented(between, view, u) @ directions[u] for u in others])
            slopes = scheme.slope(phi, connection, view)[:, others]
            step = unit_columns(np.einsum("uds,su->ds", pulls, slopes))
            moved = max(moved, np.square(step - directions[view]).sum(axis=0).max())
            directions[view] = step
            phi[:, view, others] = phi[:, others, view] = np.einsum("uds,ds->su", pulls, step)
        if moved <= tolerance**2:
            return directions, True
    return directions, False


def agreeing_signs(phi: Array, connection: Array) -> Array:
    """A sign for each view, such that no single change raises the linked covariances' sum."""
    linked = phi * connection
    signs = np.where(eigh(linked)[1][:, -1] < 0, -1.0, 1.0)
    while (support := signs * (linked @ signs)).min() < 0:
        signs[support.argmin()] *= -1
    return signs
