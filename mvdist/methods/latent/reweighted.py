"""One E step of a Student-t model: the moments of the complete rows, each with its weight."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mvdist.compute.products import centred_products
from mvdist.data.block import Block
from mvdist.errors import InputError
from mvdist.features.maps import dense
from mvdist.linalg.covariance import TOO_EXTREME, Array
from mvdist.linalg.moments import Moments
from mvdist.methods.latent.density import Density
from mvdist.records import storable

_SLICE_BYTES = 32 * 2**20
# An ordinary row weighs about 1.
_NEGLIGIBLE_WEIGHT = 0.01


@storable("weighted_sums")
@dataclass(frozen=True)
class WeightedSums:
    """The weighted moments, how many rows hardly count, and a likelihood for each of `tried`."""

    moments: Moments
    n_negligible: int
    log_likelihoods: Array


@storable("reweighted")
@dataclass(frozen=True)
class Reweighted:
    """Weighs the rows by the density with these `degrees` of freedom, and tries other degrees."""

    widths: Mapping[str, int]
    density: Density
    degrees: float
    tried: tuple[float, ...]

    @property
    def summary_bytes(self) -> int:
        return 8 * self._width**2

    @property
    def _width(self) -> int:
        return sum(self.widths.values())

    @property
    def scratch_bytes(self) -> int:
        return 5 * _SLICE_BYTES + 2 * self.summary_bytes

    def summarise(self, block: Block) -> WeightedSums:
        sums = WeightedSums(Moments(), 0, np.zeros(len(self.tried)))
        for rows in block.complete().slices(max(1, _SLICE_BYTES // (8 * self._width))):
            with np.errstate(all="ignore"):
                sums = self.merge(sums, self._of_slice(rows))
        if not np.isfinite(sums.log_likelihoods).all():
            raise InputError(TOO_EXTREME)
        return sums

    def merge(self, first: WeightedSums, second: WeightedSums) -> WeightedSums:
        return WeightedSums(
            first.moments + second.moments,
            first.n_negligible + second.n_negligible,
            first.log_likelihoods + second.log_likelihoods,
        )

    def _of_slice(self, block: Block) -> WeightedSums:
        facts = self.density.of_rows(block)
        weights = facts.weights(self.degrees)
        views = [dense(block.values[view]) for view in self.widths]
        likelihoods = np.array([facts.log_likelihood(degrees).sum() for degrees in self.tried])
        n_negligible = int(np.count_nonzero(weights < _NEGLIGIBLE_WEIGHT))
        return WeightedSums(centred_products(views, weights=weights), n_negligible, likelihoods)
