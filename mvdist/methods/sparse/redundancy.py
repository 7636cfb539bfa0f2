"""Correlations of components whose scores need not be uncorrelated with each other.

The scores' covariances are given as (problems, views, components, views, components).
"""

import numpy as np

from mvdist.linalg.covariance import Array, mean_pair_correlations, reciprocal

# A score with less of its variance left than this only repeats earlier ones.
_REDUNDANT = 1e-9


def component_correlations(covariances: Array) -> Array:
    """Each component's correlation (problems, components), averaged over pairs of views."""
    alike = np.einsum("mukvk->mkuv", covariances)
    return mean_pair_correlations(alike.reshape(-1, *alike.shape[2:])).reshape(alike.shape[:2])


def added_correlations(covariances: Array) -> Array:
    """The components' correlations after each score is regressed on its view's earlier ones."""
    within = np.einsum("mukul->mukl", covariances)
    residuals = np.broadcast_to(np.eye(within.shape[2]), within.shape).copy()
    for k in range(within.shape[2]):
        shared = (residuals @ (within @ residuals[:, :, k, :, None]))[..., 0]
        left = shared[:, :, k] > _REDUNDANT * within[:, :, k, k]
        residuals[:, :, k] *= left[..., None]
        slopes = shared[:, :, k + 1 :] * reciprocal(shared[:, :, k, None])
        residuals[:, :, k + 1 :] -= slopes[..., None] * residuals[:, :, k, None]
    halfway = np.einsum("muka,muavb->mukvb", residuals, covariances)
    return component_correlations(np.einsum("mukvb,mvlb->mukvl", halfway, residuals))
