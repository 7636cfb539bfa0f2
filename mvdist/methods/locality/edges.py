"""The graph from each view's rows to its landmarks, and the sums over the edges of two graphs."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from operator import add
from typing import NamedTuple

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from mvdist.arrays import Array, Codes, Matrix
from mvdist.compute.neighbours import EQUAL_DISTANCE
from mvdist.data.block import Block
from mvdist.features.maps import Rescale
from mvdist.linalg.moments import spans_of
from mvdist.reductions.folds import N_FOLDS, fold_numbers
from mvdist.selection.folds import FoldSet

FOLD_PAIRS = tuple(combinations_with_replacement(range(N_FOLDS), 2))
# The parts of the scatter, by the positions of their views.
BLOCKS = (0, 0), (1, 1), (0, 1)
_CELLS_AT_ONCE = 2**19


@dataclass(frozen=True)
class LandmarkGraph:
    """One view's heat-kernel graph between any rows and fixed landmarks.

    A row and a landmark are joined if either is as near to the other as that one's `n_neighbors`
    nearest landmarks are. With every row as a landmark, that is the symmetric neighbour graph.

    Attributes
    ----------
    scaling : from a view's rows to the centred coordinates in which distances are measured
    landmarks : (landmarks, columns), in those coordinates
    radii : (landmarks,), the squared distance from each to its last neighbour
    bandwidth : an edge of length d weighs exp(-d² / bandwidth)
    """

    scaling: Rescale
    landmarks: Array
    n_neighbors: int
    radii: Array
    bandwidth: float

    @classmethod
    def of(cls, sample: Matrix, scaling: Rescale, n_neighbors: int) -> "LandmarkGraph":
        """Return the graph whose landmarks are these unscaled rows."""
        landmarks = scaling(sample)
        tiles = np.array_split(landmarks, 1 + len(landmarks) ** 2 // _CELLS_AT_ONCE)
        radii = np.concatenate([_radii(_distances(t, landmarks), n_neighbors) for t in tiles])
        return cls(scaling, landmarks, n_neighbors, radii, 2 * float(np.median(radii)) or 1.0)

    def weights(self, coordinates: Array) -> Array:
        """Return the edges' weights (rows, landmarks) for scaled rows, with 0 for no edge."""
        distances = _distances(coordinates, self.landmarks)
        reach = np.maximum(_radii(distances, self.n_neighbors)[:, None], self.radii)
        # All that tie are neighbours, so that neither order nor rounding can matter.
        is_edge = distances <= reach * (1 + EQUAL_DISTANCE)
        weights = np.zeros_like(distances)
        weights[is_edge] = np.exp(-distances[is_edge] / self.bandwidth)
        return weights


def _distances(rows: Array, landmarks: Array) -> Array:
    """Squared distances, infinite from a row to itself and its copies: those show no direction."""
    lengths = np.vecdot(rows, rows)[:, None]
    distances = euclidean_distances(rows, landmarks, X_norm_squared=lengths, squared=True)
    distances[distances <= EQUAL_DISTANCE * lengths] = np.inf
    return distances


def _radii(distances: Array, n_neighbors: int) -> Array:
    """Each row's squared distance to its last neighbour, or to the furthest if it has fewer."""
    count = min(n_neighbors, distances.shape[1])
    nearest = np.partition(distances, count - 1, axis=1)[:, :count]
    return nearest.max(axis=1, where=np.isfinite(nearest), initial=0)


class EdgeSums(NamedTuple):
    """What `SumEdges` gives. Its `scatter` completes them.

    Attributes
    ----------
    row_terms : for each of `FOLD_PAIRS`, (columns, columns), Σ w x (x - 2 z)' over the edges
        between those folds, of weight w, from a row x to a landmark z
    degrees : (3, folds, landmarks), Σ w over a landmark's edges from each fold's rows, for each
        of `BLOCKS`
    counts : (3,), how many edges the first view has, the second, and both
    """

    row_terms: Array
    degrees: Array
    counts: Codes


@dataclass(frozen=True)
class SumEdges:
    """Gives the `EdgeSums` of two views' `graphs`, whose landmarks are the same rows.

    Between the views, an edge weighs the product of its weights in the two graphs. Within a view
    it weighs the same with `only_shared`, and else the square of its weight there. The sums are
    kept apart by the folds of an edge's two ends, so that any fold can be left out.
    `landmark_folds` has each landmark's fold, by the `seed` that also gives the rows theirs.
    """

    graphs: Mapping[str, LandmarkGraph]
    landmark_folds: Codes
    seed: int
    only_shared: bool

    @property
    def widths(self) -> list[int]:
        return [graph.scaling.width for graph in self.graphs.values()]

    @property
    def summary_bytes(self) -> int:
        return 8 * len(FOLD_PAIRS) * (sum(self.widths) ** 2 + len(self.landmark_folds))

    @property
    def scratch_bytes(self) -> int:
        return 8 * (12 * _CELLS_AT_ONCE + 2 * sum(self.widths) ** 2)

    def summarise(self, block: Block) -> EdgeSums:
        width, n_landmarks = sum(self.widths), len(self.landmark_folds)
        sums = EdgeSums(
            np.zeros((len(FOLD_PAIRS), width, width)),
            np.zeros((len(BLOCKS), N_FOLDS, n_landmarks)),
            np.zeros(3, np.intp),
        )
        rows = block.complete()
        folds = fold_numbers(rows.fold_keys(), self.seed)
        for fold in range(N_FOLDS):
            for some in rows.take(folds == fold).slices(
                1 + _CELLS_AT_ONCE // (n_landmarks + width)
            ):
                self._add_edges(some, fold, sums)
        return sums

    def merge(self, first: EdgeSums, second: EdgeSums) -> EdgeSums:
        return EdgeSums(*map(add, first, second))

    def scatter(self, sums: EdgeSums, left_out: FoldSet) -> Array:
        """Return Σ w (x - z)(x - z)' over the edges that have neither end in these folds.

        It is (columns, columns), in the scaled coordinates of both views side by side.
        """
        terms = sums.row_terms[[left_out.isdisjoint(ends) for ends in FOLD_PAIRS]].sum(axis=0)
        is_kept = ~np.isin(range(N_FOLDS), list(left_out))
        degrees = sums.degrees[:, is_kept].sum(axis=1) * is_kept[self.landmark_folds]
        landmarks, spans = [g.landmarks for g in self.graphs.values()], spans_of(self.widths)
        sizes = [degrees[view] @ landmarks[view] ** 2 for view in (0, 1)]
        for (i, j), of_landmarks in zip(BLOCKS, degrees, strict=True):
            product = (landmarks[i].T * of_landmarks) @ landmarks[j]
            terms[spans[i], spans[j]] += product
            if i != j:
                terms[spans[j], spans[i]] += product.T
        # Only rounding is left of a column that is the same at both ends of every edge.
        varies = np.diag(terms) > EQUAL_DISTANCE * np.concatenate(sizes)
        return (terms + terms.T) / 2 * np.outer(varies, varies)

    def _add_edges(self, rows: Block, fold: int, sums: EdgeSums) -> None:
        """Add the edges from these rows of one fold to `sums`, in place."""
        graphs, spans = list(self.graphs.values()), spans_of(self.widths)
        scaled = [graph.scaling(rows.values[view]) for view, graph in self.graphs.items()]
        first, second = (graph.weights(x) for graph, x in zip(graphs, scaled, strict=True))
        shared = first * second
        sums.counts[:] += list(map(np.count_nonzero, (first, second, shared)))
        by_block = [shared] * 3 if self.only_shared else [first**2, second**2, shared]
        sums.degrees[:, fold] += [weights.sum(axis=0) for weights in by_block]
        for other in range(N_FOLDS):
            ends = self.landmark_folds == other
            terms = sums.row_terms[FOLD_PAIRS.index((min(fold, other), max(fold, other)))]
            for (i, j), weights in zip(BLOCKS, by_block, strict=True):
                to_ends = weights[:, ends]
                degrees = to_ends.sum(axis=1, keepdims=True)
                for a, b in {(i, j), (j, i)}:
                    steps = degrees * scaled[b] - 2 * to_ends @ graphs[b].landmarks[ends]
                    terms[spans[a], spans[b]] += scaled[a].T @ steps
