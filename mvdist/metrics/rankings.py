"""Measures of rankings by inner product, and their values for a random order.

A tie, or a lead within rounding, always counts against the row that was sought.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma

from mvdist.linalg.covariance import Array

_ROUNDING = 1e-9
_TILE_CELLS = 2**19
_TILE_ROWS = 2048


def bars(queries: Array, partners: Array) -> Array:
    """The product that a row must reach to rank with or before each query's partner."""
    sizes = np.linalg.norm(queries, axis=1) * np.linalg.norm(partners, axis=1)
    return np.einsum("ij,ij->i", queries, partners) - _ROUNDING * sizes


def count_reaching(queries: Array, bar: Array, rows: Array) -> NDArray[np.int64]:
    counts, step = np.zeros(len(queries), np.int64), _TILE_CELLS // _TILE_ROWS
    for first in range(0, len(rows), _TILE_ROWS):
        for start in range(0, len(queries), step):
            own = slice(start, start + step)
            reaches = queries[own] @ rows[first : first + _TILE_ROWS].T >= bar[own, None]
            counts[own] += reaches.sum(axis=1, dtype=np.int16)
    return counts


def average_precisions(
    queries: Array, query_classes: NDArray[Any], rows: Array, row_classes: NDArray[Any]
) -> Array:
    """For each query, over all the rows. Its class must be among theirs."""
    results, step = np.empty(len(queries)), max(1, _TILE_CELLS // len(rows))
    slack = _ROUNDING * np.linalg.norm(rows, axis=1)
    for start in range(0, len(queries), step):
        own = slice(start, start + step)
        relevant = query_classes[own, None] == row_classes
        # A zero vector ties with everything, and so needs a handicap too.
        handicaps = np.outer(np.linalg.norm(queries[own], axis=1), slack) + 1e-300
        losses = relevant * handicaps - queries[own] @ rows.T
        # With relevance in the last bit, a plain sort does the work of a much slower argsort.
        bits = losses.view(np.int64)
        bits &= -2
        bits |= relevant
        losses.sort(axis=1)
        lines, places = np.divmod(np.flatnonzero((bits & 1).astype(bool)), len(rows))
        n_relevant = relevant.sum(axis=1)
        found = np.arange(1, len(lines) + 1) - (np.cumsum(n_relevant) - n_relevant)[lines]
        results[own] = np.bincount(lines, found / (places + 1)) / n_relevant
    return results


def chance_reciprocal_rank(n_rows: int) -> float:
    return float((digamma(n_rows + 1) + np.euler_gamma) / n_rows)


def chance_average_precision(n_relevant: NDArray[np.integer], n_rows: int) -> Array:
    others = (n_relevant - 1) / max(1, n_rows - 1)
    return others + (1 - others) * chance_reciprocal_rank(n_rows)
