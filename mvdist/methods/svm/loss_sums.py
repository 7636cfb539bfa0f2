"""The loss of one two-class SVM and its derivatives, summed over some rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from operator import add
from typing import Any, NamedTuple

import numpy as np

from mvdist.arrays import Array, Codes, Mask
from mvdist.methods.svm.kernels import Inputs
from mvdist.methods.svm.losses import Loss


class FeatureRows(NamedTuple):
    """Labelled rows: each kernel's features, which rows have each view, classes and weights."""

    features: Sequence[Array]
    present: dict[str, Mask]
    codes: Codes
    weights: Array

    def with_bias(self, inputs: Inputs, rows: Any) -> Array:
        """Return one function's features for some of the rows, with a last column of ones."""
        parts = [self.features[kernel][rows] for kernel in inputs.kernels]
        return np.hstack([*parts, np.ones((len(parts[0]), 1))])


@dataclass(frozen=True)
class BinaryTask:
    """Tell the class `positive` from the rest, with one linear function or several coupled ones.

    A vector of weights has each function's in turn, which end in its bias.
    """

    functions: tuple[Inputs, ...]
    loss: Loss
    positive: int
    positive_weight: float = 1.0

    def layout(self, widths: Sequence[int]) -> Iterator[tuple[int, int | None, slice]]:
        """Yield each function's number, each kernel's (None for the bias) and its weights' span."""
        start = 0
        for function, inputs in enumerate(self.functions):
            for kernel in (*inputs.kernels, None):
                stop = start + (1 if kernel is None else widths[kernel])
                yield function, kernel, slice(start, stop)
                start = stop

    def n_weights(self, widths: Sequence[int]) -> int:
        return list(self.layout(widths))[-1][2].stop

    def values(self, rows: FeatureRows, weights: Array) -> Array:
        """Return the functions' values (functions, rows)."""
        values = np.zeros((len(self.functions), len(rows.codes)))
        for function, kernel, span in self.layout([part.shape[1] for part in rows.features]):
            part = weights[span]
            values[function] += part if kernel is None else rows.features[kernel] @ part
        return values

    def targets(self, rows: FeatureRows) -> tuple[Array, Array, Mask]:
        """Return each row's sign y and weight, and (functions, rows) where each is defined."""
        is_positive, everywhere = rows.codes == self.positive, np.ones(len(rows.codes), bool)
        views = [inputs.view for inputs in self.functions]
        present = np.array([everywhere if view is None else rows.present[view] for view in views])
        weights = rows.weights * np.where(is_positive, self.positive_weight, 1)
        return np.where(is_positive, 1.0, -1.0), weights, present

    def lowest_margins(self, rows: FeatureRows, weights: Array) -> Array:
        """Return each row's lowest margin y f, which is infinite if it has no function.

        Coupled functions can cost something at any margin, so theirs count as 0 at most.
        """
        signs, _, present = self.targets(rows)
        highest = np.where(present.sum(axis=0) > 1, 0, np.inf)
        margins = np.minimum(signs * self.values(rows, weights), highest)
        return np.where(present, margins, np.inf).min(axis=0)


@dataclass(frozen=True)
class LossQuery:
    """Asks for the loss at `weights + steps * direction`, and its derivatives at the step `at`."""

    task: BinaryTask
    smoothing: float
    weights: Array
    direction: Array
    steps: tuple[float, ...] = ()
    at: float | None = 0.0


def _empty() -> Array:
    return np.zeros(0)


@dataclass(frozen=True)
class LossSums:
    """The smoothed loss and its slope at each step of a query, and the sum of the rows' `RowLoss`.

    The derivatives are by the weights.
    """

    values: Array
    slopes: Array
    loss: float = 0.0
    gap: float = 0.0
    flat: Array = field(default_factory=_empty)
    curved: Array = field(default_factory=_empty)
    hessian: Array = field(default_factory=_empty)

    def __add__(self, other: "LossSums") -> "LossSums":
        return LossSums(*map(add, vars(self).values(), vars(other).values()))


def sum_losses(query: LossQuery, rows: FeatureRows) -> LossSums:
    """Answer the query for these rows."""
    task = query.task
    signs, weights, present = task.targets(rows)
    margins = signs * task.values(rows, query.weights)
    values = slopes = _empty()
    if query.steps:
        change = signs * task.values(rows, query.direction)
        stepped = margins[:, None] + np.array(query.steps)[:, None] * change[:, None]
        losses, gradients = task.loss.smoothed(stepped, present, query.smoothing)
        values, slopes = losses @ weights, np.einsum("fsr,fr->s", gradients, change * weights)
        margins = margins + (query.at or 0) * change
    if query.at is None:
        return LossSums(values, slopes)
    by_row = task.loss.with_derivatives(margins, present, query.smoothing)
    flat, curved = _gradients(task, rows, np.array([by_row.flat, by_row.curved]) * signs * weights)
    loss, gap = float(by_row.loss @ weights), float(by_row.gap @ weights)
    hessian = _hessian(task, rows, by_row.hessian * weights)
    return LossSums(values, slopes, loss, gap, flat, curved, hessian)


def _gradients(task: BinaryTask, rows: FeatureRows, by_values: Array) -> Array:
    """Turn gradients by the functions' values (gradients, functions, rows) into ones by weights."""
    return np.column_stack(
        [
            by_values[:, function].sum(axis=1)
            if kernel is None
            else by_values[:, function] @ rows.features[kernel]
            for function, kernel, _ in task.layout([part.shape[1] for part in rows.features])
        ]
    )


def _hessian(task: BinaryTask, rows: FeatureRows, by_values: Array) -> Array:
    """Turn Hessians by the functions' values (functions, functions, rows) into one by weights."""
    numbers, blocks = range(len(task.functions)), {}
    for i in numbers:
        curved = np.flatnonzero(by_values[i, i] > 0)
        features = rows.with_bias(task.functions[i], curved)
        features *= np.sqrt(by_values[i, i, curved])[:, None]
        blocks[i, i] = features.T @ features
    for i, j in combinations(numbers, 2):
        curved = np.flatnonzero(by_values[i, j])
        left, right = (rows.with_bias(task.functions[at], curved) for at in (i, j))
        blocks[i, j] = (left * by_values[i, j, curved, None]).T @ right
        blocks[j, i] = blocks[i, j].T
    return np.block([[blocks[i, j] for j in numbers] for i in numbers])
