"""A batch of problems that are solved side by side, so that one pass over the rows serves all.

A problem is one choice of training rows, scaling and sparsity. The solvers only multiply by
covariances, so those need not exist as matrices.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple, Protocol, Self

import numpy as np

from mvdist.arrays import Array, Positions
from mvdist.linalg.scaling import column_factors

# A set of rows, as the numbers of its folds.
Rows = frozenset[int]


class Covariances(Protocol):
    """Products with the covariances of the views, on any union of folds."""

    @property
    def widths(self) -> Sequence[int]:
        """The number of columns of each view."""

    def deviations(self, rows: Rows, view: int) -> Array:
        """The standard deviations of a view's columns on these rows; 0 for a constant column."""

    def products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows]
    ) -> dict[int, Array]:
        """For each view in `weights`, the covariances (problems, width) of its scores with `view`.

        `weights` holds (problems, width) for any of the views, and `rows` each problem's rows.
        The caller may overwrite the results.
        """


class Training(NamedTuple):
    """The rows to fit, and whether each view's columns are standardised."""

    rows: Rows
    scales: tuple[bool, ...]


class Problems:
    """The covariances of each training's scaled columns.

    Attributes
    ----------
    factors : for each view, (problems, 1, width): what each column is multiplied by, which is 0
        if it is constant
    """

    def __init__(self, covariances: Covariances, trainings: Sequence[Training]) -> None:
        self._covariances, self._rows = covariances, [training.rows for training in trainings]
        self.views, self.factors = range(len(covariances.widths)), []
        for view in self.views:
            by_training = {
                training: column_factors(
                    covariances.deviations(training.rows, view), training.scales[view]
                )
                for training in set(trainings)
            }
            self.factors.append(np.array([[by_training[training]] for training in trainings]))

    def take(self, positions: Positions) -> Self:
        """Return these of the problems, which may repeat."""
        taken = copy(self)
        taken._rows = [self._rows[position] for position in positions]
        taken.factors = [factors[positions] for factors in self.factors]
        return taken

    def products(self, view: int, weights: Mapping[int, Array]) -> dict[int, Array]:
        """For each view in `weights`, the covariances of its scores with the columns of `view`.

        Each view's weights and each result are (problems, scores, width).
        """
        n_scores = next(iter(weights.values())).shape[1]
        rows = [union for union in self._rows for _ in range(n_scores)]
        unscaled = {u: (w * self.factors[u]).reshape(len(rows), -1) for u, w in weights.items()}
        products = self._covariances.products(view, unscaled, rows)
        for other, product in products.items():
            products[other] = product.reshape(len(self._rows), n_scores, -1)
            products[other] *= self.factors[view]
        return products
