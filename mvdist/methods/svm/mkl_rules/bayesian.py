"""Bayesian kernel weights, by variational inference (after Girolami and Rogers 2005).

The ±1 targets are f(x) = Σ_j a_j Σ_m η_m k_m(x_j, x) plus Gaussian noise, where the x_j are rows
that all kernels share. The coefficients a and the weights η have Gaussian priors. Each class has
its own coefficients, and all share η. The precisions of the two priors and of the noise are those
with the highest evidence bound.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from mvdist.arrays import Array, reciprocal
from mvdist.linalg.moments import spans_of
from mvdist.methods.svm.kernel_weights import KernelWeights, class_moments, normalised
from mvdist.methods.svm.mkl_rules.regression import RegressionSums
from mvdist.methods.svm.trainer import Trainer

# The shape and rate of a Gamma prior on each precision, which keeps it finite on a perfect fit.
_VAGUE = 1e-6


class ColumnProducts(NamedTuple):
    """Products of each kernel's centred values K_m (rows, shared rows) and the centred targets Y.

    Attributes
    ----------
    between : array of shape (kernels, kernels, shared rows, shared rows)
        K_m'K_l.
    cross : array of shape (kernels, shared rows, outputs)
        K_m'Y.
    target_squares, n_targets : float and int
        The sum of the squares of Y, and its degrees of freedom.
    """

    between: Array
    cross: Array
    target_squares: float
    n_targets: int

    @classmethod
    def of(cls, sums: RegressionSums, shared_features: Sequence[Array]) -> Self:
        """Convert sums of Nyström features, given each kernel's features of the shared rows."""
        spans = spans_of(features.shape[1] for features in shared_features)
        kernels = list(zip(shared_features, spans, strict=True))
        between = [
            [left @ sums.scatter[rows, columns] @ right.T for right, columns in kernels]
            for left, rows in kernels
        ]
        cross = np.array([features @ sums.cross[span] for features, span in kernels])
        n_targets = (sums.n_rows - 1) * cross.shape[2]
        return cls(np.array(between), cross, sums.target_squares, n_targets)


class Gaussian(NamedTuple):
    """The posterior of some vectors: their `means` (size, vectors) and their one covariance."""

    means: Array
    covariance: Array

    @classmethod
    def of_regression(cls, scatter: Array, cross: Array, prior: float, noise: float) -> Self:
        """Return the posterior of a regression's coefficients, under these two precisions."""
        identity = np.eye(len(scatter))
        # Rounding leaves the scatter a little indefinite, which a tiny ridge would not make up for.
        ridge = max(prior / noise, 1e-13 * np.trace(scatter))
        inverse = linalg.cho_solve(linalg.cho_factor(scatter + ridge * identity), identity)
        return cls(inverse @ cross, inverse / noise)

    def squares(self) -> Array:
        """Return the expected sum of the vectors' outer products."""
        return self.means @ self.means.T + self.means.shape[1] * self.covariance

    def next_precision(self, prior: float) -> float:
        """Return the prior's precision after one of MacKay's steps, which are faster than EM's."""
        n_determined = max(len(self.covariance) - prior * np.trace(self.covariance), 0)
        return _precision(self.means.shape[1] * n_determined, np.sum(self.means**2))


def bayesian_weights(trainer: Trainer) -> KernelWeights:
    """Weigh by the posterior mean of η, in one pass. A negative weight counts as 0."""
    kernel_set, factors = trainer.kernel_set, reciprocal(trainer.variances)
    n_shared = max(kernel.width for kernel in kernel_set.kernels)
    by_kernel = zip(trainer.rows.features, factors, strict=True)
    shared_features = [features[:n_shared] * factor for features, factor in by_kernel]
    sums = RegressionSums.of(class_moments(trainer.training, kernel_set))
    found = infer(ColumnProducts.of(sums, shared_features), trainer.tol, trainer.max_iter)
    return found._replace(weights=normalised(found.weights * factors))


def infer(products: ColumnProducts, tol: float, max_iter: int) -> KernelWeights:
    """Update the two posteriors in turn, from η = 1, until no share of η moves by `tol`."""
    between, cross, target_squares, n_targets = products
    weights = Gaussian(np.ones((len(cross), 1)), np.zeros((len(cross), len(cross))))
    coefficient_prior, weight_prior, noise = 1.0, 1.0, n_targets / target_squares
    for _ in range(max_iter):
        scatter = np.tensordot(weights.squares(), between, 2)
        with_targets = np.tensordot(weights.means[:, 0], cross, 1)
        coefficients = Gaussian.of_regression(scatter, with_targets, coefficient_prior, noise)
        coefficient_prior = coefficients.next_precision(coefficient_prior)

        scatter = np.tensordot(between, coefficients.squares(), 2)
        with_targets = np.tensordot(cross, coefficients.means, 2)[:, None]
        last_shares = _shares(weights)
        weights = Gaussian.of_regression(scatter, with_targets, weight_prior, noise)
        weight_prior = weights.next_precision(weight_prior)

        explained = 2 * np.vdot(weights.means, with_targets) - np.vdot(weights.squares(), scatter)
        noise = _precision(n_targets, max(target_squares - explained, 0))
        change = float(np.abs(_shares(weights) - last_shares).max())
        if change <= tol:
            break
    return KernelWeights(_shares(weights), change)


def _shares(weights: Gaussian) -> Array:
    return normalised(np.maximum(weights.means[:, 0], 0))


def _precision(count: float, squares: float) -> float:
    return float((count + 2 * _VAGUE) / (squares + 2 * _VAGUE))
