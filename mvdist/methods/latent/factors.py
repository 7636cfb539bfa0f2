"""The model of probabilistic CCA: z ~ N(0, I) and x_v | z ~ N(A_v z + μ_v, Ψ_v)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from mvdist.linalg.covariance import Array, reciprocal
from mvdist.linalg.criteria import top_singular_triplets
from mvdist.linalg.decompositions import eigh
from mvdist.linalg.whitening import spectrum

# At a correlation of exactly 1 there is no noise left to invert.
_HIGHEST_CORRELATION = 1 - 1e-10


@dataclass(frozen=True)
class Frame:
    """Coordinates in which a view has an identity covariance. Constants and duplicates drop out.

    Centred rows times `axes` are the coordinates, and those times `back`' are the rows again.
    """

    mean: Array
    axes: Array
    back: Array

    @classmethod
    def of(cls, mean: Array, covariance: Array) -> "Frame":
        own = spectrum(covariance, reciprocal(np.sqrt(np.diag(covariance))))
        axes = own.axes / np.sqrt(own.variances)
        return cls(mean, axes, np.diag(covariance)[:, None] * own.axes * np.sqrt(own.variances))

    @property
    def rank(self) -> int:
        return self.axes.shape[1]

    @property
    def log_determinant(self) -> float:
        """Of the covariance, on the directions in which it varies."""
        # With the longest rows first, columns in small units keep their digits.
        order = np.argsort(-np.linalg.norm(self.back, axis=1), kind="stable")
        triangle = linalg.qr(self.back[order], mode="r", pivoting=True)[0]
        return 2 * float(np.log(np.abs(np.diag(triangle))).sum())


@dataclass(frozen=True)
class Factors:
    """μ, A and Ψ of each view, in its frame."""

    means: Sequence[Array]
    loadings: Sequence[Array]
    noises: Sequence[Array]

    @classmethod
    def white(cls, loadings: Sequence[Array]) -> "Factors":
        """With zero means and the noise that leaves each view an identity covariance."""
        noises = [np.eye(len(own)) - own @ own.T for own in loadings]
        return cls([np.zeros(len(own)) for own in loadings], loadings, noises)


def closed_form(between: Array, count: int) -> Factors:
    """The most likely model of two whitened views (Bach and Jordan): A = U √P."""
    if not count:
        return Factors.white([between[:, :0], between.T[:, :0]])
    left, correlations, right = top_singular_triplets(between, count)
    roots = np.sqrt(correlations.clip(max=_HIGHEST_CORRELATION))
    return Factors.white([left * roots, right * roots])


def canonical(factors: Factors) -> tuple[Factors, Array]:
    """Of the models with the same likelihood, the one whose components are canonical pairs.

    For more views, the rotation that orders z by strength, which is the share of its variance
    that a view explains on average. For two views that is the canonical correlation.
    """
    count, n_views = factors.loadings[0].shape[1], len(factors.loadings)
    totals = [a @ a.T + noise for a, noise in zip(factors.loadings, factors.noises, strict=True)]
    roots = [np.linalg.cholesky(own) for own in totals]
    whitened = list(map(np.linalg.solve, roots, factors.loadings))
    if n_views == 2:
        white = closed_form(whitened[0] @ whitened[1].T, count)
        loadings = list(map(np.matmul, roots, white.loadings))
        noises = [root @ own @ root.T for root, own in zip(roots, white.noises, strict=True)]
        return Factors(factors.means, loadings, noises), np.square(white.loadings[0]).sum(axis=0)
    shares, rotation = eigh(np.mean([own.T @ own for own in whitened], axis=0))
    loadings = [own @ rotation[:, ::-1] for own in factors.loadings]
    return Factors(factors.means, loadings, factors.noises), shares[::-1]
