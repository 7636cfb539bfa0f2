"""A fitted kernel classifier: linear functions of kernel values, and how they decide a row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from mvdist.arrays import Array, Mask
from mvdist.data.block import Block
from mvdist.methods.svm.kernels import LandmarkKernel, slice_rows
from mvdist.model.calibration import Calibration
from mvdist.records import storable

# A view without weight still decides the rows that have no better one.
_LEAST_WEIGHT = 1e-9
# In the calibration for some number of views, the rows that have fewer count as this many together.
_WEIGHT_OF_FEWER_VIEWS = 10

# The values (rows, outputs) of each view's function, and under None of the joint function.
Values = Mapping[str | None, Array]


@storable("head")
@dataclass(frozen=True)
class LinearFunction:
    """A linear function of kernel values. `weights` has (landmarks, outputs) by kernel number."""

    weights: Mapping[int, Array]
    biases: Array

    def __call__(self, columns: Sequence[Array]) -> Array:
        return self.biases + sum(columns[at] @ weights for at, weights in self.weights.items())


@storable(
    "heads",
    stored_as={
        "kernels": "banks",
        "by_view": "own",
        "known_classes": "shown",
        "view_weights": "shares",
    },
)
@dataclass(frozen=True)
class KernelMachine:
    """Decides a complete row by the joint function, and any other by the mean of its views'.

    A function has an output for each class, or one: the margin of the second class over the first.

    Attributes
    ----------
    kernels : tuple of LandmarkKernel
        What the functions read.
    by_view : dict of LinearFunction
        Each view's function.
    joint : LinearFunction or None
        The function of all the views. Without one, complete rows also get the mean.
    known_classes : dict of boolean arrays of shape (classes,)
        The classes that had each view in training. A view has no say on the others.
    probabilistic : bool
        Whether outputs are log probabilities, up to a constant for each row.
    view_weights : dict of float, optional
        Each view's weight in the mean, if they differ.
    calibrations : tuple of Calibration
        One for each view alone, and then one each for rows with 2, 3, ... views. Models of
        0.2.0 have none, and give probabilities only if they are `probabilistic`.
    """

    kernels: tuple[LandmarkKernel, ...]
    by_view: Mapping[str, LinearFunction]
    joint: LinearFunction | None
    known_classes: Mapping[str, Mask]
    probabilistic: bool = False
    view_weights: Mapping[str, float] | None = None
    calibrations: tuple[Calibration, ...] = ()

    def __call__(self, block: Block) -> Array:
        """Return the decision values (rows, classes), with NaN for a row without a view."""
        functions = [*self.by_view.items(), (None, self.joint)]

        def decide(columns: list[Array], present: Mask) -> Array:
            values = {key: function(columns) for key, function in functions if function}
            return self._decisions(values, present)

        return self._in_slices(decide, block)

    def probabilities(self, block: Block) -> Array:
        """Return the probabilities (rows, classes), with NaN for a row without a view."""
        decisions, present = self(block), self._present(block)
        if not self.calibrations:
            return softmax(decisions, axis=1)
        n_present = present.sum(axis=0)
        numbers = np.where(n_present > 1, len(present) + n_present - 2, present.argmax(axis=0))
        for number in np.unique(numbers):
            decisions[numbers == number] = self.calibrations[number](decisions[numbers == number])
        return decisions

    def values_of(self, function: LinearFunction, block: Block) -> Array:
        """Return the outputs of another function of the same kernels."""
        return self._in_slices(lambda columns, _: function(columns), block)

    def calibrated(
        self, held_out: Values, rows: Block, codes: NDArray[np.intp], weights: Array
    ) -> "KernelMachine":
        """Return a copy with calibrations, from the functions' held-out values on these rows.

        Fewer views decide less surely, so each calibration sees the rows with others hidden.
        """
        present = self._present(rows)

        def fit(visible: Mask, weights: Array) -> Calibration:
            return Calibration.fit(self._decisions(held_out, visible), codes, weights)

        alone = np.eye(len(present), dtype=bool)[:, :, None]
        calibrations = [fit(present & view, weights) for view in alone]
        priorities = np.where(present, np.random.default_rng(0).random(present.shape), np.inf)
        places = priorities.argsort(axis=0).argsort(axis=0)
        for count in range(2, len(present) + 1):
            fewer = present.sum(axis=0) < count
            share = _WEIGHT_OF_FEWER_VIEWS / max(fewer.sum(), _WEIGHT_OF_FEWER_VIEWS)
            share = 1.0 if fewer.all() else share
            calibrations.append(
                fit(present & (places < count), np.where(fewer, share, 1) * weights)
            )
        return replace(self, calibrations=tuple(calibrations))

    def _present(self, block: Block) -> Mask:
        """Return (views, rows). A block need not hold every view."""
        absent = np.zeros(len(block), bool)
        return np.array([block.present.get(view, absent) for view in self.by_view])

    def _in_slices(self, function: Callable[[list[Array], Mask], Array], block: Block) -> Array:
        slices = list(block.slices(slice_rows(self.kernels))) or [block]
        results = np.concatenate(
            [
                function([kernel(rows) for kernel in self.kernels], self._present(rows))
                for rows in slices
            ]
        )
        results[~self._present(block).any(axis=0)] = np.nan
        return results

    def _decisions(self, values: Values, present: Mask) -> Array:
        n_classes = len(next(iter(self.known_classes.values())))
        totals, votes = np.zeros((2, present.shape[1], n_classes))
        for view, has_view in zip(self.by_view, present, strict=True):
            known = self.known_classes[view]
            has_say = np.outer(has_view, known)
            weight = max(self.view_weights[view], _LEAST_WEIGHT) if self.view_weights else 1
            totals += weight * np.where(has_say, self._by_class(values[view], known), 0)
            votes += weight * has_say
        decisions = np.divide(totals, votes, out=np.full_like(totals, -np.inf), where=votes > 0)
        if self.joint:
            complete = present.all(axis=0)
            decisions[complete] = self._by_class(values[None][complete], np.array(True))
        return decisions

    def _by_class(self, outputs: Array, known: Mask) -> Array:
        if self.probabilistic and len(outputs):
            return log_softmax(np.where(known, outputs, -np.inf), axis=1)
        return outputs * [-0.5, 0.5] if outputs.shape[1] == 1 else outputs
