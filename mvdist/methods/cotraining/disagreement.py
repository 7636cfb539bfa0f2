"""What a fitted detector says of each pair of a row's views."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mvdist.data.block import Block, Mask
from mvdist.features.maps import FeatureMap, apply, dense
from mvdist.linalg.covariance import Array
from mvdist.methods.cotraining.background import Pair
from mvdist.records import storable

Views = tuple[str, str]


@storable("detector")
@dataclass(frozen=True)
class Detector:
    """For each view, the map to its leading columns, or None to use them all; and a `Pair` for
    each two views in order, or None if too few rows had both. Blocks may lack any view."""

    maps: Mapping[str, FeatureMap | None]
    pairs: tuple[Pair | None, ...]

    @property
    def by_views(self) -> dict[Views, Pair | None]:
        return dict(zip(combinations(self.maps, 2), self.pairs, strict=True))

    def reduced(self, block: Block, view: str, rows: Mask) -> Array:
        own, values = self.maps[view], block.values[view][rows]
        return dense(values).astype(np.float64) if own is None else apply(own, values)

    def entropies(self, block: Block) -> Array:
        """(rows, 2 x pairs): given each view of each pair in turn; NaN if the row lacks it."""
        entropies = np.full((len(block), len(self.pairs), 2), np.nan)
        for index, (views, pair) in enumerate(self.by_views.items()):
            for side, view in enumerate(views):
                if pair and view in block.present:
                    rows = block.present[view]
                    entropies[rows, index, side] = pair.entropies(
                        side, self.reduced(block, view, rows)
                    )
        return entropies.reshape(len(block), 2 * len(self.pairs))

    def excesses(self, block: Block, only: str | None = None) -> Iterator[tuple[Views, Array]]:
        """For each pair, or each with the view `only`, (rows, 2), in which 0 or more is background.

        A row that lacks one of the two views has NaN.
        """
        for views, pair in self.by_views.items():
            if only not in (None, *views):
                continue
            excess = np.full((len(block), 2), np.nan)
            if pair and set(views) <= block.present.keys():
                rows = block.present[views[0]] & block.present[views[1]]
                for side, view in enumerate(views):
                    excess[rows, side] = pair.excess(side, self.reduced(block, view, rows))
            yield views, excess

    def agreeing_with(self, view: str, block: Block) -> dict[str, Mask]:
        """Which rows have each view, and do not disagree between it and this one."""
        present = dict(block.present)
        for (first, second), excess in self.excesses(block, view):
            other = second if first == view else first
            if other in present:
                present[other] = present[other] & ~disagreeing(excess)
        return present

    def trusted(self, block: Block) -> dict[str, Mask]:
        """Which rows have each view, less those where it is background against a foreground."""
        present = dict(block.present)
        for views, excess in self.excesses(block):
            for side, view in enumerate(views):
                if view in present:
                    present[view] = present[view] & ~(disagreeing(excess) & (excess[:, side] >= 0))
        # Three views can accuse one another in a ring.
        none_left = ~np.any(list(present.values()), axis=0)
        return {view: own | (none_left & block.present[view]) for view, own in present.items()}


def disagreeing(excess: Array) -> Mask:
    return (excess[:, 0] >= 0) != (excess[:, 1] >= 0)
