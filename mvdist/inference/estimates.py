"""The report's t-tests and intervals, for what a model does on held-out rows.

Rows of one unit, such as a family or the repeats of a row, count as one observation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from mvdist.arrays import Array, reciprocal
from mvdist.design.order import autocorrelations
from mvdist.design.units import Units
from mvdist.inference.columns import confound_basis, unit_length
from mvdist.inference.layout import RowLayout
from mvdist.inference.nulls import nulls
from mvdist.linalg.confounds import EXPLAINED, Regression
from mvdist.linalg.decompositions import pinv

LEVEL = 0.05
FEWEST_DEGREES = 3


@dataclass(frozen=True)
class PairedScores:
    """One model's standardised scores (rows, components) of two views, row for row.

    `degrees` counts the units, less what was estimated on them. For each component, so many
    `rows_per_observation` say as much about a correlation as one independent row.
    """

    first: Array
    second: Array
    units: Units
    degrees: int
    rows_per_observation: Array | float = 1.0

    @classmethod
    def of(cls, first: Array, second: Array, units: Units, confounds: Array) -> "PairedScores":
        """Regress out the confounds afresh: errors in the fit's slopes would pass for a factor."""
        scores, confounds = _standardised(np.hstack([first, second])), _standardised(confounds)
        degrees = len(np.unique(units)) - 1
        if confounds.any():
            slopes, rank = Regression.of(confounds.T @ confounds, confounds.T @ scores)
            scores, degrees = scores - confounds @ slopes, degrees - rank
            scores = _standardised(scores * (scores.var(axis=0) > EXPLAINED))
        first, second = np.split(scores, 2, axis=1)
        return cls(first, second, units, degrees)

    def in_blocks(self, blocks: Units) -> "PairedScores":
        """Return these scores of a series with `blocks` of consecutive rows as their units."""
        # Bartlett's formula for the variance of a correlation between two unrelated series.
        products = [
            autocorrelations(first[:, None]) @ autocorrelations(second[:, None])
            for first, second in zip(self.first.T, self.second.T, strict=True)
        ]
        inflation = np.maximum(2 * np.array(products, np.float64) - 1, 1)
        return PairedScores(self.first, self.second, blocks, len(np.unique(blocks)) - 1, inflation)

    def as_series(self, confounds: Array) -> list["PairedScores"]:
        """Return these scores of a series as uncorrelated rows, under each of the `nulls`."""
        order = np.argsort(units := pd.factorize(self.units)[0], kind="stable")
        layout = RowLayout(units[order], confound_basis(confounds[order]), is_series=True)
        sides, filtered = (self.first[order], self.second[order]), []
        for residuals, rule in nulls(layout, sides):
            first, second = (unit_length(residuals(side)) * len(rule) ** 0.5 for side in sides)
            degrees = len(np.unique(rule.groups)) - 1
            filtered.append(PairedScores(first, second, rule.groups, degrees))
        return filtered

    def partial_products(self, component: int, earlier: list[int]) -> Array:
        """Return products whose mean is zero if the `earlier` components explain what is shared.

        Each score loses the mix of its view's earlier ones that leaves it uncorrelated with the
        other view's earlier ones. Plain regression would not do: scores measure a factor with
        error, so it leaves some of that factor behind.
        """
        x, y = self.first[:, component], self.second[:, component]
        first, second = self.first[:, earlier], self.second[:, earlier]
        inverse = pinv(second.T @ first) if earlier else np.zeros((0, 0))
        x, y = x - first @ (inverse @ (second.T @ x)), y - second @ (inverse.T @ (first.T @ y))
        left = np.column_stack([x, y])
        return np.prod(_standardised(left * (left.var(axis=0) > EXPLAINED)), axis=1)


class Estimate(NamedTuple):
    value: Array
    low: Array
    high: Array


# For each pair of views, the scores of each fold. Rows given as held out are a single fold.
ScoresByPair = Sequence[Sequence[PairedScores]]


def component_pvalues(pairs: ScoresByPair) -> Array:
    """Test that each component adds nothing to the earlier ones that hold, in each pair of views.

    The p-values (pairs, components) are multiplied by the number of tests (Bonferroni).
    """
    count = pairs[0][0].first.shape[1]
    pvalues = np.ones((len(pairs), count))
    for row, folds in zip(pvalues, pairs, strict=True):
        for component in range(count):
            earlier = np.flatnonzero(row <= LEVEL).tolist()
            row[component] = min(1, _pvalue(folds, component, earlier) * pvalues.size)
    return pvalues


def _pvalue(folds: Sequence[PairedScores], component: int, earlier: list[int]) -> float:
    usable = [fold for fold in folds if fold.degrees - len(earlier) >= FEWEST_DEGREES]
    if not usable:
        return 1.0
    products = [fold.partial_products(component, earlier) for fold in usable]
    mean, variance, degrees = np.concatenate(products).mean(), 0.0, 0
    for fold, values in zip(usable, products, strict=True):
        totals = np.bincount(np.unique(fold.units, return_inverse=True)[1], values - mean)
        variance += float(totals @ totals) * len(totals) / (fold.degrees - len(earlier))
        degrees += fold.degrees - len(earlier)
    # Sparse columns that never coincide give products of one sign that hardly vary. So the
    # variance is at least that under permutations, which is 1 a row.
    variance = max(variance, sum(map(len, products)))
    return _upper_tail(sum(map(np.sum, products)), variance * _inflation(len(folds)), degrees)


def correlation_estimate(pairs: ScoresByPair) -> Estimate:
    """Return each component's correlation, averaged over folds and pairs, with its interval."""
    count = pairs[0][0].first.shape[1]
    value, degrees = np.zeros(count), 0
    errors = np.zeros((1 + max(fold.units.max() for folds in pairs for fold in folds), count))
    for folds in pairs:
        share = 1 / (sum(len(fold.units) for fold in folds) * len(pairs))
        degrees = max(degrees, sum(fold.degrees for fold in folds))
        for fold in folds:
            products = fold.first * fold.second
            value += share * products.sum(axis=0)
            influence = products - products.mean(axis=0) * (fold.first**2 + fold.second**2) / 2
            correction = np.sqrt(len(np.unique(fold.units)) / fold.degrees)
            np.add.at(errors, fold.units, share * correction * influence)
    value = value.clip(-1 + 1e-12, 1 - 1e-12)
    # On Fisher's scale. Few rows understate their own error, so normal theory is the floor.
    by_pair = (
        [(len(fold.units) - 3) / fold.rows_per_observation for fold in folds] for folds in pairs
    )
    n_rows = np.max([np.sum(np.array(counts), axis=0) for counts in by_pair], axis=0)
    error = np.maximum(np.linalg.norm(errors, axis=0) / (1 - value**2), n_rows**-0.5)
    reach = error * stats.t.isf(LEVEL / 2, degrees) * _inflation(max(map(len, pairs))) ** 0.5
    return Estimate(value, np.tanh(np.arctanh(value) - reach), np.tanh(np.arctanh(value) + reach))


def share_interval(hits: NDArray[np.bool_], units: Units, n_folds: int) -> tuple[float, float]:
    """Return Wilson's interval for the share of hits, for as many rows as these are worth."""
    share, totals = hits.mean(), np.bincount(units, hits - hits.mean())
    n_rows = len(totals)
    if totals.any():
        n_rows = min(len(hits), share * (1 - share) * len(hits) ** 2 / (totals @ totals))
    ratio = stats.t.isf(LEVEL / 2, len(totals) - 1) ** 2 * _inflation(n_folds) / n_rows
    reach = np.sqrt(ratio * share * (1 - share) + ratio**2 / 4)
    low, high = (share + ratio / 2 + np.array([-reach, reach])) / (1 + ratio)
    return max(0.0, float(low)), min(1.0, float(high))


def gain_pvalue(gains: Array, units: Units, n_folds: int) -> float:
    """Test that the rows' gains have a mean of zero or less."""
    totals = np.bincount(units, gains)
    variance = float(totals @ totals) * _inflation(n_folds)
    return _upper_tail(float(totals.sum()), variance, len(totals) - 1)


def _inflation(n_folds: int) -> float:
    """Folds that train each other's models meet every two rows twice, which doubles a variance."""
    return 2.0 if n_folds > 1 else 1.0


def _upper_tail(total: float, variance: float, degrees: int) -> float:
    if variance <= 0:
        return float(total <= 0)
    return float(stats.t.sf(total / np.sqrt(variance), degrees))


def _standardised(values: Array) -> Array:
    centred = values - values[0]
    centred = centred - centred.mean(axis=0)
    return centred * reciprocal(centred.std(axis=0))
