"""Nearest neighbours by cosine, between the scores of a few thousand rows of two views."""

import numpy as np
from numpy.typing import NDArray

from mvdist.linalg.covariance import Array, reciprocal


def similarities(first: Array, second: Array) -> NDArray[np.float32]:
    def unit(rows: Array) -> NDArray[np.float32]:
        return (rows * reciprocal(np.linalg.norm(rows, axis=1, keepdims=True))).astype(np.float32)

    return unit(first) @ unit(second).T


def mutual_neighbours(first: Array, second: Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The positions of rows that are each other's nearest. No row is used twice."""
    if not (len(first) and len(second)):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    cosines = similarities(first, second)
    nearest = cosines.argmax(axis=1)
    mutual = np.flatnonzero(cosines[np.arange(len(first)), nearest] == cosines.max(axis=0)[nearest])
    partners, earliest = np.unique(nearest[mutual], return_index=True)
    return mutual[earliest], partners
