"""From each view's scores to an outcome: a discriminant or a vote for classes, or a regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from mvdist.arrays import Array, Positions, reciprocal
from mvdist.data.block import Block
from mvdist.fitting.partial_rows import likeliest_covariance
from mvdist.linalg.confounds import Regression
from mvdist.linalg.overlaps import columns_of, marginal
from mvdist.model.prediction import ViewPredictor
from mvdist.model.scores import Scorer
from mvdist.records import storable
from mvdist.reductions.presence import ByPattern

# Within classes, as a share of that between them. A score that is constant in each class has none.
_LEAST_VARIANCE = 1e-6


@storable("score_discriminant")
@dataclass(frozen=True)
class ScoreDiscriminant:
    """Fisher's linear discriminant on the scores of whichever views a row has, with equal priors.

    Attributes
    ----------
    centroids : (classes, scores of all the `views`); infinite where a view never saw a class
    covariance : between those scores, within the classes
    """

    views: Sequence[str]
    centroids: Array
    covariance: Array

    @classmethod
    def of(
        cls, views: Sequence[str], patterns: ByPattern, outcome_weights: Array
    ) -> "ScoreDiscriminant":
        """Fit it to the moments of the views' scores and, last, of the classes' indicators."""
        count, n_classes = outcome_weights.shape
        widths = [count] * len(views) + [n_classes]
        centroids = np.hstack(_centroids(patterns, widths))
        finite, residuals = np.nan_to_num(centroids, posinf=0), {}
        for pattern, moments in patterns.items():
            if pattern[-1] == len(views):
                means = finite[:, columns_of(pattern[:-1], widths)]
                left = moments.times(np.vstack([np.eye(means.shape[1]), -means]))
                least = _LEAST_VARIANCE * left.n_rows * np.diag(means.var(axis=0))
                residuals[pattern[:-1]] = replace(left, scatter=left.scatter + least)
        within = likeliest_covariance(residuals, widths[:-1])
        # Correlations between many scores are uncertain in few rows.
        shrinkage = len(within) / (len(within) + sum(left.n_rows for left in residuals.values()))
        shrunk = (1 - shrinkage) * within + shrinkage * np.diag(np.diag(within))
        return cls(list(views), centroids, shrunk)

    def __call__(self, scorer: Scorer, block: Block) -> Array:
        """Return log-likelihoods (rows, classes) less a constant, or NaN if a row has no view."""
        given = tuple(map(self.views.index, scorer.maps))
        positions = columns_of(given, [scorer.n_components] * len(self.views))
        scores = np.hstack([scorer.scores(view, block) for view in scorer.maps])
        is_usable = ~np.isnan(scores) & np.isfinite(self.centroids[:, positions]).any(axis=0)
        decisions = np.full((len(block), len(self.centroids)), np.nan)
        for is_known in np.unique(is_usable[is_usable.any(axis=1)], axis=0):
            rows = (is_usable == is_known).all(axis=1)
            decisions[rows] = self._decisions(scores[rows][:, is_known], positions[is_known])
        return decisions

    def _decisions(self, scores: Array, positions: Positions) -> Array:
        is_seen = np.isfinite(self.centroids[:, positions])
        # The scores are centred, so a class that a view never saw gets that view's mean.
        centroids = np.where(is_seen, self.centroids[:, positions], 0)
        slopes = Regression.of(self.covariance[np.ix_(positions, positions)], centroids.T).slopes
        decisions = scores @ slopes - np.vecdot(centroids, slopes.T) / 2
        return np.where(is_seen.any(axis=1), decisions, -np.inf)


def _centroids(patterns: ByPattern, widths: Sequence[int]) -> list[Array]:
    """Return each view's mean scores (classes, components), infinite for a class it never saw."""
    *counts, n_classes = widths
    by_view = [np.full((n_classes, count), np.inf) for count in counts]
    for view, (centroids, count) in enumerate(zip(by_view, counts, strict=True)):
        if any(view in pattern for pattern in patterns):
            moments = marginal(patterns, widths, (view, len(counts)))
            sizes = np.round(moments.n_rows * moments.mean[count:])
            sums = moments.scatter[count:, :count][sizes > 0]
            centroids[sizes > 0] = moments.mean[:count] + sums / sizes[sizes > 0, None]
    return by_view


@storable("weighted_vote")
@dataclass(frozen=True)
class WeightedVote:
    """Each view votes for the class whose mean training score is nearest, as in mixOmics.

    Attributes
    ----------
    centroids : for each view, (classes, components); infinite for a class that it never saw
    weights : for each view, the mean correlation of its scores with the outcome's
    """

    centroids: dict[str, Array]
    weights: dict[str, float]

    @classmethod
    def of(
        cls, views: Sequence[str], patterns: ByPattern, outcome_weights: Array
    ) -> "WeightedVote":
        """Fit it to the moments of the views' scores and, last, of the classes' indicators.

        `outcome_weights` (components, classes) are those of the deflated indicators.
        """
        count, n_classes = outcome_weights.shape
        widths = [count] * len(views) + [n_classes]
        centroids = dict(zip(views, _centroids(patterns, widths), strict=True))
        correlations = _outcome_correlations(
            likeliest_covariance(patterns, widths), outcome_weights
        )
        return cls(centroids, dict(zip(views, np.abs(correlations).mean(1).tolist(), strict=True)))

    def __call__(self, scorer: Scorer, block: Block) -> Array:
        """Return each class's share (rows, classes) of the votes, or NaN if a row has no view."""
        votes = np.zeros((len(block), len(next(iter(self.centroids.values())))))
        for view in scorer.maps:
            scores = scorer.scores(view, block)
            rows = np.flatnonzero(~np.isnan(scores[:, 0]))
            nearest = cdist(scores[rows], self.centroids[view], "sqeuclidean").argmin(axis=1)
            votes[rows, nearest] += self.weights[view]
        totals = votes.sum(axis=1, keepdims=True)
        return votes / np.where(totals > 0, totals, np.nan)


def _outcome_correlations(covariance: Array, outcome_weights: Array) -> Array:
    """(views, components), from the covariance of all the scores and then the outcome's columns."""
    count, width = outcome_weights.shape
    inverse_variances, correlations = reciprocal(np.diag(covariance)), []
    # Each column of the deflated outcome, as a mixture of the scores and the outcome's columns.
    deflated = np.eye(len(covariance))[:, -width:]
    for component, weights in enumerate(outcome_weights):
        scores, mixture = np.arange(component, len(covariance) - width, count), deflated @ weights
        products, variance = covariance @ mixture, mixture @ covariance @ mixture
        correlations.append(
            products[scores] * np.sqrt(inverse_variances[scores] * reciprocal(np.array(variance)))
        )
        slopes = inverse_variances[scores, None] * (covariance[scores] @ deflated)
        deflated[scores] -= slopes / len(scores)
    return np.transpose(correlations)


@storable("score_regression")
@dataclass(frozen=True)
class ScoreRegression:
    """Regresses a continuous outcome on the scores of whichever views a row has.

    Attributes
    ----------
    covariance : between the scores of all the `views` and, last, the outcome
    mean : (1,), of the outcome
    """

    views: Sequence[str]
    covariance: Array
    mean: Array

    @classmethod
    def of(
        cls, views: Sequence[str], patterns: ByPattern, outcome_weights: Array
    ) -> "ScoreRegression":
        """Fit it to the moments of the views' scores and, last, of the outcome."""
        widths = [len(outcome_weights)] * len(views) + [1]
        mean = marginal(patterns, widths, (len(views),)).mean
        return cls(list(views), likeliest_covariance(patterns, widths), mean)

    def __call__(self, scorer: Scorer, block: Block) -> Array:
        """Return the predictions (rows, 1), with NaN for a row that has no view."""
        given = (*map(self.views.index, scorer.maps), len(self.views))
        positions = columns_of(given, [scorer.n_components] * len(self.views) + [1])
        covariance = self.covariance[np.ix_(positions, positions)]
        return ViewPredictor(scorer, covariance, np.eye(1), self.mean)(block)


Combination = ScoreDiscriminant | WeightedVote | ScoreRegression


@dataclass(frozen=True)
class RuleOnScores:
    """Applies a `combination` to those of the `scorer`'s views that a block holds."""

    scorer: Scorer
    combination: Combination

    def __call__(self, block: Block) -> Array:
        given = [view for view in self.scorer.maps if view in block.values]
        return self.combination(self.scorer.only(given), block)
