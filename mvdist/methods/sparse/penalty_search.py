"""Choose each view's penalty, and the scale, by the correlations of held-out rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.methods.sparse.fold_covariances import FoldCovariances
from mvdist.methods.sparse.pairwise import PairwiseCovariances
from mvdist.methods.sparse.penalised import (
    DEFLATIONS,
    Decomposition,
    Keep,
    decompose,
    leading_directions,
)
from mvdist.methods.sparse.problems import Problems, Rows, Training
from mvdist.methods.sparse.redundancy import Correlations, validated
from mvdist.selection.components import choose_n_components
from mvdist.selection.folds import NO_FOLDS, FoldSet, ScoredFolds
from mvdist.selection.prediction_ridge import FoldFit
from mvdist.selection.search import best
from mvdist.selection.tuning import Validated, clear_gain

_FIRST_LEVELS = (0.25, 0.5, 0.75, 1.0)
# Fine, because just past the norm of the real weights every other column gains a faint one.
_STEPS = ((-1 / 2, -3 / 8, -1 / 4, -1 / 8, 1 / 8), *((-1 / n, 1 / n) for n in (16, 32, 64)))
# Wider, the nested searches stop at the first grid. That saves most of the time, and can only
# understate the held-out correlations.
_WIDEST_FULLY_NESTED = 5000
_TRIAL_EFFORT = (3, 2)
_TRIAL_STOP = (0.0, 5)
# In clear gains, what a view pays for going from one column to all of them.
_PRICE_OF_COLUMNS = 6
# Over the number of rows, a squared held-out correlation that noise seldom passes.
_NOISE = 8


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
    keep, deflation : as `decompose` takes them, the latter by name
    batch : the most trials to fit at once
    """

    covariances: FoldCovariances | PairwiseCovariances
    folds: ScoredFolds
    penalties: Sequence[float | None]
    scales: Sequence[bool | None]
    keep: Keep
    deflation: str
    n_components: int
    batch: int
    seed: int
    _starts: dict[Training, tuple[Array, ...]] = field(default_factory=dict)
    _held_out: dict[tuple[_Trial, int], Correlations] = field(default_factory=dict)
    _selected_levels: dict[_Trial, float] = field(default_factory=dict)

    def run(self) -> tuple[PenaltyCandidate, Validated]:
        """Return the best candidate, and the held-out correlations that such a choice reaches."""
        grid, searches = self._grid(), self.folds.searches
        self._try(dict.fromkeys(searches, grid))
        choices = {hidden: self._best(hidden, grid) for hidden in searches}
        if sum(self.covariances.widths) > _WIDEST_FULLY_NESTED:
            searches = [NO_FOLDS]
        for steps in _STEPS:
            lines = {hidden: self._lines(choices[hidden], steps) for hidden in searches}
            self._try({hidden: list(chain(*lines[hidden])) for hidden in searches})
            for hidden in searches:
                winners = [self._best(hidden, line) for line in lines[hidden]]
                levels = tuple(winner.levels[view] for view, winner in enumerate(winners))
                choices[hidden] = choices[hidden]._replace(levels=levels)
        trials = {
            fold: (self.covariances.all_rows - {fold}, choices[self.folds.hidden_for(fold)])
            for fold in self.folds.sizes
        }
        self._run_trials(trials.values())
        by_fold = {fold: self._held_out[trial, fold] for fold, trial in trials.items()}
        return choices[NO_FOLDS], validated(self.folds, by_fold)

    def count_components(self, most: int) -> int:
        """Return how many components add to the earlier ones, at the grid's best candidate."""
        self._try({NO_FOLDS: self._grid()})
        candidate = self._best(NO_FOLDS, self._grid())

        def added(count: int) -> Array:
            search = self.with_components(count)
            search._try({NO_FOLDS: [candidate]})
            return search._added(NO_FOLDS, [candidate])[0]

        return choose_n_components(added, self.folds.n_scored(), most)

    def with_components(self, count: int) -> "PenaltySearch":
        """Return the search for another number of components. Later ones `keep` as the last."""
        if count == self.n_components:
            return self
        keep = [counts and (*counts, *[counts[-1]] * count)[:count] for counts in self.keep]
        batch = max(1, self.batch * self.n_components // count)
        empty: Any = {"_starts": {}, "_held_out": {}, "_selected_levels": {}}
        return replace(self, n_components=count, keep=keep, batch=batch, **empty)

    def fold_fits(self, candidate: PenaltyCandidate) -> dict[int, FoldFit]:
        """Return each fold's fit to the others, or {} if the joint covariance is not kept."""
        covariances, trials = self.covariances, self._trials(NO_FOLDS, candidate)
        if not isinstance(covariances, FoldCovariances) or not covariances.is_whole:
            return {}
        trainings = [Training(rows, candidate.scales) for rows, _ in trials.values()]
        self._find_starts(trainings)
        weights, fits = self._fit(list(trials.values()), trainings).weights, {}
        for at, (fold, (rows, _)) in enumerate(trials.items()):
            training, held_out = covariances.whole(rows), covariances.whole(frozenset([fold]))
            assert training and held_out
            fits[fold] = FoldFit(training, held_out, [of_view[at].T for of_view in weights])
        return fits

    def bounds(self, candidate: PenaltyCandidate) -> list[float]:
        """Return each view's bound on the L1 norm."""
        views = zip(self.penalties, candidate.levels, self.covariances.widths, strict=True)
        return [
            width ** (level / 2) if given is None else given * np.sqrt(width)
            for given, level, width in views
        ]

    def _grid(self) -> list[PenaltyCandidate]:
        return [
            PenaltyCandidate(
                tuple(scale if given is None else given for given in self.scales),
                tuple(level if given is None else 0 for given in self.penalties),
            )
            for scale in (True, False)
            for level in _FIRST_LEVELS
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

    def _added(self, hidden: FoldSet, candidates: Sequence[PenaltyCandidate]) -> Array:
        """What each component adds on held-out rows, (candidates, components)."""
        # Plain correlations would reward dealing one factor's columns out over several components.
        trials = [self._trials(hidden, candidate) for candidate in candidates]
        by_fold = {
            fold: np.concatenate([self._held_out[each[fold], fold].added for each in trials])
            for fold in self.folds.visible(hidden)
        }
        return self.folds.combine(by_fold).reshape(len(candidates), -1)

    def _best(self, hidden: FoldSet, candidates: Sequence[PenaltyCandidate]) -> PenaltyCandidate:
        added = self._added(hidden, candidates)
        selected = [
            [self._selected_levels[trial] for trial in self._trials(hidden, candidate).values()]
            for candidate in candidates
        ]
        # A component that is noise has no say, or its chance gains would choose for the real ones.
        strengths = np.maximum(added * np.abs(added), _NOISE / self.folds.n_scored())
        # Many faint weights cost a correlation next to nothing, so the sparser one wins a draw.
        price = _PRICE_OF_COLUMNS * clear_gain(self.n_components, self.folds.n_scored())
        merits = strengths.sum(axis=1) - price * np.mean(selected, axis=1)
        return best(candidates, dict(zip(candidates, merits, strict=True)).__getitem__)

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
        self._find_starts(trainings)
        for at in range(0, len(trials), self.batch):
            self._fit_and_score(trials[at : at + self.batch], trainings[at : at + self.batch])

    def _find_starts(self, trainings: Sequence[Training]) -> None:
        new = [training for training in dict.fromkeys(trainings) if training not in self._starts]
        step = max(1, self.batch // (1 + _TRIAL_EFFORT[0]))
        for some in (new[at : at + step] for at in range(0, len(new), step)):
            problems = Problems(self.covariances, some)
            starts = leading_directions(problems, self.n_components, _TRIAL_EFFORT, self.seed)
            self._starts |= dict(zip(some, zip(*starts, strict=True), strict=True))

    def _fit(self, trials: Sequence[_Trial], trainings: Sequence[Training]) -> Decomposition:
        starts = list(map(np.array, zip(*map(self._starts.get, trainings), strict=True)))
        bounds = np.array([self.bounds(candidate) for _, candidate in trials])
        deflation = DEFLATIONS[self.deflation](Problems(self.covariances, trainings))
        return decompose(deflation, bounds, self.keep, starts, _TRIAL_STOP)

    def _fit_and_score(self, trials: Sequence[_Trial], trainings: Sequence[Training]) -> None:
        weights, selection = self._fit(trials, trainings)[:2]
        # The exponent of the width that the selected columns come to, like a level.
        levels = [np.log1p(np.count_nonzero(w, axis=2)) / np.log1p(w.shape[2]) for w in selection]
        self._selected_levels |= dict(zip(trials, np.sum(levels, 0).mean(axis=1), strict=True))
        tests = [(i, f) for i, (rows, _) in enumerate(trials) for f in self.folds.visible(rows)]
        found = self.covariances.correlations(
            [of_view[[i for i, _ in tests]] for of_view in weights],
            [trainings[i].rows for i, _ in tests],
            [frozenset([fold]) for _, fold in tests],
        )
        for (i, fold), *of_test in zip(tests, *found, strict=True):
            self._held_out[trials[i], fold] = Correlations(*of_test)
