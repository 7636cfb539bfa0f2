"""What the latent models are fitted to: the moments of whitened views, by pattern.

A pattern is the positions of the views that some rows have, and its `Moments` are of those views
side by side. The confounds are the last view of every pattern, with no columns if there are none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from mvdist.arrays import Array, reciprocal
from mvdist.linalg.confounds import Regression
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.moments import Moments, spans_of
from mvdist.linalg.overlaps import Pattern, columns_of, marginal, overlap_counts
from mvdist.linalg.whitening import spectrum


@dataclass(frozen=True)
class Frame:
    """Coordinates in which a view, less the confounds' part, is white.

    Constant and duplicate columns drop out.

    Attributes
    ----------
    mean, slopes : (columns,) at the confounds' mean, and (confounds, columns)
    axes : (columns, rank). Residuals times these are the coordinates.
    back : (columns, rank). Coordinates times its transpose are the residuals again.
    """

    mean: Array
    slopes: Array
    axes: Array
    back: Array

    @classmethod
    def of(cls, moments: Moments, confound_mean: Array, slopes: Array | None) -> "Frame":
        """From the moments of one view and the confounds. Slopes of None are least squares."""
        width = len(moments.mean) - len(confound_mean)
        (slopes, _), covariance = regress(moments, [width], slopes)
        mean, centre = np.split(moments.mean, [slopes.shape[1]])
        # A likelihood divides by n.
        matrix = covariance.matrix * ((moments.n_rows - 1) / moments.n_rows)
        principal = spectrum(matrix, reciprocal(np.sqrt(np.diag(matrix))))
        deviations = np.sqrt(principal.variances)
        back = np.diag(matrix)[:, None] * principal.axes * deviations
        return cls(
            mean + (confound_mean - centre) @ slopes, slopes, principal.axes / deviations, back
        )

    @property
    def rank(self) -> int:
        return self.axes.shape[1]

    @cached_property
    def log_determinant(self) -> float:
        """The log determinant of the residuals' covariance, on the directions where they vary."""
        # With the longest rows first, columns in small units keep their digits.
        order = np.argsort(-np.linalg.norm(self.back, axis=1), kind="stable")
        triangle = linalg.qr(self.back[order], mode="r", pivoting=True)[0]
        return 2 * float(np.log(np.abs(np.diag(triangle))).sum())


class PosteriorSums(NamedTuple):
    """Expected sums over each view's rows and, last, over all rows. u are the regressors.

    Attributes
    ----------
    zz, uz : (views + 1, components, components) and (views + 1, regressors, components)
    xz : for each view, (rank, components)
    fit : Σ ẑ' P ẑ over all rows, for the posterior mean ẑ and precision P
    log_determinant : Σ log |P| over all rows
    """

    zz: Array
    uz: Array
    xz: list[Array]
    fit: float
    log_determinant: float


@dataclass(frozen=True)
class WhitenedViews:
    """The rows' moments in each view's frame.

    Attributes
    ----------
    frames : one for each view
    patterns : for each pattern less the confounds, the moments of its whitened views and then of
        the regressors, which are the constant 1 and the standardised confounds
    confound_mean, confound_factors : (confounds,), what standardises the confounds
    """

    frames: Sequence[Frame]
    patterns: Mapping[Pattern, Moments]
    confound_mean: Array
    confound_factors: Array

    @classmethod
    def of(
        cls,
        patterns: Mapping[Pattern, Moments],
        widths: Sequence[int],
        fixed_slopes: Sequence[Array] = (),
    ) -> "WhitenedViews":
        """Whiten the moments of views that have these widths, the confounds' included.

        If each view's slopes on the confounds are fixed, the only regressor left is the constant.
        """
        last = len(widths) - 1
        confounds = marginal(patterns, widths, (last,))
        factors = reciprocal(confounds.covariance(widths[-1:]).deviations(0)) * (not fixed_slopes)
        frames = [
            Frame.of(marginal(patterns, widths, (view, last)), confounds.mean, slopes)
            for view, slopes in enumerate(fixed_slopes or [None] * last)
        ]
        to_regressors, whitened = np.hstack([0 * factors[:, None], np.diag(factors)]), {}
        for (*views, _), moments in patterns.items():
            present = [frames[view] for view in views]
            matrix = linalg.block_diag(*(frame.axes for frame in present), to_regressors)
            rank = sum(frame.rank for frame in present)
            matrix[len(matrix) - widths[-1] :, :rank] = -np.hstack(
                [frame.slopes @ frame.axes for frame in present]
            )
            origin = np.concatenate([*(frame.mean for frame in present), confounds.mean])
            mean = (moments.mean - origin) @ matrix
            mean[rank] = 1
            scatter = matrix.T @ moments.scatter @ matrix
            whitened[tuple(views)] = replace(moments, mean=mean, scatter=scatter)
        return cls(frames, whitened, confounds.mean, factors)

    @property
    def ranks(self) -> list[int]:
        return [frame.rank for frame in self.frames]

    @property
    def n_regressors(self) -> int:
        return 1 + len(self.confound_mean)

    @property
    def n_rows(self) -> int:
        return sum(moments.n_rows for moments in self.patterns.values())

    @cached_property
    def counts(self) -> Array:
        """(views, views), how many rows have each pair of views."""
        return overlap_counts(self.patterns, len(self.frames))

    @property
    def log_volume(self) -> float:
        """What a log-likelihood of the whitened rows exceeds that of the rows themselves by."""
        return float(self.counts.diagonal() @ [frame.log_determinant for frame in self.frames]) / 2

    def products(self, first: int, second: int) -> Array:
        """Σ x_first x_second' over the rows that have both views."""
        spans = spans_of(self.ranks)
        return self._totals[0][spans[first], spans[second]]

    @cached_property
    def regressor_inverses(self) -> Array:
        """Generalised inverses of Σ u u' over each view's rows and, last, over all rows."""
        return np.array([Regression.of(uu, np.eye(len(uu))).slopes for uu in self._totals[1]])

    def posterior_sums(
        self, offsets: Sequence[Array], gains: Sequence[Array], precisions: Sequence[Array]
    ) -> PosteriorSums:
        """The E step. A view's gains are Ψ⁻¹A, and it adds the precision A'Ψ⁻¹A to that of z."""
        count, n_sums = len(precisions[0]), len(self.frames) + 1
        zz, uz = np.zeros((n_sums, count, count)), np.zeros((n_sums, self.n_regressors, count))
        xz, fit, log_determinant = np.zeros((sum(self.ranks), count)), 0.0, 0.0
        for pattern, moments in self.patterns.items():
            precision = np.eye(count) + sum(precisions[view] for view in pattern)
            covariance = np.linalg.inv(precision)
            shift = sum(offsets[view] @ gains[view] for view in pattern)
            weights = np.vstack([*(gains[view] for view in pattern), -shift]) @ covariance
            products = moments.scatter @ weights
            products += moments.weight * np.outer(moments.mean, moments.mean @ weights)
            squares = weights.T @ products
            zz[[*pattern, -1]] += squares + moments.n_rows * covariance
            uz[[*pattern, -1]] += products[-self.n_regressors :]
            xz[self._columns[pattern]] += products[: -self.n_regressors]
            fit += np.vdot(precision, squares)
            log_determinant += moments.n_rows * np.linalg.slogdet(precision)[1]
        return PosteriorSums(zz, uz, np.split(xz, np.cumsum(self.ranks)[:-1]), fit, log_determinant)

    def mean_and_slopes(self, view: int, offsets: Array) -> tuple[Array, Array]:
        """In the columns' units, a view's mean and its slopes on the confounds, with offsets B."""
        frame = self.frames[view]
        shifts = offsets @ frame.back.T
        return frame.mean + shifts[0], frame.slopes + self.confound_factors[:, None] * shifts[1:]

    def residual_products(self, view: int, offsets: Array) -> Array:
        """Σ r r' for r = x - B'u. A frame leaves its view orthogonal to the regressors."""
        return self.products(view, view) + offsets.T @ self._totals[1][view] @ offsets

    @cached_property
    def _columns(self) -> dict[Pattern, NDArray[np.intp]]:
        return {pattern: columns_of(pattern, self.ranks) for pattern in self.patterns}

    @cached_property
    def _totals(self) -> tuple[Array, Array]:
        size = self.n_regressors
        xx, uu = np.zeros([sum(self.ranks)] * 2), np.zeros((len(self.frames) + 1, size, size))
        for pattern, moments in self.patterns.items():
            products = moments.scatter + moments.weight * np.outer(moments.mean, moments.mean)
            xx[np.ix_(*[self._columns[pattern]] * 2)] += products[:-size, :-size]
            uu[[*pattern, -1]] += products[-size:, -size:]
        return xx, uu


def regress(
    moments: Moments, widths: Sequence[int], slopes: Array | None = None
) -> tuple[Regression, Covariance]:
    """The regression of views of these widths on the confounds, and the residuals' covariance."""
    covariance = moments.covariance([*widths, len(moments.mean) - sum(widths)])
    regression = Regression.on_last_view(covariance) if slopes is None else Regression(slopes, 0)
    return regression, regression.residual(covariance)
