"""What each value of `scale` multiplies a view's columns by."""

from typing import Literal

import numpy as np

from mvdist.arrays import Array, reciprocal

# "block" and "inertia" are True and False, followed by division by the root of the total variance.
Scale = bool | Literal["view", "block", "inertia"]


def typical_variance(variances: Array) -> float:
    """Return the median over the columns that vary, which one column in odd units cannot move."""
    return float(np.median(variances[variances > 0])) if variances.any() else 1.0


def column_factors(deviations: Array, scale: Scale) -> Array:
    """Return what `scale` multiplies columns with these deviations by; 0 for a constant column."""
    factors = reciprocal(deviations) if scale in (True, "block") else np.sign(deviations)
    if scale == "view":
        return factors / np.sqrt(typical_variance(deviations**2))
    if scale in ("block", "inertia"):
        return factors / (np.linalg.norm(deviations * factors) or 1)
    return factors
