"""Newton's method for many SVMs at once, so that they share each pass over the rows.

Each minimises Σ ridge · w² / 2 plus its rows' losses. The kinks of the loss are smoothed, and the
smoothing narrows until it no longer matters. A solver is a generator that yields its queries.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from mvdist.arrays import Array
from mvdist.methods.svm.loss_sums import BinaryTask, FeatureRows, LossQuery, LossSums, sum_losses

# So wide that every row starts near a kink, which makes the first step one of least squares.
_WIDEST = 2.0
_NARROWING = 3.0
_NARROWEST = 1e-9
# A free bias alone brings the objective to 0 if no row has the class.
_NOTHING = 1e-12
# Each is at most twice the last, so that a root interpolated between two cannot raise the loss.
_STEPS = np.array([0, *2.0 ** np.arange(-5, 2)])
_MOST_SEARCHES = 12
_STEEP = 2.0
# A step with this share of the best one's gain is kept, if that saves a pass.
_GOOD_ENOUGH = 0.6
# Of the Hessian's diagonal: above the rounding in its sums, which could make it indefinite.
_DAMPING = 1e-13


@dataclass(frozen=True)
class NewtonProblem:
    """A task, and the ridge of each of its weights.

    With `groups` of weights, the solution also says how it depends on each group's 1 / ridge.
    """

    task: BinaryTask
    ridge: Array
    groups: tuple[slice, ...] = ()


class NewtonStart(NamedTuple):
    """The weights and the smoothing that a solver begins with."""

    weights: Array
    smoothing: float = _WIDEST


@dataclass(frozen=True)
class NewtonSolution:
    """A solved problem.

    Attributes
    ----------
    next_step : array of shape (weights,)
        The Newton step that was too small to be worth taking.
    residual : float
        An estimate of how far `objective` is above its minimum, as a share of it.
    slopes, curvature : arrays of shape (groups,) and (groups, groups)
        The minimum's derivatives by each group's 1 / ridge.
    """

    problem: NewtonProblem
    weights: Array
    next_step: Array
    smoothing: float
    objective: float
    residual: float
    n_steps: int
    slopes: Array
    curvature: Array


Solver = Generator[LossQuery, LossSums, NewtonSolution]
Ask = Callable[[list[LossQuery]], Sequence[LossSums]]


def solve_together(solvers: Sequence[Solver], ask: Ask) -> list[NewtonSolution]:
    """Run the solvers to their end. Each call of `ask` answers all that are still running."""
    asking = {index: next(solver) for index, solver in enumerate(solvers)}
    solutions = {}
    while asking:
        for index, sums in zip(list(asking), ask(list(asking.values())), strict=True):
            try:
                asking[index] = solvers[index].send(sums)
            except StopIteration as finished:
                solutions[index] = finished.value
                del asking[index]
    return [solutions[index] for index in range(len(solvers))]


def solve_on_rows(
    rows: FeatureRows, problem: NewtonProblem, start: NewtonStart, tol: float, max_iter: int
) -> NewtonSolution:
    """Solve one problem on rows that are in memory."""
    solver = newton(problem, start, tol, max_iter)
    return solve_together([solver], lambda queries: [sum_losses(queries[0], rows)])[0]


def newton(
    problem: NewtonProblem, start: NewtonStart, tol: float, max_iter: int, save_passes: bool = False
) -> Solver:
    """Return a solver that stops within the share `tol` of the minimum, or after `max_iter` steps.

    With `save_passes`, a line search also asks for the derivatives at the full step, in the hope
    that it will take that step.
    """
    weights, smoothing = start
    sums = yield LossQuery(problem.task, smoothing, weights, 0 * weights)
    n_steps = 0
    while True:
        gradient = problem.ridge * weights + sums.flat + sums.curved
        factor = cholesky_of(problem.ridge, sums.hessian)
        direction = -linalg.cho_solve(factor, gradient, check_finite=False)
        to_gain = float(-gradient @ direction / 2)
        objective = sums.loss + float(problem.ridge @ weights**2 / 2)
        residual = (sums.gap + to_gain) / max(objective, _NOTHING)
        if residual <= tol or n_steps == max_iter:
            derivatives = _by_variances(problem, weights + direction, sums.hessian, factor)
            progress = smoothing, objective, residual, n_steps
            return NewtonSolution(problem, weights, direction, *progress, *derivatives)
        if to_gain < sums.gap > tol * objective / 2 and smoothing > _NARROWEST:
            # If the rows stay near the kinks that they are near now, this step is exact.
            smoothing /= _NARROWING
            factor = cholesky_of(problem.ridge, _NARROWING * sums.hessian)
            gradient += (_NARROWING - 1) * sums.curved
            direction = -linalg.cho_solve(factor, gradient, check_finite=False)
        del factor, sums
        weights, sums = yield from _line_search(problem, smoothing, weights, direction, save_passes)
        n_steps += 1


def _line_search(
    problem: NewtonProblem, smoothing: float, weights: Array, direction: Array, save_passes: bool
) -> Generator[LossQuery, LossSums, tuple[Array, LossSums]]:
    """Return the weights near the lowest point of the line, and the derivatives there."""
    linear, square = (problem.ridge * direction) @ weights, problem.ridge @ direction**2
    steps, at, step = _STEPS, 1.0 if save_passes else None, 0.0
    for _ in range(_MOST_SEARCHES):
        sums = yield LossQuery(problem.task, smoothing, weights, direction, tuple(steps), at)
        gains = sums.values[0] - sums.values - steps * (linear + steps * square / 2)
        if at and gains[steps == at][0] >= _GOOD_ENOUGH * gains.max() > 0:
            return weights + at * direction, sums
        slopes = sums.slopes + linear + steps * square
        step, finer = _best_step(steps, gains, slopes)
        if finer is None:
            break
        steps, at = finer, None
    weights = weights + step * direction
    return weights, (yield LossQuery(problem.task, smoothing, weights, direction))


def _best_step(steps: Array, gains: Array, slopes: Array) -> tuple[float, Array | None]:
    """Return the best step so far and, unless it will do, the steps to try next."""
    beyond = int(np.argmax(slopes > 0))
    if slopes[0] >= 0 or not beyond:
        return float(steps[0 if slopes[0] >= 0 else -1]), None
    if beyond > 1 and slopes[beyond] <= -_STEEP * slopes[0]:
        return float(np.interp(0, slopes, steps)), None
    # The line meets a wall. A step that stopped short would leave its rows out of the next
    # Hessian, and the next line would meet it again.
    if gains[beyond] >= _GOOD_ENOUGH * gains.max() > 0:
        return float(steps[beyond]), None
    low, high = steps[beyond - 1 : beyond + 1]
    finer = np.r_[0, np.linspace(low, high, len(steps))] if low else _STEPS * high / _STEPS[-1]
    return float(low), finer


def cholesky_of(ridge: Array, hessian: Array) -> Any:
    """Return the Cholesky factor of the objective's Hessian, as `cho_solve` takes it."""
    diagonal = hessian.diagonal() + ridge
    # A free bias has no curvature while no row is near a kink.
    diagonal[diagonal == 0] = 1
    for damping in _DAMPING * 100.0 ** np.arange(7):
        matrix = hessian.copy()
        np.fill_diagonal(matrix, diagonal * (1 + damping))
        try:
            return linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        except linalg.LinAlgError:
            continue
    raise linalg.LinAlgError("the Hessian is not positive definite")


def _by_variances(
    problem: NewtonProblem, weights: Array, hessian: Array, factor: Any
) -> tuple[Array, Array]:
    """Return the minimum's first and second derivatives by each group's 1 / ridge."""
    pulls = np.zeros((len(weights), len(problem.groups)))
    for index, group in enumerate(problem.groups):
        pulls[group, index] = (problem.ridge * weights)[group]
    response = linalg.cho_solve(factor, problem.ridge[:, None] * pulls, check_finite=False)
    return -(pulls**2).sum(axis=0) / 2, (hessian @ pulls).T @ response
