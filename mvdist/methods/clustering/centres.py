"""Cluster centres in a shared space, and the nearest one to each row."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvdist.data.block import Block
from mvdist.linalg.covariance import Array, reciprocal
from mvdist.records import storable

_START_ROWS = 5000
_RESTARTS = 10
_CHUNK_ROWS = 25_000
# The points have about unit variance, and this is of the centres' squared movement.
_SETTLED = 1e-8


@storable("points")
@dataclass(frozen=True)
class Points:
    """A row's point is the mean of its views' scores times their `factors`, perhaps at length 1."""

    factors: Mapping[str, Array]
    unit_length: bool

    def __call__(self, scores: Block) -> Array:
        """Scores are zero where a row lacks the view."""
        points = np.sum([own * self.factors[view] for view, own in scores.values.items()], axis=0)
        n_views = np.sum(list(scores.present.values()), axis=0, dtype=np.float64)
        divisors = np.linalg.norm(points, axis=1) if self.unit_length else n_views
        return points * reciprocal(np.asarray(divisors))[:, None]

    def nearest(self, scores: Block, centres: Array) -> NDArray[np.int64]:
        """-1 for a row without a view."""
        closeness = self(scores) @ centres.T - np.square(centres).sum(axis=1) / 2
        return np.where(np.any(list(scores.present.values()), axis=0), closeness.argmax(axis=1), -1)


def kmeans(points: Array, count: int, max_iter: int, seed: int) -> tuple[Array, bool]:
    """Centres in rising order, and whether they settled. The points are in a seeded order."""
    import dask
    import dask.array as da
    from dask_ml.cluster import KMeans
    from sklearn import cluster
    from threadpoolctl import threadpool_limits

    # dask-ml starts only once and can find too few centres, so scikit-learn picks the start.
    restarts = cluster.KMeans(count, n_init=_RESTARTS, max_iter=max_iter, random_state=seed % 2**32)
    with threadpool_limits(1):
        start = restarts.fit(points[: max(_START_ROWS, 50 * count)]).cluster_centers_
    # Its result depends on the chunks, so they are fixed. A spare round shows if it settled.
    rows = da.from_array(points, chunks=(_CHUNK_ROWS, -1), name=False)
    with dask.config.set(scheduler="threads"):
        fitted = KMeans(count, init=start, max_iter=max_iter + 1, tol=_SETTLED).fit(rows)
    centres = fitted.cluster_centers_
    return centres[np.lexsort(centres.round(6).T[::-1])], fitted.n_iter_ <= max_iter
