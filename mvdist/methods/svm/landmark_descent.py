"""Move the landmarks of an RBF kernel to where they tell the classes apart.

Landmarks that are drawn at random lie where rows are dense, and a few hundred of them limit the
accuracy however many rows there are. Here they are parameters of the classifier

    f(x) = Σ w exp(-gamma ‖x - landmark‖²) + b,

whose squared error on ±1 targets falls by stochastic gradient descent, with Adam's step sizes. A
hinge would do less well: the coupled SVMs and the discriminant need values that are level within
a class. Only the landmarks and gamma are kept, so float32 is precise enough.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, Mask

Floats = NDArray[np.floating[Any]]

# The first step of the landmarks, in kernel widths, of the weights, and of the logarithm of gamma.
_LANDMARK_STEP, _WEIGHT_STEP, _GAMMA_STEP = 0.08, 0.04, 0.01
# Of the running means of the gradient and of its square.
_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.99
# Smaller kernel values would make subnormal products, which are slow.
_LOWEST_EXPONENT = -30
# So many kernel widths from the centre, a row is an outlier whose square could overflow.
_FARTHEST = 1e6


class Parameters(NamedTuple):
    """The classifier, or the gradient of its loss. Every array has two axes.

    Attributes
    ----------
    landmarks : array of shape (landmarks, columns)
    weights, biases : arrays of shape (landmarks, outputs) and (1, outputs)
    log_gamma : array of shape (1, 1)
    """

    landmarks: Floats
    weights: Floats
    biases: Floats
    log_gamma: Floats


def descend(
    landmarks: Array,
    batches: Iterable[tuple[Floats, Floats]],
    n_steps: int,
    n_outputs: int,
    movable: Mask,
    fits_gamma: bool,
) -> tuple[Array, float]:
    """Return better landmarks and gamma, starting from these landmarks and a gamma of 1.

    Parameters
    ----------
    landmarks : array of shape (landmarks, columns)
        They and the rows must be about centred.
    batches : iterable of (rows, targets)
        For each of the `n_steps`, random rows (rows, columns) and their ±1 (rows, `n_outputs`).
    movable : boolean array of shape (landmarks,)
        The others stay where they are.
    fits_gamma : bool
        If not, gamma stays 1.
    """
    start = _as_float32(landmarks)
    shapes = (len(start), n_outputs), (1, n_outputs), (1, 1)
    current = Parameters(start.copy(), *(np.zeros(shape, np.float32) for shape in shapes))
    # Under a very wide kernel, a step of its width would leave all the rows behind.
    length = min(1.0, float(np.median(np.linalg.norm(start, axis=1))))
    optimisers = (
        _Adam(_LANDMARK_STEP * length * movable[:, None]),
        _Adam(_WEIGHT_STEP * n_outputs**0.5),
        _Adam(_WEIGHT_STEP * n_outputs**0.5),
        _Adam(_GAMMA_STEP * fits_gamma),
    )
    for step, (rows, targets) in enumerate(batches):
        gradients = loss_gradients(current, _as_float32(rows), targets.astype(np.float32))
        for values, gradient, optimiser in zip(current, gradients, optimisers, strict=True):
            values -= optimiser.step(gradient, share=1 - step / n_steps)
    return landmarks + (current.landmarks - start), float(np.exp(current.log_gamma.item()))


def loss_gradients(at: Parameters, rows: Floats, targets: Floats) -> Parameters:
    """Return the gradient of Σ (f(row) - target)² / 2, over the rows and outputs."""
    gamma = np.exp(at.log_gamma)
    exponents = (2 * gamma * rows) @ at.landmarks.T
    exponents -= gamma * np.vecdot(at.landmarks, at.landmarks)
    exponents -= gamma * np.vecdot(rows, rows)[:, None]
    values = np.exp(np.clip(exponents, _LOWEST_EXPONENT, 0, out=exponents))
    by_output = values @ at.weights + at.biases - targets
    by_exponent = np.dot(by_output, at.weights.T)
    by_exponent *= values
    by_landmark = by_exponent.T @ rows
    by_landmark -= by_exponent.sum(axis=0)[:, None] * at.landmarks
    by_landmark *= 2 * gamma
    by_log_gamma = np.vdot(by_exponent, exponents).reshape(1, 1)
    return Parameters(by_landmark, values.T @ by_output, by_output.sum(axis=0)[None], by_log_gamma)


class _Adam:
    """Adam, with one scale for each row of a matrix, whose steps are then at most about `length`.

    A scale for each cell would move a landmark as fast along idle columns as along useful ones.
    """

    def __init__(self, length: Floats | float) -> None:
        self.length, self.n_steps = length, 0
        self.mean: Floats | float = 0.0
        self.square: Floats | float = 0.0

    def step(self, gradient: Floats, share: float) -> Floats:
        """Return what to subtract from the matrix, for this `share` of a full step."""
        self.n_steps += 1
        self.mean *= _MEAN_DECAY
        self.mean += gradient
        self.square = _SQUARE_DECAY * self.square + np.vecdot(gradient, gradient)[:, None]
        # Both are sums with falling weights, and these factors make means of them.
        to_mean = (1 - _MEAN_DECAY) / (1 - _MEAN_DECAY**self.n_steps)
        to_mean_square = (1 - _SQUARE_DECAY) / (1 - _SQUARE_DECAY**self.n_steps)
        sizes = np.sqrt(to_mean_square * self.square) + 1e-8
        return self.mean * (share * to_mean * self.length / sizes).astype(np.float32)


def _as_float32(rows: Floats) -> Floats:
    return np.clip(rows, -_FARTHEST, _FARTHEST).astype(np.float32)
