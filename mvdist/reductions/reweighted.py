"""One E step of a Student-t model: the moments of the complete rows, each with its weight."""

from dataclasses import dataclass

import numpy as np

from mvdist.corpus.block import Block
from mvdist.errors import InputError
from mvdist.features.density import Density
from mvdist.features.maps import dense
from mvdist.solvers.covariance import TOO_EXTREME, Array

_SLICE_BYTES = 32 * 2**20
# An ordinary row weighs about 1.
_NEGLIGIBLE_WEIGHT = 0.01


@dataclass(frozen=True)
class WeightedSums:
    """`products` is Σ u y y' for y = (1, x - centre). Each of `tried` has a likelihood."""

    n_rows: int
    n_negligible: int
    products: Array
    log_likelihoods: Array


@dataclass(frozen=True)
class Reweighted:
    """`centre` is the last estimate of the mean, so the sums about it cancel few digits."""

    density: Density
    centre: Array
    degrees: float
    tried: tuple[float, ...]

    @property
    def summary_bytes(self) -> int:
        return 8 * (1 + len(self.centre)) ** 2

    @property
    def scratch_bytes(self) -> int:
        return 5 * _SLICE_BYTES + 2 * self.summary_bytes

    def summarise(self, block: Block) -> WeightedSums:
        width = 1 + len(self.centre)
        sums = WeightedSums(0, 0, np.zeros((width, width)), np.zeros(len(self.tried)))
        for own in block.complete().slices(max(1, _SLICE_BYTES // (8 * width))):
            with np.errstate(all="ignore"):
                sums = self.merge(sums, self._of_slice(own))
        if not (np.isfinite(sums.products).all() and np.isfinite(sums.log_likelihoods).all()):
            raise InputError(TOO_EXTREME)
        return sums

    def merge(self, first: WeightedSums, second: WeightedSums) -> WeightedSums:
        return WeightedSums(
            first.n_rows + second.n_rows,
            first.n_negligible + second.n_negligible,
            first.products + second.products,
            first.log_likelihoods + second.log_likelihoods,
        )

    def _of_slice(self, block: Block) -> WeightedSums:
        facts = self.density.of_rows(block)
        weights = facts.weights(self.degrees)
        views = [dense(block.values[view]) for view in self.density.maps]
        rows = np.hstack([np.ones((len(block), 1)), *views], dtype=np.float64)
        rows[:, 1:] -= self.centre
        rows *= np.sqrt(weights)[:, None]
        likelihoods = np.array([facts.log_likelihood(degrees).sum() for degrees in self.tried])
        n_negligible = int(np.count_nonzero(weights < _NEGLIGIBLE_WEIGHT))
        return WeightedSums(len(block), n_negligible, rows.T @ rows, likelihoods)
