"""The names of the array types that every layer uses, and small functions of arrays."""

from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
# Positions along one axis of another array.
Positions = NDArray[np.intp]
# For each row, the position of its class or group in a list of them, or -1 for none.
Codes = NDArray[np.intp]
# A two-dimensional NumPy array or a SciPy CSR array.
Matrix = Any


def dense(rows: Matrix) -> NDArray[np.number]:
    """Return a sparse matrix as a NumPy array, and a NumPy array as it is."""
    return rows.toarray() if sparse.issparse(rows) else rows


def reciprocal(values: Array) -> Array:
    """Return 1/x where x is positive and 0 elsewhere, so that a constant column drops out."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)


def namespace_of(array: Any) -> Any:
    """Return the library that an array belongs to, with the array API standard's names."""
    # NumPy follows the standard by itself, and importing its wrapper costs more than a small fit.
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def widened(values: Any) -> Any:
    """Return a NumPy array of float16 as float32, exactly, and any other array as it is."""
    # NumPy converts ten times as slowly as the processor can.
    if not isinstance(values, np.ndarray) or values.dtype != np.float16:
        return values
    singles = np.empty(values.shape, np.float32)
    numkong.astype(np.ascontiguousarray(values), "float32", out=singles)
    return singles
