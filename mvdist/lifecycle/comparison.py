"""A candidate beside the current model, on the same rows: which is better, and how far apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from mvdist.data.block import Block, Mask
from mvdist.data.hashing import Keys
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.metrics.held_out_pairs import Pairs, Scores, pairs_among, usable
from mvdist.metrics.wild_rows import tamed
from mvdist.model.scores import Scorer

# How often noise alone may turn away a candidate that is as good as the current model.
_CHANCE = 0.002


@dataclass(frozen=True)
class Comparison:
    """A measure on held-out rows. The candidate may fall short by `margin`."""

    candidate: float
    current: float
    margin: float
    n_rows: int
    measure: str = "mean correlation"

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
    return _scores(candidate.only(views), rows, count), _scores(current.only(views), rows, count)


def held_out_correlations(scorer: Scorer, rows: Block, labels: NDArray[Any] | None) -> Array | None:
    scores = _scores(scorer, rows, scorer.n_components)
    pairs = pairs_among(usable(scores), labels)
    return _correlations(scores, pairs, len(rows))[0][: scorer.n_components] if pairs else None


def compare(
    new: Scores, old: Scores, groups: Keys, tolerance: float, labels: NDArray[Any] | None = None
) -> Comparison | None:
    """The noise is that of the difference, with each group, or row and its repeats, as one draw.

    Rows that are wild by the candidate alone stay in, for that is its own fault. None if no pair
    of views has enough rows.
    """
    if not (pairs := pairs_among(usable(old, new), labels)):
        return None
    candidate, new_influence = _correlations(new, pairs, len(groups))
    current, old_influence = _correlations(old, pairs, len(groups))
    used = np.unique(np.concatenate([first for first, _ in pairs.values()]))
    margin = tolerance + _noise(new_influence[used], old_influence[used], groups[used], 0)
    return Comparison(float(candidate.mean()), float(current.mean()), margin, len(used))


def compare_hits(new: Mask, old: Mask, groups: Keys, tolerance: float) -> Comparison:
    """The same for accuracy. Even a model without a miss is uncertain by one row."""
    influences = ((own - own.mean()) / len(own) for own in (new, old))
    margin = tolerance + _noise(next(influences), next(influences), groups, 1 / len(new))
    return Comparison(float(new.mean()), float(old.mean()), margin, len(new), "accuracy")


def _noise(new: Array, old: Array, groups: Keys, least: float) -> float:
    """From what each row adds to the error of each model's measure."""
    _, group_of = np.unique(groups, return_inverse=True)
    if (n_groups := group_of.max() + 1) < 2:
        return 0.0
    paired, alone = (
        np.sqrt(n_groups) * np.bincount(group_of, own).std(ddof=1) for own in (new - old, old)
    )
    # An erratic candidate must not earn a wider margin than one like the current model would.
    return float(stats.t.isf(_CHANCE, n_groups - 1) * min(paired, np.sqrt(2) * max(alone, least)))


def align(new: Scores, old: Scores) -> tuple[Array, Movement] | None:
    """The signs that turn the candidate's components towards the current ones, if rows tell."""
    rows = {view: has for view, has in usable(old, new).items() if has.sum() > 1}
    if not rows:
        return None
    new, old = ({view: own[view][has] for view, has in rows.items()} for own in (new, old))
    by_view = [np.mean(_unit(new[view]) * _unit(old[view]), axis=0) for view in rows]
    agreement = np.average(by_view, axis=0, weights=[has.sum() for has in rows.values()])
    signs = np.where(agreement < 0, -1.0, 1.0)
    changes = np.array([np.mean((new[view] * signs - old[view]) ** 2) for view in new])
    variances = np.array([old[view].var(axis=0).mean() for view in new])
    distance = float(np.sqrt(changes * reciprocal(variances)).max())
    return signs, Movement(distance, np.abs(agreement).tolist())


def _scores(scorer: Scorer, rows: Block, count: int) -> Scores:
    """At least one component. A model that has none counts as a constant."""
    scored = scorer.scored(rows)
    return {
        view: np.where(
            scored.present[view][:, None], own[:, : max(count, 1)] if own.shape[1] else 0.0, np.nan
        )
        for view, own in scored.values.items()
    }


def _correlations(scores: Scores, pairs: Pairs, n_rows: int) -> tuple[Array, Array]:
    """Each component's, averaged over pairs of views by their rows, and what each row adds to the
    error of their mean.

    Their size counts, because some criteria leave the sign between two views open.
    """
    weighted, influence = [], np.zeros(n_rows)
    for (a, b), (in_a, in_b) in pairs.items():
        first, second = _unit(scores[a][in_a]), _unit(scores[b][in_b])
        signed = np.mean(first * second, axis=0)
        weighted.append(np.abs(signed) * len(in_a))
        terms = np.sign(signed) * (first * second - signed * (first**2 + second**2) / 2)
        influence[in_a] += terms.mean(axis=1)
    total = sum(len(first) for first, _ in pairs.values())
    return np.sum(weighted, axis=0) / total, influence / total


def _unit(scores: Array) -> Array:
    scores = tamed(scores)
    return (scores - scores.mean(axis=0)) * reciprocal(scores.std(axis=0))
