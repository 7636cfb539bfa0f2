"""Float16 values, which NumPy converts ten times as slowly as the processor can."""

from typing import Any

import numkong
import numpy as np


def widened(values: Any) -> Any:
    """A NumPy array of float16 as float32, exactly. Any other array is returned as it is."""
    if not isinstance(values, np.ndarray) or values.dtype != np.float16:
        return values
    singles = np.empty(values.shape, np.float32)
    numkong.astype(np.ascontiguousarray(values), "float32", out=singles)
    return singles
