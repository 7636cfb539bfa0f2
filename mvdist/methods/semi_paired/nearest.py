"""Adaptive weights from rows to their nearest anchors."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.linalg.covariance import Array
from mvdist.methods.semi_paired.graphs import EQUAL_DISTANCE, Graph

_GROUPS = 64
_CELLS_IN_CACHE = 2**16


class Nearest:
    """Gives weights that sum to 1, for rows and anchors that are about centred.

    Each of a row's `count` nearest anchors weighs as much as it is nearer than the next one. If
    none is nearer, all that tie share the weight, so that neither order nor rounding can matter.
    """

    def __init__(self, anchors: Array, count: int) -> None:
        self.anchors, self._count = anchors, min(count, len(anchors) - 1)
        lengths = np.einsum("ij,ij->i", anchors, anchors)
        self._unit = float(np.sqrt(np.median(lengths) or lengths.max() or 1.0))
        # With a 1 after each row, one product gives its squared distances less its squared length.
        with np.errstate(over="ignore"):
            scaled = np.vstack([-2 * anchors.T / self._unit, lengths / self._unit**2])
            self._screen = scaled.astype(np.float32, order="C")

    def __len__(self) -> int:
        return len(self.anchors)

    def __call__(self, rows: Array) -> Graph:
        row, column = self._candidates(rows)
        distances = np.empty(len(row))
        step = max(1, _CELLS_IN_CACHE // rows.shape[1])
        for start in range(0, len(row), step):
            window = slice(start, start + step)
            steps = rows[row[window]] - self.anchors[column[window]]
            distances[window] = np.einsum("ij,ij->i", steps, steps)
        starts = np.searchsorted(row, np.arange(len(rows) + 1))
        limits = distances[np.lexsort((distances, row))][starts[:-1] + self._count][row]
        gaps, slack = limits - distances, EQUAL_DISTANCE * limits
        weights = np.where(gaps > slack, gaps, 0)
        all_tie = np.bincount(row, weights)[row] == 0
        weights[all_tie] = (gaps >= -slack)[all_tie]
        weights /= np.bincount(row, weights)[row]
        graph = sparse.csr_array((weights, column, starts), (len(rows), len(self)))
        graph.eliminate_zeros()
        return graph

    def _candidates(self, rows: Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Couples of a row and an anchor, with every one that float32 cannot rule out."""
        width, n_groups = rows.shape[1], min(len(self), max(_GROUPS, self._count + 1))
        padded = np.ones((len(rows), width + 1), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            np.divide(rows, self._unit, out=padded[:, :-1], casting="same_kind")
            rough = padded @ self._screen
            # The nearest of so many groups bound the nearest anchors, at a fraction of the cost.
            whole = rough[:, : len(self) // n_groups * n_groups].reshape(len(rows), -1, n_groups)
            bounds = np.partition(whole.min(axis=1), self._count, axis=1)[:, self._count]
            lengths = np.einsum("ij,ij->i", padded[:, :-1], padded[:, :-1])
            bounds += 8 * (width + 3) * np.finfo(np.float32).eps * (lengths + np.abs(bounds))
            # Written so that the NaN of an overflow rules nothing out.
            return np.divmod(np.flatnonzero(~(rough > bounds[:, None])), len(self))
