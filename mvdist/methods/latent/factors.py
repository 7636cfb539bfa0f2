"""The parameters of probabilistic CCA on whitened views, and their closed form.

The model is z ~ N(0, I) and x_v | z ~ N(A_v z + B_v' u, Ψ_v). A row's regressors u are a constant
and any confounds, so that B_v holds the view's mean and its slopes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.criteria import top_singular_triplets
from mvdist.linalg.decompositions import eigh

# At a correlation of exactly 1 there is no noise left to invert.
_HIGHEST_CORRELATION = 1 - 1e-10


@dataclass(frozen=True)
class Factors:
    """For each whitened view: B (regressors, rank), A (rank, components) and Ψ (rank, rank)."""

    offsets: Sequence[Array]
    loadings: Sequence[Array]
    noises: Sequence[Array]

    @classmethod
    def of_loadings(cls, loadings: Sequence[Array], n_regressors: int = 1) -> "Factors":
        """The model without offsets in which every view has an identity covariance."""
        offsets = [np.zeros((n_regressors, len(a))) for a in loadings]
        return cls(offsets, loadings, [np.eye(len(a)) - a @ a.T for a in loadings])

    @property
    def n_components(self) -> int:
        return self.loadings[0].shape[1]

    @property
    def covariances(self) -> list[Array]:
        """Each view's covariance A A' + Ψ."""
        return [a @ a.T + noise for a, noise in zip(self.loadings, self.noises, strict=True)]

    def times(self, matrix: Array) -> "Factors":
        """The model with each A times this matrix, which rotates, flips or drops components."""
        return replace(self, loadings=[loadings @ matrix for loadings in self.loadings])


def closed_form(between: Array, count: int, n_regressors: int = 1) -> Factors:
    """The most likely model of two whitened views with this covariance between them.

    With the singular values P of `between`, the loadings are its singular vectors times √P (Bach
    and Jordan, 2005).
    """
    if not count:
        return Factors.of_loadings([between[:, :0], between.T[:, :0]], n_regressors)
    left, correlations, right = top_singular_triplets(between, count)
    roots = np.sqrt(correlations.clip(max=_HIGHEST_CORRELATION))
    return Factors.of_loadings([left * roots, right * roots], n_regressors)


def canonical(factors: Factors) -> tuple[Factors, Array]:
    """The equally likely model whose components are in falling order of strength, and those.

    A component's strength is the share of its variance that a view explains on average. For two
    views the components are canonical pairs, and the strengths their correlations.
    """
    roots = list(map(np.linalg.cholesky, factors.covariances))
    whitened = list(map(np.linalg.solve, roots, factors.loadings))
    if len(roots) > 2:
        strengths, rotation = eigh(np.mean([a.T @ a for a in whitened], axis=0))
        return factors.times(rotation[:, ::-1]), strengths[::-1]
    pairs = closed_form(whitened[0] @ whitened[1].T, factors.n_components)
    loadings = list(map(np.matmul, roots, pairs.loadings))
    noises = [root @ noise @ root.T for root, noise in zip(roots, pairs.noises, strict=True)]
    return Factors(factors.offsets, loadings, noises), np.square(pairs.loadings[0]).sum(axis=0)
