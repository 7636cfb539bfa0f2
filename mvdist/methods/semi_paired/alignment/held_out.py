"""Choose among candidates by the ranks that they give to the partners of held-out pairs."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy.special import gammaincc

from mvdist.arrays import Positions
from mvdist.reductions.folds import N_FOLDS
from mvdist.selection.folds import NO_FOLDS, FoldSet

Candidate = TypeVar("Candidate", bound=Hashable)


def folds_to_hold_out(folds: Positions, enough: int) -> list[int]:
    """Return two folds or more, until they have `enough` of the pairs with these folds."""
    sizes, chosen = np.bincount(folds, minlength=N_FOLDS), []
    for fold in np.flatnonzero((sizes > 0) & (sizes < len(folds) - 1)).tolist():
        chosen.append(fold)
        if len(chosen) > 1 and sizes[chosen].sum() >= enough:
            break
    return chosen


@dataclass(frozen=True)
class HeldOutRanks(Generic[Candidate]):
    """The partners' ranks by candidate and then by fold.

    The candidates come in the order of preference, which decides between those whose mean
    reciprocal ranks lie within `n_errors` standard errors of the best.
    """

    ranks: Mapping[Candidate, Mapping[int, Positions]]
    n_errors: float = 1

    def of(self, candidate: Candidate, hidden: FoldSet = NO_FOLDS) -> Positions:
        """Return a candidate's ranks in all folds but the `hidden` ones."""
        by_fold = self.ranks[candidate]
        return np.concatenate([by_fold[fold] for fold in by_fold if fold not in hidden])

    def recall(self, candidate: Candidate) -> float:
        """Return how often the candidate ranks a partner first."""
        return float(np.mean(self.of(candidate) == 1))

    def choose(self, hidden: FoldSet = NO_FOLDS) -> Candidate:
        """Return the first candidate that retrieves about as well as the best."""
        scores = {candidate: 1 / self.of(candidate, hidden) for candidate in self.ranks}
        highest = max(scores.values(), key=np.mean)
        gaps = {candidate: highest - score for candidate, score in scores.items()}
        slack = self.n_errors / np.sqrt(len(highest))
        return next(candidate for candidate, gap in gaps.items() if gap.mean() <= slack * gap.std())

    def nested(self) -> Positions:
        """Return each fold's ranks under the candidate that the other folds choose."""
        folds = next(iter(self.ranks.values()))
        return np.concatenate([self.ranks[self.choose(frozenset([f]))][f] for f in folds])

    def p_value(self, n_gallery: int) -> float:
        """Return the chance that a random order gives such `nested` ranks, by Fisher's method."""
        shares = self.nested() / n_gallery
        return float(gammaincc(len(shares), -np.log(shares).sum()))
