"""Two ways to repeat a cycle over the views until their weights settle.

A cycle changes the `weights` in place, and returns its largest squared move.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mvdist.arrays import Array

# By then the optimum is decided, so the later steps reach the one that R's packages do.
_PLAIN_CYCLES = 15


@dataclass(frozen=True)
class Iteration:
    """When to stop, and whether every cycle raises one objective.

    A threshold that keeps a number of columns does not, and can swing between two selections. Its
    steps are therefore halved, where those of an ascent gain momentum.
    """

    tolerance: float
    max_iter: int
    is_ascent: bool

    def run(self, cycle: Callable[[], float], weights: Sequence[Array]) -> bool:
        """Repeat the cycle, and return whether it converged."""
        for _ in range(min(self.max_iter, _PLAIN_CYCLES)):
            if cycle() <= self.tolerance**2:
                return True
        return (self._with_momentum if self.is_ascent else self._halved)(cycle, weights)

    def _with_momentum(self, cycle: Callable[[], float], weights: Sequence[Array]) -> bool:
        previous, streak = weights, 0
        for _ in range(_PLAIN_CYCLES, self.max_iter):
            current = list(map(np.copy, weights))
            for now, before in zip(weights, previous, strict=True):
                now += streak / (streak + 3) * (now - before)
            extrapolated, previous = list(map(np.copy, weights)), current
            if cycle() <= self.tolerance**2:
                return True
            # Nesterov's momentum starts afresh when the cycle moves against it.
            moves = zip(weights, extrapolated, current, strict=True)
            agrees = sum(np.vdot(new - a, new - b) for new, a, b in moves) > 0
            streak = streak + 1 if agrees else 0
        return False

    def _halved(self, cycle: Callable[[], float], weights: Sequence[Array]) -> bool:
        previous = weights
        for _ in range(_PLAIN_CYCLES, self.max_iter):
            for now, before in zip(weights, previous, strict=True):
                now += (before - now) / 2
            previous = list(map(np.copy, weights))
            if cycle() <= self.tolerance**2:
                return True
        return False
