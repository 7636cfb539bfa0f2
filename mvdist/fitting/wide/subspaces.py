"""For many rows and many columns: a few hundred directions that hold the ridge weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mvdist.arrays import Array
from mvdist.features.maps import Chain, Projection
from mvdist.fitting.wide.columns import Columns
from mvdist.linalg.krylov import new_directions
from mvdist.linalg.scaling import Scale, column_factors

_SMALLEST_BLOCK = 64
_FEWEST_DIRECTIONS = 256
# Any number of components up to this gets the same subspaces.
SERVED_BY_SMALLEST = _SMALLEST_BLOCK // 2


@dataclass(frozen=True)
class Subspace(Projection):
    """`weights` are an orthonormal basis of the scaled columns, times the columns' factors."""

    def then(self, projection: Projection) -> Chain:
        """Return the map from rows to this projection of their coordinates, whose mean is zero."""
        return Chain((Projection(self.mean, self.weights @ projection.weights),))


def sizes(n_components: int) -> tuple[int, int]:
    """How many directions a block has, and how many blocks a subspace."""
    block = max(_SMALLEST_BLOCK, 2 * n_components)
    return block, max(2, -(-_FEWEST_DIRECTIONS // block))


def subspace_vectors(n_components: int) -> int:
    """The basis; a block, its weights and products; and a factorisation's copy of one."""
    block, n_blocks = sizes(n_components)
    return block * (n_blocks + 3)


def find_subspaces(
    columns: Columns, scales: Mapping[str, Scale], n_components: int, seed: int
) -> dict[str, Subspace]:
    """For each view in `scales`, the span of Q, SQ, S²Q, ... for its covariance S.

    Q holds the directions that covary most with the other views. Ridge weights are B⁻¹ times such
    directions, and the powers of S approach that as conjugate gradients do, for any shrinkage.
    """
    block, n_blocks = sizes(n_components)
    rng = np.random.default_rng(seed % 2**64)
    factors = {
        view: column_factors(deviations, scales.get(view, True))[:, None]
        for view, deviations in columns.fitted_deviations.items()
    }
    fresh = _shared_directions(columns, factors, block, rng)
    fresh = {view: fresh[view] for view in scales}
    bases = dict(fresh)
    for _ in range(n_blocks - 1):
        # Random filling turns into the view's principal axes, which the weights must steer round.
        weights = {view: factors[view] * _filled(fresh.pop(view), block, rng) for view in scales}
        products = columns.products(weights, list(scales), same_view=True)
        del weights
        for view in scales:
            fresh[view] = new_directions(factors[view] * products.pop(view), bases[view])
            bases[view] = np.hstack([bases[view], fresh[view]])
    for view, basis in bases.items():
        basis *= factors[view]
    return {view: Subspace(columns.means[view], basis) for view, basis in bases.items()}


def _shared_directions(
    columns: Columns, factors: Mapping[str, Array], block: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Random directions, multiplied by the covariances between the views."""
    directions = {view: rng.standard_normal((len(factors[view]), block)) for view in factors}
    # No view may outweigh another in their sum by its units.
    spreads = {v: np.linalg.norm(columns.fitted_deviations[v] * factors[v][:, 0]) for v in factors}
    # One round already reaches every direction of a partner that is narrower than the block.
    for _ in range(1 if sum(sorted(map(len, factors.values()))[:-1]) <= block else 2):
        weights = {
            view: _filled(directions.pop(view), block) * (factors[view] / spreads[view])
            for view in factors
        }
        products = columns.products(weights, list(factors), same_view=False)
        del weights
        for view in factors:
            directions[view] = new_directions(factors[view] * products.pop(view), np.empty(0))
    return directions


def _filled(directions: Array, block: int, rng: np.random.Generator | None = None) -> Array:
    """With random unit columns, or zeros, in place of those that are lacking."""
    shape = len(directions), block - directions.shape[1]
    filling = rng.standard_normal(shape) / np.sqrt(shape[0]) if rng else np.zeros(shape)
    return np.hstack([directions, filling]) if filling.size else directions
