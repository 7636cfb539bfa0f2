"""Kernel weights without labels (after Zhuang, Wang, Hoi and Lan 2011).

A good kernel K = Σ η_m K_m rebuilds each row x_i from a few neighbours B_i, and is small between
distant rows. η and the neighbours take turns to minimise

    Σ_i ‖x_i - Σ_j K_ij x_j‖² + γ₁ Σ_i Σ_j K_ij ‖x_i - x_j‖² + γ₂ Σ_i |B_i|,  with j in B_i.

That weighs the kernels of one view, whose scaled and centred columns are x. It cannot compare
views, since a few columns of noise are the easiest of all to rebuild. So a view's share of the
combined kernel's variance is how well its kernel aligns with another view's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mvdist.arrays import Array, Mask, Matrix, reciprocal
from mvdist.features.kernels import Kernel
from mvdist.methods.svm.kernel_weights import KernelWeights, normalised, simplex_step
from mvdist.methods.svm.trainer import Trainer

_COMPARED_ROWS = 500
# γ₁ and γ₂, for rows with a mean squared length of 1.
LOCALITY, NEIGHBOUR_COST = 1.0, 1e-3
_MOST_NEIGHBOURS = 10
_FEWEST_ROWS = 4
# On n rows, the alignment of unrelated kernels has a deviation of about √2 / n.
_CHANCE = 4


@dataclass(frozen=True)
class Reconstruction:
    """The objective for some rows, from their `grams` (kernels, rows, rows) and inner `products`.

    Neighbours are a mask (rows, rows), whose row i is B_i.
    """

    grams: Array
    products: Array

    @classmethod
    def of(cls, grams: Array, rows: Matrix) -> Self:
        """Return the objective for these rows (rows, columns), centred and of mean length 1.

        A negative kernel value counts as 0, since it would be rewarded for every distant row.
        """
        products = Kernel("linear")(rows, rows)
        means = products.mean(axis=0)
        products += means.mean() - means - means[:, None]
        return cls(np.maximum(grams, 0), products / (products.diagonal().mean() or 1))

    @cached_property
    def distances(self) -> Array:
        """The squared distances (rows, rows)."""
        lengths = self.products.diagonal()
        return lengths[:, None] + lengths - 2 * self.products

    def costs(self, weights: Array, neighbours: Mask) -> Array:
        """Return each row's part in the objective."""
        values = np.tensordot(weights, self.grams, 1) * neighbours
        terms = values @ self.products - 2 * self.products + LOCALITY * self.distances
        fixed = self.products.diagonal() + NEIGHBOUR_COST * neighbours.sum(axis=1)
        return fixed + np.vecdot(values, terms)

    def greedy_neighbours(self, weights: Array) -> Mask:
        """Give each row, one at a time, the neighbours that lower its cost most."""
        values, rows = np.tensordot(weights, self.grams, 1), np.arange(len(self.products))
        fixed = values**2 * self.products.diagonal() + LOCALITY * values * self.distances
        # A copy of a row would rebuild it perfectly, as the row itself would.
        fixed[self.distances <= 1e-10] = np.inf
        with_residuals, neighbours = self.products.copy(), np.zeros(values.shape, bool)
        for _ in range(_MOST_NEIGHBOURS):
            changes = fixed[rows] - 2 * values[rows] * with_residuals[rows]
            gains_by_one = changes.min(axis=1) + NEIGHBOUR_COST < 0
            rows, best = rows[gains_by_one], changes.argmin(axis=1)[gains_by_one]
            neighbours[rows, best], fixed[rows, best] = True, np.inf
            with_residuals[rows] -= values[rows, best, None] * self.products[best]
        return neighbours

    def best_weights(self, weights: Array, neighbours: Mask) -> Array:
        """Solve the quadratic programme in η for these neighbours, starting from `weights`."""
        values = self.grams * neighbours
        curvature = 2 * np.tensordot(values @ self.products, values, ((1, 2), (1, 2)))
        linear = np.tensordot(values, LOCALITY * self.distances - 2 * self.products, 2)
        return simplex_step(weights, linear + curvature @ weights, curvature)[0]

    def solve(self, tol: float, max_iter: int) -> KernelWeights:
        """Alternate from equal weights until a round gains less than `tol` for each row."""
        weights = normalised(np.ones(len(self.grams)))
        neighbours, costs = np.zeros(self.products.shape, bool), self.products.diagonal()
        for _ in range(max_iter):
            found, last_total = self.greedy_neighbours(weights), costs.sum()
            # A greedy choice can be worse than the last one, and the rounds could then cycle.
            is_better = self.costs(weights, found) < costs
            neighbours[is_better] = found[is_better]
            weights = self.best_weights(weights, neighbours)
            costs = self.costs(weights, neighbours)
            if (gain := float(last_total - costs.sum()) / len(costs)) <= tol:
                break
        return KernelWeights(weights, gain)


def unsupervised_weights(trainer: Trainer) -> KernelWeights:
    """Weigh each view's kernels, and then the views, on a sample whose labels are not read."""
    rows = trainer.training.sample_beyond_labels(_COMPARED_ROWS, with_labelled=True)
    kernel_set, within_views = trainer.kernel_set, []
    centred = np.zeros((len(kernel_set.by_view), len(rows), len(rows)))
    variances = np.ones(len(centred))
    for at, (view, inputs) in enumerate(kernel_set.by_view.items()):
        present, found = rows.present[view], KernelWeights(normalised(np.ones(len(inputs.kernels))))
        if present.sum() >= _FEWEST_ROWS:
            kernels = [kernel_set.kernels[number].factors[0] for number in inputs.kernels]
            values = rows.values[view][present]
            grams = np.array([kernel.gram_of(values) for kernel in kernels])
            if len(kernels) > 1:
                problem = Reconstruction.of(grams, kernels[0].scaling(values))
                found = problem.solve(trainer.tol, trainer.max_iter)
            gram = np.tensordot(found.weights, grams, 1)
            centred[at][np.ix_(present, present)] = _u_centred(gram)
            variances[at] = gram.diagonal().mean() - gram.mean()
        within_views.append(found)
    shares = normalised(view_shares(centred) * reciprocal(variances))
    by_view = zip(shares, within_views, strict=True)
    weights = np.concatenate([share * found.weights for share, found in by_view])
    return KernelWeights(weights, max(found.residual for found in within_views))


def view_shares(grams: Array) -> Array:
    """Weigh views by their highest alignment with another, from centred (views, rows, rows).

    An alignment counts as at least what chance could give, so unrelated views get equal shares.
    """
    products = np.tensordot(grams, grams, ((1, 2), (1, 2)))
    factors = reciprocal(np.sqrt(products.diagonal()))
    alignments = products * np.outer(factors, factors)
    np.fill_diagonal(alignments, _CHANCE / grams.shape[1])
    return normalised(alignments.max(axis=1))


def _u_centred(gram: Array) -> Array:
    """Centre a kernel without its diagonal, so that unrelated kernels align at 0 on average.

    This is the U-centring of Székely and Rizzo (2014).
    """
    n_rows, centred = len(gram), gram - np.diag(gram.diagonal())
    means = centred.sum(axis=0) / (n_rows - 2)
    centred += means.sum() / (n_rows - 1) - means - means[:, None]
    np.fill_diagonal(centred, 0)
    return centred
