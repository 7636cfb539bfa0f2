"""Choose each view's penalty, and the scale, by the correlations of held-out rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from mvdist.linalg.covariance import Array
from mvdist.methods.sparse.penalised import (
    Covariances,
    Rows,
    Training,
    decompose,
    leading_directions,
)
from mvdist.methods.sparse.redundancy import added_correlations, component_correlations
from mvdist.selection.folds import NESTED_BELOW_ROWS, ScoredFolds
from mvdist.selection.search import best
from mvdist.selection.tuning import clear_gain

# A level p is the L1 norm of width^p equal weights, so one grid suits narrow and wide views.
_FIRST_LEVELS = (0.25, 0.5, 0.75, 1.0)
# Fine, because just past the norm of the real weights every other column gains a faint one.
_STEPS = ((-1 / 2, -3 / 8, -1 / 4, -1 / 8, 1 / 8), *((-1 / n, 1 / n) for n in (16, 32, 64)))
# Wider, the nested searches stop at the first grid. That saves most of the time, and can only
# understate the held-out correlations.
_WIDEST_FULLY_NESTED = 5000
_TRIAL_EFFORT = (3, 2)
_TRIAL_STOP = (0.0, 5)
# In clear gains, what a view pays for going from one column to all of them.
_PRICE_OF_COLUMNS = 4


class Point(NamedTuple):
    scales: tuple[bool, ...]
    levels: tuple[float, ...]


class _Scored(NamedTuple):
    correlations: Array
    fresh: Array


_Hidden = tuple[int, ...]
_Fit = tuple[Rows, Point]


@dataclass
class PenaltySearch:
    """All searches advance together, so that one product serves every fold and candidate.

    None in `penalties` or `scales` is open. `held_out` has the rows of each fold that can be
    scored, `everything` is all folds, and `batch` the most problems to hold at once.
    """

    covariances: Covariances
    penalties: Sequence[float | None]
    scales: Sequence[bool | None]
    n_components: int
    held_out: Mapping[int, int]
    everything: Rows
    n_independent: int
    batch: int
    seed: int
    _starts: dict[Training, list[Array]] = field(default_factory=dict)
    _found: dict[_Fit, dict[int, _Scored]] = field(default_factory=dict)
    _sizes: dict[_Fit, float] = field(default_factory=dict)

    def run(self) -> tuple[Point, Array]:
        """The best point, and the held-out correlations that choosing in this way reaches."""
        nested = self.n_independent < NESTED_BELOW_ROWS and len(self.held_out) > 2
        searches: list[_Hidden] = [(), *((fold,) for fold in self.held_out if nested)]
        grid = [
            Point(
                tuple(scale if own is None else own for own in self.scales),
                tuple(level if own is None else 0 for own in self.penalties),
            )
            for scale in (True, False)
            for level in _FIRST_LEVELS
        ]
        self._prepare(dict.fromkeys(searches, grid))
        points = {own: best(grid, partial(self._score, own)) for own in searches}
        if sum(self.covariances.widths) > _WIDEST_FULLY_NESTED:
            searches = [()]
        for steps in _STEPS:
            lines = {own: self._lines(points[own], steps) for own in searches}
            self._prepare({own: list(chain(*lines[own])) for own in searches})
            for own in searches:
                winners = [best(line, partial(self._score, own)) for line in lines[own]]
                points[own] = points[own]._replace(
                    levels=tuple(w.levels[v] for v, w in enumerate(winners))
                )
        chosen = {f: (self.everything - {f}, points[(f,) if nested else ()]) for f in self.held_out}
        self._evaluate(chosen.values())
        return points[()], self._combined(
            {f: self._found[own][f].correlations for f, own in chosen.items()}
        )

    def bounds(self, point: Point) -> list[float]:
        return [
            width ** (level / 2) if given is None else given * np.sqrt(width)
            for given, level, width in zip(
                self.penalties, point.levels, self.covariances.widths, strict=True
            )
        ]

    def _lines(self, point: Point, steps: Sequence[float]) -> list[list[Point]]:
        """For each view, the point and those that differ from it in that view's level."""
        return [
            [point]
            + [
                point._replace(levels=(*point.levels[:v], level + step, *point.levels[v + 1 :]))
                for step in steps
                if self.penalties[v] is None and 0 <= level + step <= 1
            ]
            for v, level in enumerate(point.levels)
        ]

    def _prepare(self, candidates: Mapping[_Hidden, list[Point]]) -> None:
        self._evaluate(
            fit
            for hidden, points in candidates.items()
            for point in points
            for fit in self._fits(hidden, point).values()
        )

    def _fits(self, hidden: _Hidden, point: Point) -> dict[int, _Fit]:
        folds = [fold for fold in self.held_out if fold not in hidden]
        return {fold: (self.everything - {fold, *hidden}, point) for fold in folds}

    def _score(self, hidden: _Hidden, point: Point) -> float:
        fits = self._fits(hidden, point)
        # Plain correlations would reward dealing one factor's columns out over several components.
        fresh = self._combined({fold: self._found[fit][fold].fresh for fold, fit in fits.items()})
        size = (sum(point.levels) + np.mean([self._sizes[fit] for fit in fits.values()])) / 2
        # Many faint weights cost a correlation next to nothing, so the sparser point wins a draw.
        gain = clear_gain(self.n_components, min(self.n_independent, sum(self.held_out.values())))
        return fresh @ np.abs(fresh) - _PRICE_OF_COLUMNS * gain * size

    def _combined(self, by_fold: Mapping[int, Array]) -> Array:
        return ScoredFolds(self.held_out, self.n_independent).combine(by_fold)

    def _evaluate(self, wanted: Iterable[_Fit]) -> None:
        fits = [fit for fit in dict.fromkeys(wanted) if fit not in self._found]
        trainings = [Training(rows, point.scales) for rows, point in fits]
        new = [own for own in dict.fromkeys(trainings) if own not in self._starts]
        height = max(1, self.batch // (1 + _TRIAL_EFFORT[0]))
        for own in (new[at : at + height] for at in range(0, len(new), height)):
            starts = leading_directions(
                self.covariances, own, self.n_components, _TRIAL_EFFORT, self.seed
            )
            self._starts |= dict(zip(own, map(list, zip(*starts, strict=True)), strict=True))
        for at in range(0, len(fits), self.batch):
            self._fit_and_score(fits[at : at + self.batch], trainings[at : at + self.batch])

    def _fit_and_score(self, fits: Sequence[_Fit], trainings: Sequence[Training]) -> None:
        starts = [np.array(own) for own in zip(*map(self._starts.get, trainings), strict=True)]
        bounds = np.array([self.bounds(point) for _, point in fits])
        weights = decompose(self.covariances, trainings, bounds, starts, _TRIAL_STOP).weights
        # The exponent of the width that the selected columns come to, like a level.
        kept = [np.log1p(np.count_nonzero(own, axis=2)) / np.log1p(own.shape[2]) for own in weights]
        self._sizes |= dict(zip(fits, np.sum(kept, axis=0).mean(axis=1), strict=True))
        tests = [(i, f) for i, (rows, _) in enumerate(fits) for f in self.held_out if f not in rows]
        scores = self.covariances.of_scores(
            [own[[index for index, _ in tests]] for own in weights],
            [frozenset({fold}) for _, fold in tests],
        )
        found = map(_Scored, component_correlations(scores), added_correlations(scores))
        for (index, fold), own in zip(tests, found, strict=True):
            self._found.setdefault(fits[index], {})[fold] = own
