"""Kernel weights from labelled and unlabelled rows (after Wang et al. 2012).

A logistic regression on all the kernels' features minimises

    log loss + λ Σ_m ‖W_m‖ + μ Θ,

where the group lasso switches whole kernels off. Θ asks unlabelled rows to get the classes that
similar labelled rows have. The rows are cut into bins along random projections of each kernel's
values, and Θ is the mean over the bins of KL(their labels ‖ their unlabelled rows' predictions).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, rel_entr, softmax
from scipy.stats import rankdata

from mvdist.arrays import Array, Matrix, reciprocal
from mvdist.linalg.moments import spans_of
from mvdist.methods.svm.kernel_weights import KernelWeights, normalised
from mvdist.methods.svm.trainer import Trainer

_UNLABELLED_ROWS = 2000
# λ, as a share of the least that would switch every kernel off.
PENALTY_SHARE = 0.25
# μ.
_CONSENSUS = 0.5
_N_PROJECTIONS, _N_BINS = 20, 10
_LEAST_CURVATURE = 1e-6


class Bins(NamedTuple):
    """Sets of similar rows, whose labelled and unlabelled members should have the same classes.

    Attributes
    ----------
    averaging : sparse array of shape (bins, unlabelled rows)
        Gives the mean over each bin's unlabelled rows.
    label_shares : array of shape (bins, classes)
        The classes' smoothed shares of each bin's labelled rows.
    """

    averaging: Matrix
    label_shares: Array

    @classmethod
    def along(cls, labelled: Array, unlabelled: Array, targets: Array) -> Self:
        """Cut each of these (rows, projections) at its quantiles. `targets` are as in the loss.

        Each set of rows has its own quantiles, as being a landmark raises a labelled row's values.
        """
        members = _bin_members(unlabelled)
        sizes = members.sum(axis=1)
        counts = _bin_members(labelled)[sizes > 0] @ targets * len(targets) + targets.sum(axis=0)
        averaging = sparse.diags_array(1 / sizes[sizes > 0]) @ members[sizes > 0]
        return cls(averaging, counts / counts.sum(axis=1, keepdims=True))

    def divergence(self, logits: Array) -> tuple[float, Array]:
        """Return Θ and its gradient, for the unlabelled rows' logits (rows, classes)."""
        chances, n_bins = softmax(logits, axis=1), max(len(self.label_shares), 1)
        predicted = np.maximum(self.averaging @ chances, 1e-100)
        by_chances = self.averaging.T @ (-self.label_shares / predicted / n_bins)
        gradient = chances * (by_chances - np.vecdot(chances, by_chances)[:, None])
        return float(rel_entr(self.label_shares, predicted).sum() / n_bins), gradient


@dataclass(frozen=True)
class ConsensusLoss:
    """The log loss plus `consensus` times Θ.

    Attributes
    ----------
    labelled, unlabelled : arrays of shape (rows, features)
    targets : array of shape (labelled rows, classes)
        Each row's weight, in the column of its class. They sum to 1.
    """

    labelled: Array
    targets: Array
    unlabelled: Array
    bins: Bins
    consensus: float

    def __call__(self, slopes: Array, biases: Array) -> tuple[float, Array, Array]:
        """Return the loss, and its gradients by the slopes (features, classes) and the biases."""
        logs = log_softmax(self.labelled @ slopes + biases, axis=1)
        errors = np.exp(logs) * self.targets.sum(axis=1, keepdims=True) - self.targets
        divergence, pulls = self.bins.divergence(self.unlabelled @ slopes + biases)
        return (
            self.consensus * divergence - float(np.vdot(self.targets, logs)),
            self.labelled.T @ errors + self.consensus * (pulls.T @ self.unlabelled).T,
            errors.sum(axis=0) + self.consensus * pulls.sum(axis=0),
        )


def semi_supervised_weights(trainer: Trainer) -> KernelWeights:
    """Weigh each kernel by ‖W_m‖, from the labelled sample and a sample of unlabelled rows."""
    training, kernel_set, rows = trainer.training, trainer.kernel_set, trainer.rows
    unlabelled = training.sample_beyond_labels(_UNLABELLED_ROWS, with_labelled=False)
    targets = np.eye(len(training.classes))[rows.codes] * normalised(trainer.stands_for)[:, None]
    random, projected = np.random.default_rng(training.seed % 2**32), []
    for kernel in kernel_set.kernels:
        # Each has most of its weight on a few landmarks. Even ones would all measure density.
        directions = random.dirichlet(np.full(kernel.width, 1 / kernel.width), _N_PROJECTIONS).T
        projected.append([kernel(block) @ directions for block in (training.sample, unlabelled)])
    of_labelled, of_unlabelled = map(np.hstack, zip(*projected, strict=True))
    bins = Bins.along(of_labelled, of_unlabelled, targets)

    widths, by_kernel = kernel_set.widths, reciprocal(trainer.variances)
    features, factors = np.hstack(rows.features), np.repeat(np.sqrt(by_kernel), widths)
    mean = targets.sum(axis=1) @ features
    features = (features - mean) * factors
    others = (np.hstack(kernel_set.features(unlabelled)) - mean) * factors
    penalty = PENALTY_SHARE * group_norms(features.T @ targets, widths).max()
    loss = ConsensusLoss(features, targets, others, bins, _CONSENSUS)
    slopes, residual = group_lasso(loss, widths, penalty, trainer.tol, trainer.max_iter)
    return KernelWeights(normalised(group_norms(slopes, widths) * by_kernel), residual)


def group_lasso(
    loss: ConsensusLoss, widths: Sequence[int], penalty: float, tol: float, max_iter: int
) -> tuple[Array, float]:
    """Minimise the loss plus `penalty` times the sum of the norms of each kernel's slopes.

    With W_m = s_m U_m, the norm is the least (s_m² + ‖U_m‖²) / 2 (Poon and Peyré 2021). That is
    smooth, so L-BFGS serves in place of a proximal gradient.

    Returns the slopes (features, classes), and about how far they are above the minimum.
    """
    n_kernels, n_classes = len(widths), loss.targets.shape[1]
    starts = np.cumsum([0, *widths[:-1]])

    def unpacked(point: Array) -> list[Array]:
        biases, sizes, directions = np.split(point, [n_classes, n_classes + n_kernels])
        return [biases, np.repeat(sizes, widths)[:, None], directions.reshape(-1, n_classes)]

    def objective(point: Array) -> tuple[float, Array]:
        (biases, sizes, directions), penalised = unpacked(point), point[n_classes:]
        value, by_slopes, by_biases = loss(sizes * directions, biases)
        by_sizes = np.add.reduceat(np.vecdot(by_slopes, directions), starts)
        gradient = np.r_[by_sizes, (sizes * by_slopes).ravel()] + penalty * penalised
        return value + penalty * float(penalised @ penalised) / 2, np.r_[by_biases, gradient]

    start = np.r_[np.zeros(n_classes), np.ones(n_kernels), np.zeros(sum(widths) * n_classes)]
    # The penalty's curvature turns the gradient into an estimate of what remains to be gained.
    curvature = max(penalty, _LEAST_CURVATURE)
    options = {"ftol": 0, "gtol": np.sqrt(2 * curvature * tol / len(start)), "maxiter": max_iter}
    result = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    _, sizes, directions = unpacked(result.x)
    return sizes * directions, float(result.jac @ result.jac) / (2 * curvature)


def group_norms(slopes: Array, widths: Sequence[int]) -> Array:
    """Return the norm of each kernel's part of the slopes (features, classes)."""
    return np.array([np.linalg.norm(slopes[span]) for span in spans_of(widths)])


def _bin_members(projected: Array) -> Matrix:
    """Return the 0/1 matrix (projections · bins, rows) of which rows each bin has."""
    n_rows, n_projections = projected.shape
    # Equal values share a rank, and so a bin.
    ranks = rankdata(projected.astype(np.float32), axis=0) - 0.5
    bins = (ranks * _N_BINS // n_rows).astype(np.intp) + _N_BINS * np.arange(n_projections)
    places = bins.ravel(), np.repeat(np.arange(n_rows), n_projections)
    return sparse.csr_array((np.ones(bins.size), places), (n_projections * _N_BINS, n_rows))
