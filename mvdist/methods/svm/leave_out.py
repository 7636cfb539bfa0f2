"""What an SVM would give its training rows if it had been fitted without them.

Training rows lie further on the right side of the boundary than new rows do, so probabilities
calibrated on them would be too sure. One Newton step from the solution undoes a row's influence
without a refit. With the row's features X, the objective's Hessian H, and the gradient g and
Hessian W of the row's loss by its function values, those values move by

    (I - G W)⁻¹ G g,  where G = X H⁻¹ X'.

The rows of a group are left out together, by stacking them. A hinge has curvature only at its kink,
but the step carries other rows to their kinks, where they stop it. So H and W are those of a widely
smoothed loss.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from mvdist.arrays import Array, Codes
from mvdist.linalg.moments import spans_of
from mvdist.methods.svm.loss_sums import BinaryTask, FeatureRows, LossQuery, sum_losses
from mvdist.methods.svm.newton import NewtonSolution, cholesky_of

CALIBRATION_ROWS = 2000
# A larger group is left out in pieces, since the work grows with the cube of its size.
_LARGEST_PIECE = 200
_SMOOTHING = 0.1


def calibration_rows(groups: Codes) -> tuple[Codes, Codes]:
    """Choose rows to leave out, in whole groups as far as possible, and those of low number first.

    Returns their positions, and for each the number of the piece that it is left out with.
    """
    turns = pd.Series(groups).groupby(groups).cumcount().to_numpy() // _LARGEST_PIECE
    pieces = turns * len(groups) + groups
    chosen = np.argsort(pieces, kind="stable")[:CALIBRATION_ROWS]
    return chosen, pieces[chosen]


@dataclass(frozen=True)
class LeaveOut:
    """Leaves out, in turn, each of the `pieces` of some training `rows`, which they sort.

    The weights of the `sample`, of which those rows are part, make it stand for all training rows.
    """

    sample: FeatureRows
    rows: FeatureRows
    pieces: Codes

    def values(self, solution: NewtonSolution) -> Array:
        """Return the functions' values (functions, rows), each as if its piece were left out."""
        task, weights = solution.problem.task, solution.weights
        signs, row_weights, present = task.targets(self.rows)
        fitted = task.values(self.rows, weights)
        exact = task.loss.with_derivatives(signs * fitted, present, solution.smoothing)
        smoothed = task.loss.with_derivatives(signs * fitted, present, _SMOOTHING)
        # At a kink the gradient is so sensitive that even the step that was not taken matters.
        change = np.einsum("ijr,jr->ir", exact.hessian, task.values(self.rows, solution.next_step))
        gradients = ((exact.flat + exact.curved) * signs + change) * row_weights
        hessians = smoothed.hessian * row_weights
        sums = sum_losses(LossQuery(task, _SMOOTHING, weights, 0 * weights), self.sample)
        cholesky, _ = cholesky_of(solution.problem.ridge, sums.hessian)
        inverse = np.tril(lapack.dpotri(cholesky, lower=True)[0])
        inverse += np.tril(inverse, -1).T
        _, starts, sizes = np.unique(self.pieces, return_index=True, return_counts=True)
        held_out = fitted.copy()
        for size in np.unique(sizes):
            members = starts[sizes == size, None] + np.arange(size)
            # Rows that cost nothing have no influence to undo.
            members = members[gradients[:, members].any(axis=(0, 2))]
            leverage = self._leverage(task, inverse, members)
            curvature = np.block(
                [[part[members, None] * np.eye(size) for part in row] for row in hessians]
            )
            # The identity is a little larger, for a piece without which H would be singular.
            system = (1 + 1e-9) * np.eye(leverage.shape[1]) - leverage @ curvature
            pull = leverage @ np.hstack(list(gradients[:, members]))[:, :, None]
            shifts = np.linalg.solve(system, pull).reshape(len(members), len(fitted), size)
            held_out[:, members] += shifts.swapaxes(0, 1)
        # The step overshoots where other rows would have come to hold up the margin.
        reach = np.abs(fitted).max(axis=1, keepdims=True)
        return np.clip(held_out, -reach, reach)

    def _leverage(self, task: BinaryTask, inverse: Array, members: Codes) -> Array:
        """Return G for each piece of `members` (pieces, size), by function and then by row."""
        features = [self.rows.with_bias(inputs, members.ravel()) for inputs in task.functions]
        spans, blocks = spans_of(part.shape[1] for part in features), {}
        numbers = range(len(features))
        for i in numbers:
            for j in range(i + 1):
                shape = (*members.shape, features[j].shape[1])
                left = (features[i] @ inverse[spans[i], spans[j]]).reshape(shape)
                blocks[i, j] = left @ features[j].reshape(shape).mT
                blocks[j, i] = blocks[i, j].mT
        return np.block([[blocks[i, j] for j in numbers] for i in numbers])
