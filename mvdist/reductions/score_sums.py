"""Products of a joint covariance with a few directions, without forming the covariance."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.features.maps import FeatureMap
from mvdist.linalg.score_sums import ScoreSums

# Enough rows that the products outweigh adding them up, and few enough to stay in the cache.
_SLICE_ROWS = 500


@dataclass(frozen=True)
class SumScoreProducts:
    """The `ScoreSums` of the rows that have every view.

    `maps` give each view's features, whose means must be near zero, and whose type is that of the
    products. `directions` are each view's (features, count).
    """

    maps: Mapping[str, FeatureMap]
    directions: Mapping[str, Array]

    @property
    def summary_bytes(self) -> int:
        return 8 * self._width * (1 + sum(self._counts))

    @property
    def scratch_bytes(self) -> int:
        return 3 * 8 * _SLICE_ROWS * self._width + 2 * self.summary_bytes

    @property
    def _counts(self) -> list[int]:
        return [self.directions[view].shape[1] for view in self.maps]

    @property
    def _width(self) -> int:
        return sum(feature_map.width for feature_map in self.maps.values())

    def summarise(self, block: Block) -> ScoreSums:
        directions = [self.directions[view] for view in self.maps]
        edges = np.cumsum(self._counts)
        # A last score of 1 gives the features' totals.
        sums = [np.zeros((len(weights), edges[-1] + 1)) for weights in directions]
        rows = np.flatnonzero(block.is_complete())
        for start in range(0, len(rows), _SLICE_ROWS):
            some = rows[start : start + _SLICE_ROWS]
            features = [to(block.values[view][some]) for view, to in self.maps.items()]
            pairs = zip(features, directions, strict=True)
            scores = [
                values @ weights.astype(values.dtype, copy=False) for values, weights in pairs
            ]
            joined = np.column_stack([*scores, np.ones(len(some))])
            for total, values in zip(sums, features, strict=True):
                total += values.T @ joined.astype(values.dtype, copy=False)
        products = tuple(tuple(np.split(total[:, :-1], edges[:-1], axis=1)) for total in sums)
        return ScoreSums(len(rows), tuple(total[:, -1].copy() for total in sums), products)

    def merge(self, first: ScoreSums, second: ScoreSums) -> ScoreSums:
        return first + second
