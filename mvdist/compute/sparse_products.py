"""What the product kernel needs to keep sparse rows sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mvdist.arrays import Array
from mvdist.errors import InputError
from mvdist.linalg.covariance import TOO_EXTREME

# A sparse column with a larger share of its cells set multiplies faster as a dense one.
_FULL = 1 / 16
_EXTREME = 1e140


def column_moments(rows: sparse.csr_array) -> tuple[sparse.csr_array, Array, Array]:
    """The rows in float64, and their columns' means and centred sums of squares."""
    rows, (n_rows, width) = rows.astype(np.float64), rows.shape
    n_zeros = n_rows - np.bincount(rows.indices, minlength=width)
    mean = np.zeros(width)
    # The second round takes out the rounding of the first.
    for _ in range(2):
        excess = np.bincount(rows.indices, rows.data - mean[rows.indices], width)
        mean = mean + (excess - n_zeros * mean) / n_rows
    stored = np.bincount(rows.indices, (rows.data - mean[rows.indices]) ** 2, width)
    squares = stored + n_zeros * mean**2
    faint = (squares < _EXTREME**-2) & (mean != 0) & (np.abs(mean) < 1 / _EXTREME)
    if faint.any() or not (squares < _EXTREME**2).all():
        raise InputError(TOO_EXTREME)
    return rows, mean, squares


def centre_full_columns(rows: sparse.csr_array, mean: Array) -> tuple[sparse.csr_array, Array]:
    """Return the rows with the columns that have no zeros centred, and the means that are left.

    Only such a column can have a mean so far above its spread that centring later cancels digits.
    """
    is_full = np.bincount(rows.indices, minlength=rows.shape[1]) == rows.shape[0]
    if not is_full.any():
        return rows, mean
    cells = rows.data - (mean * is_full)[rows.indices]
    centred = sparse.csr_array((cells, rows.indices, rows.indptr), rows.shape)
    return centred, np.where(is_full, centred.mean(axis=0), mean)


def split_columns(parts: Sequence[Any]) -> tuple[sparse.csr_array, Array, Any]:
    """The parts' mostly zero columns as CSR, the others dense, and the order that undoes this.

    The first have means too small to cancel digits, so their products can be centred afterwards.
    """
    thin, full, is_full = [], [], []
    for part in parts:
        is_full.append(np.ones(part.shape[1], bool))
        if sparse.issparse(part):
            part = part.astype(np.float64)
            counts = np.bincount(part.indices, minlength=part.shape[1])
            is_full[-1] = counts > _FULL * part.shape[0]
            # The dense product says whether such values can be used.
            sizes = np.abs(part.data)
            is_full[-1][part.indices[(sizes > 1e100) | ((sizes < 1e-100) & (sizes > 0))]] = True
            thin.append(part[:, ~is_full[-1]])
            part = part[:, is_full[-1]].toarray()
        full.append(part)
    order = np.argsort(np.argsort(np.concatenate(is_full), kind="stable"))
    return sparse.hstack(thin, format="csr"), np.hstack(full), order
