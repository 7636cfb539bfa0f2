"""A small basis for functions of a few columns, such as the confounds of a study."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mvdist.arrays import Array, Matrix, Positions, dense
from mvdist.features.maps import Rescale
from mvdist.records import storable

# The terms beyond the columns themselves are at most so many, and one for so many rows.
_MOST_TERMS, _ROWS_PER_TERM = 120, 10
# Outer knots further out would leave the straight tails to a few rows.
_TAIL = 0.025


@storable("spline_basis")
@dataclass(frozen=True)
class SplineBasis:
    """The columns, a natural cubic spline of each, the products of some pairs, and any steps.

    The splines are straight beyond their outer knots, so rows outside the fitted range stay tame.

    Attributes
    ----------
    scaling : Rescale
        Is applied first, to save digits.
    knots : dict of arrays
        For each column that has a spline, its three or more scaled knots in rising order.
    pairs : array of shape (2, products)
        The columns that are multiplied.
    steps : tuple of (int, float)
        For each term that is 1 above a threshold and else 0, the column and the scaled threshold.
    """

    scaling: Rescale
    knots: dict[int, Array]
    pairs: Positions
    steps: tuple[tuple[int, float], ...] = ()

    @classmethod
    def fit(cls, sample: Matrix) -> "SplineBasis":
        """Return the richest basis that a regression on these rows can afford.

        Curves come first. Products, such as an effect of age for each batch, take what is left.
        """
        rows = dense(sample).astype(np.float64)
        budget = min(_MOST_TERMS, len(rows) // _ROWS_PER_TERM)
        levels = [np.unique(column) for column in rows.T]
        is_curved = np.array([len(values) > 2 for values in levels])
        spreads = np.ptp(rows, axis=0)
        # An indicator keeps its zeros, which show how many rows a product has.
        shift = np.where(is_curved, np.median(rows, axis=0), rows.min(axis=0))
        scaling = Rescale(shift, 1 / np.where(spreads > 0, spreads, 1))
        rows, knots = scaling(rows), {}
        n_knots = 2 + min(round(len(rows) ** (1 / 3) / 2), budget // max(1, is_curved.sum()))
        for column in np.flatnonzero(is_curved).tolist():
            found = np.unique(rows[:, column])
            if len(found) > n_knots:
                found = np.quantile(rows[:, column], np.linspace(_TAIL, 1 - _TAIL, n_knots))
            if len(found := np.unique(found)) > 2:
                knots[column] = found
        is_set = (rows != 0).astype(np.float64)
        n_both = is_set.T @ is_set
        pairs = [p for p in combinations(range(len(levels)), 2) if n_both[p] >= _ROWS_PER_TERM]
        affordable = len(pairs) + sum(len(found) - 2 for found in knots.values()) <= budget
        return cls(scaling, knots, np.array(pairs * affordable, np.intp).reshape(-1, 2).T)

    def __call__(self, rows: Matrix) -> Array:
        scaled = self.scaling(rows)
        curves = [_spline_terms(scaled[:, column], knots) for column, knots in self.knots.items()]
        products = scaled[:, self.pairs[0]] * scaled[:, self.pairs[1]]
        steps = [scaled[:, [column]] > threshold for column, threshold in self.steps]
        return np.hstack([scaled, *curves, products, *steps])

    @property
    def nested_widths(self) -> list[int]:
        """How many leading terms are the columns, and with the splines, products and steps."""
        n_curved = sum(len(knots) - 2 for knots in self.knots.values())
        counts = [self.scaling.width, n_curved, self.pairs.shape[1], len(self.steps)]
        return np.cumsum(counts).tolist()

    @property
    def width(self) -> int:
        return self.nested_widths[-1]


def _spline_terms(values: Array, knots: Array) -> Array:
    """Return (rows, knots - 2): with 1 and the values, a basis of the natural cubic splines."""
    cubes = np.maximum(values[:, None] - knots, 0) ** 3
    differences = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return differences[:, :-1] - differences[:, -1:]
