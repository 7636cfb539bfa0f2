"""How much of each column the other views predict."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mvdist.linalg.covariance import Array, reciprocal

# As a share of the predictors' mean variance. It grows with their number for each row.
_RIDGE = 0.1


def predicted_shares(views: Sequence[Array], in_half: NDArray[np.bool_]) -> list[Array]:
    """Each column's R² from the other views, where each half of the rows is fitted on the other.

    The views are centred. A constant column gets 0, and one that is not predicted about 0 or less.
    """
    shares = []
    for index, target in enumerate(views):
        others = np.hstack([*views[:index], *views[index + 1 :]])
        errors = sum(_squared_errors(others, target, held) for held in (in_half, ~in_half))
        squares = np.sum(target**2, axis=0)
        shares.append((squares - errors) * reciprocal(squares))
    return shares


def _squared_errors(predictors: Array, target: Array, held: NDArray[np.bool_]) -> Array:
    rows = predictors[~held]
    scatter, width = rows.T @ rows, rows.shape[1]
    ridge = (_RIDGE + width / max(1, len(rows))) * np.trace(scatter) / width
    slopes = np.linalg.solve(scatter + (ridge or 1) * np.eye(width), rows.T @ target[~held])
    return np.sum((target[held] - predictors[held] @ slopes) ** 2, axis=0)
