"""Turn the factors so that each is in as few views as possible.

Loadings W R and factors R⁻¹z fit the rows equally well for every invertible R, and only the priors
tell them apart. Plain variational updates take thousands of steps along such a ridge, so R is
optimised between them. With the best prior precisions, the part of the bound that R changes is

    -tr(R⁻¹ Z R⁻ᵀ) / 2 + (D - N) log|R| - Σ_v (D_v / 2) Σ_k log (Rᵀ M_v R)_kk,

where Z sums E[z z'] over N rows, M_v sums E[w w'] over the D_v columns of view v, and D = Σ D_v.
"""

import numpy as np

from mvdist.arrays import Array

_NEWTON_STEPS = 5
_HALVINGS = 8
# Two factors that are equally strong in the same views can be mixed freely, so the curvature for
# such a pair is singular. This share is added to its diagonal.
_DAMPING = 1e-3


def best_rotation(factors: Array, loadings: Array, n_rows: int, widths: Array) -> Array:
    """Return an R (factors, factors) that raises the bound, by a few Newton steps from I.

    Parameters
    ----------
    factors : array (factors, factors)
        Z.
    loadings : array (views, factors, factors)
        Each view's M.
    n_rows : int
        N.
    widths : array (views,)
        Each view's D.
    """

    def turned(rotation: Array) -> tuple[float, Array, Array]:
        inverse = np.linalg.inv(rotation)
        of_factors, of_loadings = inverse @ factors @ inverse.T, rotation.T @ loadings @ rotation
        bound = (widths.sum() - n_rows) * np.linalg.slogdet(rotation)[1] - np.trace(of_factors) / 2
        bound -= widths @ np.log(np.einsum("vkk->vk", of_loadings)).sum(axis=1) / 2
        return bound, of_factors, of_loadings

    # The best scale of each factor gives it a mean square of 1.
    rotation = np.diag(np.sqrt(np.diag(factors) / n_rows))
    current = turned(rotation)
    for _ in range(_NEWTON_STEPS):
        step = rotation @ _newton_step(*current[1:], n_rows, widths)
        for _ in range(_HALVINGS):
            if (tried := turned(rotation + step))[0] > current[0]:
                rotation, current = rotation + step, tried
                break
            step /= 2
        else:
            break
    return rotation


def _newton_step(factors: Array, loadings: Array, n_rows: int, widths: Array) -> Array:
    """Return E for the step R = I + E.

    Where Z and M are about diagonal, the curvature joins each entry of E only to its mirror image,
    so the step is a system of two equations for each pair of factors.
    """
    strengths, total = np.einsum("vkk->vk", loadings), widths.sum() + n_rows
    precisions = widths[:, None] / strengths
    gradient = factors - np.sum(loadings * precisions[:, None, :], axis=0)
    curvature = (n_rows + strengths.T @ precisions) * (1 + _DAMPING)
    step = (curvature.T * gradient - total * gradient.T) / (curvature * curvature.T - total**2)
    np.fill_diagonal(step, (np.diag(factors) / n_rows - 1) / 2)
    return step
