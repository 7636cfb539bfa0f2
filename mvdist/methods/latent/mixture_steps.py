"""The M step of a mixture of CCA models, from each cluster's weighted moments. It reads no row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array
from mvdist.linalg.decompositions import svd
from mvdist.linalg.moments import Moments, spans_of
from mvdist.methods.latent.component_count import n_beyond_chance
from mvdist.methods.latent.mixture import ClusterSums, Mixture
from mvdist.methods.latent.variational import posterior_means
from mvdist.methods.latent.whitened import WhitenedViews

# Each cluster is given this many rows a column with the clusters' pooled covariance.
_PRIOR_ROWS = 0.25
# Keeps that covariance invertible when a column is constant in every cluster.
_LEAST_VARIANCE = 1e-4
_TOLERANCE, _MOST_ITERATIONS = 1e-6, 5000


class MixtureShape(NamedTuple):
    """Each view's rank, the most components of a cluster, and the degrees of freedom if fixed."""

    ranks: Sequence[int]
    most_components: int | None
    degrees: float | None


def quick_step(sums: ClusterSums, degrees: float, shape: MixtureShape) -> Mixture:
    """Return the mixture whose clusters keep the canonical pairs that correlate beyond chance."""
    scales, (first, second) = _covariances(sums), spans_of(shape.ranks)
    left, right = (np.linalg.cholesky(scales[:, span, span]) for span in (first, second))
    between = np.linalg.solve(right, np.linalg.solve(left, scales[:, first, second]).mT).mT
    u, correlations, vt = svd(between)
    counts = [
        n_beyond_chance(of_cluster[: shape.most_components], shape.ranks, size)
        for of_cluster, size in zip(correlations, sums.sizes, strict=False)
    ]
    correlations *= np.arange(correlations.shape[1]) < np.c_[counts]
    scales[:, first, second] = left @ (u * correlations[:, None]) @ vt @ right.mT
    scales[:, second, first] = scales[:, first, second].mT
    return Mixture(_shares(sums), _means(sums), scales, tuple(counts), degrees)


def bayesian_step(
    sums: ClusterSums, degrees: float, ranks: Sequence[int], counts: Sequence[int]
) -> tuple[Mixture, list[Array]]:
    """Return the mixture of Bayesian CCA models with up to `counts` components.

    It also returns each cluster's loadings (rank, components), the first view's above the second's.
    """
    scales, loadings = _covariances(sums), []
    for cluster, count in enumerate(counts):
        n_rows = max(2, round(sums.sizes[cluster]))
        moments = Moments(n_rows, np.zeros(sum(ranks)), n_rows * scales[cluster])
        views = WhitenedViews.of({(0, 1, 2): moments}, [*ranks, 0])
        factors = posterior_means(views, count, _TOLERANCE, _MOST_ITERATIONS).factors
        backs = [frame.back for frame in views.frames]
        loadings.append(np.vstack(list(map(np.matmul, backs, factors.loadings))))
        scales[cluster] = loadings[-1] @ loadings[-1].T
        for span, back, noise in zip(spans_of(ranks), backs, factors.noises, strict=True):
            scales[cluster, span, span] += back @ noise @ back.T
    kept = tuple(of_cluster.shape[1] for of_cluster in loadings)
    return Mixture(_shares(sums), _means(sums), scales, kept, degrees), loadings


def next_degrees(mixture: Mixture, sums: ClusterSums, shape: MixtureShape) -> float:
    """Return the degrees of freedom that follow those of the mixture which gave these sums."""
    return shape.degrees or float(mixture.nearby_degrees[sums.by_degrees.argmax()])


def _shares(sums: ClusterSums) -> Array:
    """The posterior mean under a uniform Dirichlet prior."""
    return (sums.sizes + 1) / (sums.sizes + 1).sum()


def _means(sums: ClusterSums) -> Array:
    return np.array([moments.mean for moments in sums.moments])


def _covariances(sums: ClusterSums) -> Array:
    """Each cluster's weighted covariance, drawn towards the pooled one so that none collapses."""
    sizes = sums.sizes[:-1]
    # With t weights that average 1, EM reaches the same maximum in far fewer steps.
    scatters = np.array([m.scatter / (m.weight or 1) for m in sums.moments]) * sizes[:, None, None]
    rank = scatters.shape[1]
    pooled = scatters.sum(axis=0) / sizes.sum() + _LEAST_VARIANCE * np.eye(rank)
    return (scatters + _PRIOR_ROWS * rank * pooled) / (sizes + _PRIOR_ROWS * rank)[:, None, None]
