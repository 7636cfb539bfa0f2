"""Conditional view entropy from clusters, for many classes and a background that varies.

A foreground row whose partners are mostly background tells little, and kernels on a few hundred
references cannot see that little among many classes. Clusters pool the rows, which leaves enough of
them to count only the partners that are foreground.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr, rel_entr, softmax
from sklearn.cluster import KMeans

from mvdist.arrays import Array, Mask
from mvdist.features.landmarks import uniform_landmarks
from mvdist.methods.cotraining.two_groups import Split, two_groups
from mvdist.records import storable

_ROWS_PER_CLUSTER, _MOST_CLUSTERS = 50, 40
_KMEANS_STEPS, _EM_STEPS, _SPLITS = 20, 11, 4
# The share of the mean variance that is added to every column's.
_RIDGE = 1e-3
# In nats: about three classes. With fewer, any one of them can pass for background.
_LEAST_INFORMATION = 1.0
# The most that background may tell of a foreground partner, as a share of what foreground tells.
_MOST_FROM_BACKGROUND = 1 / 3


@storable("cluster_entropies")
@dataclass(frozen=True)
class ClusterEntropies:
    """One view's clusters, each with the entropy in nats of its foreground partners' clusters.

    A row's memberships are softmax(row @ `weights` + `intercepts`).
    """

    weights: Array
    intercepts: Array
    entropies: Array

    def __call__(self, rows: Array) -> Array:
        """Return the entropy (rows,) of the other view, as the mean over each row's clusters."""
        return softmax(rows @ self.weights + self.intercepts, axis=1) @ self.entropies


class ClusterSide(NamedTuple):
    """One view's entropies, and their split into foreground and, above, background."""

    clusters: ClusterEntropies
    split: Split


def background_by_clusters(rows: Sequence[Array], seed: int) -> list[ClusterSide] | None:
    """Return both views' sides from their rows (n, columns), or None if no background is clear."""
    n_clusters = min(_MOST_CLUSTERS, len(rows[0]) // _ROWS_PER_CLUSTER)
    n_clusters = min(len(uniform_landmarks(view, n_clusters)) for view in rows)
    if n_clusters <= np.exp(_LEAST_INFORMATION):
        return None
    discriminants, counts = _paired_clusters(rows, n_clusters, seed)
    tables = counts, counts.T
    foreground = [np.ones(n_clusters, bool)] * 2
    for _ in range(_SPLITS):
        sides = []
        for side, (weights, intercepts) in enumerate(discriminants):
            partners = tables[side][:, foreground[1 - side]]
            # One row more, of the usual partners, for a cluster that has next to none.
            partners = partners + partners.sum(axis=0) / partners.sum()
            entropies = entr(partners / partners.sum(axis=1, keepdims=True)).sum(axis=1)
            log_sizes = np.log(tables[side].sum(axis=1))
            clusters = ClusterEntropies(weights, intercepts + log_sizes, entropies)
            sides.append(ClusterSide(clusters, two_groups(clusters(rows[side]))))
        if not all(split.explained for _, split in sides):
            return None
        foreground = [clusters.entropies < split.cut for clusters, split in sides]
    return sides if _occurs_with_anything(tables, foreground) else None


def _paired_clusters(
    rows: Sequence[Array], n_clusters: int, seed: int
) -> tuple[list[tuple[Array, Array]], Array]:
    """Fit a Gaussian mixture to each view by EM, with a free table of which clusters meet.

    Returns each view's `_discriminant`, and the expected counts of rows (clusters, clusters).
    """
    kmeans = KMeans(n_clusters, n_init=1, max_iter=_KMEANS_STEPS, random_state=seed % 2**32)
    memberships = [np.eye(n_clusters)[kmeans.fit_predict(view)] for view in rows]
    counts = memberships[0].T @ memberships[1]
    for _ in range(_EM_STEPS):
        discriminants = list(map(_discriminant, rows, memberships))
        first, second = (
            # The floor keeps every count above zero.
            softmax(view @ weights + intercepts, axis=1) + 1e-30
            for view, (weights, intercepts) in zip(rows, discriminants, strict=True)
        )
        prior = counts + 1 / n_clusters
        first /= np.vecdot(first @ prior, second)[:, None]
        memberships = [first * (second @ prior.T), second * (first @ prior)]
        counts = prior * (first.T @ second)
    return discriminants, counts


def _discriminant(rows: Array, memberships: Array) -> tuple[Array, Array]:
    """Return the weights and intercepts of the log-densities of Gaussians with one covariance."""
    sizes = memberships.sum(axis=0) + 1e-9
    means = memberships.T @ rows / sizes[:, None]
    covariance = (rows.T @ rows - (means.T * sizes) @ means) / len(rows)
    # Clusters of identical rows have no spread, so the total variance gives a floor.
    variance = max(np.diag(covariance).mean(), _RIDGE * rows.var(axis=0).mean())
    weights = np.linalg.solve(covariance + _RIDGE * variance * np.eye(len(covariance)), means.T)
    return weights, -np.vecdot(means, weights.T) / 2


def _occurs_with_anything(tables: Sequence[Array], foreground: Sequence[Mask]) -> bool:
    """Return whether foreground tells much about its foreground partners, and background little.

    Where no rows disagree, the flagged rows are of a few classes, so they tell as much as others.
    """
    information, n_rows = np.zeros(2), np.zeros(2)
    for side, table in enumerate(tables):
        partners = table[:, foreground[1 - side]]
        sizes = partners.sum(axis=1)
        independent = np.outer(sizes, partners.sum(axis=0) / sizes.sum())
        information += np.bincount(foreground[side], rel_entr(partners, independent).sum(axis=1), 2)
        n_rows += np.bincount(foreground[side], sizes, 2)
    # A few stray rows must not pass for an informative foreground.
    from_background, from_foreground = information / (n_rows + np.array([0, _ROWS_PER_CLUSTER]))
    return bool(from_foreground > max(_LEAST_INFORMATION, from_background / _MOST_FROM_BACKGROUND))
