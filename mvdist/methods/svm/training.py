"""Solve SVMs on the sample first, so that few passes over all the rows remain."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from mvdist.data.block import Block
from mvdist.linalg.covariance import Array
from mvdist.methods.svm.banks import features
from mvdist.methods.svm.design import Design
from mvdist.methods.svm.heads import Head
from mvdist.methods.svm.labelled import Labelled
from mvdist.methods.svm.labelled_rows import ClosestRows, MarginSums
from mvdist.methods.svm.margin_losses import Loss
from mvdist.methods.svm.margin_sums import Output, Probe, Rows, Sums, Task, answer, lowest_margins
from mvdist.methods.svm.newton import Problem, Solution, Start, newton, solve_together

# A solution for part of the rows is only a start, so it need not be close.
_ROUGH = 1e-2
# Rows that the sample lacked lie further from the kinks than its own.
_FIRST_SMOOTHING = 0.1
_HESSIAN_BYTES = 2**27
# A row with this margin is unlikely to come to cost anything.
_FAR = 2.0
# If the rows below this margin fill the client's room, the classes overlap after all.
_TOO_CROWDED = 0.8
_MOST_ROUNDS = 4


class SampleFeatures:
    def __init__(self, labelled: Labelled, design: Design) -> None:
        self.labelled, self.design = labelled, design

    @cached_property
    def rows(self) -> Rows:
        """The sample's features. Its weights undo the favour that rare classes and views got."""
        weights = 1 / self.labelled.sampling.chances(self.labelled.sample)
        return self._features(self.labelled.sample, weights / weights.mean())

    def _features(self, block: Block, weights: Array) -> Rows:
        codes, banks = self.labelled.usable.codes(block), self.design.banks
        weights = weights * self.labelled.class_weights[codes]
        return Rows(features(banks, self.design.bases, block), block.present, codes, weights)

    def ridge(self, output: Output, kernel_weights: Array | None = None) -> float:
        """The best ridge for least squares on this output's features."""
        sample = self.labelled.sample
        has = np.ones(len(sample), bool) if output.view is None else sample.present[output.view]
        roots = np.ones(len(output.banks)) if kernel_weights is None else np.sqrt(kernel_weights)
        used = [(bank, root) for bank, root in zip(output.banks, roots, strict=True) if root]
        columns = np.hstack([self.rows.banks[bank][has] * root for bank, root in used])
        return self.labelled.held_out(columns, sample.take(has), output.view).ridge


class Training(SampleFeatures):
    """Solvers see a bank's whitened features. Passes sum its columns, which is far cheaper."""

    def __init__(self, labelled: Labelled, design: Design, tol: float, max_iter: int) -> None:
        super().__init__(labelled, design)
        self.tol, self.max_iter = tol, max_iter

    def problems(
        self,
        outputs: Sequence[Output],
        loss: Loss,
        ridges: dict[int, float],
        free_bias: bool,
        favour: float = 1.0,
    ) -> list[Problem]:
        """One for each class against the rest. A bias that is not free has its bank's ridge."""
        task, widths = Task(tuple(outputs), loss, 0, favour), self.design.widths
        ridge = np.zeros(task.width(widths))
        for output, bank, place in task.pieces(widths):
            if bank is not None or not free_bias:
                ridge[place] = ridges[outputs[output].banks[0] if bank is None else bank]
        return [Problem(replace(task, positive=own), ridge) for own in self.labelled.positives]

    def solve(self, problems: Sequence[Problem]) -> list[Solution]:
        return self.on_corpus(problems, self.handed_over(self.on_sample(problems)))

    def fit_heads(
        self, by_head: Sequence[Sequence[Problem]], known: Sequence[Solution] = ()
    ) -> tuple[dict[Output, Head], list[Solution]]:
        """A head for each list of problems, which have one output. They all share the passes.

        The solutions of the first problems may be `known` already.
        """
        unsolved = [problem for problems in by_head for problem in problems][len(known) :]
        solutions = [*known, *(self.solve(unsolved) if unsolved else ())]
        remaining, heads = iter(solutions), {}
        for problems in by_head:
            task = problems[0].task
            heads[task.outputs[0]] = self.head(task, [next(remaining) for _ in problems])
        return heads, solutions

    def on_sample(
        self, problems: Sequence[Problem], starts: Sequence[Start] | None = None
    ) -> list[Solution]:
        starts = starts or [Start(np.zeros(len(problem.ridge))) for problem in problems]
        return [
            self._on_rows(self.rows, problem, start, self.sample_tol)
            for problem, start in zip(problems, starts, strict=True)
        ]

    @property
    def sample_tol(self) -> float:
        return self.tol if self.labelled.sample_is_whole else max(self.tol, _ROUGH)

    def handed_over(self, solutions: Sequence[Solution]) -> list[Start]:
        """Where to start on all the rows, after these solutions for the sample."""
        least = 0 if self.labelled.sample_is_whole else _FIRST_SMOOTHING
        return [Start(own.weights, max(own.smoothing, least)) for own in solutions]

    def on_corpus(self, problems: Sequence[Problem], starts: Sequence[Start]) -> list[Solution]:
        """As many problems as have room for their Hessians share each pass."""
        better = self._on_closest_rows(problems, starts)
        solvers = [
            newton(problem, better.get(at, starts[at]), self.tol, self.max_iter, guess=True)
            for at, problem in enumerate(problems)
        ]
        widest = max(problem.task.width(self._n_columns) for problem in problems)
        count = max(1, _HESSIAN_BYTES // (8 * widest**2))
        batches = (solvers[first : first + count] for first in range(0, len(solvers), count))
        return [solution for batch in batches for solution in solve_together(batch, self._pass)]

    def head(self, task: Task, solutions: Sequence[Solution], output: int = 0) -> Head:
        """One output of a task, with a column for each of the solutions."""
        weights = self._for_columns(task, np.column_stack([own.weights for own in solutions]))
        places = {bank: at for own, bank, at in task.pieces(self._n_columns) if own == output}
        by_bank = {bank: weights[at] for bank, at in places.items() if bank is not None}
        return Head(by_bank, weights[places[None]][0])

    def _on_rows(self, rows: Rows, problem: Problem, start: Start, tol: float) -> Solution:
        solver = newton(problem, start, tol, self.max_iter, guess=False)
        return solve_together([solver], lambda probes: [answer(own, rows) for own in probes])[0]

    def _on_closest_rows(
        self, problems: Sequence[Problem], starts: Sequence[Start]
    ) -> dict[int, Start]:
        """Better starts for the SVMs whose classes hardly overlap.

        Few rows hold up their margins, and Newton's method finds only some of them in each step.
        But then all the rows that cost anything fit on the client, where steps need no pass.
        """
        labelled, design, (size, row_bytes) = self.labelled, self.design, self.labelled.room
        current = {at: starts[at] for at in self._hardly_overlapping(problems, starts)}
        better: dict[int, Start] = {}
        for _ in range(_MOST_ROUNDS if current else 0):
            tasks = tuple(
                (problems[at].task, self._for_columns(problems[at].task, own.weights))
                for at, own in current.items()
            )
            search = ClosestRows(labelled.usable, design.banks, tasks, _FAR, size, size * row_bytes)
            closest = labelled.reduce(search, "Finding close rows")
            reach = closest.margins[-1] if len(closest.rows) == size else _FAR
            if reach < _TOO_CROWDED:
                break
            rows = self._features(closest.rows, np.ones(len(closest.rows)))
            found = {at: self._on_rows(rows, problems[at], current[at], self.tol) for at in current}
            current = {at: Start(own.weights, own.smoothing) for at, own in found.items()}
            better = current if reach > 1 else better
            if not any(own.n_steps for own in found.values()):
                break
        return better

    def _hardly_overlapping(
        self, problems: Sequence[Problem], starts: Sequence[Start]
    ) -> list[int]:
        """As many problems as are likely to have room for their rows inside the margin."""
        labelled = self.labelled
        if labelled.sample_is_whole:
            return []
        pairs = zip(problems, starts, strict=True)
        inside = np.array([lowest_margins(p.task, own.weights, self.rows) < 1 for p, own in pairs])
        stand_for = 1 / labelled.sampling.chances(labelled.sample)
        order = np.argsort(inside @ stand_for, kind="stable")
        n_inside = np.logical_or.accumulate(inside[order]) @ stand_for
        return order[n_inside <= 2 * labelled.room[0]].tolist()

    @property
    def _n_columns(self) -> list[int]:
        return [bank.width for bank in self.design.banks]

    def _pass(self, probes: list[Probe]) -> list[Sums]:
        sent = tuple(
            replace(
                probe,
                weights=self._for_columns(probe.task, probe.weights),
                direction=self._for_columns(probe.task, probe.direction),
            )
            for probe in probes
        )
        labelled = self.labelled
        reduction = MarginSums(labelled.usable, self.design.banks, labelled.class_weights, sent)
        return list(map(self._whitened, probes, labelled.reduce(reduction, "Fitting margins")))

    def _for_columns(self, task: Task, weights: Array) -> Array:
        bases = self.design.bases
        pieces = ((bank, weights[place]) for _, bank, place in task.pieces(self.design.widths))
        return np.concatenate([bases[bank] @ own if bank in bases else own for bank, own in pieces])

    def _for_features(self, task: Task, sums: Array) -> Array:
        bases = self.design.bases
        pieces = ((bank, sums[place]) for _, bank, place in task.pieces(self._n_columns))
        return np.concatenate(
            [bases[bank].T @ own if bank in bases else own for bank, own in pieces]
        )

    def _whitened(self, probe: Probe, sums: Sums) -> Sums:
        if probe.at is None or not self.design.bases:
            return sums
        task = probe.task
        flat, curved = self._for_features(task, sums.flat), self._for_features(task, sums.curved)
        hessian = self._for_features(task, self._for_features(task, sums.hessian).T)
        return replace(sums, flat=flat, curved=curved, hessian=hessian)
