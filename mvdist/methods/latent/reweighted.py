"""The E step of a Student-t model: the moments of the rows, each row with its weight."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import add

import numpy as np

from mvdist.arrays import Array, dense
from mvdist.compute.products import centred_products
from mvdist.data.block import Block
from mvdist.data.patterns import patterns_in
from mvdist.errors import InputError
from mvdist.linalg.covariance import TOO_EXTREME
from mvdist.methods.latent.density import Density
from mvdist.methods.latent.like_outliers import LikeOutliers
from mvdist.records import storable
from mvdist.reductions.group_by import merge_by_key
from mvdist.reductions.presence import ByPattern

_SLICE_BYTES = 32 * 2**20
# An ordinary row weighs about 1.
_NEGLIGIBLE_WEIGHT = 0.01


@storable("weighted_sums")
@dataclass(frozen=True)
class WeightedSums:
    """The weighted moments, and a likelihood for each of the degrees tried.

    `n_negligible` of those rows hardly count, and `n_like_outliers` more were left out.
    """

    patterns: ByPattern
    n_negligible: int
    log_likelihoods: Array
    n_like_outliers: int = 0


@storable("reweighted")
@dataclass(frozen=True)
class Reweighted:
    """Weighs the rows by the density with these `degrees` of freedom, and tries other degrees.

    Rows count if they have the `required` views and one of the density's, and are none of the
    `like_outliers`. None weighs more than `most_weight`.
    """

    widths: Mapping[str, int]
    required: tuple[str, ...]
    density: Density
    degrees: float
    tried: tuple[float, ...]
    most_weight: float = np.inf
    like_outliers: LikeOutliers | None = None

    @property
    def summary_bytes(self) -> int:
        # The rows with a single view add no more than as much again.
        return 8 * sum(self.widths.values()) ** 2 * (1 + (len(self.required) < len(self.widths)))

    @property
    def scratch_bytes(self) -> int:
        return 5 * _SLICE_BYTES + 2 * self.summary_bytes

    def summarise(self, block: Block) -> WeightedSums:
        sums = WeightedSums({}, 0, np.zeros(len(self.tried)))
        step = max(1, _SLICE_BYTES // (8 * sum(self.widths.values())))
        for views, rows in patterns_in(block, list(self.widths)):
            if set(self.required) <= set(views) and self.density.maps.keys() & views:
                for some in block.take(rows).slices(step):
                    with np.errstate(all="ignore"):
                        sums = self.merge(sums, self._of_slice(some, views))
        if not np.isfinite(sums.log_likelihoods).all():
            raise InputError(TOO_EXTREME)
        return sums

    def merge(self, first: WeightedSums, second: WeightedSums) -> WeightedSums:
        return WeightedSums(
            merge_by_key(first.patterns, second.patterns, add),
            first.n_negligible + second.n_negligible,
            first.log_likelihoods + second.log_likelihoods,
            first.n_like_outliers + second.n_like_outliers,
        )

    def _of_slice(self, block: Block, views: list[str]) -> WeightedSums:
        kept = block.take(~self.like_outliers.among(block)) if self.like_outliers else block
        if not len(kept):
            return WeightedSums({}, 0, np.zeros(len(self.tried)), len(block))
        posteriors = self.density.of_rows(kept)
        weights = np.minimum(posteriors.weights(self.degrees), self.most_weight)
        moments = centred_products([dense(kept.values[view]) for view in views], weights=weights)
        return WeightedSums(
            {tuple(map(list(self.widths).index, views)): moments},
            int(np.count_nonzero(weights < _NEGLIGIBLE_WEIGHT)),
            np.array([posteriors.log_likelihood(degrees).sum() for degrees in self.tried]),
            len(block) - len(kept),
        )
