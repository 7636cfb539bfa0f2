"""Variational Bayesian CCA of two whitened views (Wang, 2007). It reads no row.

Column j of A_v is N(0, I / alpha_vj) with alpha ~ Gamma(a, b), and the noise precision T_v is
Wishart(d_v + 1, I / ε).
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit, gammaln, multigammaln

from mvdist.arrays import Array
from mvdist.linalg.decompositions import eigh
from mvdist.methods.latent.factors import Factors
from mvdist.methods.latent.whitened import WhitenedViews

# a, b and ε.
_VAGUE = 1e-3
# The 99th percentile of the Tracy-Widom law of real matrices.
_ONE_IN_A_HUNDRED = 2.02


def n_beyond_chance(correlations: Array, ranks: Sequence[int], n_rows: int) -> int:
    """How many leading correlations exceed what Gaussian noise in the remaining directions gives.

    The logit of noise's largest squared correlation has about a Tracy-Widom law (Johnstone, 2008).
    """
    # Stricter on more rows, so that in the end no false component is kept.
    margin = max(_ONE_IN_A_HUNDRED, 0.4 * np.log(n_rows))
    for index, correlation in enumerate(correlations):
        size = max(1, n_rows - 2 - index)
        angles = 2 * np.arcsin(np.sqrt(np.minimum((np.array(ranks) - index - 0.5) / size, 1)))
        if angles.sum() >= np.pi:
            return index
        centre = 2 * np.log(np.tan(angles.sum() / 2))
        spread = np.cbrt(16 / size**2 / np.sin(angles.sum()) ** 2 / np.sin(angles).prod())
        if correlation**2 <= expit(centre + margin * spread):
            return index
    return len(correlations)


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
