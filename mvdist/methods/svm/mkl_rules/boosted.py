"""Kernel weights by boosting (after MARK: Bennett, Momma and Embrechts 2002).

f(x) = Σ_m Σ_j a_mj k_m(x_j, x) + b grows a column at a time. Each step adds the column, of any
kernel and landmark, that correlates most with the residuals, and refits them all by ridge.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from mvdist.arrays import Array, Codes, Positions, reciprocal
from mvdist.compute.products import centred_products
from mvdist.linalg.moments import is_constant, spans_of, total
from mvdist.methods.svm.kernel_weights import KernelWeights, class_moments, normalised
from mvdist.methods.svm.mkl_rules.regression import RegressionSums, class_targets
from mvdist.methods.svm.trainer import Trainer
from mvdist.reductions.folds import N_FOLDS

# For columns of unit length.
RIDGES = (1.0, 0.1, 0.01)
_MOST_TRIAL_ROWS = 3000
# The last steps gain little and are often columns of noise, so fewer win unless this much worse.
_SLACK = 0.05


class BoostingPath(NamedTuple):
    """The `columns` (steps,) in the order in which they joined, and the fit after each step.

    Step s adds (X[:, columns] @ directions[:, s]) ⊗ gains[s] to the fitted targets, for centred X.
    """

    columns: Positions
    directions: Array
    gains: Array

    @property
    def coefficients(self) -> Array:
        """The columns' coefficients (steps, outputs) after the last step."""
        return self.directions @ self.gains


def boosted_weights(trainer: Trainer) -> KernelWeights:
    """Weigh each kernel by the norm of its part of f, in one pass.

    Of all weights that give the combined kernel one variance, those give f its smallest norm.
    Held-out rows of the sample choose the ridge and the number of steps.
    """
    training, kernels = trainer.training, trainer.kernel_set.kernels
    rows, widths = training.sample.take(slice(_MOST_TRIAL_ROWS)), [one.width for one in kernels]
    values, folds = np.hstack([one(rows) for one in kernels]), training.groups_of(rows) % N_FOLDS
    losses = held_out_losses(values, training.usable.codes(rows), folds, max(widths))
    best_step = np.argmax(losses.min(axis=0) <= (1 + _SLACK) * losses.min())
    best_ridge = losses[:, best_step].argmin()

    sums = RegressionSums.of(class_moments(training, replace(trainer.kernel_set, whitenings={})))
    path = boost(sums, unit_factors(sums), RIDGES[best_ridge], int(best_step) + 1)
    coefficients = np.zeros((sum(widths), path.gains.shape[1]))
    coefficients[path.columns] = path.coefficients
    squared_norms = [
        np.vdot(coefficients[span], kernel.gram() @ coefficients[span])
        for kernel, span in zip(kernels, spans_of(widths), strict=True)
    ]
    squared_weights = np.maximum(squared_norms, 0) * reciprocal(trainer.variances)
    return KernelWeights(normalised(np.sqrt(squared_weights)))


def unit_factors(sums: RegressionSums) -> Array:
    """Return what brings each centred column to unit length, or 0 for a constant one."""
    squares = sums.scatter.diagonal()
    return reciprocal(np.sqrt(squares * ~is_constant(squares / sums.n_rows, sums.feature_mean)))


def boost(sums: RegressionSums, factors: Array, ridge: float, n_steps: int) -> BoostingPath:
    """Take so many steps on the columns times `factors`.

    At a ridge of 0 this is orthogonal matching pursuit. Each refit adds a row to the Cholesky
    factor of the chosen columns' scatter.
    """
    correlations = sums.cross * factors[:, None]
    columns = np.zeros(n_steps, np.intp)
    cholesky, gains = np.zeros((n_steps, len(factors))), np.zeros((n_steps, sums.cross.shape[1]))
    for step in range(n_steps):
        strengths = np.sum(correlations**2, axis=1)
        strengths[columns[:step]] = -1
        # Rounded, so that rounding in the sums cannot decide between equal columns.
        columns[step] = column = np.argmax(strengths.astype(np.float32))
        products = sums.scatter[column] * factors * factors[column]
        products[column] += ridge
        products -= cholesky[:step, column] @ cholesky[:step]
        length = np.sqrt(products[column])
        cholesky[step], gains[step] = products / length, correlations[column] / length
        correlations -= np.outer(cholesky[step], gains[step])
    inverse = linalg.solve_triangular(cholesky[:, columns], np.eye(n_steps))
    return BoostingPath(columns, factors[columns, None] * inverse, gains)


def held_out_losses(values: Array, codes: Codes, folds: Codes, n_steps: int) -> Array:
    """Return the held-out squared hinge loss (ridges, steps) of boosting on these columns."""
    n_classes, losses = int(codes.max()) + 1, np.zeros((len(RIDGES), n_steps))
    # In a fold without its landmark, a narrow kernel's column is next to 0. Centred, it can still
    # be squared, and with the factors of all the rows it is not blown up.
    values = values - values.mean(axis=0)
    by_fold = {
        fold: centred_products(
            [values], np.flatnonzero(folds == fold), groups=codes, n_groups=n_classes
        )
        for fold in np.unique(folds)
    }
    factors = unit_factors(RegressionSums.of(total(by_fold.values())))
    for fold in by_fold if len(by_fold) > 1 else ():
        sums = RegressionSums.of(total(part for other, part in by_fold.items() if other != fold))
        held_out = values[folds == fold] - sums.feature_mean
        targets = class_targets(n_classes)[codes[folds == fold]]
        for by_step, ridge in zip(losses, RIDGES, strict=True):
            path = boost(sums, factors, ridge, n_steps)
            scores = held_out[:, path.columns] @ path.directions
            by_output = zip(targets.T, sums.target_mean, path.gains.T, strict=True)
            for target, offset, gains in by_output:
                margins = target[:, None] * (offset + np.cumsum(scores * gains, axis=1))
                by_step += np.sum(np.maximum(1 - margins, 0) ** 2, axis=0)
    return losses
