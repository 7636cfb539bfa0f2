"""Moments of rows that need not have every view, kept apart by which views they have."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import add

import numpy as np

from mvdist.arrays import Mask
from mvdist.data.block import Block
from mvdist.data.patterns import patterns_in
from mvdist.errors import MemoryBudgetError
from mvdist.linalg.moments import Moments
from mvdist.linalg.overlaps import OverlapCovariance, Pattern, mean_filled
from mvdist.records import storable
from mvdist.reductions.folds import ByFold
from mvdist.reductions.group_by import GroupBy, merge_by_key
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.usable_rows import count_views

ByPattern = dict[Pattern, Moments]

# Six views have 63 patterns. More views could have millions, and hardly ever do.
_PLANNED_PATTERNS = 64


@storable("of_present_views")
@dataclass(frozen=True)
class _OfPresentViews(JointMoments):
    """For rows that all have the same views or none, the moments of those views."""

    def summarise(self, block: Block) -> Moments:
        present = {view: block.present[view] for view in self.widths if block.present[view].any()}
        moments = JointMoments({view: self.widths[view] for view in present})
        return moments.summarise(replace(block, present=present))


@storable("by_presence")
@dataclass(frozen=True)
class ByPresence(GroupBy):
    """Gives the `Moments` of the rows with each pattern of at least `fewest` present views.

    It raises `MemoryBudgetError` if the patterns need more than `limit` bytes.
    """

    widths: Mapping[str, int]
    fewest: int
    limit: int

    @property
    def summary_bytes(self) -> int:
        n_views, widths = len(self.widths), np.array(list(self.widths.values()), float)
        # A view is in half of the patterns, and a pair of views in a quarter.
        mean_entries = (widths.sum() ** 2 + (widths**2).sum()) / 4
        return int(8 * min(2**n_views, _PLANNED_PATTERNS) * mean_entries)

    @property
    def inner(self) -> JointMoments:
        return _OfPresentViews(self.widths)

    def summarise(self, block: Block) -> ByPattern:
        views, positions = list(self.widths), np.full(len(block), -1)
        patterns: list[Pattern] = []
        for names, rows in patterns_in(block, views):
            if len(names) >= self.fewest:
                positions[rows] = len(patterns)
                patterns.append(tuple(map(views.index, names)))
        self._require_room(patterns)
        return self.by_key(block, (positions, patterns))

    def merge(self, first: ByPattern, second: ByPattern) -> ByPattern:
        self._require_room(first | second)
        return super().merge(first, second)

    def _require_room(self, patterns: Collection[Pattern]) -> None:
        widths = list(self.widths.values())
        needed = sum(8 * sum(widths[view] for view in pattern) ** 2 for pattern in patterns)
        if needed > max(self.limit, self.summary_bytes):
            raise MemoryBudgetError(
                f"the rows have {len(patterns):,} or more different sets of views, whose "
                "covariances do not fit; use fewer views or columns, or raise the Dask setting "
                "mvdist.summary-budget"
            )


@storable("filled_moments")
@dataclass(frozen=True)
class FilledMoments(Moments):
    """The moments of rows whose absent views are set to their means. They add up by pattern."""

    patterns: ByPattern = field(default_factory=dict)
    widths: tuple[int, ...] = ()

    @classmethod
    def of(cls, patterns: ByPattern, widths: Sequence[int]) -> "FilledMoments":
        """Return the moments of the rows of all these patterns."""
        whole = mean_filled(patterns, widths)
        return cls(whole.n_rows, whole.mean, whole.scatter, None, patterns, tuple(widths))

    def __add__(self, other: Moments) -> "FilledMoments":
        assert isinstance(other, FilledMoments)
        return self.of(merge_by_key(self.patterns, other.patterns, add), self.widths)

    def covariance(self, widths: Sequence[int]) -> OverlapCovariance:
        matrix = super().covariance(widths).matrix
        return OverlapCovariance(self.n_rows, matrix, tuple(widths), self.patterns)


@storable("partial_rows_by_fold")
@dataclass(frozen=True)
class PartialRowsByFold(ByFold):
    """`ByFold` that counts the keys of rows with `fewest` views, and not only of complete rows."""

    fewest: int = 1

    def _counted(self, block: Block) -> Mask:
        return count_views(block) >= self.fewest
