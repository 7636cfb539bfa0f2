"""One-against-the-rest linear SVMs on sparse rows, of which only a batch is held at a time.

Each class minimises |w|^2 / 2 + C sum max(0, 1 - y w'x)^2 / |x|^2, by coordinate descent on the
dual, which has a multiplier for each row and keeps w = sum multiplier * y * x. A batch is solved
with the other batches' multipliers fixed, so taking them in turn reaches the optimum for all rows.

Dividing by |x|^2 frees C of the features' scale and number. Without it, C = 1 on histograms is a
hard margin, and one image under two labels takes millions of sweeps.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.compiled import compiled
from mvdist.linalg.covariance import Array

_SWEEPS_PER_VISIT = 50


@dataclass(frozen=True)
class Batch:
    """CSR rows, none of them empty, with each one's place among the classes and among all rows."""

    rows: Any
    codes: NDArray[np.intp]
    places: NDArray[np.intp]


@dataclass(frozen=True)
class Trained:
    """`weights` is (classes, columns)."""

    weights: Array
    n_rounds: int
    converged: bool


@dataclass(frozen=True)
class LinearSVMs:
    """A class is solved once a round finds no margin that is off by more than `tolerance`."""

    n_classes: int
    width: int
    penalty: float
    tolerance: float
    max_rounds: int
    batch_rows: int
    seed: int
    threads: int = 1

    def train(self, read: Callable[[NDArray[np.intp]], Batch], n_rows: int) -> Trained:
        """`read` gives the rows at these places, in any order."""
        weights = np.zeros((self.n_classes, self.width))
        multipliers = np.zeros((self.n_classes, n_rows))
        # With two classes, the first one's problem is the second's with the sign turned.
        unsolved = np.arange(int(self.n_classes == 2), self.n_classes)
        random, n_rounds = np.random.default_rng(self.seed % 2**64), 0
        held = read(np.arange(n_rows)) if n_rows <= self.batch_rows else None

        def visit(places: NDArray[np.intp]) -> list[float]:
            solve = partial(self._solve, held or read(places), multipliers, weights)
            with ThreadPoolExecutor(self.threads) as pool:
                return list(pool.map(solve, unsolved, random.spawn(len(unsolved))))

        def worst_among(places: NDArray[np.intp]) -> Array:
            batches = np.array_split(
                random.permutation(places), ceil(len(places) / self.batch_rows)
            )
            return np.max([visit(own) for own in batches], axis=0)

        while len(unsolved) and n_rounds < self.max_rounds:
            if n_rounds and not held:
                # The rows that hold the margins are few, and settle sooner in batches of their own.
                worst_among(np.flatnonzero(multipliers[unsolved].any(axis=0)))
            unsolved = unsolved[worst_among(np.arange(n_rows)) > self.tolerance]
            n_rounds += 1
        if self.n_classes == 2:
            weights[0] = -weights[1]
        return Trained(weights, n_rounds, converged=not len(unsolved))

    def _solve(
        self,
        batch: Batch,
        multipliers: Array,
        weights: Array,
        code: int,
        random: np.random.Generator,
    ) -> float:
        """Solve one class on one batch, and give the worst violation that the first sweep met."""
        matrix = batch.rows.indptr.astype(np.int64), batch.rows.indices, batch.rows.data
        signs, slopes = np.where(batch.codes == code, 1.0, -1.0), np.zeros(len(batch.codes))
        own, ridge = multipliers[code, batch.places], 0.5 / self.penalty
        active, violations = np.argsort(batch.places), []
        for _ in range(_SWEEPS_PER_VISIT):
            rows = random.permutation(active)
            violations.append(_sweep(*matrix, signs, ridge, rows, own, weights[code], slopes))
            if violations[-1] <= self.tolerance:
                break
            # Rows well beyond the margin rest until the next visit.
            active = active[(own[active] > 0) | (slopes[active] < violations[-1] / 4)]
        multipliers[code, batch.places] = own
        return float(violations[0])


@compiled
def _sweep(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: NDArray[np.float32],
    signs: Array,
    ridge: float,
    rows: NDArray[np.intp],
    multipliers: Array,
    weights: Array,
    slopes: Array,
) -> float:
    """Give each row in turn its best multiplier, and note the dual's slope before that."""
    worst = 0.0
    for row in rows:
        start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        decision, square = 0.0, 0.0
        for entry in range(start, stop):
            value = np.float64(values[entry])
            decision += value * weights[np.uint32(indices[entry])]
            square += value * value
        slopes[row] = signs[row] * decision - 1 + ridge * square * multipliers[row]
        step = max(-slopes[row] / (square * (1 + ridge)), -multipliers[row])
        if step != 0:
            worst = max(worst, abs(slopes[row]))
            multipliers[row] += step
            step *= signs[row]
            for entry in range(start, stop):
                weights[np.uint32(indices[entry])] += step * values[entry]
    return worst
