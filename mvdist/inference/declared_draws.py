"""Refits on rows drawn with replacement, each lined up with the fit on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np
from scipy import stats
from scipy.optimize import linear_sum_assignment

from mvdist.inference.columns import ShuffledViews, squared_lengths
from mvdist.inference.exchange import Places, orthonormal
from mvdist.linalg.confounds import EXPLAINED
from mvdist.linalg.covariance import Array, Covariance, reciprocal
from mvdist.linalg.criteria import Criterion
from mvdist.linalg.decompositions import pinv
from mvdist.linalg.ridge import RidgeProblem, Setting

_FEWEST_HELD_OUT = 4


class Refit(Protocol):
    def __call__(self, views: Sequence[Array], n_rows: int, count: int) -> list[Array]:
        """Up to `count` columns of weights a view, from rows with the products of a draw's."""


@dataclass(frozen=True)
class RidgeRefit:
    settings: Sequence[Setting]
    criterion: Criterion

    def __call__(self, views: Sequence[Array], n_rows: int, count: int) -> list[Array]:
        joint, widths = np.hstack(views), tuple(own.shape[1] for own in views)
        problem = RidgeProblem(Covariance(n_rows, joint.T @ joint / (n_rows - 1), widths))
        return problem.solve(self.settings, self.criterion, count).weights


@dataclass(frozen=True)
class SparseRefit:
    bounds: Sequence[float]

    def __call__(self, views: Sequence[Array], n_rows: int, count: int) -> list[Array]:
        found = ShuffledViews(views).sparse_components(self.bounds, count, (5, 3), (1e-3, 50))[0]
        return [own[0].T for own in found]


class Drawn(NamedTuple):
    """Correlations on the rows drawn and on the others, and all the columns' loadings."""

    correlations: Array
    held_out: Array
    loadings: Array


@dataclass(frozen=True)
class Redraws:
    """`features` are what `refit` sees of the views' `columns`, and `reference` the fit's scores.

    All are residuals on `confounds`, an orthonormal basis that includes the constant.
    """

    refit: Refit
    features: Sequence[Array]
    columns: Sequence[Array]
    reference: Sequence[Array]
    confounds: Array
    groups: Places
    seed: int

    @property
    def task_bytes(self) -> int:
        return 4 * sum(own.nbytes for own in (*self.features, *self.columns))

    def __call__(self, numbers: range) -> Drawn:
        return Drawn(*map(np.array, zip(*map(self._draw, numbers), strict=True)))

    def _draw(self, number: int) -> Drawn:
        n_groups = int(self.groups[-1]) + 1
        picks = np.random.default_rng([self.seed, number]).integers(n_groups, size=n_groups)
        counts = np.bincount(picks, minlength=n_groups)[self.groups]
        drawn, roots = counts > 0, np.sqrt(counts[counts > 0])[:, None]
        confounds = self.confounds[drawn] * roots
        basis = orthonormal(confounds)

        def adjusted(rows: Array) -> Array:
            own = rows[drawn] * roots
            before = squared_lengths(own)
            own -= basis @ (basis.T @ own)
            own *= squared_lengths(own) > EXPLAINED * before
            return own

        count, views = self.reference[0].shape[1], list(map(adjusted, self.features))
        weights = self.refit(views, int(counts.sum()), count)
        weights = [np.pad(own, ((0, 0), (0, count - own.shape[1]))) for own in weights]
        scores = aligned(list(map(np.matmul, self.features, weights)), self.reference)
        inside = list(map(adjusted, scores))
        held_out = np.zeros(count) + np.nan
        if np.sum(~drawn) >= _FEWEST_HELD_OUT:
            # The other rows lose what the rows drawn say that the confounds explain.
            spill = self.confounds[~drawn] @ pinv(basis.T @ confounds)
            outside = [own[~drawn] - spill @ (basis.T @ (own[drawn] * roots)) for own in scores]
            held_out = mean_correlations([own - own.mean(axis=0) for own in outside])
        each = map(correlations_between, map(adjusted, self.columns), inside)
        return Drawn(mean_correlations(inside), held_out, np.vstack(list(each), dtype=np.float32))


def aligned(scores: Sequence[Array], reference: Sequence[Array]) -> list[Array]:
    """In the order and with the signs that agree best with the reference, alike in all views."""
    agreement = np.sum(list(map(correlations_between, reference, scores)), axis=0)
    places, order = linear_sum_assignment(np.abs(agreement), maximize=True)
    signs = np.where(agreement[places, order] < 0, -1, 1)
    return [own[:, order] * signs for own in scores]


def correlations_between(first: Array, second: Array) -> Array:
    """Of centred columns; 0 for one that is constant."""
    return first.T @ second * np.outer(_inverse_lengths(first), _inverse_lengths(second))


def mean_correlations(scores: Sequence[Array]) -> Array:
    units = [own * _inverse_lengths(own) for own in scores]
    return np.mean([np.sum(a * b, axis=0) for a, b in combinations(units, 2)], axis=0)


def correlation_bounds(estimate: Array, drawn: Drawn, tail: float) -> tuple[Array, Array]:
    """Bounds for the population's correlations.

    A fit flatters its own rows and a draw does so twice over, so plain percentiles lie too high.
    The lower bound is from the rows that each draw left out. The upper one adds the draws' spread,
    on Fisher's scale, to the estimate.
    """
    spread = _fisher(drawn.correlations)
    reach = np.quantile(spread, 1 - tail, axis=0) - spread.mean(axis=0)
    lower = np.nanquantile(drawn.held_out, tail, axis=0)
    return np.minimum(lower, estimate), np.maximum(np.tanh(_fisher(estimate) + reach), estimate)


def loading_bounds(drawn: Drawn, tail: float, n_groups: int) -> Array:
    """Percentiles, as far out as Student's t would be: draws from few groups spread too little."""
    reach = stats.t.ppf(tail, n_groups - 1) * np.sqrt(n_groups / (n_groups - 1))
    return np.quantile(drawn.loadings, stats.norm.cdf([reach, -reach]), axis=0, method="weibull")


def _fisher(correlations: Array) -> Array:
    return np.arctanh(np.clip(correlations, -1 + 1e-12, 1 - 1e-12))


def _inverse_lengths(columns: Array) -> Array:
    return reciprocal(np.sqrt(squared_lengths(columns)))
