"""Cluster centres in a shared space, and the nearest one to each row."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mvdist.arrays import Array, Codes, reciprocal
from mvdist.data.block import Block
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

    def nearest(self, scores: Block, centres: Array) -> Codes:
        """Each row's nearest centre, or -1 for a row without a view."""
        closeness = self(scores) @ centres.T - np.square(centres).sum(axis=1) / 2
        return np.where(count_views(scores) > 0, closeness.argmax(axis=1), -1)


def kmeans(points: Array, count: int, max_iter: int, seed: int) -> tuple[Array, bool]:
    """Centres in rising order, and whether they converged. The points are in a seeded order."""
    import dask
    import dask.array as da
    from dask_ml.cluster import KMeans
    from sklearn import cluster
    from threadpoolctl import threadpool_limits

    # dask-ml starts only once and can find too few centres, so scikit-learn picks the start.
    restarts = cluster.KMeans(count, n_init=_RESTARTS, max_iter=max_iter, random_state=seed % 2**32)
    with threadpool_limits(1):
        start = restarts.fit(points[: max(_START_ROWS, 50 * count)]).cluster_centers_
    # Its result depends on the chunks, so they are fixed. A spare round shows if it converged.
    rows = da.from_array(points, chunks=(_CHUNK_ROWS, -1), name=False)
    with dask.config.set(scheduler="threads"):
        fitted = KMeans(count, init=start, max_iter=max_iter + 1, tol=_TOLERANCE).fit(rows)
    centres = fitted.cluster_centers_
    return centres[np.lexsort(centres.round(6).T[::-1])], fitted.n_iter_ <= max_iter
