"""Cluster centres in a shared space, and the nearest one to each row."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mvdist.arrays import Array, Codes, reciprocal
from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.records import storable
from mvdist.reductions.usable_rows import count_views

_START_ROWS = 5000
_RESTARTS = 10
_CHUNK_ROWS = 25_000
# The points have about unit variance, and this is of the centres' squared movement.
_TOLERANCE = 1e-8


@storable("points")
@dataclass(frozen=True)
class Points:
    """A row's point is the mean of its views' scores times their `factors`, perhaps at length 1."""

    factors: Mapping[str, Array]
    unit_length: bool

    def __call__(self, scores: Block) -> Array:
        """The points (rows, components) of a block of scores, which are NaN for absent views."""
        points = np.nansum([scores.values[v] * self.factors[v] for v in scores.values], axis=0)
        divisors = np.linalg.norm(points, axis=1) if self.unit_length else count_views(scores)
        return points * reciprocal(divisors.astype(np.float64))[:, None]


def nearest_centres(points: Array, centres: Array) -> Codes:
    """Return the position of the centre that is nearest to each point."""
    return np.argmax(points @ centres.T - np.square(centres).sum(axis=1) / 2, axis=1)


def cluster_shares(clusters: Codes, n_clusters: int) -> Array:
    """Return the share (clusters,) of the rows that each cluster holds."""
    return np.bincount(clusters, minlength=n_clusters) / len(clusters)


def distinct(points: Array) -> Array:
    """Return the first copy of each point, of about unit size, that differs beyond rounding."""
    return points[np.sort(np.unique(points.round(9), axis=0, return_index=True)[1])]


def require_distinct(points: Array, n_clusters: int, what: str) -> None:
    """Raise if there are fewer different points, which the message calls `what`, than clusters."""
    if (n_distinct := len(distinct(points))) < n_clusters:
        raise InputError(
            f"n_clusters is {n_clusters}, but the rows have only {n_distinct} different {what}"
        )


def kmeans_of_first_points(points: Array, count: int, seed: int, max_iter: int = 300) -> Array:
    """Return the centres, in rising order, of the best of ten runs on a few thousand points."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    restarts = KMeans(count, n_init=_RESTARTS, max_iter=max_iter, random_state=seed % 2**32)
    with threadpool_limits(1):
        return _rising(restarts.fit(points[: max(_START_ROWS, 50 * count)]).cluster_centers_)


def kmeans(points: Array, count: int, max_iter: int, seed: int) -> tuple[Array, bool]:
    """Centres in rising order, and whether they converged. The points are in a seeded order."""
    import dask
    import dask.array as da
    from dask_ml.cluster import KMeans

    # dask-ml starts only once and can find too few centres, so scikit-learn picks the start.
    start = kmeans_of_first_points(points, count, seed, max_iter)
    # Its result depends on the chunks, so they are fixed. A spare round shows if it converged.
    rows = da.from_array(points, chunks=(_CHUNK_ROWS, -1), name=False)
    with dask.config.set(scheduler="threads"):
        fitted = KMeans(count, init=start, max_iter=max_iter + 1, tol=_TOLERANCE).fit(rows)
    return _rising(fitted.cluster_centers_), fitted.n_iter_ <= max_iter


def _rising(centres: Array) -> Array:
    return centres[np.lexsort(centres.round(6).T[::-1])]
