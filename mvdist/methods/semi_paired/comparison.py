"""Compare the semi-paired methods with each other, and with ridge CCA on the pairs alone."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from mvdist.arrays import Array
from mvdist.compute.neighbours import cosines
from mvdist.data.hashing import hash_names
from mvdist.errors import InputError
from mvdist.methods.semi_paired.eigenproblem import SemiPairedCandidate
from mvdist.methods.semi_paired.problem import Problem
from mvdist.methods.semi_paired.search import PairValidator, plain_pairs_validation, tune_terms
from mvdist.methods.semi_paired.settings import Terms
from mvdist.reductions.usable_rows import count_views
from mvdist.selection.folds import NO_FOLDS, FoldSet
from mvdist.selection.leads import FAR_AHEAD, error_of_correlation, error_of_lead
from mvdist.selection.search import TIE, best
from mvdist.selection.tuning import RidgeSearch

_BASELINE = Terms("RidgeCCA", pairs_only=True)
_ROUNDS = (1, 2, 4)
# The lead that a method needs to displace ridge CCA lies between these, in standard errors.
_LEAST_LEAD, _MOST_LEAD = 0.5, 3.0
_FEWEST_LABELLED = 20


class CrossViewAccuracy:
    """How often a sampled row's nearest row of another view has its label.

    No fit sees a label, so unpaired rows can be queries as well as held-out pairs.
    """

    def __init__(self, problem: Problem) -> None:
        moments, labelled = problem.moments, problem.features.samples.labelled
        samples = list(labelled.values())
        self._features = [moments.features(view, rows) for view, rows in labelled.items()]
        self._ids = [hash_names(rows.ids) for rows in samples]
        self._folds = [np.where(count_views(r) > 1, moments.folds_of(r), -1) for r in samples]
        codes, classes = pd.factorize(np.concatenate([np.asarray(r.labels) for r in samples]))
        self._labels = np.split(codes, np.cumsum(list(map(len, samples)))[:-1])
        enough = [view for view, rows in labelled.items() if len(rows) >= _FEWEST_LABELLED]
        self._directions = list(permutations(enough, 2))
        self.n_rows, self.classes = len(codes), list(classes)
        # Measurements and ids are no classes.
        if not (self._directions and 1 < len(classes) <= len(codes) / 4):
            raise InputError(
                "judge='accuracy' needs two or more classes of several rows each, and two views "
                f"with {_FEWEST_LABELLED} labelled rows"
            )

    def __call__(self, weights: Sequence[Array], fold: int) -> float:
        """Return the accuracy for the unpaired rows and this fold's pairs. None may find itself."""
        scores = list(map(np.matmul, self._features, weights))
        shares = []
        for i, j in self._directions:
            queries = np.isin(self._folds[i], [-1, fold])
            similarities = cosines(scores[i][queries], scores[j])
            similarities[self._ids[i][queries, None] == self._ids[j]] = -np.inf
            right = self._labels[j][similarities.argmax(axis=1)] == self._labels[i][queries]
            shares.append(right.sum() / max(1, len(right)))
        return float(np.mean(shares))


class MethodSelector:
    """Picks a method by `accuracy` if that is given, and otherwise by held-out correlation.

    In every method, `hidden` are folds that the choice must not depend on.
    """

    def __init__(self, validator: PairValidator, accuracy: CrossViewAccuracy | None) -> None:
        self._validator, self._problem, self._accuracy = validator, validator.problem, accuracy
        pairs = plain_pairs_validation(self._problem.moments, validator.n_components)
        self._ridge = RidgeSearch(pairs, self._problem.requests)
        self._candidates = cache(self._tune_methods)
        self._by_fold = cache(self._score_folds)

    def choose(self, hidden: FoldSet = NO_FOLDS) -> SemiPairedCandidate:
        """Return the best candidate if it is clearly ahead of ridge CCA, and else ridge CCA."""
        candidates = self._candidates(hidden)
        leader = best(candidates, partial(self._score, hidden=hidden))
        is_clear = self._score(leader, hidden) > self._to_beat(leader, hidden)
        return leader if is_clear else candidates[0]

    def table(self) -> list[dict[str, Any]]:
        """Return a row for each candidate, ridge CCA first."""
        chosen = self.choose()
        return [
            self._row(candidate)
            | {
                "correlation": self._validator.correlation(candidate),
                **({"accuracy": self._score(candidate, NO_FOLDS)} if self._accuracy else {}),
                "to_beat": self._to_beat(candidate, NO_FOLDS) if index else None,
                "chosen": candidate == chosen,
            }
            for index, candidate in enumerate(self._candidates(NO_FOLDS))
        ]

    def _row(self, candidate: SemiPairedCandidate) -> dict[str, Any]:
        return {
            "method": candidate.terms.method,
            "rounds": candidate.rounds,
            "scale": list(self._problem.column_scales(candidate).values()),
            "shrinkage": [setting.shrinkage for setting in candidate.settings],
        }

    def _baseline(self, hidden: FoldSet) -> SemiPairedCandidate:
        return SemiPairedCandidate(_BASELINE, self._ridge.choose_without(hidden))

    def _tune_methods(self, hidden: FoldSet) -> list[SemiPairedCandidate]:
        """Return ridge CCA, each method at its best, and the best of all with rounds of matches."""
        problem, score = self._problem, partial(self._score, hidden=hidden)
        candidates = [self._baseline(hidden)]
        candidates += [tune_terms(problem, terms, score) for terms in self._methods(hidden)]
        leader = previous = best(candidates, score)
        for rounds in _ROUNDS if problem.moments.n_rows > problem.moments.n_paired else ():
            candidates.append(replace(leader, rounds=rounds))
            if score(candidates[-1]) <= score(previous) + TIE:
                break
            previous = candidates[-1]
        return candidates

    def _methods(self, hidden: FoldSet) -> Sequence[Terms]:
        """A method that is far behind on all folds cannot win on all but one, so it is skipped."""
        methods = self._problem.settings.methods
        if not hidden:
            return methods
        chosen = self.choose(NO_FOLDS)
        return [
            other.terms
            for other in self._candidates(NO_FOLDS)[1 : len(methods) + 1]
            if self._score(chosen, NO_FOLDS) - self._score(other, NO_FOLDS)
            <= FAR_AHEAD * self._error_of_lead(chosen, other, NO_FOLDS)
        ]

    def _to_beat(self, candidate: SemiPairedCandidate, hidden: FoldSet) -> float:
        """Return ridge CCA's score and a margin, which grows with the noise in that score.

        The best of several methods leads by luck alone, and a wrong choice costs about the noise.
        """
        baseline = self._candidates(hidden)[0]
        score, noise = self._score(baseline, hidden), self._sampling_error(baseline, hidden)
        n_errors = np.clip(10 * noise / max(score, TIE), _LEAST_LEAD, _MOST_LEAD)
        return float(score + n_errors * self._error_of_lead(candidate, baseline, hidden))

    def _score(self, candidate: SemiPairedCandidate, hidden: FoldSet) -> float:
        if self._accuracy:
            return float(np.mean(self._by_fold(candidate, hidden)))
        return self._validator.correlation(candidate, hidden)

    def _score_folds(self, candidate: SemiPairedCandidate, hidden: FoldSet) -> list[float]:
        validator, folds = self._validator, self._validator.folds.visible(hidden)
        if accuracy := self._accuracy:
            return [accuracy(self._problem.fit(candidate, hidden | {f})[0], f) for f in folds]
        count = validator.n_components
        return [validator.on_fold(candidate, fold, hidden).sum() / count for fold in folds]

    def _error_of_lead(
        self, first: SemiPairedCandidate, second: SemiPairedCandidate, hidden: FoldSet
    ) -> float:
        by_fold = self._by_fold(first, hidden), self._by_fold(second, hidden)
        return error_of_lead(*by_fold, self._sampling_error(second, hidden))

    def _sampling_error(self, candidate: SemiPairedCandidate, hidden: FoldSet) -> float:
        score, validator = self._score(candidate, hidden), self._validator
        if self._accuracy:
            return float(np.sqrt(score * (1 - score) / self._accuracy.n_rows))
        n_values = validator.folds.n_scored(hidden) * validator.n_components
        return error_of_correlation(score, n_values)
