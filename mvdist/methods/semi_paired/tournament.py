"""Pairs-only ridge CCA against every semi-paired method."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from mvdist.methods.semi_paired.accuracy import LabelledRows
from mvdist.methods.semi_paired.contest import Contest, Hidden
from mvdist.methods.semi_paired.recipes import I2S_CCA, NECA, SEMI_CCA, SEMI_LRCCA, Recipe, Terms
from mvdist.solvers.search import TIE, best
from mvdist.solvers.tuning import Search

_PAIRS_ONLY = Terms("RidgeCCA", pairs_only=True)
_RIVALS = (I2S_CCA, NECA, replace(NECA, method="PRNeCA", pca=True), SEMI_LRCCA, SEMI_CCA)
_ROUNDS = (1, 2, 4)
# Leads, in standard errors over the folds. A rival needs the first to displace plain ridge CCA.
_CLEAR_LEAD = 0.5
_FAR_AHEAD = 4.0


class Tournament:
    """Judges by accuracy if it has labelled rows, and otherwise by correlation."""

    def __init__(self, contest: Contest, labelled: LabelledRows | None) -> None:
        self._contest, self._labelled = contest, labelled
        self.entrants = cache(self._enter)
        self._by_fold = cache(self._judge)

    def winner(self, hidden: Hidden) -> Recipe:
        entrants = self.entrants(hidden)
        baseline, leader = entrants[0], best(entrants, partial(self.score, hidden=hidden))
        return leader if self._leads(leader, baseline, _CLEAR_LEAD, hidden) else baseline

    def score(self, recipe: Recipe, hidden: Hidden) -> float:
        if self._labelled is None:
            return self._contest.correlation(recipe, hidden)
        return float(np.mean(self._by_fold(recipe, hidden)))

    def _enter(self, hidden: Hidden) -> list[Recipe]:
        """Ridge CCA as it tunes itself, each rival at its best, and the leader with matches."""
        contest, score = self._contest, partial(self.score, hidden=hidden)
        settings = Search(contest.validation, contest.plan.requests, *hidden).choose()
        entrants = [
            Recipe(_PAIRS_ONLY, settings),
            *(contest.tuned(own, score) for own in self._rivals(hidden)),
        ]
        leader = previous = best(entrants, score)
        for rounds in _ROUNDS if contest.study.evidence.n_unpaired else ():
            entrants.append(replace(leader, rounds=rounds))
            if score(entrants[-1]) <= score(previous) + TIE:
                break
            previous = entrants[-1]
        return entrants

    def _rivals(self, hidden: Hidden) -> Sequence[Terms]:
        """One that is far behind on all the folds cannot win on all but one, so it is spared."""
        if not hidden:
            return _RIVALS
        entrants, winner = self.entrants(frozenset()), self.winner(frozenset())
        rivals = entrants[1 : len(_RIVALS) + 1]
        return [
            own.terms for own in rivals if not self._leads(winner, own, _FAR_AHEAD, frozenset())
        ]

    def _leads(self, leader: Recipe, other: Recipe, n_errors: float, hidden: Hidden) -> bool:
        leads = np.subtract(self._by_fold(leader, hidden), self._by_fold(other, hidden))
        error = leads.std(ddof=1) / np.sqrt(len(leads)) if len(leads) > 1 else 0
        return self.score(leader, hidden) - self.score(other, hidden) > n_errors * error

    def _judge(self, recipe: Recipe, hidden: Hidden) -> list[float]:
        contest, scores = self._contest, []
        for fold in contest.folds(hidden):
            if self._labelled is None:
                scores.append(contest.mean_of(contest.correlations(recipe, fold, hidden)))
            else:
                weights, _ = contest.study.fit(recipe, contest.parts(hidden | {fold}))
                scores.append(self._labelled.accuracy(weights, contest.parts([fold])))
        return scores
