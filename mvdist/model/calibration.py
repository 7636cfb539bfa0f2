"""Calibration: turn a classifier's decision values into probabilities of the classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from mvdist.arrays import Array
from mvdist.records import storable

# Small but above 0, so that the order of the decision values is kept: the least slope for a
# typical gap between them, and the share of a lead that the offsets cannot take away.
_LEAST = 1e-3
# The precision of a Gaussian prior on each offset, which keeps a few rows from setting them.
_OFFSET_RIDGE = 1.0


@storable("calibration")
@dataclass(frozen=True)
class Calibration:
    """Probabilities as softmax(slope * decision values + offsets), which is Platt's scaling.

    The class with the highest decision value always stays the most probable: a class that the
    offsets would put above it is held just below it.

    Attributes
    ----------
    slope : float
        The log odds for each unit of decision value. It is near 0 if the values tell nothing.
    offsets : array of shape (classes,)
        What is added to each class's log probability, mostly for its share of the rows.
    """

    slope: float
    offsets: Array

    @classmethod
    def fit(
        cls, decisions: Array, codes: NDArray[np.intp], weights: Array | None = None
    ) -> "Calibration":
        """Return the calibration with the lowest log loss on some labelled rows.

        Parameters
        ----------
        decisions : array of shape (rows, classes)
            Decision values from a rule that was not fitted to these rows' labels, or the
            probabilities will be too sure. -inf rules a class out, and a row of NaN is skipped.
        codes : array of shape (rows,)
            The column of each row's class.
        weights : array of shape (rows,), optional
            How many rows each counts for; 1 by default.
        """
        usable = np.isfinite(decisions[np.arange(len(codes)), codes])
        weights = (np.ones(len(codes)) if weights is None else weights)[usable]
        possible = np.isfinite(decisions[usable])
        gaps = np.where(possible, decisions[usable] - decisions[usable].max(axis=1)[:, None], 0)
        if not gaps.any():
            return cls(_LEAST, np.zeros(decisions.shape[1]))
        unit, total = -gaps[gaps < 0].mean(), weights.sum()
        gaps /= unit
        # As if one more row had been of any class, so that no errors do not mean certainty.
        targets = possible / possible.sum(axis=1, keepdims=True) / (total + 1)
        targets[np.arange(len(targets)), codes[usable]] += total / (total + 1)

        def log_loss(parameters: Array) -> tuple[float, Array]:
            slope, offsets = parameters[0], parameters[1:]
            logs = log_softmax(np.where(possible, slope * gaps + offsets, -np.inf), axis=1)
            loss = -weights @ (targets * np.where(possible, logs, 0)).sum(axis=1)
            errors = weights[:, None] * (np.exp(logs) - targets)
            gradient = np.r_[np.vdot(errors, gaps), errors.sum(axis=0) + _OFFSET_RIDGE * offsets]
            return loss + _OFFSET_RIDGE * offsets @ offsets / 2, gradient

        start = np.r_[1.0, np.zeros(decisions.shape[1])]
        bounds = [(_LEAST, None)] + [(None, None)] * decisions.shape[1]
        best = minimize(log_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-13).x
        return cls(float(best[0] / unit), best[1:])

    def __call__(self, decisions: Array) -> Array:
        """Return probabilities (rows, classes): 0 for a value of -inf, and NaN for a row of NaN."""
        logits = self.slope * (decisions - decisions.max(axis=1, keepdims=True))
        offsets = self.offsets - self.offsets[decisions.argmax(axis=1), None]
        return softmax(np.minimum(logits + offsets, _LEAST * logits), axis=1)
