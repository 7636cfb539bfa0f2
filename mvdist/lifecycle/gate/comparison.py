"""Compare a candidate with the current model on the same rows: which is better, how far apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from mvdist.arrays import Array, Codes, Mask, reciprocal
from mvdist.data.block import Block
from mvdist.data.hashing import Keys
from mvdist.metrics.held_out_pairs import Pairs, Scores, pairs_among, usable
from mvdist.metrics.wild_rows import tamed
from mvdist.model.agreement import compared_scores
from mvdist.model.scores import Scorer

# How often noise alone may turn away a candidate that is as good as the current model.
_FALSE_ALARM_RATE = 0.002
# The kappa from which two models' answers count as the same.
_LEAST_AGREEMENT = 0.8


@dataclass(frozen=True)
class Comparison:
    """Both models' values of a `measure` on held-out rows, and the `margin` that is allowed."""

    candidate: float
    current: float
    margin: float
    n_rows: int
    measure: str = "mean correlation"

    @property
    def passes(self) -> bool:
        return self.candidate >= self.current - self.margin

    @property
    def is_better(self) -> bool:
        """Whether the candidate leads by more than the margin."""
        return self.candidate > self.current + self.margin


@dataclass(frozen=True)
class Movement:
    """How a candidate's scores differ from the current model's.

    Attributes
    ----------
    distance : the root mean square change of the scores over their deviation, in the view that
        moved most
    agreement : each component's correlation with the current model's
    """

    distance: float
    agreement: list[float]


def shared_scores(
    candidate: Scorer, current: Scorer, rows: Block, matches: Mask | None = None
) -> tuple[Scores, Scores]:
    """Return both models' scores, for the views and components that both have.

    `matches` (the candidate's components, the current ones) says which correspond. By default,
    those with the same number do.
    """
    if matches is None:
        matches = np.eye(candidate.n_components, current.n_components, dtype=bool)
    new, old = np.nonzero(matches) if matches.any() else ([0], [0])
    views = [view for view in current.maps if view in candidate.maps]
    return _scores(candidate.only(views), rows, new), _scores(current.only(views), rows, old)


def held_out_correlations(
    scorer: Scorer,
    rows: Block,
    labels: NDArray[Any] | None,
    is_joint: bool = False,
    pair: tuple[str, str] | None = None,
) -> Array | None:
    """Return each component's correlation in this `pair` of views, or its mean over all pairs.

    It is None if no such pair has enough rows.
    """
    scores = _scores(scorer, rows, slice(None))
    masks = usable(scores)
    if not (pairs := pairs_among({view: masks[view] for view in pair or masks}, labels)):
        return None
    return _correlations(scores, pairs, len(rows), is_joint)[0][: scorer.n_components]


def compare_correlations(
    new: Scores,
    old: Scores,
    groups: Keys,
    tolerance: float,
    labels: NDArray[Any] | None = None,
    is_joint: bool = False,
) -> Comparison | None:
    """Compare mean correlations, or return None if no pair of views has enough rows.

    The margin is `tolerance` plus the noise of the difference, with each of the `groups` as one
    draw. Rows that only the candidate scores wildly stay in, for that is the candidate's fault.
    """
    if not (pairs := pairs_among(usable(old, new), labels)):
        return None
    candidate, new_influence = _correlations(new, pairs, len(groups), is_joint)
    current, old_influence = _correlations(old, pairs, len(groups), is_joint)
    used = np.unique(np.concatenate([first for first, _ in pairs.values()]))
    margin = tolerance + _noise_margin(new_influence[used], old_influence[used], groups[used], 0)
    return Comparison(float(candidate.mean()), float(current.mean()), margin, len(used))


def compare_accuracies(
    new: Mask | Array, old: Mask | Array, groups: Keys, tolerance: float
) -> Comparison:
    """Compare accuracies, given which rows each model got right, or how nearly right.

    The margin is `tolerance` plus noise. Even a model without a miss is uncertain by one row.
    """
    influences = ((is_right - is_right.mean()) / len(is_right) for is_right in (new, old))
    margin = tolerance + _noise_margin(next(influences), next(influences), groups, 1 / len(new))
    return Comparison(float(new.mean()), float(old.mean()), margin, len(new), "accuracy")


def compare_answers(new: Codes, old: Codes) -> Comparison | None:
    """Pass a candidate that answers nearly as the current model does, and so is nearly as good.

    If they differ more, only labels could say which is right, so the result is None.
    """
    kappa = 1.0 if (new == old).all() else float(cohen_kappa_score(new, old))
    measure = "agreement with the current answers (Cohen's kappa)"
    comparison = Comparison(kappa, 1.0, 1 - _LEAST_AGREEMENT, len(new), measure)
    return comparison if comparison.passes else None


def _noise_margin(new: Array, old: Array, groups: Keys, least: float) -> float:
    """Return how far noise may part two measures, from each row's influence on their errors."""
    _, group_of = np.unique(groups, return_inverse=True)
    if (n_groups := group_of.max() + 1) < 2:
        return 0.0
    paired, alone = (
        np.sqrt(n_groups) * np.bincount(group_of, influence).std(ddof=1)
        for influence in (new - old, old)
    )
    # An erratic candidate must not earn a wider margin than one like the current model would.
    return float(
        stats.t.isf(_FALSE_ALARM_RATE, n_groups - 1) * min(paired, np.sqrt(2) * max(alone, least))
    )


def align_signs(new: Scores, old: Scores) -> tuple[Array, Movement] | None:
    """Return the signs that turn the new components towards the old, or None without rows."""
    rows = {
        view: usable_rows for view, usable_rows in usable(old, new).items() if usable_rows.sum() > 1
    }
    if not rows:
        return None
    new, old = (
        {view: scores[view][usable_rows] for view, usable_rows in rows.items()}
        for scores in (new, old)
    )
    by_view = [
        np.mean(_standardised(new[view]) * _standardised(old[view]), axis=0) for view in rows
    ]
    agreement = np.average(
        by_view, axis=0, weights=[usable_rows.sum() for usable_rows in rows.values()]
    )
    signs = np.where(agreement < 0, -1.0, 1.0)
    changes = np.array([np.mean((new[view] * signs - old[view]) ** 2) for view in new])
    variances = np.array([old[view].var(axis=0).mean() for view in new])
    distance = float(np.sqrt(changes * reciprocal(variances)).max())
    return signs, Movement(distance, np.abs(agreement).tolist())


def _scores(scorer: Scorer, rows: Block, components: Any) -> Scores:
    """Return each view's scores of the `components`, an index, NaN where it is absent.

    There is always one column. A model that has no component counts as a constant.
    """
    scored = scorer.scored(rows)
    return {
        view: np.where(
            scored.present[view][:, None],
            scores[:, components] if scores.shape[1] else 0.0,
            np.nan,
        )
        for view, scores in scored.values.items()
    }


def _correlations(scores: Scores, pairs: Pairs, n_rows: int, is_joint: bool) -> tuple[Array, Array]:
    """Return each component's correlation, and each row's influence on the error of their mean.

    Pairs of views are weighted by their rows. Only a correlation's size counts, because some
    criteria leave the sign between two views open.
    """
    weighted, influence = [], np.zeros(n_rows)
    for pair, (in_a, in_b) in pairs.items():
        first, second = map(_standardised, compared_scores(scores, pair, (in_a, in_b), is_joint))
        signed = np.mean(first * second, axis=0)
        weighted.append(np.abs(signed) * len(in_a))
        terms = np.sign(signed) * (first * second - signed * (first**2 + second**2) / 2)
        influence[in_a] += terms.mean(axis=1)
    total = sum(len(first) for first, _ in pairs.values())
    return np.sum(weighted, axis=0) / total, influence / total


def _standardised(scores: Array) -> Array:
    scores = tamed(scores)
    return (scores - scores.mean(axis=0)) * reciprocal(scores.std(axis=0))
