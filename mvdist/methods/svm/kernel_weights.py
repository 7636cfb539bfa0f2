"""The rules by which `MKL` weighs its kernels. Weights are 0 or more, and sum to 1."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls

from mvdist.arrays import Array, reciprocal
from mvdist.linalg.moments import Moments, spans_of
from mvdist.methods.svm.kernels import Inputs, KernelSet
from mvdist.methods.svm.losses import Loss, SquaredHinge, hinge
from mvdist.methods.svm.newton import NewtonProblem, NewtonSolution, NewtonStart
from mvdist.methods.svm.reductions import FeatureMoments
from mvdist.methods.svm.trainer import Trainer
from mvdist.methods.svm.training_set import TrainingSet

# A kernel without weight keeps this much, so that its ridge is finite and it can come back.
_LEAST_WEIGHT = 1e-9
_MOST_HALVINGS = 6

_Solve = Callable[[Sequence[NewtonProblem], Sequence[NewtonStart]], list[NewtonSolution]]


class KernelWeights(NamedTuple):
    """The weights, how far from the rule's optimum they may be, and any SVMs solved with them."""

    weights: Array
    residual: float = 0.0
    solutions: Sequence[NewtonSolution] = ()


def normalised(weights: Array) -> Array:
    """Return the weights over their sum, or equal weights if none is positive."""
    total = weights.sum()
    return weights / total if total > 0 else np.full(len(weights), 1 / len(weights))


def weighted_problems(
    trainer: Trainer, inputs: Inputs, weights: Array, loss: Loss
) -> list[NewtonProblem]:
    """Return SVMs with a free bias on the weighted sum of some kernels, one for each class."""
    ridges = dict(zip(inputs.kernels, 1 / np.maximum(weights, _LEAST_WEIGHT), strict=True))
    problems = trainer.problems([inputs], loss, ridges, free_bias=True)
    layout = problems[0].task.layout(trainer.kernel_set.widths)
    groups = tuple(span for _, kernel, span in layout if kernel is not None)
    return [replace(problem, groups=groups) for problem in problems]


def class_moments(training: TrainingSet, kernel_set: KernelSet) -> Moments:
    """Return the moments by class of all the kernels' features side by side, in one pass."""
    reduction = FeatureMoments(training.usable, kernel_set, (kernel_set.joint,))
    return training.run(reduction, "Weighing kernels", cached=True)[0]


def by_alignment(trainer: Trainer, centred: bool) -> KernelWeights:
    """Weigh by alignment with the labels, in one pass: of the `centred` sum, or of each kernel."""
    by_class = class_moments(trainer.training, trainer.kernel_set)
    between, with_labels = _inner_products(by_class, trainer.kernel_set.widths, centred)
    factors = reciprocal(np.sqrt(between.diagonal()))
    if not centred:
        return KernelWeights(normalised(with_labels * factors))
    # Minimise v'Mv - 2v'a over v ≥ 0. The tiny ridge makes equal kernels share their weight.
    root = np.linalg.cholesky(between * np.outer(factors, factors) + 1e-9 * np.eye(len(factors)))
    best, _ = nnls(root.T, np.linalg.solve(root, with_labels * factors))
    return KernelWeights(normalised(factors * best))


def _inner_products(by_class: Moments, widths: Sequence[int], centred: bool) -> tuple[Array, Array]:
    """Return the kernels' inner products M with each other, and a with the labels' kernel.

    The labels' kernel is 1 within a class and -1 / (classes - 1) between two.
    """
    counts, means = by_class.weight, by_class.mean
    if centred:
        means = means - counts @ means / counts.sum()
    sums = counts[:, None] * means
    products, spans = by_class.scatter + means.T @ sums, spans_of(widths)
    with_labels = ((sums - sums.mean(axis=0)) ** 2).sum(axis=0) * len(counts) / (len(counts) - 1)
    between = np.array([[np.sum(products[rows, span] ** 2) for span in spans] for rows in spans])
    return between, np.array([with_labels[span].sum() for span in spans])


def easy_mkl(trainer: Trainer, easymkl_lambda: float) -> KernelWeights:
    """Solve EasyMKL, which up to a factor is a squared-hinge SVM on the sum of the kernels.

    Each class against the rest has an equal say.
    """
    joint, loss = trainer.kernel_set.joint, SquaredHinge((1 - easymkl_lambda) / easymkl_lambda)
    solutions = trainer.solve(weighted_problems(trainer, joint, np.ones(len(joint.kernels)), loss))
    weights = np.mean([normalised(-solution.slopes) for solution in solutions], axis=0)
    return KernelWeights(weights, max(solution.residual for solution in solutions))


def simple_mkl(trainer: Trainer, cost: float) -> KernelWeights:
    """Find the weights with the lowest sum of SVM objectives, on the sample and then on all."""
    weights = normalised(np.ones(len(trainer.kernel_set.joint.kernels)))
    rough = _descend(trainer, trainer.on_sample, cost, weights, [], trainer.sample_tol)
    starts = trainer.starts_from(rough.solutions)
    return _descend(trainer, trainer.on_all_rows, cost, rough.weights, starts, trainer.tol)


def _descend(
    trainer: Trainer,
    solve: _Solve,
    cost: float,
    weights: Array,
    starts: Sequence[NewtonStart],
    tol: float,
) -> KernelWeights:
    """Run Newton's method on the simplex, which needs far fewer SVMs than alternating does."""

    def solved_at(
        point: Array, starts: Sequence[NewtonStart]
    ) -> tuple[list[NewtonSolution], float]:
        problems = weighted_problems(trainer, trainer.kernel_set.functions[0], point, hinge(cost))
        found = solve(problems, starts)
        return found, sum(solution.objective for solution in found)

    solutions, objective = solved_at(weights, starts)
    for _ in range(trainer.max_iter):
        slopes = np.sum([solution.slopes for solution in solutions], axis=0)
        curvature = np.sum([solution.curvature for solution in solutions], axis=0)
        target, gain = simplex_step(weights, slopes, curvature)
        for _ in range(_MOST_HALVINGS):
            if gain <= tol * objective:
                return KernelWeights(weights, gain / objective, solutions)
            # The further the weights move, the further the rows will from their kinks.
            move = float(np.abs(target - weights).max())
            starts = [NewtonStart(last.weights, max(last.smoothing, move)) for last in solutions]
            found, lower = solved_at(target, starts)
            if lower < objective:
                break
            target, gain = (weights + target) / 2, gain / 2
        else:
            break
        weights, solutions, objective = target, found, lower
    return KernelWeights(weights, gain / objective, solutions)


def simplex_step(weights: Array, slopes: Array, curvature: Array) -> tuple[Array, float]:
    """Return the weights at the lowest point of a quadratic model, and the gain that it expects."""
    size = max(float(np.abs(slopes).max()), np.finfo(float).tiny)
    slopes, curvature = slopes / size, (curvature + curvature.T) / (2 * size)

    def model(point: Array) -> tuple[float, Array]:
        move = point - weights
        return float(slopes @ move + move @ curvature @ move / 2), slopes + curvature @ move

    result = minimize(
        model,
        weights,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(weights),
        constraints={"type": "eq", "fun": lambda point: point.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-15},
    )
    return normalised(np.where(result.x > 1e-9, result.x, 0)), float(-result.fun * size)
