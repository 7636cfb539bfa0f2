"""Tests and intervals for what a model does on rows that it never saw.

Rows with the same unit, such as a family or the repeats of a row, count as one draw.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from mvdist.linalg.confounds import EXPLAINED, Regression
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.linalg.decompositions import pinv

LEVEL = 0.05
_FEWEST_DEGREES = 3

Units = NDArray[np.intp]


@dataclass(frozen=True)
class Couples:
    """One model's standardised scores of two views, row for row. `n_free` counts the units, less
    what was estimated on them."""

    first: Array
    second: Array
    units: Units
    n_free: int

    @classmethod
    def of(cls, first: Array, second: Array, units: Units, confounds: Array) -> "Couples":
        """Confounds are regressed out afresh, as the fit's errors in their slopes are alike in
        both views, and would pass for a shared component."""
        scores, confounds = _standardised(np.hstack([first, second])), _standardised(confounds)
        n_free = len(np.unique(units)) - 1
        if confounds.any():
            slopes, rank = Regression.of(confounds.T @ confounds, confounds.T @ scores)
            scores, n_free = scores - confounds @ slopes, n_free - rank
            scores = _standardised(scores * (scores.var(axis=0) > EXPLAINED))
        first, second = np.split(scores, 2, axis=1)
        return cls(first, second, units, n_free)

    @property
    def is_enough(self) -> bool:
        return self.n_free >= _FEWEST_DEGREES

    def fresh_products(self, component: int, earlier: list[int]) -> Array:
        """Their mean is zero if the `earlier` components account for all that these share.

        Each score loses the mix of its view's earlier ones that leaves it uncorrelated with the
        other view's earlier ones. Plain regression would not do: scores measure a factor with
        error, so it leaves some of that factor behind.
        """
        first, second = self.first[:, earlier], self.second[:, earlier]
        own, other = self.first[:, component], self.second[:, component]
        inverse = pinv(second.T @ first) if earlier else np.zeros((0, 0))
        left = np.column_stack(
            [
                own - first @ (inverse @ (second.T @ own)),
                other - second @ (inverse.T @ (first.T @ other)),
            ]
        )
        return np.prod(_standardised(left * (left.var(axis=0) > EXPLAINED)), axis=1)

    def totals(self, values: Array) -> Array:
        return np.bincount(np.unique(self.units, return_inverse=True)[1], values).astype(np.float64)


class Estimate(NamedTuple):
    value: Array
    low: Array
    high: Array


# For each pair of views, the couples of each fold. Held-out rows are a single fold.
Links = Sequence[Sequence[Couples]]


def dependence(n_folds: int) -> float:
    """Folds that train each other's models meet every two rows twice, which doubles the variance
    of a chance correlation."""
    return 2.0 if n_folds > 1 else 1.0


def component_pvalues(links: Links) -> Array:
    """For each component, of its adding nothing to the earlier ones that hold, in any pair of
    views. They are multiplied by the number of tests (Bonferroni)."""
    count = links[0][0].first.shape[1]
    pvalues = np.ones((len(links), count))
    for row, folds in zip(pvalues, links, strict=True):
        for component in range(count):
            earlier = np.flatnonzero(row <= LEVEL).tolist()
            row[component] = min(1, _pvalue(folds, component, earlier) * pvalues.size)
    return pvalues.min(axis=0)


def _pvalue(folds: Sequence[Couples], component: int, earlier: list[int]) -> float:
    usable = [own for own in folds if own.n_free - len(earlier) >= _FEWEST_DEGREES]
    if not usable:
        return 1.0
    products = [own.fresh_products(component, earlier) for own in usable]
    mean, variance, degrees = np.concatenate(products).mean(), 0.0, 0
    for own, values in zip(usable, products, strict=True):
        totals, n_free = own.totals(values - mean), own.n_free - len(earlier)
        variance += float(totals @ totals) * len(totals) / n_free
        degrees += n_free
    return _upper_tail(sum(map(np.sum, products)), variance * dependence(len(folds)), degrees)


def correlation_estimate(links: Links) -> Estimate:
    """Each component's correlation, averaged over folds and then pairs of views."""
    count = links[0][0].first.shape[1]
    value, n_free = np.zeros(count), 0
    errors = np.zeros((1 + max(own.units.max() for folds in links for own in folds), count))
    for folds in links:
        share = 1 / (sum(len(own.units) for own in folds) * len(links))
        n_free = max(n_free, sum(own.n_free for own in folds))
        for own in folds:
            products = own.first * own.second
            value += share * products.sum(axis=0)
            influence = products - products.mean(axis=0) * (own.first**2 + own.second**2) / 2
            correction = np.sqrt(len(np.unique(own.units)) / own.n_free)
            np.add.at(errors, own.units, share * correction * influence)
    value = value.clip(-1 + 1e-12, 1 - 1e-12)
    # On Fisher's scale. Few rows understate their own error, so normal theory is the floor.
    n_rows = max(sum(len(own.units) - 3 for own in folds) for folds in links)
    error = np.maximum(np.linalg.norm(errors, axis=0) / (1 - value**2), n_rows**-0.5)
    reach = error * stats.t.isf(LEVEL / 2, n_free) * dependence(max(map(len, links))) ** 0.5
    return Estimate(value, np.tanh(np.arctanh(value) - reach), np.tanh(np.arctanh(value) + reach))


def share_interval(hits: NDArray[np.bool_], units: Units, n_folds: int) -> tuple[float, float]:
    """Wilson's, for as many independent rows as these are worth."""
    share, totals = hits.mean(), np.bincount(units, hits - hits.mean())
    n_rows = len(totals)
    if totals.any():
        n_rows = min(len(hits), share * (1 - share) * len(hits) ** 2 / (totals @ totals))
    ratio = stats.t.isf(LEVEL / 2, len(totals) - 1) ** 2 * dependence(n_folds) / n_rows
    reach = np.sqrt(ratio * share * (1 - share) + ratio**2 / 4)
    low, high = (share + ratio / 2 + np.array([-reach, reach])) / (1 + ratio)
    return max(0.0, float(low)), min(1.0, float(high))


def gain_pvalue(gains: Array, units: Units, n_folds: int) -> float:
    """Of the rows' gains having a mean of zero or less."""
    totals = np.bincount(units, gains)
    variance = float(totals @ totals) * dependence(n_folds)
    return _upper_tail(float(totals.sum()), variance, len(totals) - 1)


def _upper_tail(total: float, variance: float, degrees: int) -> float:
    if variance <= 0:
        return float(total <= 0)
    return float(stats.t.sf(total / np.sqrt(variance), degrees))


def _standardised(values: Array) -> Array:
    centred = values - values[0]
    centred = centred - centred.mean(axis=0)
    return centred * reciprocal(centred.std(axis=0))
