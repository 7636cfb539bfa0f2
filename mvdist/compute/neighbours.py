"""Nearest neighbours by inner product, Euclidean distance or cosine, by brute force.

One matrix product scores each pair of a query and a row, and a cheap bound on each query's k-th
best score rules out nearly all pairs. `ProductSearch` and `DistanceSearch`, which see every row of
a corpus, score in float32, allow for its error, and compute what remains in float64, so their
answers are exact. The functions are for samples of a few thousand rows. Of rows that tie, the
earlier comes first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, Positions, reciprocal

# Squared distances this close, relative to the squared lengths, differ only by rounding.
EQUAL_DISTANCE = 1e-10

# The products of a tile stay in the cache until they have been looked through.
_TILE_QUERIES, _TILE_ROWS = 256, 2048
_MOST_PENDING = 2**15
_CELLS_IN_CACHE = 2**16
_CELLS_AT_ONCE = 2**21
_FEWEST_GROUPS = 64
_EPSILON = 2.0**-23


@dataclass(frozen=True)
class TopProducts:
    """Each query's k largest inner products, falling, and the ids of their rows: (queries, k) each.

    A place that is not yet filled has minus infinity. `+` joins the results of two sets of rows.
    """

    products: Array
    ids: NDArray[Any]

    @classmethod
    def unfilled(cls, n_queries: int, k: int, id_type: Any) -> "TopProducts":
        """Return the result for no rows."""
        return cls(np.full((n_queries, k), -np.inf), np.zeros((n_queries, k), id_type))

    def __add__(self, later: "TopProducts") -> "TopProducts":
        products, ids = np.hstack([self.products, later.products]), np.hstack([self.ids, later.ids])
        order = np.argsort(-products, axis=1, kind="stable")[:, : self.products.shape[1]]
        return TopProducts(*(np.take_along_axis(both, order, 1) for both in (products, ids)))


class ProductSearch:
    """The k largest inner products of fixed queries with rows that come piece by piece.

    `best` holds the `TopProducts` of the rows added so far, whose ids have the dtype `id_type`.
    """

    def __init__(self, queries: Array, k: int, id_type: Any) -> None:
        self._queries, self._k = queries, k
        with np.errstate(over="ignore"):
            self._rough = queries.astype(np.float32)
        self._errors = np.linalg.norm(queries, axis=1) * (queries.shape[1] + 4) * _EPSILON
        self.best = TopProducts.unfilled(len(queries), k, id_type)

    def add(self, rows: Array, ids: NDArray[Any]) -> None:
        """Update `best` with these rows (rows, width) and their ids (rows,)."""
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
            queries, found = self._shortlist(self._rough[tile] @ rough, floors[tile], errors[tile])
            pending.append((queries + start, found))
            n_pending += len(found)
            if n_pending and (n_pending > _MOST_PENDING or tile.stop >= len(floors)):
                self._admit(*map(np.concatenate, zip(*pending, strict=True)), rows=rows, ids=ids)
                pending, n_pending = [], 0

    def _shortlist(self, scores: Any, floors: Any, errors: Array) -> tuple[Positions, Positions]:
        """Return the pairs that may beat both the results so far and this tile's k-th best."""
        hopeful = np.flatnonzero(~(scores.max(axis=1) < floors))
        scores, floors = scores[hopeful], floors[hopeful]
        possible = _not_below(scores, floors)
        if np.count_nonzero(possible) > 2 * self._k * len(hopeful) and np.isfinite(scores).all():
            possible &= _not_below(scores, _bound_on_kth(scores, self._k) - 2 * errors[hopeful])
        queries, found = _pairs(possible)
        return hopeful[queries], found

    def _admit(self, queries: Positions, found: Positions, *, rows: Array, ids: Any) -> None:
        products = _of_pairs(_products, self._queries, rows, queries, found)
        order = np.lexsort((-products, queries))
        changed, firsts, lines = np.unique(queries, return_index=True, return_inverse=True)
        places = np.arange(len(queries)) - firsts[lines]
        kept = places < self._k
        new = TopProducts.unfilled(len(changed), places[kept].max() + 1, self.best.ids.dtype)
        new.products[lines[kept], places[kept]] = products[order[kept]]
        new.ids[lines[kept], places[kept]] = ids[found[order[kept]]]
        merged = TopProducts(self.best.products[changed], self.best.ids[changed]) + new
        self.best.products[changed], self.best.ids[changed] = merged.products, merged.ids


class DistanceSearch:
    """The nearest of fixed rows (rows, width) to any queries, by Euclidean distance.

    It is quick only if the rows and queries are about centred.
    """

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        lengths = np.vecdot(rows, rows)
        self._unit = float(np.sqrt(np.median(lengths) or lengths.max() or 1.0))
        # With a 1 after each query, one product gives its squared length less the squared distance.
        with np.errstate(over="ignore"):
            scaled = np.vstack([2 * rows.T / self._unit, -lengths / self._unit**2])
            self._rough = scaled.astype(np.float32, order="C")

    def candidates(self, queries: Array, k: int) -> tuple[Positions, Positions, Array]:
        """Return pairs that include each query's k nearest rows, and all that tie with the k-th.

        The three arrays are the query, the row and their squared distance, by query and then row.
        """
        width = queries.shape[1]
        padded = np.ones((len(queries), width + 1), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            np.divide(queries, self._unit, out=padded[:, :-1], casting="same_kind")
            scores = padded @ self._rough
            bounds, lengths = _bound_on_kth(scores, k), np.vecdot(padded[:, :-1], padded[:, :-1])
            errors = 8 * (width + 3) * _EPSILON * (lengths + np.abs(bounds))
            pairs = _pairs(_not_below(scores, bounds - errors))
        return *pairs, _of_pairs(_squared_distances, queries, self.rows, *pairs)


def nearest_rows(rows: Array, k: int, queries: Array | None = None) -> tuple[Positions, Array]:
    """Return the positions of each query's k nearest rows, and their squared distances.

    Both are (queries, k), nearest first. Without `queries`, each row asks for its nearest other
    rows. All must be about centred.
    """
    asking, lengths = rows if queries is None else queries, _products(rows, rows)
    step, positions, distances = max(1, _CELLS_AT_ONCE // len(rows)), [], []
    for start in range(0, len(asking), step):
        tile = asking[start : start + step]
        tile_lengths = _products(tile, tile)[:, None]
        # The scores are minus the squared distances.
        scores = (2 * tile) @ rows.T
        scores -= tile_lengths
        scores -= lengths
        scores[scores >= -EQUAL_DISTANCE * tile_lengths] = 0
        if queries is None:
            np.fill_diagonal(scores[:, start:], -np.inf)
        query, row = _pairs(scores >= _bound_on_kth(scores, k)[:, None])
        squares, firsts = np.abs(scores[query, row]), np.searchsorted(query, range(len(tile)))
        nearest = np.lexsort((squares, query))[firsts[:, None] + np.arange(k)]
        positions.append(row[nearest])
        distances.append(squares[nearest])
    return np.vstack(positions), np.vstack(distances)


def cosines(queries: Array, rows: Array) -> NDArray[np.float32]:
    """Return the cosine of each query with each row, (queries, rows). A row of zeros gives 0."""

    def unit(vectors: Array) -> NDArray[np.float32]:
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return (vectors * reciprocal(lengths)).astype(np.float32)

    return unit(queries) @ unit(rows).T


def mutual_neighbours(first: Array, second: Array) -> tuple[Positions, Positions]:
    """Return the positions of rows that are each other's nearest by cosine. None is used twice."""
    if not (len(first) and len(second)):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    scores = cosines(first, second)
    nearest = scores.argmax(axis=1)
    mutual = np.flatnonzero(scores[np.arange(len(first)), nearest] == scores.max(axis=0)[nearest])
    partners, earliest = np.unique(nearest[mutual], return_index=True)
    return mutual[earliest], partners


def _bound_on_kth(scores: Any, k: int) -> Any:
    """Return a lower bound on each query's k-th largest score, for far less than it would cost.

    The columns are dealt into groups, and the bound is the k-th largest of the groups' maxima.
    """
    n_queries, n_rows = scores.shape
    n_groups = max(_FEWEST_GROUPS, 8 * k)
    if n_rows >= 2 * n_groups:
        scores = scores[:, : n_rows - n_rows % n_groups].reshape(n_queries, -1, n_groups).max(1)
    return np.partition(scores, -k, axis=1)[:, -k]


def _not_below(scores: Any, floors: Any) -> NDArray[np.bool_]:
    # A negation, so that the NaN of an overflow rules nothing out.
    return ~(scores < floors.astype(np.float32)[:, None])


def _pairs(possible: NDArray[np.bool_]) -> tuple[Positions, Positions]:
    # Faster than `np.nonzero`.
    return np.divmod(np.flatnonzero(possible), possible.shape[1])


def _of_pairs(
    measure: Callable[..., Array], queries: Array, rows: Array, query: Positions, row: Positions
) -> Array:
    """Return `measure(queries[query], rows[row])`, a few pairs at a time."""
    result, step = np.empty(len(query)), max(1, _CELLS_IN_CACHE // max(1, rows.shape[1]))
    for start in range(0, len(query), step):
        pairs = slice(start, start + step)
        result[pairs] = measure(queries[query[pairs]], rows[row[pairs]])
    return result


def _products(first: Array, second: Array) -> Array:
    # Faster than `np.vecdot` for short rows.
    return np.einsum("ij,ij->i", first, second)


def _squared_distances(first: Array, second: Array) -> Array:
    steps = first - second
    return _products(steps, steps)
