"""The fitted detector of disagreement, which judges each pair of a row's views."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mvdist.arrays import Array, Mask, dense
from mvdist.data.block import Block
from mvdist.features.maps import FeatureMap, apply
from mvdist.methods.cotraining.background import PairThresholds
from mvdist.records import storable

ViewPair = tuple[str, str]

# Two views are compared only if this many rows have both.
FEWEST_ROWS = 30


@storable("detector")
@dataclass(frozen=True)
class Detector:
    """Finds the views of a row that show background. Blocks may lack any view.

    Attributes
    ----------
    maps : mapping
        For each view, the map to its principal columns, or None to use its columns as they are.
    pairs : tuple
        The `PairThresholds` of each two views in order, or None if too few rows had both.
    """

    maps: Mapping[str, FeatureMap | None]
    pairs: tuple[PairThresholds | None, ...]

    @property
    def by_views(self) -> dict[ViewPair, PairThresholds | None]:
        return dict(zip(combinations(self.maps, 2), self.pairs, strict=True))

    def reduced(self, block: Block, view: str, rows: Mask) -> Array:
        """Return the columns in which some rows of one view are judged."""
        feature_map, values = self.maps[view], block.values[view][rows]
        return (
            dense(values).astype(np.float64) if feature_map is None else apply(feature_map, values)
        )

    def entropies(self, block: Block) -> Array:
        """Return (rows, 2 x pairs), given each view of each pair in turn; NaN if a row lacks it."""
        entropies = np.full((len(block), len(self.pairs), 2), np.nan)
        for index, (views, pair) in enumerate(self.by_views.items()):
            for side, view in enumerate(views):
                if pair and view in block.present:
                    rows = block.present[view]
                    entropies[rows, index, side] = pair.entropies(
                        side, self.reduced(block, view, rows)
                    )
        return entropies.reshape(len(block), 2 * len(self.pairs))

    def excesses(self, block: Block, only: str | None = None) -> Iterator[tuple[ViewPair, Array]]:
        """Yield each pair of views, or each with the view `only`, and its excesses (rows, 2).

        An excess of 0 or more is background. A row that lacks one of the two views has NaN.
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
        """Return, for each view, which rows have it and do not disagree between it and `view`."""
        present = dict(block.present)
        for (first, second), excess in self.excesses(block, view):
            other = second if first == view else first
            if other in present:
                present[other] = present[other] & ~disagreeing(excess)
        return present

    def trusted(self, block: Block) -> dict[str, Mask]:
        """Return which rows have each view, less those where only it shows background."""
        present = dict(block.present)
        for views, excess in self.excesses(block):
            for side, view in enumerate(views):
                if view in present:
                    present[view] = present[view] & ~(disagreeing(excess) & (excess[:, side] >= 0))
        # Three views can accuse one another in a ring.
        none_left = ~np.any(list(present.values()), axis=0)
        return {view: rows | (none_left & block.present[view]) for view, rows in present.items()}

    def findings(self) -> dict[str, str]:
        """Return a line of text on each pair of views."""
        lines = {}
        for views, pair in self.by_views.items():
            if pair is None:
                line = f"not judged: under {FEWEST_ROWS} rows have both"
            elif pair.has_background:
                cuts = [
                    f"{view} from {side.threshold:.3f} "
                    + ("nats" if side.partners is None else "of its partners")
                    for view, side in zip(views, pair.sides, strict=True)
                ]
                line = f"{', '.join(cuts)} (separation {pair.separation:.2f})"
            else:
                line = f"none is clear, so no row is flagged (separation {pair.separation:.2f})"
            lines[" and ".join(views)] = line
        return lines


def disagreeing(excess: Array) -> Mask:
    """Return which rows are background in exactly one view, from a pair's excesses (rows, 2)."""
    return (excess[:, 0] >= 0) != (excess[:, 1] >= 0)
