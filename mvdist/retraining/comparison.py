"""A candidate beside the current model, on the same rows: which is better, and how far apart."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats

from mvdist.corpus.block import Block
from mvdist.corpus.hashing import Keys
from mvdist.models.scores import Scorer
from mvdist.solvers.covariance import Array, reciprocal

Scores = Mapping[str, Array]

# How often noise alone may turn away a candidate that is as good as the current model.
_CHANCE = 0.002


@dataclass(frozen=True)
class Comparison:
    """Mean held-out correlations. The candidate may fall short by `margin`."""

    candidate: float
    current: float
    margin: float
    n_rows: int

    @property
    def passes(self) -> bool:
        return self.candidate >= self.current - self.margin


@dataclass(frozen=True)
class Movement:
    """`distance` is the root mean square change of the scores over their deviation, in the view
    that moved most. `agreement` is each component's correlation with its predecessor."""

    distance: float
    agreement: list[float]


def shared_scores(candidate: Scorer, current: Scorer, rows: Block) -> tuple[Scores, Scores]:
    """For the views and leading components that both models have."""
    count = min(candidate.n_components, current.n_components)
    views = [view for view in current.maps if view in candidate.maps]
    new, old = ({v: own.scores(v, rows)[:, :count] for v in views} for own in (candidate, current))
    return new, old


def held_out_correlations(scorer: Scorer, rows: Block) -> Array:
    return _correlations({view: scorer.scores(view, rows) for view in scorer.maps})[0]


def compare(new: Scores, old: Scores, groups: Keys, tolerance: float) -> Comparison:
    """The noise is that of the difference, with each group, or row and its repeats, as one draw."""
    (candidate, new_influence), (current, old_influence) = _correlations(new), _correlations(old)
    _, group_of = np.unique(groups, return_inverse=True)
    noise, n_groups = 0.0, group_of.max() + 1
    if n_groups > 1:
        paired, alone = (
            np.sqrt(n_groups) * np.bincount(group_of, influence).std(ddof=1) / len(groups)
            for influence in (new_influence - old_influence, old_influence)
        )
        # An erratic candidate must not earn a wider margin than one like the current model would.
        noise = stats.t.isf(_CHANCE, n_groups - 1) * min(paired, np.sqrt(2) * alone)
    margin = float(tolerance + noise)
    return Comparison(float(candidate.mean()), float(current.mean()), margin, len(groups))


def align(new: Scores, old: Scores) -> tuple[Array, Movement]:
    """The signs that turn the candidate's components towards the current ones."""
    agreement = np.mean([np.mean(_unit(new[v]) * _unit(old[v]), axis=0) for v in new], axis=0)
    signs = np.where(agreement < 0, -1.0, 1.0)
    changes = np.array([np.mean((new[view] * signs - old[view]) ** 2) for view in new])
    variances = np.array([old[view].var(axis=0).mean() for view in new])
    distance = float(np.sqrt(changes * reciprocal(variances)).max())
    return signs, Movement(distance, np.abs(agreement).tolist())


def _correlations(scores: Scores) -> tuple[Array, Array]:
    """Each component's, averaged over pairs of views, and each row's influence on their mean.

    Their size counts, because some criteria leave the sign between two views open.
    """
    correlations, influences = [], []
    for first, second in combinations(map(_unit, scores.values()), 2):
        signed = np.mean(first * second, axis=0)
        correlations.append(np.abs(signed))
        influences.append(np.sign(signed) * (first * second - signed * (first**2 + second**2) / 2))
    return np.mean(correlations, axis=0), np.mean(influences, axis=(0, 2))


def _unit(scores: Array) -> Array:
    return (scores - scores.mean(axis=0)) * reciprocal(scores.std(axis=0))
