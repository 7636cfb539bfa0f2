"""Moments of rows that need not have every view, kept apart by which views they have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mvdist.corpus.block import Block
from mvdist.corpus.patterns import patterns_in
from mvdist.errors import MemoryBudgetError
from mvdist.reductions.folds import COUNTED_KEYS, ByFold, Folds
from mvdist.reductions.moments import JointMoments, Moments
from mvdist.reductions.pairs import count_views
from mvdist.solvers.overlaps import Group, OverlapCovariance, Pattern, filled

ByPattern = dict[Pattern, Moments]

# Six views have 63 patterns. More views could have millions, and hardly ever do.
_PLANNED_PATTERNS = 64


def merge_patterns(first: ByPattern, second: ByPattern) -> ByPattern:
    patterns = sorted(first.keys() | second.keys())
    return {own: first.get(own, Moments()) + second.get(own, Moments()) for own in patterns}


@dataclass(frozen=True)
class ByPresence:
    """The `Moments` of each pattern with at least `fewest` views, in up to `limit` bytes."""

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
    def scratch_bytes(self) -> int:
        return JointMoments(self.widths).scratch_bytes

    def summarise(self, block: Block) -> ByPattern:
        views = list(self.widths)
        found = {
            tuple(map(views.index, names)): (names, rows)
            for names, rows in patterns_in(block, views)
            if len(names) >= self.fewest
        }
        self._require_room(found)
        summary = {}
        for pattern, (names, rows) in sorted(found.items()):
            own = block.take(rows)
            own = replace(own, present={view: own.present[view] for view in names})
            summary[pattern] = JointMoments({v: self.widths[v] for v in names}).summarise(own)
        return summary

    def merge(self, first: ByPattern, second: ByPattern) -> ByPattern:
        self._require_room(first | second)
        return merge_patterns(first, second)

    def _require_room(self, patterns: Mapping[Pattern, object]) -> None:
        widths = list(self.widths.values())
        needed = sum(8 * sum(widths[view] for view in own) ** 2 for own in patterns)
        if needed > max(self.limit, self.summary_bytes):
            raise MemoryBudgetError(
                f"the rows have {len(patterns):,} or more different sets of views, whose "
                "covariances do not fit; use fewer views or columns, or raise the Dask setting "
                "mvdist.summary-budget"
            )


@dataclass(frozen=True)
class FilledMoments(Moments):
    """The moments of rows whose absent views are set to their means. They add up by pattern."""

    patterns: ByPattern = field(default_factory=dict)
    widths: tuple[int, ...] = ()

    @classmethod
    def of(cls, patterns: ByPattern, widths: Sequence[int]) -> "FilledMoments":
        own = filled(groups_of(patterns), widths)
        return cls(
            n_rows=own.n_rows,
            mean=own.mean,
            scatter=own.scatter,
            patterns=patterns,
            widths=tuple(widths),
        )

    def __add__(self, other: Moments) -> "FilledMoments":
        assert isinstance(other, FilledMoments)
        return self.of(merge_patterns(self.patterns, other.patterns), self.widths)

    def covariance(self, widths: Sequence[int]) -> OverlapCovariance:
        matrix = super().covariance(widths).matrix
        return OverlapCovariance(self.n_rows, matrix, tuple(widths), groups_of(self.patterns))


def groups_of(patterns: ByPattern) -> dict[Pattern, Group]:
    return {pattern: Group(own.n_rows, own.mean, own.scatter) for pattern, own in patterns.items()}


@dataclass(frozen=True)
class PartialRowsByFold(ByFold):
    """`ByFold` that counts the keys of rows with `fewest` views, and not only of complete rows."""

    fewest: int = 1

    def summarise(self, block: Block) -> Folds:
        folds = super().summarise(block)
        if not self.n_apart:
            return folds
        used = block.take(count_views(block) >= self.fewest)
        return replace(folds, keys=np.unique(used.fold_keys())[:COUNTED_KEYS])
