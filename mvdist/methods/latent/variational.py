"""Variational Bayesian CCA of two whitened views (Wang, 2007). It reads no row.

Column j of A_v is N(0, I / alpha_vj) with alpha ~ Gamma(a, b), and the noise precision T_v is
Wishart(d_v + 1, I / ε).
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, multigammaln

from mvdist.arrays import Array
from mvdist.linalg.decompositions import eigh
from mvdist.methods.latent.em import maximum_likelihood
from mvdist.methods.latent.factors import Factors, canonical
from mvdist.methods.latent.whitened import WhitenedViews

# a, b and ε.
_VAGUE = 1e-3
# A component that the prior has pruned correlates far less than chance, which is 1 / √rows.
_PRUNED = 0.1


class VariationalResult(NamedTuple):
    """The posterior means, and the whitened rows' lower bound after each iteration."""

    factors: Factors
    bounds: list[float]
    converged: bool


def posterior_means(
    views: WhitenedViews, count: int, tolerance: float, max_iter: int
) -> VariationalResult:
    """Fit `count` components, less those that the priors prune, in canonical form.

    It starts from the maximum of the likelihood, and stops on a gain under `tolerance` a row.
    """
    start, bounds = maximum_likelihood(views, count, tolerance, max_iter).factors, [-np.inf]
    for factors, bound in islice(variational_steps(views, start), max_iter):  # noqa: B007
        bounds.append(bound)
        if converged := bound - bounds[-2] <= tolerance * views.n_rows:
            break
    factors, strengths = canonical(factors)
    kept = np.eye(count)[:, strengths > _PRUNED / np.sqrt(views.n_rows)]
    return VariationalResult(factors.times(kept), bounds[1:], converged)


def variational_steps(views: WhitenedViews, start: Factors) -> Iterator[tuple[Factors, float]]:
    """Yield the posterior means and the whitened rows' lower bound after each round of updates.

    The offsets have no prior, and stay those of `start`.
    """
    offsets, counts = start.offsets, views.counts.diagonal()
    posteriors = [
        _ViewPosterior(start.loadings[v], start.noises[v], views.residual_products(v, b), counts[v])
        for v, b in enumerate(offsets)
    ]
    while True:
        gains, precisions = [q.gains for q in posteriors], [q.z_precision for q in posteriors]
        sums = views.posterior_sums(offsets, gains, precisions)
        bound = (views.n_rows * start.n_components - sums.log_determinant - sums.zz[-1].trace()) / 2
        for v, posterior in enumerate(posteriors):
            bound += posterior.update(sums.xz[v] - offsets[v].T @ sums.uz[v], sums.zz[v])
        loadings, noises = [q.loadings for q in posteriors], [q.noise for q in posteriors]
        yield Factors(offsets, loadings, noises), bound


class _ViewPosterior:
    """q(A) q(alpha) q(T) of one view. `gains` is E[T] E[A], and `z_precision` is E[A'TA]."""

    def __init__(self, loadings: Array, noise: Array, xx: Array, n_rows: int) -> None:
        width = len(loadings)
        self._xx, self._shape, self._degrees = xx, _VAGUE + width / 2, width + 1 + n_rows
        self._constant = (
            multigammaln(self._degrees / 2, width)
            - multigammaln((width + 1) / 2, width)
            + width * ((width + 1) * np.log(_VAGUE) - n_rows * np.log(np.pi)) / 2
            + loadings.shape[1]
            * (width / 2 + _VAGUE * np.log(_VAGUE) - gammaln(_VAGUE) + gammaln(self._shape))
        )
        self._alpha = self._shape / (_VAGUE + np.square(loadings).sum(axis=0) / 2)
        self._set(loadings, noise)

    def update(self, xz: Array, zz: Array) -> float:
        """Update the three factors from Σ x z' and Σ z z'. Returns the view's part of the bound."""
        axes, precisions = self._axes, self._precisions
        # Along axis r of E[T], A has the covariance (t_r zz + diag alpha)⁻¹, which is
        # basis diag(variances[r]) basis'.
        roots = self._alpha**-0.5
        values, vectors = eigh(zz * np.outer(roots, roots))
        basis, variances = roots[:, None] * vectors, 1 / (1 + np.outer(precisions, values))
        loadings = axes @ (precisions[:, None] * variances * (axes.T @ xz @ basis)) @ basis.T
        entropy = np.log(variances).sum() / 2 + len(axes) * np.log(roots).sum()

        rates = _VAGUE + (np.square(loadings).sum(axis=0) + basis**2 @ variances.sum(axis=0)) / 2
        self._alpha = self._shape / rates

        explained = loadings @ (xz - loadings @ zz / 2).T
        residual = self._xx + (axes * (_VAGUE + variances @ values)) @ axes.T
        self._set(loadings, (residual - explained - explained.T) / self._degrees)
        along_old_axes = np.square(axes.T @ self._axes) @ self._precisions
        self.z_precision += basis * (along_old_axes @ variances) @ basis.T
        misfit = self._degrees * np.log(self._degrees / self._precisions).sum() / 2
        return self._constant + entropy - self._shape * np.log(rates).sum() - misfit

    def _set(self, loadings: Array, noise: Array) -> None:
        variances, self._axes = eigh(noise)
        self.loadings, self.noise, self._precisions = loadings, noise, 1 / variances
        self.gains = self._axes * self._precisions @ (self._axes.T @ loadings)
        self.z_precision = loadings.T @ self.gains
