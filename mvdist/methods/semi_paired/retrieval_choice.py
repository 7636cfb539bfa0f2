"""Choose between ridge CCA and self-learning by retrieval, for views that can single out a row.

Between two encoders' vectors, a model with higher correlations often finds fewer partners. The
graph methods pull neighbours together, which costs recall, and so they are not tried there.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mvdist.arrays import Array, Positions
from mvdist.compute.partner_ranks import partner_ranks
from mvdist.features.search_space import SearchSpace
from mvdist.methods.semi_paired.alignment.coarse_search import COARSE_WIDTH
from mvdist.methods.semi_paired.alignment.held_out import HeldOutRanks
from mvdist.methods.semi_paired.comparison import MethodSelector
from mvdist.methods.semi_paired.eigenproblem import SemiPairedCandidate
from mvdist.methods.semi_paired.embedding import unweighted_space
from mvdist.methods.semi_paired.problem import Problem
from mvdist.methods.semi_paired.search import PairValidator
from mvdist.methods.semi_paired.settings import SELF_LEARNING
from mvdist.selection.folds import NO_FOLDS, FoldSet
from mvdist.selection.leads import FAR_AHEAD

# Views single out a row if held-out pairs find this share of their partners among so many rows.
_LEAST_RECALL, _FEWEST_RANKED = 1 / 3, 200
# Fewer components are asked for to describe classes, at which the graph methods are better.
_FEWEST_COMPONENTS = 16


def finds_partners(problem: Problem) -> bool:
    """Return whether the model can single out a row, and so should be judged by retrieval."""
    settings = problem.settings
    if settings.n_components < _FEWEST_COMPONENTS and not settings.finds_components:
        return False
    if problem.features.wide or min(problem.ranks) < COARSE_WIDTH:
        return False
    learned = problem.self_learned
    if min(link.n_gallery for link in learned.links.values()) < _FEWEST_RANKED:
        return False
    found: list[bool] = []
    for fold in PairValidator(problem).folds.sizes:
        found += list(_ranks(problem, learned.fit(frozenset([fold]), None)[0], fold, None) == 1)
        # Each fold costs a run of self-learning, which is wasted if the answer is no.
        n_needed = _LEAST_RECALL * len(found)
        if n_needed - sum(found) > FAR_AHEAD * np.sqrt(n_needed * (1 - _LEAST_RECALL)):
            return False
    return bool(np.mean(found) >= _LEAST_RECALL)


class RetrievalSelector(MethodSelector):
    """Picks ridge CCA or self-learning, by how well held-out pairs find their partners."""

    def choose(self, hidden: FoldSet = NO_FOLDS) -> SemiPairedCandidate:
        """Return the preferred candidate, unless the other is clearly ahead."""
        chosen = self._held_out.choose(hidden)
        return chosen if chosen.terms == SELF_LEARNING else self._baseline(hidden)

    def table(self) -> list[dict[str, Any]]:
        """Return a row for each candidate, ridge CCA first."""
        return [
            self._row(candidate)
            | {
                "correlation": float(self._validator.scores(candidate).mean()),
                "recall": self._held_out.recall(candidate),
                "chosen": candidate == self._held_out.choose(),
            }
            for candidate in sorted(self._held_out.ranks, key=lambda c: c.terms == SELF_LEARNING)
        ]

    @cached_property
    def _held_out(self) -> HeldOutRanks[SemiPairedCandidate]:
        problem, candidates = self._problem, [self._baseline(NO_FOLDS)]
        # Pairs alone cannot determine more directions than they are, so a lead of ridge CCA is then
        # more likely to be luck.
        are_few = problem.moments.n_paired < min(problem.ranks)
        if problem.self_learned.has_matches:
            learned = SemiPairedCandidate(SELF_LEARNING, problem.self_learned.settings)
            candidates.insert(0 if are_few else 1, learned)
        ranks = {candidate: self._ranks_by_fold(candidate) for candidate in candidates}
        return HeldOutRanks(ranks, n_errors=2 if are_few else 1)

    def _ranks_by_fold(self, candidate: SemiPairedCandidate) -> dict[int, Positions]:
        problem, validator = self._problem, self._validator
        correlations = None if candidate.terms == SELF_LEARNING else validator.scores(candidate)
        return {
            fold: _ranks(problem, problem.fit(candidate, frozenset([fold]))[0], fold, correlations)
            for fold in validator.folds.sizes
        }


def _ranks(
    problem: Problem, weights: Sequence[Array], fold: int, correlations: Array | None
) -> Positions:
    """Rank a fold's partners as `match` would. Without `correlations`, no score is weighted."""
    moments, count = problem.moments, weights[0].shape[1]
    space = unweighted_space(moments.views, count)
    if correlations is not None:
        space = SearchSpace.weighted(moments.views, correlations[:count])
    ranks = []
    for ends, link in problem.self_learned.links.items():
        queries, gallery = (
            space.vectors(moments.views[view], (rows - moments.origins[view]) @ weights[view])
            for view, rows in zip(ends, link.fold_rows(fold), strict=True)
        )
        ranks.append(partner_ranks(queries, gallery)[0])
    return np.concatenate(ranks)
