"""The lowest and highest value of each view."""

from dataclasses import dataclass

import numpy as np

from mvdist.data.block import Block
from mvdist.features.maps import dense
from mvdist.records import storable

Ranges = dict[str, tuple[float, float]]


@storable("extremes")
@dataclass(frozen=True)
class Extremes:
    """Each range takes in 0."""

    summary_bytes: int = 0
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> Ranges:
        ranges = {}
        for view, values in block.values.items():
            has = block.present[view][:, None]
            low, high = (end(dense(values), initial=0, where=has) for end in (np.min, np.max))
            ranges[view] = float(low), float(high)
        return ranges

    def merge(self, first: Ranges, second: Ranges) -> Ranges:
        return {
            view: (min(low, second[view][0]), max(high, second[view][1]))
            for view, (low, high) in first.items()
        }
