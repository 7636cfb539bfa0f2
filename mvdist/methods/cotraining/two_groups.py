"""Splitting values into a lower and an upper group."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array


class Split(NamedTuple):
    """Values split into two groups at `cut`, which explain the share `explained` of their variance.

    `upper` marks the higher group. `places` are the values rescaled to put the means at -1 and 1.
    """

    cut: float
    explained: float
    upper: NDArray[np.bool_]
    places: Array


def two_groups(values: Array) -> Split:
    """Split values into the two groups that explain most of their variance (Otsu's method)."""
    rising, n_values = np.sort(values), len(values)
    if rising[-1] - rising[0] < 1e-9:
        return Split(float(rising[-1]), 0.0, np.zeros(n_values, bool), np.zeros(n_values))
    sizes = np.arange(1, n_values)
    between = np.cumsum(rising - rising.mean())[:-1] ** 2 / (sizes * (n_values - sizes))
    size = int(between.argmax()) + 1
    low, high = rising[:size].mean(), rising[size:].mean()
    cut, places = float(low + high) / 2, (2 * values - low - high) / (high - low)
    return Split(cut, float(between.max() / rising.var()), values >= cut, places)
