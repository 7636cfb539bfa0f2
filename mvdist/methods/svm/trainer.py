"""Train SVMs: first on the sample and on parts of the rows, so that few full passes remain."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from math import log
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array, Codes
from mvdist.methods.svm.kernels import Inputs, KernelSet
from mvdist.methods.svm.leave_out import LeaveOut, calibration_rows
from mvdist.methods.svm.loss_sums import BinaryTask, FeatureRows, LossQuery, LossSums
from mvdist.methods.svm.losses import Loss
from mvdist.methods.svm.machine import KernelMachine, LinearFunction, Values
from mvdist.methods.svm.newton import (
    NewtonProblem,
    NewtonSolution,
    NewtonStart,
    newton,
    solve_on_rows,
    solve_together,
)
from mvdist.methods.svm.reductions import LowMarginRows, SumLosses
from mvdist.methods.svm.row_space import row_space_starts
from mvdist.methods.svm.sample_features import SampleFeatures
from mvdist.methods.svm.training_set import ClassSample, TrainingSet

# The automatic C is this, divided by the ridge that suits least squares.
COST_FACTOR = 3.0
# A solution for part of the rows is only a start, so it need not be close.
_ROUGH_TOLERANCE = 1e-2
# Rows that the sample lacked lie further from the kinks than the sampled ones.
_FIRST_SMOOTHING = 0.1
# Each part of the rows is this many times the last, so together they cost less than a full pass.
_GROWTH = 8
_HESSIAN_BYTES = 2**27
# A row with this margin is unlikely to come to cost anything.
_SAFE_MARGIN = 2.0
# If the rows below this margin are more than the client may hold, the classes overlap after all.
_CROWDED_MARGIN = 0.8
_MOST_ROUNDS = 4


class FittedSVMs(NamedTuple):
    """The fitted function of each set of kernels, and its held-out values on calibration rows."""

    functions: dict[Inputs, LinearFunction]
    held_out: Values


class Trainer(SampleFeatures):
    """Solves the SVMs of one fit, which share their passes.

    Solvers work on the kernels' features. Passes sum over the kernel values, which saves whitening
    every row, so weights and sums are converted between the two.
    """

    def __init__(
        self, training: TrainingSet, kernel_set: KernelSet, tol: float, max_iter: int
    ) -> None:
        super().__init__(training, kernel_set)
        self.tol, self.max_iter = tol, max_iter
        self.sample_tol = tol if training.sample_is_whole else max(tol, _ROUGH_TOLERANCE)
        self._n_landmarks = [kernel.width for kernel in kernel_set.kernels]

    def problems(
        self,
        functions: Sequence[Inputs],
        loss: Loss,
        ridges: dict[int, float],
        free_bias: bool,
        positive_weight: float = 1.0,
    ) -> list[NewtonProblem]:
        """Return the problem of each class against the rest, with these ridges by kernel number.

        A bias that is not free has the ridge of its function's first kernel.
        """
        task = BinaryTask(tuple(functions), loss, 0, positive_weight)
        ridge = np.zeros(task.n_weights(self.kernel_set.widths))
        for function, kernel, span in task.layout(self.kernel_set.widths):
            if kernel is not None or not free_bias:
                ridge[span] = ridges[functions[function].kernels[0] if kernel is None else kernel]
        return [
            NewtonProblem(replace(task, positive=code), ridge) for code in self.training.positives
        ]

    def solve(self, problems: Sequence[NewtonProblem]) -> list[NewtonSolution]:
        """Solve on the sample, from there on ever larger parts of the rows, and last on all."""
        starts = self.starts_from(self.on_sample(problems))
        return self.on_all_rows(problems, self._improved_on_parts(problems, starts))

    def on_sample(
        self, problems: Sequence[NewtonProblem], starts: Sequence[NewtonStart] | None = None
    ) -> list[NewtonSolution]:
        """Solve on the sample alone, without a pass, from any `starts`."""
        pairs = zip(problems, starts or self._first_starts(problems), strict=True)
        return [solve_on_rows(self.rows, *pair, self.sample_tol, self.max_iter) for pair in pairs]

    def starts_from(self, sample_solutions: Sequence[NewtonSolution]) -> list[NewtonStart]:
        """Return where to start on all the rows."""
        least = 0 if self.training.sample_is_whole else _FIRST_SMOOTHING
        return [
            NewtonStart(found.weights, max(found.smoothing, least)) for found in sample_solutions
        ]

    def on_all_rows(
        self, problems: Sequence[NewtonProblem], starts: Sequence[NewtonStart]
    ) -> list[NewtonSolution]:
        """Solve on all the rows, from these starts."""
        return self._by_passes(problems, self._improved_on_low_margins(problems, starts), self.tol)

    def fitted(self, solutions: Sequence[NewtonSolution]) -> FittedSVMs:
        """Collect solutions that come in runs, each with one for each class against the rest."""
        functions, held_out, n_outputs = {}, {}, len(self.training.positives)
        for first in range(0, len(solutions), n_outputs):
            run = solutions[first : first + n_outputs]
            task = run[0].problem.task
            weights = self._for_values(task, np.column_stack([found.weights for found in run]))
            values = np.stack([self._leave_out.values(found) for found in run], axis=-1)
            for number, inputs in enumerate(task.functions):
                layout = task.layout(self._n_landmarks)
                parts = {kernel: weights[span] for index, kernel, span in layout if index == number}
                by_kernel = {kernel: parts[kernel] for kernel in inputs.kernels}
                functions[inputs] = LinearFunction(by_kernel, parts[None][0])
                held_out[inputs.view] = values[number]
        return FittedSVMs(functions, held_out)

    def calibrated(self, machine: KernelMachine, held_out: Values) -> KernelMachine:
        """Return the machine with its calibrations, from the held-out values that `fitted` gave."""
        chosen, _ = self._calibration_rows
        rows, weights = self.training.sample.take(chosen), self.stands_for[chosen]
        return machine.calibrated(held_out, rows, self.rows.codes[chosen], weights / weights.mean())

    @cached_property
    def _calibration_rows(self) -> tuple[Codes, Codes]:
        return calibration_rows(self.training.groups_of(self.training.sample))

    @cached_property
    def _leave_out(self) -> LeaveOut:
        (chosen, pieces), (features, present, codes, _) = self._calibration_rows, self.rows
        rows = FeatureRows(
            [part[chosen] for part in features],
            {view: has_view[chosen] for view, has_view in present.items()},
            codes[chosen],
            self.training.class_weights[codes[chosen]],
        )
        sample = self.rows._replace(weights=self.rows.weights * self.stands_for.mean())
        return LeaveOut(sample, rows, pieces)

    def _first_starts(self, problems: Sequence[NewtonProblem]) -> list[NewtonStart]:
        runs = groupby(problems, lambda problem: (problem.task.functions, problem.ridge.tobytes()))
        stopping = self.sample_tol, self.max_iter
        return [s for _, run in runs for s in row_space_starts(self.rows, list(run), *stopping)]

    def _by_passes(
        self,
        problems: Sequence[NewtonProblem],
        starts: Sequence[NewtonStart],
        tol: float,
        part: ClassSample | None = None,
    ) -> list[NewtonSolution]:
        """Solve by passes, each of which serves as many problems as have room for Hessians."""
        solvers = [
            newton(problem, start, tol, self.max_iter, save_passes=True)
            for problem, start in zip(problems, starts, strict=True)
        ]
        widest = max(problem.task.n_weights(self._n_landmarks) for problem in problems)
        count, ask = max(1, _HESSIAN_BYTES // (8 * widest**2)), partial(self._pass, part)
        batches = (solvers[first : first + count] for first in range(0, len(solvers), count))
        return [solution for batch in batches for solution in solve_together(batch, ask)]

    def _improved_on_parts(
        self, problems: Sequence[NewtonProblem], starts: Sequence[NewtonStart]
    ) -> list[NewtonStart]:
        """Return the starts, with better ones for the SVMs whose classes overlap.

        The first Newton steps are the dearest, as most rows are near a kink while the smoothing is
        wide. A part of the rows shows those steps about as well as all of them do.
        """
        training, improved = self.training, list(starts)
        apart = self._hardly_overlapping(problems, starts)
        overlapping = [index for index in range(len(problems)) if index not in apart]
        n_parts = int(log(training.n_rows / (2 * training.max_rows), _GROWTH)) if overlapping else 0
        for size in (training.n_rows // _GROWTH**power for power in range(n_parts, 0, -1)):
            # A solution's distance from that of all the rows falls with the root of its rows.
            sample_share = training.max_rows / size
            solutions = self._by_passes(
                [problems[index] for index in overlapping],
                [improved[index] for index in overlapping],
                max(self.tol, _ROUGH_TOLERANCE * sample_share),
                replace(training.sampler, rates=training.rates(size)),
            )
            for index, found in zip(overlapping, solutions, strict=True):
                improved[index] = NewtonStart(found.weights, _FIRST_SMOOTHING * sample_share**0.5)
        return improved

    def _improved_on_low_margins(
        self, problems: Sequence[NewtonProblem], starts: Sequence[NewtonStart]
    ) -> list[NewtonStart]:
        """Return the starts, with better ones for the SVMs whose classes hardly overlap.

        Few rows hold up their margins, and Newton's method finds only some of them in each step.
        But then all the rows that cost anything fit on the client, where steps need no pass.
        """
        training, size = self.training, self.training.max_rows
        current = {index: starts[index] for index in self._hardly_overlapping(problems, starts)}
        better: dict[int, NewtonStart] = {}
        for _ in range(_MOST_ROUNDS if current else 0):
            tasks = tuple(
                (problems[index].task, self._for_values(problems[index].task, start.weights))
                for index, start in current.items()
            )
            kernels, n_bytes = self.kernel_set.kernels, size * training.row_bytes
            search = LowMarginRows(training.usable, kernels, tasks, _SAFE_MARGIN, size, n_bytes)
            lowest = training.run(search, "Finding close rows")
            highest_margin = lowest.costs[-1] if len(lowest.rows) == size else _SAFE_MARGIN
            if highest_margin < _CROWDED_MARGIN:
                break
            rows = self._features(lowest.rows, 1.0)
            found = {
                index: solve_on_rows(rows, problems[index], current[index], self.tol, self.max_iter)
                for index in current
            }
            current = {
                index: NewtonStart(found[index].weights, found[index].smoothing) for index in found
            }
            better = current if highest_margin > 1 else better
            if not any(solution.n_steps for solution in found.values()):
                break
        return [better.get(index, start) for index, start in enumerate(starts)]

    def _hardly_overlapping(
        self, problems: Sequence[NewtonProblem], starts: Sequence[NewtonStart]
    ) -> list[int]:
        """Return as many problems as are likely to have room for their rows inside the margin."""
        if self.training.sample_is_whole:
            return []
        inside = np.array(
            [
                problem.task.lowest_margins(self.rows, start.weights) < 1
                for problem, start in zip(problems, starts, strict=True)
            ]
        )
        order = np.argsort(inside @ self.stands_for, kind="stable")
        n_inside = np.logical_or.accumulate(inside[order]) @ self.stands_for
        return order[n_inside <= 2 * self.training.max_rows].tolist()

    def _pass(self, part: ClassSample | None, queries: list[LossQuery]) -> list[LossSums]:
        converted = tuple(
            replace(
                query,
                weights=self._for_values(query.task, query.weights),
                direction=self._for_values(query.task, query.direction),
            )
            for query in queries
        )
        training, kernels = self.training, self.kernel_set.kernels
        reduction = SumLosses(training.usable, kernels, training.class_weights, converted, part)
        return list(map(self._for_features, queries, training.run(reduction, "Fitting margins")))

    def _for_values(self, task: BinaryTask, weights: Array) -> Array:
        """Convert weights on the features into weights on the kernel values."""
        return _times(self.kernel_set.whitenings, task, self.kernel_set.widths, weights)

    def _for_features(self, query: LossQuery, sums: LossSums) -> LossSums:
        """Convert derivatives by the kernel values' weights into those by the features' weights."""
        if query.at is None or not self.kernel_set.whitenings:
            return sums
        transposed = {kernel: matrix.T for kernel, matrix in self.kernel_set.whitenings.items()}
        whiten = partial(_times, transposed, query.task, self._n_landmarks)
        hessian = whiten(whiten(sums.hessian).T)
        return replace(sums, flat=whiten(sums.flat), curved=whiten(sums.curved), hessian=hessian)


def _times(
    matrices: Mapping[int, Array], task: BinaryTask, widths: Sequence[int], values: Array
) -> Array:
    """Multiply each kernel's span of the values by its matrix, if there are any."""
    return np.concatenate(
        [
            values[span] if kernel is None or not matrices else matrices[kernel] @ values[span]
            for _, kernel, span in task.layout(widths)
        ]
    )
