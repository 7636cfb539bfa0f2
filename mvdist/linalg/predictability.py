"""How much of each column the other views predict."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, reciprocal

# As a share of the predictors' mean variance. It grows with their number for each row.
_RIDGE = 0.1


def predicted_shares(views: Sequence[Array], in_half: NDArray[np.bool_]) -> list[Array]:
    """Return, for each of the centred views, each column's held-out R² from the other views.

    The rows `in_half` are predicted from the rest by ridge regression, and the other way round. A
    constant column gets 0, and one that is not predicted gets about 0 or less.
    """
    shares = []
    for index, target in enumerate(views):
        others = np.hstack([*views[:index], *views[index + 1 :]])
        errors = sum(_squared_errors(others, target, held_out) for held_out in (in_half, ~in_half))
        squares = np.sum(target**2, axis=0)
        shares.append((squares - errors) * reciprocal(squares))
    return shares


def _squared_errors(predictors: Array, target: Array, held_out: NDArray[np.bool_]) -> Array:
    rows = predictors[~held_out]
    scatter, width = rows.T @ rows, rows.shape[1]
    ridge = (_RIDGE + width / max(1, len(rows))) * np.trace(scatter) / width
    slopes = np.linalg.solve(scatter + (ridge or 1) * np.eye(width), rows.T @ target[~held_out])
    return np.sum((target[held_out] - predictors[held_out] @ slopes) ** 2, axis=0)
