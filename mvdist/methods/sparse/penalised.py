"""Sparse components one at a time, by Witten and Tibshirani's alternating soft thresholds."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.decompositions import eigh, svd
from mvdist.methods.sparse.deflation import Deflation, RegressOnScores, SubtractFit
from mvdist.methods.sparse.iteration import Iteration
from mvdist.methods.sparse.problems import Covariances, Problems, Training
from mvdist.methods.sparse.thresholding import bounded_directions, kept_directions

DEFLATIONS: dict[str, type[Deflation]] = {"scores": RegressOnScores, "pma": SubtractFit}

# Relative to the largest, an eigenvalue this small is rounding.
_NULL = 1e-11

# From a gradient (problems, width) to the sparse weights that follow it best.
Threshold = Callable[[Array], Array]
# For each view, how many columns each component keeps, or None if an L1 bound decides.
Keep = Sequence[tuple[int, ...] | None]


class Component(NamedTuple):
    """Each view's weights (problems, 1, width), for its deflated and scaled columns.

    `covariances` (problems, views, views) are between the scores of linked views.
    """

    weights: list[Array]
    covariances: Array
    converged: bool


class Decomposition(NamedTuple):
    """The components of some problems. Each list has (problems, components, width) for each view.

    Attributes
    ----------
    weights : give the scores from the views as they are, unscaled
    selection : the sparse weights that were found, for the deflated and scaled columns
    objective : (problems, components), the weighted sum of covariances between the views' scores
    """

    weights: list[Array]
    selection: list[Array]
    objective: Array
    converged: bool

    @classmethod
    def of(
        cls, components: Sequence[Component], deflation: Deflation, links: Array
    ) -> "Decomposition":
        """Collect the components, of which all but the last have been removed from `deflation`."""
        weights = [deflation.unscaled(*of_view) for of_view in enumerate(components[-1].weights)]
        selection = list(map(np.hstack, zip(*(c.weights for c in components), strict=True)))
        objective = np.array([np.tensordot(c.covariances, links) / 2 for c in components]).T
        return cls(weights, selection, objective, all(c.converged for c in components))


def leading_directions(
    problems: Problems, count: int, effort: tuple[int, int], seed: int
) -> list[Array]:
    """The solutions without a penalty, by subspace iteration. They start `decompose`.

    `effort` is the number of spare directions and the number of cycles. Returns each view's
    directions (problems, count, width) on the scaled columns, which are zero past the rank.
    """
    views, (n_spare, n_cycles) = problems.views, effort
    random, size = np.random.default_rng(seed % 2**32), count + n_spare
    bases = [random.normal(size=(size, f.shape[2])) * (f > 0) for f in problems.factors]
    joint = np.zeros((len(bases[0]), len(views), size, len(views), size))
    for view in [*views] * n_cycles:
        products = problems.products(view, {u: bases[u] for u in views if u != view})
        stacked = np.hstack([*products.values()]).mT
        axes = svd(stacked)[0].mT[:, :size]
        bases[view] = np.zeros_like(bases[view])
        bases[view][:, : axes.shape[1]] = axes
        for other, product in products.items():
            joint[:, view, :, other] = bases[view] @ product.mT
    # The lower triangle is of the last cycle, in which earlier views had their final bases.
    values, vectors = eigh(joint.reshape(len(joint), len(views) * size, -1))
    nonzero = values > _NULL * values[:, -1:]
    top = (vectors * nonzero[:, None]).mT[:, : -count - 1 : -1]
    return list(map(np.matmul, np.split(top, len(views), 2), bases))


def decompose(
    deflation: Deflation,
    bounds: Array,
    keep: Keep,
    starts: Sequence[Array],
    stop: tuple[float, int],
) -> Decomposition:
    """Maximise Σ w_u' C_uv w_v over all pairs of views, deflate, and do so again.

    `bounds` (problems, views) limits the L1 norms of the views without a `keep`. `starts` are from
    `leading_directions`, and `stop` is the tolerance and the most cycles.
    """
    links, components = 1 - np.eye(len(starts)), list[Component]()
    iteration = Iteration(*stop, is_ascent=not any(keep))
    for k in range(starts[0].shape[1]):
        if components:
            deflation.remove(*components[-1][:2])
        thresholds: dict[int, Threshold] = {
            view: partial(bounded_directions, bounds=bounds[:, view])
            if counts is None
            else partial(kept_directions, counts=np.full(len(bounds), counts[k]))
            for view, counts in enumerate(keep)
        }
        start = [of_view[:, [k]] for of_view in starts]
        turns = [{view: threshold} for view, threshold in thresholds.items()]
        components.append(solve_component(deflation, links, turns, start, iteration))
    return Decomposition.of(components, deflation, links)


def solve_component(
    deflation: Deflation,
    links: Array,
    turns: Sequence[Mapping[int, Threshold]],
    start: Sequence[Array],
    iteration: Iteration,
) -> Component:
    """Maximise Σ c_uv w_u' C_uv w_v, for the `links` c, by updating the views in turn.

    Each of the `turns` has the thresholds of the views that are updated together.
    """
    weights = [of_view.copy() for of_view in start]
    covariances = np.zeros((len(start[0]), *links.shape))

    def updated(view: int, threshold: Threshold) -> Array:
        linked = {u: weights[u] for u in np.flatnonzero(links[view]).tolist()}
        products = deflation.products(view, linked)
        gradient = np.zeros_like(weights[view][:, 0])
        for u, product in products.items():
            gradient += links[view, u] * product[:, 0]
        new = threshold(gradient)
        for u, product in products.items():
            covariances[:, view, u] = covariances[:, u, view] = np.vecdot(product[:, 0], new)
        return new

    def take_turn(turn: Mapping[int, Threshold]) -> float:
        largest_move = 0.0
        for view, new in {view: updated(view, turn[view]) for view in turn}.items():
            move = new - weights[view][:, 0]
            weights[view][:, 0] = new
            largest_move = max(largest_move, np.vecdot(move, move).max())
        return largest_move

    converged = iteration.run(lambda: max(map(take_turn, turns)), weights)
    return Component(weights, covariances, converged)


def solve_batch(
    deflation: str,
    keep: Keep,
    covariances: Covariances,
    bounds: Array,
    count: int,
    effort: tuple[int, int],
    stop: tuple[float, int],
) -> tuple[list[Array], Array]:
    """Return the weights and objectives of unscaled problems, of which the ith has the rows {i}."""
    unscaled = (False,) * len(covariances.widths)
    trainings = [Training(frozenset([number]), unscaled) for number in range(len(bounds))]
    problems = Problems(covariances, trainings)
    starts = leading_directions(problems, count, effort, 0)
    found = decompose(DEFLATIONS[deflation](problems), bounds, keep, starts, stop)
    return found.weights, found.objective
