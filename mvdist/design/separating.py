"""Changes to the rows after which the folds of a cross-validation are independent."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mvdist.arrays import Array, dense, reciprocal
from mvdist.data.block import Block
from mvdist.design.batches import RegressedBatches
from mvdist.design.stretches import Stretches
from mvdist.records import storable
from mvdist.reductions.folds import N_FOLDS
from mvdist.reductions.group_by import merge_by_key

_ROUNDING = 1e-12


@storable("batches_added")
@dataclass(frozen=True, eq=False)
class AddBatches:
    """Appends the `batches` to the view `confounds`, which it makes if the block has none."""

    batches: RegressedBatches
    confounds: str

    def __call__(self, block: Block) -> Block:
        # Rows keep the folds that their measured values give them.
        block, name = block.with_digests(), self.confounds
        columns = self.batches.columns(block.ids)
        if name in block.values:
            columns = np.hstack([dense(block.values[name]), columns])
        present = {name: np.ones(len(block), bool)} | block.present
        return replace(block, values=block.values | {name: columns}, present=present)


# By stretch and view, (5, columns): the sums over the observed cells x, at the times t within the
# stretch, of 1, t, t², x and xt.
TrendSums = dict[tuple[int, str], Array]


@dataclass(frozen=True)
class StretchSums:
    """The reduction that gives the `TrendSums` of the views in `widths`, without the borders."""

    stretches: Stretches
    widths: dict[str, int]
    scratch_bytes: int = 0

    @property
    def summary_bytes(self) -> int:
        return 8 * 5 * N_FOLDS * sum(self.widths.values())

    def summarise(self, block: Block) -> TrendSums:
        numbers, times = self.stretches.numbers(block.ids), self.stretches.times(block.ids)
        is_inner, sums = ~self.stretches.is_border(block.ids), {}
        for number, view in product(np.unique(numbers[is_inner]).tolist(), self.widths):
            rows = is_inner & (numbers == number) & block.present[view]
            values, powers = dense(block.values[view][rows]), times[rows] ** np.arange(3)[:, None]
            is_observed = ~np.isnan(values)
            of_values = powers[:2] @ np.where(is_observed, values, 0)
            sums[number, view] = np.vstack([powers @ is_observed, of_values])
        return sums

    def merge(self, first: TrendSums, second: TrendSums) -> TrendSums:
        return merge_by_key(first, second, np.add)


@dataclass(frozen=True)
class SeparateStretches:
    """Leaves out the border of each stretch, and takes the stretch's own level and slope from it.

    The first keeps a held-out row from having neighbours among the training rows. The second takes
    out trends, and keeps the rows on both sides from showing how far a random walk moved between
    them. `lines` has the level and slope (2, columns), by stretch and view.
    """

    stretches: Stretches
    lines: Mapping[tuple[int, str], Array]

    @classmethod
    def of(cls, stretches: Stretches, sums: TrendSums) -> "SeparateStretches":
        """Fit the lines by least squares. The views keep their means."""
        totals = {
            view: np.sum([sums[key] for key in sums if key[1] == view], 0) for _, view in sums
        }
        lines = {}
        for (number, view), (count, t, tt, x, xt) in sums.items():
            mean_time, means = t * reciprocal(count), x * reciprocal(count)
            spread = np.where(count > 2, tt - t * mean_time, 0)
            slopes = (xt - t * means) * reciprocal(np.where(spread > _ROUNDING * count, spread, 0))
            levels = means - slopes * mean_time - totals[view][3] * reciprocal(totals[view][0])
            line = np.array([levels, slopes])
            # A constant column must stay so.
            lines[number, view] = np.where(np.abs(line) > _ROUNDING * np.abs(means), line, 0)
        return cls(stretches, lines)

    def __call__(self, block: Block) -> Block:
        block = block.take(~self.stretches.is_border(block.ids))
        numbers, times = self.stretches.numbers(block.ids), self.stretches.times(block.ids)
        views = {view for _, view in self.lines}
        values = {view: dense(block.values[view]).astype(np.float64) for view in views}
        for (number, view), (levels, slopes) in self.lines.items():
            rows = numbers == number
            values[view][rows] -= levels + times[rows, None] * slopes
        return replace(block, values=block.values | values)
