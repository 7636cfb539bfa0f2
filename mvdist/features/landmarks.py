"""Landmarks from a sample of rows that is already in a seeded random order."""

import numpy as np

from mvdist.arrays import Array, Matrix
from mvdist.data.hashing import digest_rows

_KMEANS_CHUNK_ROWS = 4096
_KMEANS_ROUNDS = 10


def uniform_landmarks(sample: Matrix, count: int) -> Matrix:
    """Return the sample's first `count` distinct rows. A repeat would add no feature."""
    _, first_copies = np.unique(digest_rows(sample), return_index=True)
    return sample[np.sort(first_copies)[:count]]


def kmeans_landmarks(sample: Array, count: int) -> Array:
    """Return up to `count` k-means centres of the sample, started from the uniform landmarks."""
    start = uniform_landmarks(sample, count + 1)
    if len(start) <= count:
        return start

    import dask
    import dask.array as da
    from dask_ml.cluster import KMeans

    # dask-ml's result depends on the chunks, so they are fixed. Its own start can find too few
    # centres, its tolerance has units, and it moves an empty cluster to the origin.
    mean = sample.mean(axis=0)
    rows = da.from_array(sample - mean, chunks=(_KMEANS_CHUNK_ROWS, -1), name=False)
    kmeans = KMeans(n_clusters=count, init=start[:count] - mean, max_iter=_KMEANS_ROUNDS, tol=0)
    with dask.config.set(scheduler="threads"):
        return kmeans.fit(rows).cluster_centers_ + mean
