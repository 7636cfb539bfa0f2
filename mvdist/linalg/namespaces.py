"""The array library that an array belongs to, as the array API standard names its functions."""

from typing import Any

import numpy as np


def namespace_of(array: Any) -> Any:
    # NumPy follows the standard by itself, and importing its wrapper costs more than a small fit.
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)
