"""Choose each view's shrinkage and scale by the correlations of held-out rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import NamedTuple, TypeVar

import numpy as np

from mvdist.solvers.covariance import Array, Covariance, mean_pair_correlations, reciprocal
from mvdist.solvers.criteria import Criterion
from mvdist.solvers.ridge import RidgeProblem, Scale, Setting

Candidate = TypeVar("Candidate")

# Closer scores count as tied, so that rounding cannot change the choice.
_TIE = 1e-6


@dataclass(frozen=True)
class Split:
    """The covariances of one fold's training rows and of its held-out rows."""

    training: Covariance
    held_out: Covariance


@dataclass(frozen=True)
class Request:
    """What the user fixed for one view; None leaves it to the held-out rows."""

    scale: Scale | None
    shrinkage: float | None

    @property
    def scales(self) -> tuple[Scale, ...]:
        if self.shrinkage == 0:
            # Without shrinkage the scale cannot matter, and standardised columns round least.
            return (True,)
        if self.scale is not None:
            return (self.scale,)
        # A shrinkage that is given applies to the columns' own units. One that is chosen can be
        # free of units, so that no view outweighs another by them.
        return (True, "view" if self.shrinkage is None else False)

    @property
    def is_open(self) -> bool:
        return self.shrinkage is None or len(self.scales) > 1


@dataclass(frozen=True)
class Tuned:
    settings: list[Setting]
    correlations: Array

    @property
    def score(self) -> float:
        return float(np.sum(self.correlations))


def tune(
    splits: Sequence[Split],
    requests: Sequence[Request],
    criterion: Criterion,
    n_components: int,
    per_view: bool = True,
) -> Tuned:
    """Search one strength of shrinkage for all views, then, if `per_view`, each view's own."""
    search = _Search(splits, requests, criterion, n_components)
    options = range(max(len(request.scales) for request in requests))
    point = best([search.best_common_strength(option) for option in options], search.score)
    if per_view:
        # Views part ways only for a clear gain: on few rows, more freedom mostly fits the folds.
        margin = 0.1 * np.sqrt(n_components / sum(split.held_out.n_rows for split in splits))
        for view in range(len(requests)):
            point = climb(point, search.changes_to(view), search.score, margin)
    return search.evaluate(point)


def best(
    candidates: Iterable[Candidate], score: Callable[[Candidate], float], margin: float = _TIE
) -> Candidate:
    """The first candidate that is within the margin of the highest score."""
    scored = [(score(candidate), candidate) for candidate in candidates]
    highest = max(value for value, _ in scored)
    return next(candidate for value, candidate in scored if value >= highest - margin)


def climb(
    start: Candidate,
    neighbours: Callable[[Candidate], Iterable[Candidate]],
    score: Callable[[Candidate], float],
    margin: float = _TIE,
) -> Candidate:
    """Move to the best neighbour for as long as that gains more than the margin."""
    while True:
        step = best([start, *neighbours(start)], score)
        if score(step) <= score(start) + margin:
            return start
        start = step


class _Choice(NamedTuple):
    """A scale, and the ridge as a power of ten of the view's typical variance."""

    scale: Scale
    exponent: float


_Point = tuple[_Choice, ...]


class _Search:
    def __init__(
        self,
        splits: Sequence[Split],
        requests: Sequence[Request],
        criterion: Criterion,
        n_components: int,
    ) -> None:
        self.problems = [RidgeProblem(split.training) for split in splits]
        self.held_out = [split.held_out for split in splits]
        self.requests = requests
        self.criterion = criterion
        self.n_components = n_components
        self._results: dict[tuple[Setting, ...], Tuned] = {}

    def score(self, point: _Point) -> float:
        return self.evaluate(point).score

    def evaluate(self, point: _Point) -> Tuned:
        settings = tuple(self._setting(view, choice) for view, choice in enumerate(point))
        if settings not in self._results:
            self._results[settings] = Tuned(list(settings), self._held_out_correlations(settings))
        return self._results[settings]

    def best_common_strength(self, option: int) -> _Point:
        scales = [request.scales[min(option, len(request.scales) - 1)] for request in self.requests]
        ranges = [self._exponent_range(view, scale) for view, scale in enumerate(scales)]

        def point(exponent: float) -> _Point:
            return tuple(
                _Choice(scale, min(max(exponent, lowest), highest))
                for scale, (lowest, highest) in zip(scales, ranges, strict=True)
            )

        highest, lowest = max(high for _, high in ranges), min(low for low, _ in ranges)
        exponents: Iterable[float] = range(highest, lowest - 2, -2)
        for step in (1, 0.5, 0):
            exponent = best(exponents, lambda exponent: self.score(point(exponent)))
            exponents = (exponent, exponent + step, exponent - step)
        return point(exponent)

    def changes_to(self, view: int) -> Callable[[_Point], Iterable[_Point]]:
        def neighbours(point: _Point) -> Iterable[_Point]:
            scale, exponent = point[view]
            choices = [_Choice(other, exponent) for other in self.requests[view].scales]
            lowest, highest = self._exponent_range(view, scale)
            steps = (exponent + 1, exponent - 1)
            choices += [_Choice(scale, step) for step in steps if lowest <= step <= highest]
            return [(*point[:view], choice, *point[view + 1 :]) for choice in choices]

        return neighbours

    def _unit(self, view: int, scale: Scale) -> float:
        return self.problems[0].typical_variance(view) if scale is False else 1.0

    def _exponent_range(self, view: int, scale: Scale) -> tuple[int, int]:
        """From a ridge that no direction feels to one that outweighs them all."""
        variances = self.problems[0].spectrum(view, scale).variances / self._unit(view, scale)
        if not len(variances):
            return 0, 0
        # Rounded, because a lone standardised column's variance is 1 give or take an ulp.
        return floor(round(log10(variances[-1]), 3)) - 3, ceil(round(log10(variances[0]), 3)) + 1

    def _setting(self, view: int, choice: _Choice) -> Setting:
        shrinkage = self.requests[view].shrinkage
        if shrinkage is not None:
            return Setting.fixed(choice.scale, shrinkage)
        return Setting.additive(
            choice.scale, self._unit(view, choice.scale) * 10.0**choice.exponent
        )

    def _held_out_correlations(self, settings: Sequence[Setting]) -> Array:
        """Pool the folds' held-out scores, each centred and in units of its training deviation.

        A fold of a few rows has no stable correlation of its own to average.
        """
        pooled = np.zeros((self.n_components, len(settings), len(settings)))
        found = 0
        for problem, held_out in zip(self.problems, self.held_out, strict=True):
            weights = problem.solve(settings, self.criterion, self.n_components).weights
            for view, own in enumerate(weights):
                variances = np.sum(own * (problem.covariance.block(view, view) @ own), axis=0)
                own *= reciprocal(np.sqrt(variances.clip(min=0)))
            scatter = held_out.of_scores(weights) * (held_out.n_rows - 1)
            pooled[: len(scatter)] += scatter
            found = max(found, len(scatter))
        return mean_pair_correlations(pooled[:found])
