"""Sums of products with centred scores, which stand in for a covariance too large to hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse

from mvdist.arrays import Array, Mask, Matrix
from mvdist.data.block import Block
from mvdist.records import storable
from mvdist.reductions.cross_moments import bounded_slices
from mvdist.reductions.folds import fold_numbers


@storable("fold_scores")
@dataclass(frozen=True)
class FoldScores:
    """Scores that are centred on their own folds, and are zero on the other rows.

    Attributes
    ----------
    weights, offsets : for each view, (scores, width), and the mean scores of the shifted rows
    shifts : what to take from a view's dense rows first, if its mean would cost digits
    members : (folds, scores), which folds each score is for
    seed : of the folds
    views, confounds : the rows that count are those that have these
    """

    weights: Mapping[str, Array]
    offsets: Mapping[str, Array]
    shifts: Mapping[str, Array]
    members: Mask
    seed: int
    views: tuple[str, ...]
    confounds: str | None = None

    @property
    def count(self) -> int:
        return self.members.shape[1]

    @property
    def bytes(self) -> int:
        return 2 * sum(weights.nbytes for weights in self.weights.values()) + 2**27

    def rows(self, block: Block, view: str) -> tuple[Matrix, Array | None]:
        """The shifted rows; or sparse rows as they are, and the shift yet to be subtracted."""
        rows, shift = block.values[view], self.shifts.get(view)
        if shift is None or sparse.issparse(rows):
            return rows.astype(np.float64, copy=False), shift
        return np.subtract(rows, shift, dtype=np.float64), None

    def __call__(self, block: Block) -> list[Array]:
        """Each view's scores (rows, scores)."""
        inside: Mask | bool = True
        if not self.members.all():
            inside = self.members[fold_numbers(block.fold_keys(self.confounds), self.seed)]
        scores = []
        for view, weights in self.weights.items():
            rows, pending = self.rows(block, view)
            offsets = self.offsets[view] + (0 if pending is None else weights @ pending)
            scores.append((rows @ weights.T - offsets) * inside)
        return scores

    def slices(self, block: Block) -> list[Block]:
        """The rows that count, a few at a time."""
        needed = [*self.views, *filter(None, [self.confounds])]
        rows = block.take(np.all([block.present[view] for view in needed], axis=0))
        return bounded_slices(rows, self.count * len(self.weights))


@storable("column_products")
@dataclass(frozen=True)
class ColumnProducts:
    """Each other view's scores times one view's columns, stacked. Centred scores centre it."""

    scores: FoldScores
    view: str
    width: int

    @property
    def summary_bytes(self) -> int:
        return 8 * len(self.scores.weights) * self.scores.count * self.width

    @property
    def scratch_bytes(self) -> int:
        return self.scores.bytes

    def summarise(self, block: Block) -> Array:
        products = map(self._of_slice, self.scores.slices(block) or [block.take(slice(0))])
        return sum(products, next(products))

    def merge(self, first: Array, second: Array) -> Array:
        return first + second

    def _of_slice(self, block: Block) -> Array:
        scores, (rows, pending) = np.hstack(self.scores(block)), self.scores.rows(block, self.view)
        product = scores.T @ rows
        return product if pending is None else product - np.outer(scores.sum(axis=0), pending)


@storable("score_products")
@dataclass(frozen=True)
class ScoreProducts:
    """The products within each run of `n_components` scores, of all views side by side."""

    scores: FoldScores
    n_components: int

    @property
    def _shape(self) -> tuple[int, int, int]:
        side = len(self.scores.weights) * self.n_components
        return self.scores.count // self.n_components, side, side

    @property
    def summary_bytes(self) -> int:
        return 8 * prod(self._shape)

    @property
    def scratch_bytes(self) -> int:
        return self.scores.bytes

    def summarise(self, block: Block) -> Array:
        total = np.zeros(self._shape)
        for rows in self.scores.slices(block):
            runs = [view.reshape(len(rows), -1, self.n_components) for view in self.scores(rows)]
            scores = np.concatenate(runs, axis=2).swapaxes(0, 1)
            total += scores.mT @ scores
        return total

    def merge(self, first: Array, second: Array) -> Array:
        return first + second
