"""Each query's largest inner products with rows that come piece by piece."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.linalg.covariance import Array

# The products of a tile stay in the cache until they have been looked through.
_TILE_QUERIES, _TILE_ROWS = 256, 2048
_MOST_PENDING = 2**15

Places = NDArray[np.intp]


@dataclass(frozen=True)
class Best:
    """(queries, k), falling along each row. A place that is not yet filled has minus infinity."""

    products: Array
    ids: NDArray[Any]

    def __add__(self, later: "Best") -> "Best":
        """Of equal products, the earlier row's comes first."""
        products = np.hstack([self.products, later.products])
        order = np.argsort(-products, axis=1, kind="stable")[:, : self.products.shape[1]]
        ids = np.hstack([self.ids, later.ids])
        return Best(np.take_along_axis(products, order, 1), np.take_along_axis(ids, order, 1))


class Search:
    """Float32 products rule out nearly every pair, and the rest are multiplied in float64.

    A pair is ruled out only if it falls short by more than float32 can err, so `best` is exact.
    """

    def __init__(self, queries: Array, k: int, id_type: Any) -> None:
        self._queries, self._k = queries, k
        with np.errstate(over="ignore"):
            self._rough = queries.astype(np.float32)
        self._errors = np.linalg.norm(queries, axis=1) * (queries.shape[1] + 4) * 2.0**-23
        self.best = _unfilled(len(queries), k, id_type)

    def add(self, rows: Array, ids: NDArray[Any]) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(rows), _TILE_ROWS):
                self._add_tile(rows[start : start + _TILE_ROWS], ids[start : start + _TILE_ROWS])

    def _add_tile(self, rows: Array, ids: NDArray[Any]) -> None:
        rough = rows.T.astype(np.float32, order="C")
        errors = self._errors * np.linalg.norm(rows, axis=1).max()
        floors = (self.best.products[:, -1] - errors).astype(np.float32)
        pending, n_pending = [], 0
        for start in range(0, len(floors), _TILE_QUERIES):
            tile = slice(start, start + _TILE_QUERIES)
            queries, places = self._contenders(
                self._rough[tile] @ rough, floors[tile], errors[tile]
            )
            pending.append((queries + start, places))
            n_pending += len(places)
            if n_pending and (n_pending > _MOST_PENDING or tile.stop >= len(floors)):
                self._admit(*map(np.concatenate, zip(*pending, strict=True)), rows=rows, ids=ids)
                pending, n_pending = [], 0

    def _contenders(self, products: Any, floors: Any, errors: Array) -> tuple[Places, Places]:
        # Written as negations, so that a NaN from an overflow contends.
        hopeful = np.flatnonzero(~(products.max(axis=1) < floors))
        products, floors = products[hopeful], floors[hopeful, None]
        contends, k = ~(products < floors), self._k
        if np.count_nonzero(contends) > 2 * k * len(hopeful) and np.isfinite(products).all():
            kth = np.partition(products, -k, axis=1)[:, -k]
            contends &= products >= (kth - 2 * errors[hopeful]).astype(np.float32)[:, None]
        queries, places = np.divmod(np.flatnonzero(contends), products.shape[1])
        return hopeful[queries], places

    def _admit(self, queries: Places, places: Places, *, rows: Array, ids: NDArray[Any]) -> None:
        products = np.empty(len(queries))
        for start in range(0, len(queries), _MOST_PENDING):
            own = slice(start, start + _MOST_PENDING)
            products[own] = np.einsum("ij,ij->i", self._queries[queries[own]], rows[places[own]])
        order = np.lexsort((-products, queries))
        changed, firsts, lines = np.unique(queries, return_index=True, return_inverse=True)
        ranks = np.arange(len(queries)) - firsts[lines]
        kept = ranks < self._k
        new = _unfilled(len(changed), ranks[kept].max() + 1, self.best.ids.dtype)
        new.products[lines[kept], ranks[kept]] = products[order[kept]]
        new.ids[lines[kept], ranks[kept]] = ids[places[order[kept]]]
        merged = Best(self.best.products[changed], self.best.ids[changed]) + new
        self.best.products[changed], self.best.ids[changed] = merged.products, merged.ids


def _unfilled(n_queries: int, k: int, id_type: Any) -> Best:
    return Best(np.full((n_queries, k), -np.inf), np.zeros((n_queries, k), id_type))
