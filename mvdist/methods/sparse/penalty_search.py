"""Choose each view's penalty, and the scale, by the correlations of held-out rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.methods.sparse.fold_covariances import FoldCovariances
from mvdist.methods.sparse.pairwise import PairwiseCovariances
from mvdist.methods.sparse.penalised import Rows, Training, decompose, leading_directions
from mvdist.methods.sparse.redundancy import Correlations
from mvdist.selection.folds import NO_FOLDS, FoldSet, ScoredFolds
from mvdist.selection.search import best
from mvdist.selection.tuning import clear_gain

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


class PenaltyCandidate(NamedTuple):
    """For each view, whether to standardise, and the level of its penalty.

    Level p allows the L1 norm of width^p equal weights, so one grid suits narrow and wide views.
    """

    scales: tuple[bool, ...]
    levels: tuple[float, ...]


_Trial = tuple[Rows, PenaltyCandidate]


@dataclass
class PenaltySearch:
    """A grid, and then finer steps for each view.

    It does not use `CrossValidator`, which fits one candidate at a time: here the nested searches
    advance together, so that one pass over the rows serves every fold and candidate.

    Attributes
    ----------
    penalties, scales : for each view, what was given, or None to choose it
    batch : the most trials to fit at once
    """

    covariances: FoldCovariances | PairwiseCovariances
    folds: ScoredFolds
    penalties: Sequence[float | None]
    scales: Sequence[bool | None]
    n_components: int
    batch: int
    seed: int
    _starts: dict[Training, tuple[Array, ...]] = field(default_factory=dict)
    _held_out: dict[tuple[_Trial, int], Correlations] = field(default_factory=dict)
    _selected_levels: dict[_Trial, float] = field(default_factory=dict)

    def run(self) -> tuple[PenaltyCandidate, Array]:
        """Return the best candidate, and the held-out correlations that such a choice reaches."""
        grid = [
            PenaltyCandidate(
                tuple(scale if given is None else given for given in self.scales),
                tuple(level if given is None else 0 for given in self.penalties),
            )
            for scale in (True, False)
            for level in _FIRST_LEVELS
        ]
        searches = self.folds.searches
        self._try(dict.fromkeys(searches, grid))
        choices = {hidden: best(grid, partial(self._merit, hidden)) for hidden in searches}
        if sum(self.covariances.widths) > _WIDEST_FULLY_NESTED:
            searches = [NO_FOLDS]
        for steps in _STEPS:
            lines = {hidden: self._lines(choices[hidden], steps) for hidden in searches}
            self._try({hidden: list(chain(*lines[hidden])) for hidden in searches})
            for hidden in searches:
                winners = [best(line, partial(self._merit, hidden)) for line in lines[hidden]]
                levels = tuple(winner.levels[view] for view, winner in enumerate(winners))
                choices[hidden] = choices[hidden]._replace(levels=levels)
        trials = {
            fold: (self.covariances.all_rows - {fold}, choices[self.folds.hidden_for(fold)])
            for fold in self.folds.sizes
        }
        self._run_trials(trials.values())
        by_fold = {fold: self._held_out[trial, fold].plain for fold, trial in trials.items()}
        return choices[NO_FOLDS], self.folds.combine(by_fold)

    def bounds(self, candidate: PenaltyCandidate) -> list[float]:
        """Return each view's bound on the L1 norm."""
        views = zip(self.penalties, candidate.levels, self.covariances.widths, strict=True)
        return [
            width ** (level / 2) if given is None else given * np.sqrt(width)
            for given, level, width in views
        ]

    def _lines(
        self, candidate: PenaltyCandidate, steps: Sequence[float]
    ) -> list[list[PenaltyCandidate]]:
        """For each view, the candidate and those that differ from it in that view's level."""
        levels = candidate.levels
        return [
            [
                candidate._replace(levels=(*levels[:view], level + step, *levels[view + 1 :]))
                for step in (0, *(steps if self.penalties[view] is None else ()))
                if 0 <= level + step <= 1
            ]
            for view, level in enumerate(levels)
        ]

    def _trials(self, hidden: FoldSet, candidate: PenaltyCandidate) -> dict[int, _Trial]:
        """For each fold that a search may score on, the fit without that fold."""
        rows = self.covariances.all_rows - hidden
        return {fold: (rows - {fold}, candidate) for fold in self.folds.visible(hidden)}

    def _merit(self, hidden: FoldSet, candidate: PenaltyCandidate) -> float:
        trials = self._trials(hidden, candidate)
        # Plain correlations would reward dealing one factor's columns out over several components.
        added = self.folds.combine({f: self._held_out[t, f].added for f, t in trials.items()})
        selected = np.mean([self._selected_levels[trial] for trial in trials.values()])
        # Many faint weights cost a correlation next to nothing, so the sparser one wins a draw.
        price = _PRICE_OF_COLUMNS * clear_gain(self.n_components, self.folds.n_scored())
        return added @ np.abs(added) - price * (sum(candidate.levels) + selected) / 2

    def _try(self, candidates: Mapping[FoldSet, list[PenaltyCandidate]]) -> None:
        self._run_trials(
            trial
            for hidden in candidates
            for candidate in candidates[hidden]
            for trial in self._trials(hidden, candidate).values()
        )

    def _run_trials(self, wanted: Iterable[_Trial]) -> None:
        trials = [trial for trial in dict.fromkeys(wanted) if trial not in self._selected_levels]
        trainings = [Training(rows, candidate.scales) for rows, candidate in trials]
        new = [training for training in dict.fromkeys(trainings) if training not in self._starts]
        step = max(1, self.batch // (1 + _TRIAL_EFFORT[0]))
        for some in (new[at : at + step] for at in range(0, len(new), step)):
            starts = leading_directions(
                self.covariances, some, self.n_components, _TRIAL_EFFORT, self.seed
            )
            self._starts |= dict(zip(some, zip(*starts, strict=True), strict=True))
        for at in range(0, len(trials), self.batch):
            self._fit_and_score(trials[at : at + self.batch], trainings[at : at + self.batch])

    def _fit_and_score(self, trials: Sequence[_Trial], trainings: Sequence[Training]) -> None:
        starts = list(map(np.array, zip(*map(self._starts.get, trainings), strict=True)))
        bounds = np.array([self.bounds(candidate) for _, candidate in trials])
        weights = decompose(self.covariances, trainings, bounds, starts, _TRIAL_STOP).weights
        # The exponent of the width that the selected columns come to, like a level.
        levels = [np.log1p(np.count_nonzero(w, axis=2)) / np.log1p(w.shape[2]) for w in weights]
        self._selected_levels |= dict(zip(trials, np.sum(levels, 0).mean(axis=1), strict=True))
        tests = [(i, f) for i, (rows, _) in enumerate(trials) for f in self.folds.visible(rows)]
        found = self.covariances.correlations(
            [of_view[[i for i, _ in tests]] for of_view in weights],
            [trainings[i].rows for i, _ in tests],
            [frozenset([fold]) for _, fold in tests],
        )
        for (i, fold), plain, added in zip(tests, *found, strict=True):
            self._held_out[trials[i], fold] = Correlations(plain, added)
