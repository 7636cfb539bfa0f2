"""Rows so far from the rest, such as one with -9999 in a cell, that they would decide any mean."""

import numpy as np

from mvdist.arrays import Array, Mask

# A class with more than a twentieth of the rows is never wild, however far off it lies.
BULK = 0.95
# About ten deviations, for normal values.
_REACH = 5


def is_wild(values: Array) -> Mask:
    """Return which rows of (rows, columns) have a value that `tamed` would clip."""
    return np.asarray((values != tamed(values)).any(axis=1))


def tamed(values: Array) -> Array:
    """Clip each column to a multiple of the distance from its median that holds the bulk."""
    median = np.median(values, axis=0)
    reach = _REACH * np.quantile(np.abs(values - median), BULK, axis=0, method="lower")
    reach[reach == 0] = np.inf
    return np.asarray(np.clip(values, median - reach, median + reach))
