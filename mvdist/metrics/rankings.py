"""Measures of rankings by inner product, and their values for a random order.

A tie, or a lead within rounding, always counts against the row that was sought.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma

from mvdist.arrays import Array
from mvdist.data.block import Block

_ROUNDING = 1e-9
_TILE_CELLS = 2**19
_TILE_ROWS = 2048


@dataclass(frozen=True)
class PartnerRanks:
    """Counts, for each query, the rows of `view` that rank with or before its partner.

    `embed` gives the rows' vectors, and `thresholds` the product with each query that they must
    reach. A last count is of all the rows that have the view.
    """

    view: str
    embed: Callable[[Array], Array]
    queries: Array
    thresholds: Array
    scratch_bytes: int = 2**26

    @classmethod
    def of(
        cls, view: str, embed: Callable[[Array], Array], queries: Array, partners: Array
    ) -> "PartnerRanks":
        vectors = embed(partners)
        sizes = np.linalg.norm(queries, axis=1) * np.linalg.norm(vectors, axis=1)
        return cls(view, embed, queries, np.vecdot(queries, vectors) - _ROUNDING * sizes)

    @property
    def summary_bytes(self) -> int:
        return 8 * len(self.queries)

    def summarise(self, block: Block) -> NDArray[np.int64]:
        rows = self.embed(block.values[self.view][block.present[self.view]])
        counts, step = np.zeros(len(self.queries), np.int64), _TILE_CELLS // _TILE_ROWS
        for first in range(0, len(rows), _TILE_ROWS):
            for start in range(0, len(counts), step):
                tile = slice(start, start + step)
                products = self.queries[tile] @ rows[first : first + _TILE_ROWS].T
                counts[tile] += (products >= self.thresholds[tile, None]).sum(1, dtype=np.int16)
        return np.append(counts, len(rows))

    def merge(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
        return first + second


def average_precisions(
    queries: Array, query_classes: NDArray[Any], rows: Array, row_classes: NDArray[Any]
) -> Array:
    """Return each query's average precision over all the rows. Its class must be among theirs."""
    results, step = np.empty(len(queries)), max(1, _TILE_CELLS // len(rows))
    slack = _ROUNDING * np.linalg.norm(rows, axis=1)
    for start in range(0, len(queries), step):
        tile = slice(start, start + step)
        relevant = query_classes[tile, None] == row_classes
        # A zero vector ties with everything, and so needs a handicap too.
        handicaps = np.outer(np.linalg.norm(queries[tile], axis=1), slack) + 1e-300
        losses = relevant * handicaps - queries[tile] @ rows.T
        # With relevance in the last bit, a plain sort does the work of a much slower argsort.
        bits = losses.view(np.int64)
        bits &= -2
        bits |= relevant
        losses.sort(axis=1)
        lines, places = np.divmod(np.flatnonzero((bits & 1).astype(bool)), len(rows))
        n_relevant = relevant.sum(axis=1)
        found = np.arange(1, len(lines) + 1) - (np.cumsum(n_relevant) - n_relevant)[lines]
        results[tile] = np.bincount(lines, found / (places + 1)) / n_relevant
    return results


def chance_reciprocal_rank(n_rows: int) -> float:
    return float((digamma(n_rows + 1) + np.euler_gamma) / n_rows)


def chance_average_precision(n_relevant: NDArray[np.integer], n_rows: int) -> Array:
    others = (n_relevant - 1) / max(1, n_rows - 1)
    return others + (1 - others) * chance_reciprocal_rank(n_rows)
