"""Sampled pairs and unpaired rows of two views, and the galleries for held-out pairs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mvdist.arrays import Array, Positions
from mvdist.compute.products import centred_products
from mvdist.data.block import Block
from mvdist.methods.semi_paired.alignment.maps import PrincipalAxes
from mvdist.reductions.folds import fold_numbers

GALLERY_ROWS = 5000


@dataclass(frozen=True)
class ViewSample:
    """One view's `paired` and `unpaired` rows, (rows, columns) each. No row comes twice."""

    paired: Array
    unpaired: Array

    @cached_property
    def axes(self) -> PrincipalAxes:
        """The principal axes of all these rows."""
        moments = centred_products([np.vstack([self.paired, self.unpaired])])
        return PrincipalAxes.of(moments.mean, moments.covariance([len(moments.mean)]).matrix)


@dataclass(frozen=True)
class LinkSample:
    """The rows of a `source` and a `target` view in random order, and each pair's fold."""

    source: ViewSample
    target: ViewSample
    folds: Positions

    @classmethod
    def of(cls, pairs: Block, rows: dict[str, Block], seed: int) -> Self:
        """Return the sample of these `pairs`, and of the source's and then the target's `rows`.

        Copies are dropped: they would tie with a partner, or bring a held-out pair back.
        """
        taken = {view: pairs.digest(view) for view in rows}
        for view in rows:
            pairs = pairs.take(_first_copies(pairs, view))
        sides = []
        for view, other in zip(rows, reversed(rows), strict=True):
            alone = rows[view].take(~rows[view].present[other])
            alone = alone.take(~np.isin(alone.digest(view), taken[view]))
            paired, unpaired = pairs.values[view], alone.values[view][_first_copies(alone, view)]
            sides.append(ViewSample(paired.astype(np.float64), unpaired.astype(np.float64)))
        return cls(sides[0], sides[1], fold_numbers(pairs.fold_keys(), seed).astype(np.intp))

    @property
    def n_pairs(self) -> int:
        return len(self.folds)

    @property
    def n_unpaired(self) -> int:
        """How many unpaired rows the view with fewer has."""
        return min(len(self.source.unpaired), len(self.target.unpaired))

    @property
    def n_gallery(self) -> int:
        """Among how many rows of the target a partner is ranked."""
        return min(GALLERY_ROWS, self.n_pairs + len(self.target.unpaired))

    def fold_rows(self, fold: int) -> tuple[Array, Array]:
        """Return a fold's source rows, and a gallery of target rows that begins with theirs."""
        held_out, target = self.folds == fold, self.target
        gallery = np.vstack([target.paired[held_out], target.paired[~held_out], target.unpaired])
        return self.source.paired[held_out], gallery[:GALLERY_ROWS]

    def times(self, source_matrix: Array, target_matrix: Array) -> Self:
        """Return the sample with each view's rows multiplied by a matrix (columns, any)."""
        source, target = (
            ViewSample(view.paired @ matrix, view.unpaired @ matrix)
            for view, matrix in ((self.source, source_matrix), (self.target, target_matrix))
        )
        return replace(self, source=source, target=target)


def _first_copies(rows: Block, view: str) -> Positions:
    return np.sort(np.unique(rows.digest(view), return_index=True)[1])
