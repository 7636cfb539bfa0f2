"""The call to BLAS in which a fit spends most of its time."""

from typing import Any

import numpy as np

from mvdist.buffers import recycled_empty

_PADDING = 16


def gram(matrix: Any) -> Any:
    """`matrix.T @ matrix` for floats, in their own precision."""
    if not isinstance(matrix, np.ndarray):
        return matrix.T @ matrix
    # With rows a power of two apart, mirroring a triangle would miss the cache at every cell.
    width = matrix.shape[1]
    padded = recycled_empty((width, width | _PADDING), matrix.dtype)
    # NumPy's product of an array with its own transpose is a syrk that releases the GIL.
    return np.matmul(matrix.T, matrix, out=padded[:, :width])
