"""Align two views by matching their unpaired rows, from coarse to fine."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from mvdist.arrays import Array
from mvdist.methods.semi_paired.alignment.coarse_search import (
    COARSE_WIDTH,
    cluster_centres,
    coarse_search,
)
from mvdist.methods.semi_paired.alignment.link_sample import LinkSample, ViewSample
from mvdist.methods.semi_paired.alignment.maps import Alignment
from mvdist.methods.semi_paired.alignment.soft_matching import Points, Singles, matching_rounds

# Halfway: with none the fine axes are hardly matched, and with all their noise takes over.
WHITENING = 0.5
FEWEST_UNPAIRED = 100
_MATCHED_ROWS = 3000
_TEMPERATURE = 0.05
_WIDTHS = (COARSE_WIDTH, 48, 64, 96, 128, 192, 256)
# With fewer pairs than this, the matches have most of the way to go, and each width is repeated.
_MANY_PAIRS = 100


def can_self_learn(sample: LinkSample) -> bool:
    """Return whether the unpaired rows are enough to match, and more than the pairs."""
    return sample.n_unpaired >= max(FEWEST_UNPAIRED, sample.n_pairs)


class SelfLearner:
    """Aligns the views of one sample, with all its pairs or without some folds."""

    def __init__(self, sample: LinkSample, seed: int) -> None:
        self.sample, self._seed = sample, seed
        self._views = sample.source, sample.target

    def alignment(self, left_out: Collection[int] = ()) -> Alignment:
        """Return the alignment that is learned without knowing the pairs of these folds.

        It is that of the pairs alone unless the sample `can_self_learn`.
        """
        if not can_self_learn(self.sample):
            known = ~np.isin(self.sample.folds, list(left_out))
            source, target = (view.axes.coordinates(view.paired[known]) for view in self._views)
            return Alignment(self.sample.source.axes, self.sample.target.axes, source.T @ target)
        return self.refined(self.coarse(left_out), left_out)

    def coarse(self, left_out: Collection[int] = ()) -> Array:
        """Return the result of `coarse_search`: a cross-product in the views' leading axes."""
        rng = np.random.default_rng([self._seed % 2**64, len(left_out), *left_out])
        return coarse_search(*self._without(self._centres, left_out), rng).astype(np.float64)

    def refined(
        self, start: Array, left_out: Collection[int] = (), widest: int = _WIDTHS[-1]
    ) -> Alignment:
        """Match the rows in more and more axes, up to `widest`, from a `coarse` result."""
        axes = self.sample.source.axes, self.sample.target.axes
        factors = np.outer(axes[0].factors(WHITENING), axes[1].factors(WHITENING))
        whitened = start * factors[: start.shape[0], : start.shape[1]]
        # Its size decides how much it counts beside the pairs.
        whitened *= np.linalg.norm(start) / (np.linalg.norm(whitened) or 1)
        source, target = self._without(self._whitened, left_out)
        n_rounds = 1 if len(source.paired) >= _MANY_PAIRS else 2
        widths = [width for width in _WIDTHS if width <= widest for _ in range(n_rounds)]
        starts, all_axes = whitened[None].astype(np.float32), max(factors.shape)
        crosses, _ = matching_rounds(source, target, starts, [*widths, all_axes], _TEMPERATURE)
        return Alignment(*axes, crosses[0] / factors)

    def _without(self, views: list[Points], left_out: Collection[int]) -> tuple[Points, Points]:
        known = ~np.isin(self.sample.folds, list(left_out))
        source, target = (replace(points, paired=points.paired[known]) for points in views)
        return source, target

    @cached_property
    def _centres(self) -> list[Points]:
        return [cluster_centres(_points(view, 0)) for view in self._views]

    @cached_property
    def _whitened(self) -> list[Points]:
        return [_points(view, WHITENING) for view in self._views]


def _points(view: ViewSample, whitening: float) -> Points:
    # In units of the view's own spread, which float32 can hold.
    factors = view.axes.factors(whitening) / np.sqrt(view.axes.mean_variance)

    def singles(rows: Array) -> Singles:
        return (view.axes.coordinates(rows) * factors).astype(np.float32)

    unpaired = singles(view.unpaired[:_MATCHED_ROWS])
    masses = np.full(len(unpaired), 1 / len(unpaired), np.float32)
    return Points(unpaired, masses, singles(view.paired))
