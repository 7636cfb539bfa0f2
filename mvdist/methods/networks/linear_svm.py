"""One-against-the-rest linear SVMs on sparse rows, of which only a batch is in memory at a time.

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

from mvdist.arrays import Array, Codes, Matrix, Positions
from mvdist.compiled import compiled
from mvdist.model.calibration import Calibration

_SWEEPS_PER_VISIT = 50
# The share of a batch that is held out to calibrate probabilities on, and the most rows.
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 1000


@dataclass(frozen=True)
class Batch:
    """Some training rows in memory.

    Attributes
    ----------
    rows : csr_array of shape (rows, columns)
        None of them is empty.
    codes, places : ndarray of shape (rows,)
        The position of each row's class among the classes, and of the row among all rows.
    fold_keys : ndarray of shape (rows,)
        Random, but equal for rows that must be held out together.
    """

    rows: Matrix
    codes: Codes
    places: Positions
    fold_keys: NDArray[np.uint64]


@dataclass(frozen=True)
class TrainedSVMs:
    """The `weights` (classes, columns), how training ended, and the map to probabilities."""

    weights: Array
    n_rounds: int
    converged: bool
    calibration: Calibration


@dataclass(frozen=True)
class LinearSVMs:
    """The solver's settings. `penalty` is C.

    A class is solved once a round finds no margin that is off by more than `tolerance`.
    """

    n_classes: int
    width: int
    penalty: float
    tolerance: float
    max_rounds: int
    batch_rows: int
    seed: int
    threads: int = 1

    def train(self, read: Callable[[Positions], Batch], n_rows: int) -> TrainedSVMs:
        """Train on `n_rows` rows, of which `read` gives those at some places, in any order."""
        weights = np.zeros((self.n_classes, self.width))
        multipliers = np.zeros((self.n_classes, n_rows))
        unsolved = self._problems
        random = np.random.default_rng(self.seed % 2**64)
        in_batches, batch = n_rows > self.batch_rows, None

        def visit(places: Positions) -> list[float]:
            nonlocal batch
            if in_batches or batch is None:
                # The last batch is freed before the next is read.
                batch = None
                batch = read(places)
            solve = partial(self._solve_class, batch, multipliers, weights)
            return self._for_each_class(solve, unsolved, random)

        def worst_among(places: Positions) -> Array:
            n_batches = ceil(len(places) / self.batch_rows)
            return np.max(
                list(map(visit, np.array_split(random.permutation(places), n_batches))), 0
            )

        unsolved = unsolved[worst_among(np.arange(n_rows)) > self.tolerance]
        # Now, while no other batch has yet adapted to the last one's rows.
        assert batch is not None
        calibration, n_rounds = self._calibrate(batch, multipliers, weights), 1
        while len(unsolved) and n_rounds < self.max_rounds:
            if in_batches:
                # The support vectors are few, and settle sooner in batches of their own.
                worst_among(np.flatnonzero(multipliers[unsolved].any(axis=0)))
            unsolved = unsolved[worst_among(np.arange(n_rows)) > self.tolerance]
            n_rounds += 1
        if self.n_classes == 2:
            weights[0] = -weights[1]
        return TrainedSVMs(weights, n_rounds, not len(unsolved), calibration)

    @property
    def _problems(self) -> Codes:
        # With two classes, the first one's problem is the second's with the sign turned.
        return np.arange(int(self.n_classes == 2), self.n_classes)

    def _for_each_class(
        self, work: Callable[..., Any], codes: Codes, random: np.random.Generator
    ) -> list[Any]:
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(work, codes, random.spawn(len(codes))))

    def _solve_class(
        self,
        batch: Batch,
        multipliers: Array,
        weights: Array,
        code: int,
        random: np.random.Generator,
    ) -> float:
        """Update one class's multipliers and weights on a batch; return the first violation."""
        in_batch, rows = multipliers[code, batch.places], np.argsort(batch.places)
        violation = self._descend(batch, code, rows, in_batch, weights[code], random)
        multipliers[code, batch.places] = in_batch
        return violation

    def _calibrate(self, batch: Batch, multipliers: Array, weights: Array) -> Calibration:
        """Fit probabilities to some of a batch's rows, as decided by SVMs that never saw them.

        Those SVMs are the present ones less these rows' terms, solved again on the batch's other
        support vectors. That costs a fraction of the training, and no pass.
        """
        count = min(int(_HELD_OUT_SHARE * len(batch.codes)), _MOST_HELD_OUT)
        held_out = batch.fold_keys < np.partition(batch.fold_keys, count)[count]
        # A class with no other row would count as an error that the trained SVMs do not make.
        held_out &= np.isin(batch.codes, batch.codes[~held_out])
        order = np.argsort(batch.places)
        tested, others = order[held_out[order]], order[~held_out[order]]
        rows = batch.rows[tested]

        def decide(code: int, random: np.random.Generator) -> Array:
            in_batch = multipliers[code, batch.places]
            terms = in_batch[tested] * np.where(batch.codes[tested] == code, 1, -1)
            reduced = weights[code] - terms[terms != 0] @ rows[terms != 0]
            self._descend(batch, code, others[in_batch[others] > 0], in_batch, reduced, random)
            return rows @ reduced

        random = np.random.default_rng(self.seed % 2**64)
        decisions = np.column_stack(self._for_each_class(decide, self._problems, random))
        if self.n_classes == 2:
            decisions = decisions * [-1, 1]
        return Calibration.fit(decisions, batch.codes[tested])

    def _descend(
        self,
        batch: Batch,
        code: int,
        active: Positions,
        multipliers: Array,
        weights: Array,
        random: np.random.Generator,
    ) -> float:
        """Sweep a batch's `active` rows, updating one class's multipliers and weights in place.

        Returns the worst violation of a margin that the first sweep met.
        """
        matrix = batch.rows.indptr.astype(np.int64), batch.rows.indices, batch.rows.data
        signs, slopes = np.where(batch.codes == code, 1.0, -1.0), np.zeros(len(batch.codes))
        ridge, violations = 0.5 / self.penalty, []
        for _ in range(_SWEEPS_PER_VISIT):
            rows = random.permutation(active)
            violations.append(_sweep(*matrix, signs, ridge, rows, multipliers, weights, slopes))
            if violations[-1] <= self.tolerance:
                break
            # Rows well beyond the margin are skipped until the next visit.
            active = active[(multipliers[active] > 0) | (slopes[active] < violations[-1] / 4)]
        return float(violations[0])


@compiled
def _sweep(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: NDArray[np.float32],
    signs: Array,
    ridge: float,
    rows: Positions,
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
