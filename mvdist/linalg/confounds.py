"""Regressing confounds out of the views, on covariances. The confounds are the last view."""

from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array, reciprocal
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.decompositions import eigh
from mvdist.linalg.moments import BlockMoments
from mvdist.linalg.whitening import spectrum

# A column with less of its variance left than this is all confound, and the rest is rounding.
EXPLAINED = 1e-11


class Regression(NamedTuple):
    """The least-squares regression of the views' columns on the confounds.

    `slopes` are (confounds, columns), and `rank` is that of the confounds. Collinear confounds,
    such as indicators, share their slopes.
    """

    slopes: Array
    rank: int

    @classmethod
    def of(cls, within: Array, with_columns: Array) -> "Regression":
        """Fit it to the confounds' covariances with themselves and with the columns."""
        principal = spectrum(within, reciprocal(np.sqrt(np.diag(within))))
        return cls(
            (principal.axes / principal.variances) @ (principal.axes.T @ with_columns),
            principal.rank,
        )

    @classmethod
    def on_last_view(cls, covariance: Covariance) -> "Regression":
        """Fit it to a joint covariance whose last view is the confounds."""
        edge = sum(covariance.widths[:-1])
        return cls.of(covariance.matrix[edge:, edge:], covariance.matrix[edge:, :edge])

    def residual(self, covariance: Covariance) -> Covariance:
        """Return the covariance of the views' residuals, without the confounds' view.

        The rows of `covariance` need not be those that the slopes came from.
        """
        edge, matrix = sum(covariance.widths[:-1]), covariance.matrix
        half = matrix[edge:, :edge] - matrix[edge:, edge:] @ self.slopes / 2
        # One product gives slopes' half + half' slopes, so that no large matrix is transposed.
        remaining = np.vstack([self.slopes, half]).T @ np.vstack([half, self.slopes])
        np.subtract(matrix[:edge, :edge], remaining, out=remaining)
        explained = np.diag(remaining) <= EXPLAINED * np.diag(matrix)[:edge]
        remaining[explained] = 0
        remaining[:, explained] = 0
        return Covariance(covariance.n_rows, remaining, covariance.widths[:-1])

    def extended(
        self, trained: Array, within: Array, with_columns: Array, n_rows: int = 0
    ) -> "Regression":
        """Return the regression to remove from held-out rows, whose confounds may be new.

        One wild training row bends the slopes of every view at once, which would pass for a
        correlation in held-out rows. So those supply their own slopes, if that leaves half of their
        `n_rows` free. Fewer supply only the slopes of directions that training lacks, such as a new
        batch. `trained` is the covariance of the training rows' confounds. `within` and
        `with_columns` are the held-out confounds' covariances with themselves and with the columns.
        """
        factors = reciprocal(np.sqrt(np.diag(trained) + np.diag(within)))
        variances, axes = eigh(trained * np.outer(factors, factors))
        is_new = variances <= EXPLAINED
        is_ample = n_rows >= 2 * (1 + spectrum(within, factors).rank)
        unfitted = factors[:, None] * axes[:, is_new | is_ample]
        variances, axes = eigh(unfitted.T @ within @ unfitted)
        new = unfitted @ axes[:, variances > EXPLAINED] / np.sqrt(variances[variances > EXPLAINED])
        slopes = self.slopes + new @ (new.T @ (with_columns - within @ self.slopes))
        return Regression(slopes, new.shape[1] + self.rank * (not is_ample))


def held_out_residual(training: Covariance, held_out: Covariance) -> Covariance:
    """Return the covariance of held-out rows, less the confounds' part in them."""
    return held_out_regression(training, held_out).residual(held_out)


def held_out_regression(training: Covariance, held_out: Covariance) -> Regression:
    """Return the training rows' regression, with the slopes that the held-out rows supply."""
    edge = sum(training.widths[:-1])
    with_columns, within = np.split(held_out.matrix[edge:], [edge], axis=1)
    regression = Regression.on_last_view(training)
    trained = training.matrix[edge:, edge:]
    return regression.extended(trained, within, with_columns, held_out.n_rows)


class ColumnRegression(NamedTuple):
    """A wide view's `slopes` (confounds, columns), and the `deviations` of its residuals."""

    slopes: Array
    deviations: Array

    @classmethod
    def on_last_view(cls, moments: BlockMoments, view: int) -> "ColumnRegression":
        """Fit it to moments that have the last view's blocks with itself and with this view."""
        with_columns = moments.blocks[len(moments.widths) - 1, view]
        slopes = Regression.of(scatter_of_last_view(moments), with_columns).slopes
        remaining = moments.squares[view] - np.sum(slopes * with_columns, axis=0)
        remaining *= (remaining > EXPLAINED * moments.squares[view]) & (
            moments.deviations(view) > 0
        )
        return cls(slopes, np.sqrt(remaining / max(1, moments.n_rows - 1)))


def scatter_of_last_view(moments: BlockMoments) -> Array:
    """Return the scatter of the confounds, with exact zeros for a constant one."""
    last = len(moments.widths) - 1
    varies = moments.deviations(last) > 0
    return moments.blocks[last, last] * np.outer(varies, varies)
