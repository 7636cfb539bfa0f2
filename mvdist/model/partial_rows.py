"""Find out during a fit whether some rows have two views but not all.

Dask arrays, Zarr arrays and computed rows show that only when they are read. A pass of its own
would double the cost of complete rows, so the fit's first pass looks, and the fit starts again if
it has to.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from mvdist.data.base import patterns_of
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.engine.sources import Pass, SummarySource
from mvdist.reductions.combined import Together

Fitted = TypeVar("Fitted")
Patterns = set[frozenset[str]]


def fit_with_found_patterns(
    fit: Callable[[PassRunner], Fitted],
    uses_partial_rows: Callable[[PassRunner], bool],
    passes: PassRunner,
) -> Fitted:
    """Return `fit(passes)`, as it would be if the rows' sets of views had been known beforehand.

    `uses_partial_rows` is false of `passes`, and may turn out true once the rows have been read.
    """

    def stop_if_partial() -> None:
        if uses_partial_rows(watched):
            raise _StartAgain

    watched = replace(passes, source=_PatternFindingSource(passes.source, stop_if_partial))
    try:
        return fit(watched)
    except _StartAgain:
        pass
    return fit(watched)


@dataclass(frozen=True)
class PresencePatterns:
    """The reduction that gives each set of views that some row has."""

    summary_bytes: int = 0
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> Patterns:
        return patterns_of(block.present)

    def merge(self, first: Patterns, second: Patterns) -> Patterns:
        return first | second


class _StartAgain(Exception):
    """The fit has chosen its route for complete rows, and they are not."""


class _PatternFindingSource(SummarySource):
    """A plain source whose first pass over every view finds the patterns, and calls `on_found`."""

    def __init__(self, source: SummarySource, on_found: Callable[[], None]) -> None:
        super().__init__(source.corpus)
        self._source, self._on_found = source, on_found
        self._patterns: Patterns | None = None

    def summarise(self, wanted: Pass) -> Any:
        if self._patterns is not None or len(wanted.views) < len(self.corpus.views):
            return self._source.summarise(wanted)
        both = Together({"fit": wanted.reduction, "patterns": PresencePatterns()})
        summaries = self._source.summarise(replace(wanted, reduction=both))
        self._patterns = summaries["patterns"]
        self._on_found()
        return summaries["fit"]

    def presence_patterns(self) -> Patterns:
        return self._patterns or self._source.presence_patterns()
