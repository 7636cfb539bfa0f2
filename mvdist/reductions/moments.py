"""The moments of the rows that have every view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from mvdist.arrays import Matrix
from mvdist.compute.products import centred_products, scratch_bytes
from mvdist.compute.shifted_rows import FLOAT64, Precision
from mvdist.data.block import Block
from mvdist.features.maps import FeatureMap, Projection, apply
from mvdist.linalg.moments import Moments, spans_of, total
from mvdist.records import storable

_FEATURE_BYTES = 16 * 2**20


@storable("joint_moments")
@dataclass(frozen=True)
class JointMoments:
    """The `Moments` of the views side by side, each after its feature map if it has one.

    `precision` is that of each block's products; blocks always add up in float64.
    """

    widths: Mapping[str, int]
    maps: Mapping[str, FeatureMap] = field(default_factory=dict)
    precision: Precision = FLOAT64

    @property
    def width(self) -> int:
        return sum(self.widths.values())

    @property
    def summary_bytes(self) -> int:
        return 8 * self.width**2

    @property
    def scratch_bytes(self) -> int:
        return scratch_bytes(self.width) + 8 * self._mapped_rows * self.width * bool(self.maps)

    @property
    def _mapped_rows(self) -> int:
        # Enough rows that the product outweighs the merge, also for very wide features.
        return max(self.width, _FEATURE_BYTES // (8 * self.width))

    def summarise(self, block: Block) -> Moments:
        rows = np.flatnonzero(block.is_complete())
        if not self.maps:
            return centred_products(self.features(block), rows, precision=self.precision)
        step = self._mapped_rows
        slices = (block.take(rows[start : start + step]) for start in range(0, len(rows), step))
        return total(
            centred_products(self.features(some), precision=self.precision) for some in slices
        )

    def merge(self, first: Moments, second: Moments) -> Moments:
        return first + second

    def features(self, block: Block) -> list[Matrix]:
        """Return each view's rows after its map, if it has one."""
        return [
            apply(self.maps[view], block.values[view]) if view in self.maps else block.values[view]
            for view in self.widths
        ]


def projected(moments: Moments, projections: Sequence[Projection | int]) -> Moments:
    """Return the moments that the rows would have after a projection of each view.

    `projections` has for each view a `Projection` with square weights or, to leave the view as it
    is, its width.
    """
    if not moments.n_rows:
        return moments
    spans = spans_of(step if isinstance(step, int) else step.width for step in projections)
    mean, scatter = moments.mean.copy(), moments.scatter.copy()
    for span, projection in zip(spans, projections, strict=True):
        if isinstance(projection, Projection):
            mean[span] = projection(mean[span])
            # Only the blocks on and below the diagonal are kept up.
            row, column = (span, slice(span.stop)), (slice(span.start, None), span)
            scatter[row] = projection.weights.T @ scatter[row]
            scatter[column] = scatter[column] @ projection.weights
    for first, second in combinations(spans, 2):
        scatter[first, second] = scatter[second, first].T
    return replace(moments, mean=mean, scatter=scatter)
