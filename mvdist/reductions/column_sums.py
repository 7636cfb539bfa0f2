"""The sums from which a model gets the means of its training columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvdist.data.block import Block
from mvdist.records import storable

# For each view, how many rows have it, and the sums of their columns.
Sums = dict[str, tuple[int, NDArray[np.float64]]]


@storable("column_sums")
@dataclass(frozen=True)
class ColumnSums:
    """Gives the `Sums` of the views in `widths`, which has each one's number of columns."""

    widths: dict[str, int]
    scratch_bytes: int = 0

    @property
    def summary_bytes(self) -> int:
        return 8 * sum(self.widths.values())

    def summarise(self, block: Block) -> Sums:
        sums = {}
        for view in self.widths:
            values, present = block.values[view], block.present[view]
            values = values if present.all() else values[present]
            with np.errstate(over="ignore", invalid="ignore"):
                sums[view] = (int(present.sum()), np.asarray(values.sum(axis=0, dtype=np.float64)))
        return sums

    def merge(self, first: Sums, second: Sums) -> Sums:
        with np.errstate(over="ignore", invalid="ignore"):
            return {
                view: (count + second[view][0], sums + second[view][1])
                for view, (count, sums) in first.items()
            }


def means_of(sums: Sums) -> dict[str, NDArray[np.float64]]:
    """Return the column means of each view that any row has."""
    return {view: totals / count for view, (count, totals) in sums.items() if count}
