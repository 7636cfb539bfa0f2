"""Moments of rows that need not have every view, kept apart by which views they have."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mvdist.corpus.block import Block, Mask
from mvdist.errors import MemoryBudgetError
from mvdist.reductions.folds import COUNTED_KEYS, ByFold, Folds
from mvdist.reductions.moments import JointMoments, Moments
from mvdist.solvers.overlaps import Group, OverlapCovariance, Pattern, filled

ByPattern = dict[Pattern, Moments]

# Six views have 63 patterns. More views could have millions, and hardly ever do.
_PLANNED_PATTERNS = 64


def patterns_in(block: Block, views: Sequence[str]) -> Iterator[tuple[Pattern, Mask]]:
    """Each set of views that occurs in the block, other than none, and the rows that have it."""
    present = np.column_stack([block.present[view] for view in views])
    for own in present[:1] if present.all() else np.unique(present, axis=0):
        if own.any():
            yield tuple(np.flatnonzero(own).tolist()), (present == own).all(axis=1)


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
        rows = {own: mask for own, mask in patterns_in(block, views) if len(own) >= self.fewest}
        self._require_room(rows)
        summary = {}
        for pattern in sorted(rows):
            own, widths = (
                block.take(rows[pattern]),
                {views[v]: self.widths[views[v]] for v in pattern},
            )
            narrowed = replace(own, present={view: own.present[view] for view in widths})
            summary[pattern] = JointMoments(widths).summarise(narrowed)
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
        used = block.take(np.sum(list(block.present.values()), axis=0) >= self.fewest)
        return replace(folds, keys=np.unique(used.fold_keys())[:COUNTED_KEYS])
