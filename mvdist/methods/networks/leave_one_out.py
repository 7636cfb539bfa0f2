"""How well a few sparse rows tell their classes, without a fit for each fold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.linalg.covariance import Array

_CELLS_AT_ONCE = 2**21


def held_out_decisions(rows: Any, codes: NDArray[np.intp], penalty: float) -> tuple[Array, Array]:
    """Each row's decision values from all the other rows, and its targets of 1 and -1.

    The classifier is `LinearSVMs` with the squared loss for its hinge, which has a closed form.
    """
    gram = _gram(rows)
    inverse = np.linalg.inv(gram + np.diag(np.diag(gram)) / (2 * penalty))
    targets = np.where(codes[:, None] == np.unique(codes), 1.0, -1.0)
    return targets - inverse @ targets / np.diag(inverse)[:, None], targets


def held_out_loss(rows: Any, codes: NDArray[np.intp], penalty: float) -> float:
    decisions, targets = held_out_decisions(rows, codes, penalty)
    return float((np.maximum(0, 1 - decisions * targets) ** 2).sum(axis=1).mean())


def _gram(rows: Any) -> Array:
    """Dense products are several times faster, once the columns that no rows share are gone."""
    shared = rows[:, np.bincount(rows.indices, minlength=rows.shape[1]) > 1].T.tocsr()
    gram, step = np.zeros((rows.shape[0],) * 2), max(1, _CELLS_AT_ONCE // rows.shape[0])
    for start in range(0, shared.shape[0], step):
        columns = shared[start : start + step].toarray()
        gram += columns.T @ columns
    np.fill_diagonal(gram, rows.power(2).sum(axis=1))
    return gram
