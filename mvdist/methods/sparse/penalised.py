"""Witten and Tibshirani's penalised decomposition, for many problems at once.

It only multiplies by covariances, so they need not exist as matrices. Weights are rows here,
(problems, width), and a product serves every problem of a batch.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from mvdist.linalg.covariance import Array, reciprocal
from mvdist.linalg.decompositions import eigh, svd
from mvdist.methods.sparse.thresholding import bounded_directions

# A set of rows, as the numbers of its folds.
Rows = frozenset[int]

_NULL = 1e-11
# By then the optimum is decided, so momentum reaches the one that PMA does, only sooner.
_PLAIN_CYCLES = 15


class Covariances(Protocol):
    """Of any union of folds. `rows` has an entry for each row of the weights."""

    @property
    def widths(self) -> Sequence[int]: ...

    def deviations(self, rows: Rows, view: int) -> Array: ...

    def products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows]
    ) -> dict[int, Array]:
        """The covariances of this view's columns with each other view's scores."""

    def of_scores(self, weights: Sequence[Array], rows: Sequence[Rows]) -> Array:
        """Of weights (problems, components, width), the covariances between all scores.

        They are (problems, views, components, views, components).
        """


class Training(NamedTuple):
    """The rows to fit, and whether each view's columns are standardised."""

    rows: Rows
    scales: tuple[bool, ...]


class Decomposition(NamedTuple):
    """Weights (problems, components, width) for unscaled columns, and what they reach."""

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
    """The solutions without a penalty, (trainings, components, width); zero past the rank.

    `effort` is how many spare directions a subspace iteration has, and how many cycles.
    """
    views, (spare, cycles) = range(len(covariances.widths)), effort
    factors = [own[:, None] for own in _factors(covariances, trainings)]
    random, size = np.random.default_rng(seed % 2**32), count + spare
    bases = [
        random.normal(size=(size, width)) * (factors[v] > 0)
        for v, width in enumerate(covariances.widths)
    ]
    rows = [own.rows for own in trainings for _ in range(size)]
    joint = np.zeros((len(trainings), len(views), size, len(views), size))
    for view in [*views] * cycles:
        others = {u: (bases[u] * factors[u]).reshape(len(rows), -1) for u in views if u != view}
        pulls = {
            u: own.reshape(len(trainings), size, -1) * factors[view]
            for u, own in covariances.products(view, others, rows).items()
        }
        axes = svd(np.hstack([*pulls.values()]).mT)[0].mT[:, :size]
        bases[view] = np.zeros_like(bases[view])
        bases[view][:, : axes.shape[1]] = axes
        for u, own in pulls.items():
            joint[:, view, :, u] = bases[view] @ own.mT
    # The lower triangle is of the last cycle, in which earlier views had their final bases.
    values, vectors = eigh(joint.reshape(len(trainings), len(views) * size, -1))
    real = values > _NULL * values[:, -1:]
    top = (vectors * real[:, None]).mT[:, : -count - 1 : -1]
    return [own @ basis for own, basis in zip(np.split(top, len(views), 2), bases, strict=True)]


def decompose(
    covariances: Covariances,
    trainings: Sequence[Training],
    bounds: Array,
    starts: Sequence[Array],
    stop: tuple[float, int],
) -> Decomposition:
    """Maximise Σ w_u' C_uv w_v over pairs of views, then subtract that much of w_u w_v' from C_uv.

    `bounds` is (problems, views), and `stop` the tolerance and the most cycles.
    """
    views = range(len(starts))
    factors, rows = _factors(covariances, trainings), [own.rows for own in trainings]
    found = [own.copy() for own in starts]
    reached = np.zeros((*starts[0].shape[:2], len(views), len(views)))
    converged = True

    def improve(k: int, view: int) -> float:
        others = {u: found[u][:, k] * factors[u] for u in views if u != view}
        pulls = covariances.products(view, others, rows)
        for u, pull in pulls.items():
            pull *= factors[view]
            if k:
                shares = (found[u][:, :k] @ found[u][:, k, :, None]).mT
                pull -= ((shares * reached[:, None, :k, view, u]) @ found[view][:, :k])[:, 0]
        step = bounded_directions(sum(pulls.values(), np.zeros(1)), bounds[:, view])
        for u, pull in pulls.items():
            reached[:, k, view, u] = reached[:, k, u, view] = np.vecdot(pull, step)
        change = step - found[view][:, k]
        found[view][:, k] = step
        return np.vecdot(change, change).max()

    def cycle(k: int) -> float:
        return max(improve(k, view) for view in views)

    for k in range(reached.shape[1]):
        converged &= _settle(partial(cycle, k), [own[:, k] for own in found], *stop)
    objective = np.sum([reached[..., i, j] for i, j in combinations(views, 2)], axis=0)
    for own, scaling in zip(found, factors, strict=True):
        own *= scaling[:, None]
    return Decomposition(found, objective, converged)


def _settle(
    cycle: Callable[[], float], weights: Sequence[Array], tolerance: float, max_iter: int
) -> bool:
    """Repeat a cycle that changes the weights in place and returns its largest squared move."""
    earlier: list[Array] = []
    run = 0
    for done in range(max_iter):
        if done < _PLAIN_CYCLES:
            if cycle() <= tolerance**2:
                return True
            continue
        latest = [own.copy() for own in weights]
        for own, before in zip(weights, earlier, strict=False):
            own += run / (run + 3) * (own - before)
        ahead, earlier = [own.copy() for own in weights], latest
        if cycle() <= tolerance**2:
            return True
        # Nesterov's momentum starts afresh when the cycle pulls against it.
        pulls = zip(weights, ahead, latest, strict=True)
        run = run + 1 if sum(np.vdot(new - a, new - b) for new, a, b in pulls) > 0 else 0
    return False


def _factors(covariances: Covariances, trainings: Sequence[Training]) -> list[Array]:
    """What each column is multiplied by: 0 if it is constant."""

    def of(training: Training, view: int) -> Array:
        deviations = covariances.deviations(training.rows, view)
        return reciprocal(deviations) if training.scales[view] else np.sign(deviations)

    views = range(len(covariances.widths))
    return [np.array([of(training, view) for training in trainings]) for view in views]
