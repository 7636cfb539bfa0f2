"""What a row costs an SVM, as a function of its margins y f: one margin for each function.

Margins are (functions, ..., rows), and `present` (functions, rows) says which of them exist.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from mvdist.arrays import Array, Mask

_NEVER_HIGHEST = -1e100


class RowLoss(NamedTuple):
    """Each row's loss, and the derivatives of its smoothed loss by its margins.

    `gap` is the row's part in the duality gap. The gradient is `flat + curved`; while a row stays
    near the same kinks, `curved` and `hessian` are inversely proportional to the smoothing.
    """

    loss: Array
    gap: Array
    flat: Array
    curved: Array
    hessian: Array


class Loss(Protocol):
    """A convex loss whose kinks are rounded off over a width of `smoothing`."""

    def smoothed(self, margins: Array, present: Mask, smoothing: float) -> tuple[Array, Array]:
        """Return the losses (steps, rows) and gradients, for margins (functions, steps, rows)."""

    def with_derivatives(self, margins: Array, present: Mask, smoothing: float) -> RowLoss:
        """Return each row's loss and its derivatives, for margins (functions, rows)."""


@dataclass(frozen=True)
class SquaredHinge:
    """cost / 2 · max(0, 1 - m)² for one function. It needs no smoothing."""

    cost: float

    def smoothed(self, margins: Array, present: Mask, smoothing: float) -> tuple[Array, Array]:
        shortfall = np.maximum(1 - margins, 0) * present
        return self.cost / 2 * shortfall[0] ** 2, -self.cost * shortfall

    def with_derivatives(self, margins: Array, present: Mask, smoothing: float) -> RowLoss:
        loss, gradient = self.smoothed(margins, present, smoothing)
        return RowLoss(
            loss, 0 * loss, gradient, 0 * gradient, np.where(gradient < 0, self.cost, 0)[None]
        )


@dataclass(frozen=True)
class Maximum:
    """cost · max(slopes @ m + offsets), for the rows that have the functions `needs`.

    A piece that involves a function that the row lacks is left out.
    """

    cost: float
    needs: tuple[int, ...]
    slopes: Array
    offsets: Array

    def pieces(self, margins: Array, present: Mask) -> Array:
        """Return the values (pieces, steps, rows) of which the highest counts."""
        pieces = np.tensordot(self.slopes, margins, 1)
        lacking = (self.slopes != 0) @ ~present
        pieces += np.where(lacking, _NEVER_HIGHEST, self.offsets[:, None])[:, None]
        return pieces


@dataclass(frozen=True)
class Hinges:
    """A sum of maxima. Each max(a) is smoothed to the highest p'a - t‖p‖²/2 over shares p.

    Unlike with log-sum-exp, the loss stays linear further than t from a kink, so that only the
    rows near one add to the Hessian.
    """

    terms: tuple[Maximum, ...]

    def smoothed(self, margins: Array, present: Mask, smoothing: float) -> tuple[Array, Array]:
        values, gradients = np.zeros(margins.shape[1:]), np.zeros(margins.shape)
        for term, costs, pieces in self._terms(margins, present):
            shares, level = _shares(pieces, smoothing)
            values += costs * (level + smoothing / 2 * np.einsum("k...,k...->...", shares, shares))
            gradients += costs * np.tensordot(term.slopes.T, shares, 1)
        return values, gradients

    def with_derivatives(self, margins: Array, present: Mask, smoothing: float) -> RowLoss:
        loss, gap = np.zeros((2, margins.shape[1]))
        flat, curved = np.zeros((2, *margins.shape))
        hessian = np.zeros((len(margins), *margins.shape))
        for term, costs, stepped in self._terms(margins[:, None], present):
            pieces, slopes = stepped[:, 0], term.slopes
            shares, highest = _shares(pieces, smoothing)[0], pieces.max(axis=0)
            loss += costs * highest
            gap += costs * (shares * (highest - pieces)).sum(axis=0)
            near = (shares > 0).astype(np.float64)
            n_near, summed = near.sum(axis=0), slopes.T @ near
            flat += costs * summed / n_near
            curved += costs * (slopes.T @ shares - summed / n_near)
            squares = np.tensordot(slopes.T[:, None] * slopes.T, near, 1)
            hessian += costs / smoothing * (squares - summed[:, None] * summed / n_near)
        return RowLoss(loss, gap, flat, curved, hessian)

    def _terms(self, margins: Array, present: Mask) -> Iterator[tuple[Maximum, Array, Array]]:
        for term in self.terms:
            costs = np.where(present[list(term.needs)].all(axis=0), term.cost, 0)
            yield term, costs, term.pieces(margins, present)


def hinge(cost: float) -> Hinges:
    """cost · max(0, 1 - m) for one function."""
    return coupled_hinges([cost], 0.0, 0.0, privileged=False)


def coupled_hinges(
    costs: Sequence[float], coupling: float, epsilon: float, privileged: bool
) -> Hinges:
    """A hinge for each view, and coupling · max(0, |m_u - m_v| - epsilon) for each pair.

    If `privileged`, a view's slack is also at least the margin of each other view.
    """
    units, zero, terms = np.eye(len(costs)), np.zeros(len(costs)), []
    for view, cost in enumerate(costs):
        others = list(np.delete(units, view, axis=0)) if privileged else []
        offsets = np.array([0.0, 1.0] + [0.0] * len(others))
        terms.append(Maximum(cost, (view,), np.array([zero, -units[view], *others]), offsets))
    for pair in combinations(range(len(costs)), 2) if coupling else ():
        apart, offsets = units[pair[0]] - units[pair[1]], np.array([0, -epsilon, -epsilon])
        terms.append(Maximum(coupling, pair, np.array([zero, apart, -apart]), offsets))
    return Hinges(tuple(terms))


def _shares(pieces: Array, smoothing: float) -> tuple[Array, Array]:
    """The shares max(0, piece - level) / smoothing, and the level at which they sum to 1."""
    # There are few pieces and many rows, so this is far faster than sorting row by row.
    ranked = list(pieces)
    for i, j in combinations(range(len(ranked)), 2):
        ranked[i], ranked[j] = np.maximum(ranked[i], ranked[j]), np.minimum(ranked[i], ranked[j])
    level = total = ranked[0] - smoothing
    for count, piece in enumerate(ranked[1:], 2):
        total = total + piece
        level = np.maximum(level, total / count)
    shares = np.maximum(pieces - level, 0)
    shares /= smoothing
    return shares, level
