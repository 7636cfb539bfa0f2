"""Choose, on held-out rows, the ridge of the regression by which one view is predicted.

The target's scores are regressed on the other views' scores, and the penalty is the squared length
of the coefficients that this gives the other views' columns. With as many components as columns
that is ridge regression, whichever method found the components.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from mvdist.arrays import Array, reciprocal
from mvdist.linalg.confounds import Regression
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.decompositions import eigh
from mvdist.linalg.scaling import Scale, column_factors
from mvdist.linalg.whitening import spectrum

# As shares of a view's total variance, which narrowing a wide view keeps. The last leaves little
# but the target's mean.
_RIDGES = np.append(0, 10 ** np.arange(-7, 2.1, 0.125))
# The error is flat near its least, and there a weaker ridge keeps predictions further apart.
_NEAR_BEST = 0.005
# With this many rows for each predicting column, least squares errs by a tenth more than it must.
_AMPLE_ROWS_PER_COLUMN = 10


class FoldFit(NamedTuple):
    """Each view's `weights` (columns, components), from `training` rows without the `held_out`."""

    training: Covariance
    held_out: Covariance
    weights: Sequence[Array]


def needs_ridge(n_rows: int, widths: Sequence[int]) -> bool:
    """Return whether the rows are too few for least squares to predict a view from the others."""
    return n_rows < _AMPLE_ROWS_PER_COLUMN * (sum(widths) - min(widths))


def choose_prediction_ridges(fits: Sequence[FoldFit], scales: Sequence[Scale]) -> list[float]:
    """Return, for each view as the target, the weakest ridge near the least held-out error.

    `scales` say in which units each view's coefficients and errors are measured.
    """
    explained = sum(fit.held_out.n_rows * _explained(fit, scales) for fit in fits)
    most = np.max(explained, axis=1, keepdims=True)
    ridges = _RIDGES[np.argmax(explained >= most - _NEAR_BEST * np.abs(most), axis=1)]
    # The same penalty is a smaller ridge on the covariance of all the rows than on a fit's.
    n_rows = fits[0].training.n_rows + fits[0].held_out.n_rows
    share = np.mean([fit.training.n_rows for fit in fits]) / n_rows
    return (share * ridges).tolist()


def coefficient_penalty(weights: Array, deviations: Array, scale: Scale) -> Array:
    """Return P (components, components), so that b'Pb is the penalty of slopes b on the scores.

    `weights` (columns, components) give a view's scores, and `deviations` are its columns'.
    """
    factors = column_factors(deviations, scale)
    scaled = weights * reciprocal(factors)[:, None]
    return scaled.T @ scaled * np.sum((deviations * factors) ** 2)


def _explained(fit: FoldFit, scales: Sequence[Scale]) -> Array:
    """Return the held-out variance that each ridge explains of each target, (views, ridges)."""
    training, held_out, weights = fit
    views, count = range(len(weights)), weights[0].shape[1]
    explained = np.zeros((len(weights), len(_RIDGES)))
    if not count:
        return explained
    penalties = [coefficient_penalty(weights[v], training.deviations(v), scales[v]) for v in views]
    trained, tested = training.of_all_scores(weights), held_out.of_all_scores(weights)
    for target in views:
        others = [view for view in views if view != target]
        given = np.repeat(views, count) != target
        # Along these axes the given scores are white, and each slope has a penalty of its own.
        within = trained[given][:, given]
        principal = spectrum(within, reciprocal(np.sqrt(np.diag(within))))
        white = principal.axes / np.sqrt(principal.variances)
        costs, turn = eigh(white.T @ block_diag(*(penalties[view] for view in others)) @ white)
        axes = white @ turn

        factors = column_factors(training.deviations(target), scales[target])
        with_columns = weights[target].T @ training.block(target, target) * factors
        patterns = Regression.of(trained[~given][:, ~given], with_columns).slopes
        predicted = axes.T @ trained[given][:, ~given] @ patterns
        observed = axes.T @ np.vstack([weights[v].T @ held_out.block(v, target) for v in others])

        gains = 1 / (1 + _RIDGES[:, None] * costs.clip(min=0))
        overlaps = (axes.T @ tested[given][:, given] @ axes) * (predicted @ predicted.T)
        agreement = gains @ np.sum(predicted * observed * factors, axis=1)
        explained[target] = 2 * agreement - np.sum(gains @ overlaps * gains, axis=1)
    return explained
