"""Shrink and whiten each view, then solve a criterion, for any number of settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.criteria import Criterion, ShrinkageAware, sum_of_covariances
from mvdist.linalg.scaling import Scale, column_factors, typical_variance
from mvdist.linalg.whitening import Spectrum, spectrum, triangular_whitener

_WORTH_FACTORING = 1500


@dataclass(frozen=True)
class Setting:
    """One view's covariance S becomes `retained` S + `shrinkage` I, after `scale`.

    `retained` is 1 - `shrinkage`, kept apart because in large units it is below rounding.
    """

    scale: Scale
    shrinkage: float
    retained: float

    @classmethod
    def fixed(cls, scale: Scale, shrinkage: float) -> "Setting":
        """Return the setting for a shrinkage from 0 (CCA) to 1 (PLS)."""
        return cls(scale, shrinkage, 1 - shrinkage)

    @classmethod
    def additive(cls, scale: Scale, ridge: float) -> "Setting":
        """Return the setting proportional to S + ridge I."""
        return cls(scale, ridge / (1 + ridge), 1 / (1 + ridge))


@dataclass(frozen=True)
class Solution:
    """A solved criterion.

    Attributes
    ----------
    weights : list of ndarray of shape (width, components)
        For each view's centred, unscaled rows.
    objective : ndarray of shape (components,)
        The criterion's value.
    ranks : list of int
        The rank of each view.
    """

    weights: list[Array]
    objective: Array
    ranks: list[int]


class RidgeProblem:
    """Solves criteria on one covariance, for as many settings as a search tries.

    Each view is decomposed once for each scale. After that, a shrinkage only rescales its axes.
    """

    def __init__(self, covariance: Covariance) -> None:
        self.covariance = covariance
        self._spectra: dict[tuple[int, Scale], Spectrum] = {}
        self._between: dict[tuple[int, Scale, int, Scale], Array] = {}

    def typical_variance(self, view: int) -> float:
        """Return the median variance of a view's columns that vary."""
        return typical_variance(np.diag(self.covariance.block(view, view)))

    def spectrum(self, view: int, scale: Scale) -> Spectrum:
        """Return the principal axes of a view after scaling."""
        if (view, scale) not in self._spectra:
            factors = column_factors(self.covariance.deviations(view), scale)
            within, n_rows = self.covariance.block(view, view), self.covariance.n_rows
            self._spectra[view, scale] = spectrum(within, factors, n_rows)
        return self._spectra[view, scale]

    def whitened(
        self, settings: Sequence[Setting]
    ) -> tuple[list[Array], list[Array], dict[tuple[int, int], Array]]:
        """Return the views' covariance after whitening, for a setting of each view.

        Returns
        -------
        gains : list of ndarray of shape (rank,)
            What whitening multiplies each view's principal axes by.
        variances : list of ndarray of shape (rank,)
            The variances along them afterwards, which are 1 without shrinkage.
        between : dict
            For views i < j, the covariance between them.
        """
        gains, variances = [], []
        for view, setting in enumerate(settings):
            unshrunk = self.spectrum(view, setting.scale).variances
            gains.append((setting.retained * unshrunk + setting.shrinkage) ** -0.5)
            variances.append(unshrunk * gains[view] ** 2)
        between = {
            (i, j): gains[i][:, None] * self._rotated(i, settings[i], j, settings[j]) * gains[j]
            for i, j in combinations(range(len(settings)), 2)
        }
        return gains, variances, between

    def solve(self, settings: Sequence[Setting], criterion: Criterion, count: int) -> Solution:
        """Return up to `count` components, but no more than two of the views have the rank for."""
        along_axes = self.solve_along_axes(settings, criterion, count)
        weights = list(map(np.matmul, self.axes(settings), along_axes.weights))
        return self._signed(weights, along_axes.objective, along_axes.ranks)

    def axes(self, settings: Sequence[Setting]) -> list[Array]:
        """Return each view's principal axes (width, rank) under its setting's scale."""
        return [self.spectrum(view, setting.scale).axes for view, setting in enumerate(settings)]

    def solve_along_axes(
        self, settings: Sequence[Setting], criterion: Criterion, count: int
    ) -> Solution:
        """Return what `solve` does, but with weights (rank, components) for each view's `axes`.

        The components' signs are arbitrary.
        """
        n_axes = [axes.shape[1] for axes in self.axes(settings)]
        ranks = [min(size, max(0, self.covariance.n_rows - 1)) for size in n_axes]
        count = min(count, sorted(ranks)[-2])
        if not count:
            return Solution([np.zeros((size, 0)) for size in n_axes], np.zeros(0), ranks)
        gains, variances, between = self.whitened(settings)
        if isinstance(criterion, ShrinkageAware):
            criterion = criterion.given([setting.retained for setting in settings])
        directions, objective = criterion(variances, between, count)
        weights = [gain[:, None] * part for gain, part in zip(gains, directions, strict=True)]
        return Solution(weights, objective, ranks)

    def solve_once(self, settings: Sequence[Setting], criterion: Criterion, count: int) -> Solution:
        """Return what `solve` does, faster for wide views, where no other setting will follow.

        It whitens by Cholesky factors, which are cheaper than principal axes but serve one setting.
        """
        widths, block = list(self.covariance.widths), self.covariance.block
        wide = min(widths) >= max(_WORTH_FACTORING, count)
        shrunk = all(setting.shrinkage for setting in settings)
        if not (wide and shrunk and criterion is sum_of_covariances):
            return self.solve(settings, criterion, count)
        whiteners = []
        for view, setting in enumerate(settings):
            factors = column_factors(self.covariance.deviations(view), setting.scale)
            whitener = triangular_whitener(
                block(view, view), factors, setting.retained, setting.shrinkage
            )
            if whitener is None:
                return self.solve(settings, criterion, count)
            whiteners.append(whitener)
        pairs = combinations(range(len(widths)), 2)
        between = {(i, j): whiteners[i].T @ block(i, j) @ whiteners[j] for i, j in pairs}
        # This criterion takes only their number from the variances.
        directions, objective = criterion(list(map(np.ones, widths)), between, count)
        return self._signed(list(map(np.matmul, whiteners, directions)), objective, widths)

    def _signed(self, weights: list[Array], objective: Array, ranks: list[int]) -> Solution:
        signs = leading_signs(weights[0] * self.covariance.deviations(0)[:, None])
        return Solution([view_weights * signs for view_weights in weights], objective, ranks)

    def _rotated(self, i: int, first: Setting, j: int, second: Setting) -> Array:
        key = (i, first.scale, j, second.scale)
        if key not in self._between:
            left, right = self.spectrum(i, first.scale).axes, self.spectrum(j, second.scale).axes
            self._between[key] = left.T @ self.covariance.block(i, j) @ right
        return self._between[key]


def leading_signs(standardised_weights: Array) -> Array:
    """Return the signs that make each component's largest weight positive.

    The weights are (width, components). Of near ties, the first column decides.
    """
    sizes = np.abs(standardised_weights)
    leading = np.argmax(sizes >= 0.999 * sizes.max(axis=0), axis=0)
    return np.where(standardised_weights[leading, np.arange(len(leading))] < 0, -1.0, 1.0)
