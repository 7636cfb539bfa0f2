"""What both forms of tensor CCA have in common: sweeps that improve some weights at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from mvdist.arrays import Array
from mvdist.data.base import ViewSpec
from mvdist.data.block import Block
from mvdist.engine.passes import Reduction
from mvdist.features.maps import Projection
from mvdist.linalg.moments import BlockMoments
from mvdist.linalg.ridge import Setting
from mvdist.reductions.cross_moments import CrossMoments

# For each view, the unknowns of all components, in a form of the problem's own.
Directions = dict[str, Any]
# Runs a reduction: on a sample in memory, or as a pass over all rows.
Summarise = Callable[[Reduction[Any]], Any]


class Problem(Protocol):
    """An objective that is maximised by turns."""

    @staticmethod
    def moments(widths: Mapping[str, int]) -> CrossMoments:
        """Return the reduction whose summary `of` takes."""

    @classmethod
    def of(
        cls, views: Mapping[str, ViewSpec], moments: BlockMoments, settings: Sequence[Setting]
    ) -> "Problem":
        """Return the problem of views with these moments, under each one's scale and shrinkage."""

    @property
    def ranks(self) -> dict[str, int]:
        """The most components that each view can have."""

    @property
    def step_ranks(self) -> dict[str, int]:
        """The most weights of each view that one step is free to choose."""

    def start(self, sample: Block, count: int) -> Directions:
        """Return first directions for `count` components, from some complete rows."""

    def sweep(self, directions: Directions, summarise: Summarise) -> tuple[Directions, Array]:
        """Improve every direction once, and return them with each component's objective."""

    def maps(self, directions: Directions) -> dict[str, Projection]:
        """Return each view's map from its rows to their scores."""


class Ascent(NamedTuple):
    """Where the sweeps ended, and how many there were."""

    directions: Directions
    objective: Array
    n_sweeps: int
    converged: bool


def alternate(
    problem: Problem, directions: Directions, summarise: Summarise, tolerance: float, max_iter: int
) -> Ascent:
    """Sweep until no component's objective changes by over `tolerance` times the largest."""
    previous: Array | float = np.inf
    for n_sweeps in range(1, max_iter + 1):
        directions, objective = problem.sweep(directions, summarise)
        if np.abs(objective - previous).max() <= tolerance * objective.max():
            return Ascent(directions, objective, n_sweeps, True)
        previous = objective
    return Ascent(directions, objective, max_iter, False)


def solve_in_memory(
    problem: Problem, rows: Block, count: int, tolerance: float, max_iter: int
) -> Ascent:
    """Solve for up to `count` components on these complete rows, from the problem's own start."""
    start = problem.start(rows, min(count, len(rows) - 1, *problem.ranks.values()))
    return alternate(problem, start, lambda sums: sums.summarise(rows), tolerance, max_iter)
