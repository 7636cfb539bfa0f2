"""Correlations of components whose scores need not be uncorrelated with each other."""

from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array, reciprocal
from mvdist.linalg.covariance import mean_pair_correlations

# A score with less of its variance left than this only repeats earlier ones.
_REDUNDANT = 1e-9


class Correlations(NamedTuple):
    """(problems, components), averaged over pairs of views.

    `plain` are of the scores, and `added` of what each adds to its view's earlier scores.
    """

    plain: Array
    added: Array


def score_correlations(scatters: Array) -> Correlations:
    """From the scatter between all scores, (problems, views, components, views, components)."""
    within = np.einsum("mukul->mukl", scatters)
    # Gram-Schmidt: row k holds the mixture of a view's scores that is the residual of score k.
    residuals = np.broadcast_to(np.eye(within.shape[2]), within.shape).copy()
    for k in range(within.shape[2]):
        shared = (residuals @ (within @ residuals[:, :, k, :, None]))[..., 0]
        left = shared[:, :, k] > _REDUNDANT * within[:, :, k, k]
        residuals[:, :, k] *= left[..., None]
        slopes = shared[:, :, k + 1 :] * reciprocal(shared[:, :, k, None])
        residuals[:, :, k + 1 :] -= slopes[..., None] * residuals[:, :, k, None]
    halfway = np.einsum("muka,muavb->mukvb", residuals, scatters)
    of_residuals = np.einsum("mukvb,mvlb->mukvl", halfway, residuals)
    return Correlations(_by_component(scatters), _by_component(of_residuals))


def _by_component(scatters: Array) -> Array:
    alike = np.einsum("mukvk->mkuv", scatters)
    return mean_pair_correlations(alike.reshape(-1, *alike.shape[2:])).reshape(alike.shape[:2])
