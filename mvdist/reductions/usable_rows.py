"""Which rows have enough views for a method to use them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Codes, Mask
from mvdist.data.block import Block
from mvdist.records import storable
from mvdist.reductions.group_by import masked
from mvdist.reductions.samples import Purpose, Sampler


def count_views(block: Block) -> NDArray[np.intp]:
    """Return how many views each row has."""
    return np.sum(list(block.present.values()), axis=0)


@storable("rows_with_enough_views")
@dataclass(frozen=True)
class UsableRows:
    """Hides the rows of a block that have fewer than `fewest_views`, or lack the `confounds`."""

    fewest_views: int
    confounds: str | None

    @property
    def n_needed(self) -> int:
        """How many views a row must have, counting the confounds."""
        return self.fewest_views + (self.confounds is not None)

    def mask(self, block: Block) -> Mask:
        """Return which rows are usable."""
        has_confounds = block.present[self.confounds] if self.confounds else True
        return (count_views(block) >= self.n_needed) & has_confounds

    def __call__(self, block: Block) -> Block:
        return masked(block, self.mask(block))


@storable("every_usable_row")
@dataclass(frozen=True)
class EveryUsableRow(Sampler):
    """The usable rows, of which there are at most `size`, in an order that chunks do not change."""

    usable: UsableRows
    size: int
    seed: int
    row_bytes: float
    purpose = Purpose.ROWS

    @property
    def summary_bytes(self) -> int:
        return int(self.size * self.row_bytes)

    def classify(self, block: Block) -> tuple[Codes, float]:
        return np.where(self.usable.mask(block), 0, -1), 0.0

    def quota(self, groups: Codes) -> int:
        return self.size

    def prepare(self, rows: Block) -> Block:
        return rows.with_digests()
