"""The rules by which `MKL` weighs its kernels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mvdist.linalg.covariance import Array
from mvdist.methods.svm.kernel_weights import (
    alignments,
    best_aligned,
    by_own_alignment,
    normalised,
    simplex_step,
)
from mvdist.methods.svm.labelled_rows import BankMoments
from mvdist.methods.svm.margin_losses import Loss, SquaredHinge, hinge
from mvdist.methods.svm.margin_sums import Output
from mvdist.methods.svm.newton import Problem, Solution, Start
from mvdist.methods.svm.training import Training

# A kernel without weight keeps this much, so that its ridge is finite and it can come back.
_LEAST_WEIGHT = 1e-9
_MOST_HALVINGS = 6

_Solve = Callable[[Sequence[Problem], Sequence[Start]], list[Solution]]


class Weighed(NamedTuple):
    """The weights, how far from the rule's optimum they may be, and any SVMs that have them."""

    weights: Array
    residual: float = 0.0
    solutions: Sequence[Solution] = ()


def weighted_problems(
    training: Training, output: Output, weights: Array, loss: Loss
) -> list[Problem]:
    """SVMs with a free bias on the weighted sum of this output's kernels."""
    ridges = dict(zip(output.banks, 1 / np.maximum(weights, _LEAST_WEIGHT), strict=True))
    problems = training.problems([output], loss, ridges, free_bias=True)
    pieces = problems[0].task.pieces(training.design.widths)
    groups = tuple(place for _, bank, place in pieces if bank is not None)
    return [replace(problem, groups=groups) for problem in problems]


def aligned(training: Training, centred: bool) -> Weighed:
    labelled, design = training.labelled, training.design
    moments = BankMoments(labelled.usable, design.banks, design.bases, (design.joint,))
    (by_class,) = labelled.reduce(moments, "Aligning kernels")
    products = alignments(by_class.weight, by_class.mean, by_class.scatter, design.widths, centred)
    return Weighed(best_aligned(*products) if centred else by_own_alignment(*products))


def easy(training: Training, share: float) -> Weighed:
    """EasyMKL's problem is, up to a factor, a squared-hinge SVM on the sum of the kernels.

    Each class against the rest has an equal say.
    """
    joint, loss = training.design.joint, SquaredHinge((1 - share) / share)
    solutions = training.solve(weighted_problems(training, joint, np.ones(len(joint.banks)), loss))
    weights = np.mean([normalised(-own.slopes) for own in solutions], axis=0)
    return Weighed(weights, max(own.residual for own in solutions))


def simple(training: Training, cost: float) -> Weighed:
    """The weights with the lowest sum of the SVMs' objectives, on the sample and then on all."""
    weights = normalised(np.ones(len(training.design.joint.banks)))
    rough = _descend(training, training.on_sample, cost, weights, [], training.sample_tol)
    starts = training.handed_over(rough.solutions)
    return _descend(training, training.on_corpus, cost, rough.weights, starts, training.tol)


def _descend(
    training: Training,
    solve: _Solve,
    cost: float,
    weights: Array,
    starts: Sequence[Start],
    tol: float,
) -> Weighed:
    """Newton's method on the simplex. It needs far fewer SVMs than alternating does."""

    def solved(own: Array, starts: Sequence[Start]) -> tuple[list[Solution], float]:
        found = solve(weighted_problems(training, training.design.joint, own, hinge(cost)), starts)
        return found, sum(solution.objective for solution in found)

    solutions, objective = solved(weights, starts)
    for _ in range(training.max_iter):
        slopes = np.sum([own.slopes for own in solutions], axis=0)
        target, gain = simplex_step(weights, slopes, np.sum([s.curvature for s in solutions], 0))
        for _ in range(_MOST_HALVINGS):
            if gain <= tol * objective:
                return Weighed(weights, gain / objective, solutions)
            found, lower = solved(target, [_moved(own, weights, target) for own in solutions])
            if lower < objective:
                break
            target, gain = (weights + target) / 2, gain / 2
        else:
            break
        weights, solutions, objective = target, found, lower
    return Weighed(weights, gain / objective, solutions)


def _moved(solution: Solution, weights: Array, target: Array) -> Start:
    """The further the weights move, the further the rows will from their kinks."""
    return Start(solution.weights, max(solution.smoothing, float(np.abs(target - weights).max())))
