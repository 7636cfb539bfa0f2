"""Witten and Tibshirani's penalised matrix decomposition, for many problems at once.

It only multiplies by covariances, so they need not exist as matrices. A problem is one choice of
training rows, scaling and L1 bounds. Weights have a row for each problem, so that one product, and
hence one pass over the data, serves them all.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.decompositions import eigh, svd
from mvdist.linalg.scaling import column_factors
from mvdist.methods.sparse.thresholding import bounded_directions

# A set of rows, as the numbers of its folds.
Rows = frozenset[int]

# Relative to the largest, an eigenvalue this small is rounding.
_NULL = 1e-11
# By then the optimum is decided, so momentum reaches the one that PMA does, only sooner.
_CYCLES_WITHOUT_MOMENTUM = 15


class Covariances(Protocol):
    """Products with the covariances between views, on any union of folds."""

    @property
    def widths(self) -> Sequence[int]:
        """The number of columns of each view."""

    def deviations(self, rows: Rows, view: int) -> Array:
        """The standard deviations of a view's columns on these rows; 0 for a constant column."""

    def products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows]
    ) -> dict[int, Array]:
        """For each other view, the covariances (problems, width) of its scores with `view`.

        `weights` holds (problems, width) for each other view, and `rows` each problem's rows.
        """


class Training(NamedTuple):
    """The rows to fit, and whether each view's columns are standardised."""

    rows: Rows
    scales: tuple[bool, ...]


class Decomposition(NamedTuple):
    """Each view's weights (problems, components, width) for unscaled columns, and the objective."""

    weights: list[Array]
    objective: Array
    converged: bool


def leading_directions(
    covariances: Covariances,
    trainings: Sequence[Training],
    count: int,
    effort: tuple[int, int],
    seed: int,
) -> list[Array]:
    """The solutions without a penalty, by subspace iteration. They start `decompose`.

    `effort` is the number of spare directions and the number of cycles. Returns each view's
    directions (trainings, count, width) on the scaled columns, which are zero past the rank.
    """
    views, (n_spare, n_cycles) = range(len(covariances.widths)), effort
    factors = [scaling[:, None] for scaling in _column_factors(covariances, trainings)]
    random, size = np.random.default_rng(seed % 2**32), count + n_spare
    bases = [random.normal(size=(size, f.shape[2])) * (f > 0) for f in factors]
    rows = [training.rows for training in trainings for _ in range(size)]
    joint = np.zeros((len(trainings), len(views), size, len(views), size))
    for view in [*views] * n_cycles:
        others = {u: (bases[u] * factors[u]).reshape(len(rows), -1) for u in views if u != view}
        products = {
            other: product.reshape(len(trainings), size, -1) * factors[view]
            for other, product in covariances.products(view, others, rows).items()
        }
        stacked = np.hstack([*products.values()]).mT
        axes = svd(stacked)[0].mT[:, :size]
        bases[view] = np.zeros_like(bases[view])
        bases[view][:, : axes.shape[1]] = axes
        for other, product in products.items():
            joint[:, view, :, other] = bases[view] @ product.mT
    # The lower triangle is of the last cycle, in which earlier views had their final bases.
    values, vectors = eigh(joint.reshape(len(trainings), len(views) * size, -1))
    nonzero = values > _NULL * values[:, -1:]
    top = (vectors * nonzero[:, None]).mT[:, : -count - 1 : -1]
    return list(map(np.matmul, np.split(top, len(views), 2), bases))


def decompose(
    covariances: Covariances,
    trainings: Sequence[Training],
    bounds: Array,
    starts: Sequence[Array],
    stop: tuple[float, int],
) -> Decomposition:
    """Maximise Σ w_u' C_uv w_v over pairs of views, then subtract that much of w_u w_v' from C_uv.

    `bounds` (problems, views) limits the L1 norms. `starts` are from `leading_directions`, and
    `stop` is the tolerance and the most cycles.
    """
    views = range(len(starts))
    factors = _column_factors(covariances, trainings)
    rows = [training.rows for training in trainings]
    weights = [start.copy() for start in starts]
    # w_u' C_uv w_v, as (problems, components, views, views).
    reached = np.zeros((*starts[0].shape[:2], len(views), len(views)))

    def update(k: int, view: int) -> float:
        others = {u: weights[u][:, k] * factors[u] for u in views if u != view}
        gradients = covariances.products(view, others, rows)
        for u, gradient in gradients.items():
            gradient *= factors[view]
            if k:
                overlaps = (weights[u][:, :k] @ weights[u][:, k, :, None]).mT
                earlier = (overlaps * reached[:, None, :k, view, u]) @ weights[view][:, :k]
                gradient -= earlier[:, 0]
        updated = bounded_directions(sum(gradients.values(), np.zeros(1)), bounds[:, view])
        for u, gradient in gradients.items():
            reached[:, k, view, u] = reached[:, k, u, view] = np.vecdot(gradient, updated)
        change = updated - weights[view][:, k]
        weights[view][:, k] = updated
        return np.vecdot(change, change).max()

    def cycle(k: int) -> float:
        return max(update(k, view) for view in views)

    converged = [
        _iterate(partial(cycle, k), [of_view[:, k] for of_view in weights], *stop)
        for k in range(reached.shape[1])
    ]
    objective = np.sum([reached[..., u, v] for u, v in combinations(views, 2)], axis=0)
    for view in views:
        weights[view] *= factors[view][:, None]
    return Decomposition(weights, objective, all(converged))


def solve_batch(
    covariances: Covariances,
    bounds: Array,
    count: int,
    effort: tuple[int, int],
    stop: tuple[float, int],
) -> tuple[list[Array], Array]:
    """Return the weights and objectives of unscaled problems, of which the ith has the rows {i}."""
    unscaled = (False,) * len(covariances.widths)
    trainings = [Training(frozenset([number]), unscaled) for number in range(len(bounds))]
    starts = leading_directions(covariances, trainings, count, effort, 0)
    return decompose(covariances, trainings, bounds, starts, stop)[:2]


def _iterate(
    cycle: Callable[[], float], weights: Sequence[Array], tolerance: float, max_iter: int
) -> bool:
    """Repeat `cycle`, with Nesterov's momentum, and return whether it converged.

    The cycle changes `weights` in place, and returns its largest squared move.
    """
    for _ in range(min(max_iter, _CYCLES_WITHOUT_MOMENTUM)):
        if cycle() <= tolerance**2:
            return True
    previous, streak = weights, 0
    for _ in range(_CYCLES_WITHOUT_MOMENTUM, max_iter):
        current = list(map(np.copy, weights))
        for now, before in zip(weights, previous, strict=True):
            now += streak / (streak + 3) * (now - before)
        extrapolated, previous = list(map(np.copy, weights)), current
        if cycle() <= tolerance**2:
            return True
        # The momentum starts afresh when the cycle moves against it.
        moves = zip(weights, extrapolated, current, strict=True)
        streak = streak + 1 if sum(np.vdot(new - a, new - b) for new, a, b in moves) > 0 else 0
    return False


def _column_factors(covariances: Covariances, trainings: Sequence[Training]) -> list[Array]:
    """For each view, (trainings, width): what each column is multiplied by, 0 if it is constant."""

    def factors(training: Training, view: int) -> Array:
        return column_factors(covariances.deviations(training.rows, view), training.scales[view])

    views = range(len(covariances.widths))
    return [np.array([factors(training, view) for training in trainings]) for view in views]
