"""Every semi-paired method as a choice of terms in one eigenproblem."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mvdist.linalg.covariance import Array, Covariance
from mvdist.linalg.ridge import Setting, leading_signs
from mvdist.linalg.scaling import Scale, column_factors
from mvdist.methods.semi_paired.anchors import Kind
from mvdist.methods.semi_paired.pencil import solve_pencil

Scales = tuple[Scale, ...]


@dataclass(frozen=True)
class Terms:
    """What a method puts in the eigenproblem.

    Attributes
    ----------
    graph : the kind of neighbour graph, if there is one
    shared_neighbours : whether the graph links the views, in place of the plain pairs
    smoothness : the weight of the graph's Laplacian
    pca : whether shrinkage pulls towards each view's principal components
    pairs_only : whether even the columns' spreads come from the pairs alone
    """

    method: str
    graph: Kind | None = None
    shared_neighbours: bool = False
    smoothness: float = 0.0
    pca: bool = False
    pairs_only: bool = False


SEMI_CCA = Terms("SemiCCA", pca=True)
SEMI_LRCCA = Terms("SemiLRCCA", "plain", smoothness=1.0)
NECA = Terms("NeCA", "plain", shared_neighbours=True)
I2S_CCA = Terms("I2SCCA", "clustered", shared_neighbours=True, smoothness=3.0)


@dataclass(frozen=True)
class Recipe:
    """Terms, each view's scale and shrinkage, and how often matched rows join the pairs."""

    terms: Terms
    settings: tuple[Setting, ...]
    rounds: int = 0

    @property
    def scales(self) -> Scales:
        return tuple(setting.scale for setting in self.settings)


class Spread(NamedTuple):
    """A view's covariance over all its rows, its scale, and its top eigenvalue once scaled."""

    covariance: Array
    scale: Scale
    largest: float


def solve_recipe(
    recipe: Recipe,
    pooled: Covariance,
    spreads: Sequence[Spread],
    roughness: Sequence[Array],
    count: int,
) -> tuple[list[Array], Array]:
    """Weights for unscaled rows, and the objective. docs/semi-paired.md has the formulas."""
    terms, settings = recipe.terms, recipe.settings
    factors, deviations, metrics, within = [], [], [], []
    for view, (setting, spread) in enumerate(zip(settings, spreads, strict=True)):
        own = pooled.block(view, view)
        variances = np.diag(own if terms.pairs_only else spread.covariance)
        deviations.append(np.sqrt(variances))
        factors.append(column_factors(deviations[view], spread.scale))
        if terms.pca:
            factors[view] /= np.sqrt(spread.largest)
        scaling = np.outer(factors[view], factors[view])
        if terms.pca:
            within.append(setting.shrinkage * scaling * spread.covariance)
        if terms.smoothness:
            own = own + terms.smoothness * roughness[view]
        metrics.append(setting.retained * scaling * own + setting.shrinkage * np.eye(len(own)))
    shares = [np.sqrt(setting.retained) if terms.pca else 1.0 for setting in settings]
    between = {
        (i, j): np.outer(shares[i] * factors[i], shares[j] * factors[j]) * pooled.block(i, j)
        for i, j in combinations(range(len(settings)), 2)
    }
    directions, objective = solve_pencil(between, within, metrics, count)
    weights = [own[:, None] * u for own, u in zip(factors, directions, strict=True)]
    # The first view decides the signs, unless a component leaves it out.
    standardised = [own * deviations[view][:, None] for view, own in enumerate(weights)]
    signs = leading_signs(np.vstack([standardised[0], *(1e-6 * own for own in standardised[1:])]))
    return [own * signs for own in weights], objective
