"""What Newton's method asks of the rows about one two-class SVM, and the sums that answer it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvdist.linalg.covariance import Array
from mvdist.methods.svm.margin_losses import Loss, Mask
from mvdist.records import storable


class Rows(NamedTuple):
    """Labelled rows: each bank's columns, which rows have each view, and classes and weights."""

    banks: Sequence[Array]
    present: dict[str, Mask]
    codes: NDArray[np.intp]
    weights: Array


@storable("bank_output")
@dataclass(frozen=True)
class Output:
    """A linear function of these banks' columns, with a bias, for the rows that have `view`."""

    banks: tuple[int, ...]
    view: str | None = None


@storable("margin_task")
@dataclass(frozen=True)
class Task:
    """Tell the class `positive`, whose rows count `favour` times, from the rest.

    Weights run by output, each ending in its bias.
    """

    outputs: tuple[Output, ...]
    loss: Loss
    positive: int
    favour: float = 1.0

    def pieces(self, widths: Sequence[int]) -> Iterator[tuple[int, int | None, slice]]:
        """Each output, bank (None for the bias) and its place among the weights."""
        start = 0
        for index, output in enumerate(self.outputs):
            for bank in (*output.banks, None):
                stop = start + (1 if bank is None else widths[bank])
                yield index, bank, slice(start, stop)
                start = stop

    def width(self, widths: Sequence[int]) -> int:
        return sum(1 + sum(widths[bank] for bank in output.banks) for output in self.outputs)


@storable("margin_probe")
@dataclass(frozen=True)
class Probe:
    """Asks for values at `weights + steps · direction`, and for derivatives at the step `at`."""

    task: Task
    smoothing: float
    weights: Array
    direction: Array
    steps: tuple[float, ...] = ()
    at: float | None = 0.0


def _nothing() -> Array:
    return np.zeros(0)


@storable("margin_totals")
@dataclass(frozen=True)
class Sums:
    """The smoothed loss and its slope at each step, and then the sums of the rows' `Local`."""

    values: Array
    slopes: Array
    loss: float = 0.0
    gap: float = 0.0
    flat: Array = field(default_factory=_nothing)
    curved: Array = field(default_factory=_nothing)
    hessian: Array = field(default_factory=_nothing)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, own.name) + getattr(other, own.name) for own in fields(self)))


def answer(probe: Probe, rows: Rows) -> Sums:
    task = probe.task
    present, signs = _present(task, rows), _signs(task, rows)
    rows = rows._replace(weights=rows.weights * np.where(signs > 0, task.favour, 1))
    margins = signs * _outputs(task, rows, probe.weights)
    values = slopes = _nothing()
    if probe.steps:
        change = signs * _outputs(task, rows, probe.direction)
        stepped = margins[:, None] + np.array(probe.steps)[:, None] * change[:, None]
        losses, gradients = task.loss.smoothed(stepped, present, probe.smoothing)
        values = losses @ rows.weights
        slopes = np.einsum("osr,or->s", gradients, change * rows.weights)
        margins = margins + (probe.at or 0) * change
    if probe.at is None:
        return Sums(values, slopes)
    local = task.loss.local(margins, present, probe.smoothing)
    flat, curved = _gradients(task, rows, np.array([local.flat, local.curved]) * signs)
    loss, gap = float(local.loss @ rows.weights), float(local.gap @ rows.weights)
    return Sums(values, slopes, loss, gap, flat, curved, _hessian(task, rows, local.hessian))


def lowest_margins(task: Task, weights: Array, rows: Rows) -> Array:
    """Infinite for a row without an output. Coupled outputs can cost at any margin: 0 at most."""
    present, margins = _present(task, rows), _signs(task, rows) * _outputs(task, rows, weights)
    highest = np.where(present.sum(axis=0) > 1, 0, np.inf)
    return np.where(present, np.minimum(margins, highest), np.inf).min(axis=0)


def _present(task: Task, rows: Rows) -> Mask:
    views, everywhere = [own.view for own in task.outputs], np.ones(len(rows.codes), bool)
    return np.array([everywhere if view is None else rows.present[view] for view in views])


def _signs(task: Task, rows: Rows) -> Array:
    return np.where(rows.codes == task.positive, 1.0, -1.0)


def _outputs(task: Task, rows: Rows, weights: Array) -> Array:
    outputs = np.zeros((len(task.outputs), len(rows.codes)))
    for output, bank, place in task.pieces([own.shape[1] for own in rows.banks]):
        outputs[output] += weights[place] if bank is None else rows.banks[bank] @ weights[place]
    return outputs


def _gradients(task: Task, rows: Rows, by_output: Array) -> Array:
    weighted = by_output * rows.weights
    return np.column_stack(
        [
            weighted[:, output].sum(axis=1)
            if bank is None
            else weighted[:, output] @ rows.banks[bank]
            for output, bank, _ in task.pieces([own.shape[1] for own in rows.banks])
        ]
    )


def _hessian(task: Task, rows: Rows, by_outputs: Array) -> Array:
    def columns(output: int, near: NDArray[np.intp]) -> Array:
        banks = [rows.banks[bank][near] for bank in task.outputs[output].banks]
        return np.hstack([*banks, np.ones((len(near), 1))])

    weighted, indices = by_outputs * rows.weights, range(len(task.outputs))
    blocks = {}
    for i in indices:
        near = np.flatnonzero(weighted[i, i] > 0)
        own = columns(i, near)
        own *= np.sqrt(weighted[i, i, near])[:, None]
        blocks[i, i] = own.T @ own
    for i, j in combinations(indices, 2):
        near = np.flatnonzero(weighted[i, j])
        blocks[i, j] = (columns(i, near) * weighted[i, j, near, None]).T @ columns(j, near)
        blocks[j, i] = blocks[i, j].T
    return np.block([[blocks[i, j] for j in indices] for i in indices])
