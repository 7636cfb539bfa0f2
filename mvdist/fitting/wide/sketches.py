"""Products of a wide view's columns with a few scores, which stand in for its covariances."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mvdist.data.block import Block
from mvdist.linalg.covariance import Array
from mvdist.records import storable
from mvdist.reductions.cross_moments import bounded_slices


@storable("sketch")
@dataclass(frozen=True)
class Sketch:
    """(X - mean)'S over the complete rows, for each view in `means`.

    S is the view's own scores if `own`, and else the sum of the others' in `scored`. The scores
    must add up to zero over all rows, because that is what centres a sparse X.
    """

    means: Mapping[str, Array]
    scores: Callable[[str, Block], Array]
    scored: tuple[str, ...]
    count: int
    own: bool

    @property
    def summary_bytes(self) -> int:
        return 8 * self.count * sum(map(len, self.means.values()))

    @property
    def scratch_bytes(self) -> int:
        return self.summary_bytes

    def summarise(self, block: Block) -> dict[str, Array]:
        sums = {view: np.zeros((len(mean), self.count)) for view, mean in self.means.items()}
        for rows in bounded_slices(block.complete(), self.count):
            scores = {view: self.scores(view, rows) for view in self.scored}
            for view, mean in self.means.items():
                partners = [own for other, own in scores.items() if (other == view) == self.own]
                values = rows.values[view]
                sums[view] += (values if sparse.issparse(values) else values - mean).T @ sum(
                    partners
                )
        return sums

    def merge(self, first: Mapping[str, Array], second: Mapping[str, Array]) -> dict[str, Array]:
        return {view: own + second[view] for view, own in first.items()}
