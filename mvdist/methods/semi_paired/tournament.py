"""Pairs-only ridge CCA against every semi-paired method."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from mvdist.methods.semi_paired.accuracy import LabelledRows
from mvdist.methods.semi_paired.contest import NONE, Contest, Hidden
from mvdist.methods.semi_paired.recipes import I2S_CCA, NECA, SEMI_CCA, SEMI_LRCCA, Recipe, Terms
from mvdist.selection.search import TIE, best
from mvdist.selection.tuning import Search

_PAIRS_ONLY = Terms("RidgeCCA", pairs_only=True)
_RIVALS = (I2S_CCA, NECA, replace(NECA, method="PRNeCA", pca=True), SEMI_LRCCA, SEMI_CCA)
_ROUNDS = (1, 2, 4)
# Leads, in standard errors. What a rival needs to displace ridge CCA lies between the first two.
_LEAST_LEAD, _MOST_LEAD, _FAR_AHEAD = 0.5, 3.0, 4.0


class Tournament:
    """Judges by accuracy if it has labelled rows, and otherwise by correlation."""

    def __init__(self, contest: Contest, labelled: LabelledRows | None) -> None:
        self._contest, self._labelled = contest, labelled
        self.entrants = cache(self._enter)
        self._by_fold = cache(self._judge)

    def winner(self, hidden: Hidden) -> Recipe:
        entrants = self.entrants(hidden)
        leader = best(entrants, partial(self.score, hidden=hidden))
        return leader if self.score(leader, hidden) > self.to_beat(leader, hidden) else entrants[0]

    def to_beat(self, rival: Recipe, hidden: Hidden) -> float:
        """Ridge CCA's score and a margin, which grows with the share of that score that is noise.

        The best of several rivals leads by luck alone, and a wrong choice costs about the noise.
        """
        baseline = self.entrants(hidden)[0]
        score, noise = self.score(baseline, hidden), self._noise(baseline, hidden)
        n_errors = np.clip(10 * noise / max(score, TIE), _LEAST_LEAD, _MOST_LEAD)
        return float(score + n_errors * self._error(rival, baseline, hidden))

    def score(self, recipe: Recipe, hidden: Hidden) -> float:
        if self._labelled is None:
            return self._contest.correlation(recipe, hidden)
        return float(np.mean(self._by_fold(recipe, hidden)))

    def _enter(self, hidden: Hidden) -> list[Recipe]:
        """Ridge CCA as it tunes itself, each rival at its best, and the leader with matches."""
        contest, score = self._contest, partial(self.score, hidden=hidden)
        settings = Search(contest.validation, contest.plan.requests, hidden).choose()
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
        winner, rivals = self.winner(NONE), self.entrants(NONE)[1 : len(_RIVALS) + 1]
        lead = self.score(winner, NONE)
        return [
            own.terms
            for own in rivals
            if lead - self.score(own, NONE) <= _FAR_AHEAD * self._error(winner, own, NONE)
        ]

    def _error(self, first: Recipe, second: Recipe, hidden: Hidden) -> float:
        """Of the difference of two scores. A few folds can agree by chance, so it has a floor."""
        leads = np.subtract(self._by_fold(first, hidden), self._by_fold(second, hidden))
        scatter = leads.std(ddof=1) / np.sqrt(len(leads)) if len(leads) > 1 else 0.0
        return max(scatter, self._noise(second, hidden) / 2)

    def _noise(self, recipe: Recipe, hidden: Hidden) -> float:
        """The sampling error of one score."""
        score, validation = self.score(recipe, hidden), self._contest.validation
        if self._labelled:
            return float(np.sqrt(score * (1 - score) / self._labelled.n_rows))
        n_pairs = validation.folds.n_scored(hidden)
        return float((1 - score**2) / np.sqrt(n_pairs * self._contest.n_components))

    def _judge(self, recipe: Recipe, hidden: Hidden) -> list[float]:
        contest, scores = self._contest, []
        for fold in contest.folds(hidden):
            if self._labelled is None:
                scores.append(contest.mean_of(contest.correlations(recipe, fold, hidden)))
            else:
                weights, _ = contest.study.fit(recipe, hidden | {fold})
                scores.append(self._labelled.accuracy(weights, [fold]))
        return scores
