"""Variational Bayesian CCA (Wang) of two whitened views, from their covariance alone.

Column j of A_v is N(0, I / alpha_vj) with alpha ~ Gamma(a, b), and the noise precision T_v is
Wishart(d_v + 1, I / ε).
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit, gammaln, multigammaln

from mvdist.linalg.covariance import Array
from mvdist.linalg.decompositions import eigh
from mvdist.methods.latent.factors import Factors, closed_form

# a, b and ε.
_VAGUE = 1e-3
# The 99th percentile of the Tracy-Widom law of real matrices.
_ONE_IN_A_HUNDRED = 2.02


def supported_start(between: Array, n_rows: int, most: int) -> Factors:
    """The closed form, with the components that correlate beyond chance.

    Left to the priors, the others would take a number of steps that grows with the rows, and with
    under about six rows a column those of pure noise would stay.
    """
    loadings = closed_form(between, most).loadings
    count = n_beyond_chance(np.square(loadings[0]).sum(axis=0), between.shape, n_rows)
    return Factors.white([own[:, :count] for own in loadings])


def n_beyond_chance(correlations: Array, ranks: Sequence[int], n_rows: int) -> int:
    """How many leading correlations exceed what Gaussian noise in the remaining directions gives.

    The logit of noise's largest squared correlation has about a Tracy-Widom law (Johnstone).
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


def steps(between: Array, n_rows: int, start: Factors) -> Iterator[tuple[Factors, float]]:
    """The posterior means and the lower bound after each round of updates, without end."""
    views = [_View(a, noise, n_rows) for a, noise in zip(start.loadings, start.noises, strict=True)]
    count = start.loadings[0].shape[1]
    while True:
        spread = np.linalg.inv(np.eye(count) + views[0].energy + views[1].energy)
        left, right = (view.gains @ spread for view in views)
        products = [n_rows * (left + between @ right), n_rows * (between.T @ left + right)]
        squares = n_rows * spread + left.T @ products[0] + right.T @ products[1]
        bound = (n_rows * (count + np.linalg.slogdet(spread)[1]) - np.trace(squares)) / 2
        bound += sum(view.update(own, squares) for view, own in zip(views, products, strict=True))
        yield Factors(start.means, [v.loadings for v in views], [v.noise for v in views]), bound


class _View:
    """q(A) q(alpha) q(T) of one view. `gains` is E[T] E[A], and `energy` is E[A'TA]."""

    def __init__(self, loadings: Array, noise: Array, n_rows: int) -> None:
        width = len(loadings)
        self._n_rows, self._shape, self._degrees = n_rows, _VAGUE + width / 2, width + 1 + n_rows
        self._constant = (
            multigammaln(self._degrees / 2, width)
            - multigammaln((width + 1) / 2, width)
            + width * ((width + 1) * np.log(_VAGUE) - n_rows * np.log(np.pi)) / 2
            + loadings.shape[1]
            * (width / 2 + _VAGUE * np.log(_VAGUE) - gammaln(_VAGUE) + gammaln(self._shape))
        )
        self._relevance = self._shape / (_VAGUE + np.square(loadings).sum(axis=0) / 2)
        self._set(loadings, noise)

    def update(self, products: Array, squares: Array) -> float:
        """Given Σ x z' and Σ z z'. Returns this view's share of the lower bound."""
        axes, precisions = self._axes, self._precisions
        # Row r of Q'A has the covariance (g_r S_zz + diag alpha)⁻¹ = basis diag(shares[r]) basis'.
        roots = self._relevance**-0.5
        values, vectors = eigh(squares * np.outer(roots, roots))
        basis, shares = roots[:, None] * vectors, 1 / (1 + np.outer(precisions, values))
        loadings = axes @ (precisions[:, None] * shares * (axes.T @ products @ basis)) @ basis.T
        entropy = np.log(shares).sum() / 2 + len(axes) * np.log(roots).sum()

        rates = _VAGUE + (np.square(loadings).sum(axis=0) + basis**2 @ shares.sum(axis=0)) / 2
        self._relevance = self._shape / rates

        explained = loadings @ (products - loadings @ squares / 2).T
        residual = (axes * (self._n_rows + _VAGUE + shares @ values)) @ axes.T
        self._set(loadings, (residual - explained - explained.T) / self._degrees)
        along_old_axes = np.square(axes.T @ self._axes) @ self._precisions
        self.energy += basis * (along_old_axes @ shares) @ basis.T
        misfit = self._degrees * np.log(self._degrees / self._precisions).sum() / 2
        return self._constant + entropy - self._shape * np.log(rates).sum() - misfit

    def _set(self, loadings: Array, noise: Array) -> None:
        variances, self._axes = eigh(noise)
        self.loadings, self.noise, self._precisions = loadings, noise, 1 / variances
        self.gains = self._axes * self._precisions @ (self._axes.T @ loadings)
        self.energy = loadings.T @ self.gains
