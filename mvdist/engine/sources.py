"""Where a fit's summaries come from: the rows themselves, or running totals of batches.

The third source, the cache that `retrain` uses, is in `lifecycle`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.engine.passes import Reduction, reduce
from mvdist.errors import InputError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Pass:
    """One reduction over some views of every row.

    Attributes
    ----------
    title : the caption of the progress bar
    recurs : whether the next fit will ask for the same reduction, so that caching it pays
    replaces_last : whether it is the previous pass over again, in another form
    """

    reduction: Reduction[Any]
    views: Sequence[str]
    title: str
    recurs: bool = True
    replaces_last: bool = False


class SummarySource:
    """The source of a plain fit: every pass reads the corpus, and no choice is remembered."""

    grows = False
    # Whether the rows can be read again after the fit.
    keeps_rows = True

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.n_rows = corpus.n_rows

    def summarise(self, wanted: Pass) -> Any:
        """Return the summary of all rows."""
        return reduce(self.corpus, wanted.views, wanted.reduction, wanted.title)

    def remember(
        self, name: str, settings: object, choose: Callable[[], tuple[Value, Block | None]]
    ) -> Value:
        """Return an earlier fit's choice of this name and these settings, or else a new one."""
        return choose()[0]

    def presence_patterns(self) -> set[frozenset[str]]:
        """Return each set of views that some row is known to have."""
        return self.corpus.presence_patterns()

    def every_row(self, title: str) -> Corpus:
        """Return all the rows, for a pass that is not a reduction."""
        return self.corpus


@dataclass(frozen=True)
class RunningTotal:
    """The summary of the batches that `partial_fit` has been given, and their number of rows."""

    summary: Any
    n_rows: int


class BatchSource(SummarySource):
    """The source of `partial_fit`: the one pass reads a batch, and adds the earlier batches.

    Attributes
    ----------
    total : the running total with this batch, once the pass has been made
    """

    grows = True
    keeps_rows = False

    def __init__(self, batch: Corpus, earlier: RunningTotal | None) -> None:
        super().__init__(batch)
        self.n_rows += earlier.n_rows if earlier else 0
        self.total: RunningTotal | None = None
        self._earlier = earlier

    def summarise(self, wanted: Pass) -> Any:
        if not wanted.recurs or (self.total and not wanted.replaces_last):
            raise _needs_earlier_rows(wanted.title)
        summary = super().summarise(wanted)
        if self._earlier:
            summary = wanted.reduction.merge(self._earlier.summary, summary)
        self.total = RunningTotal(summary, self.n_rows)
        return summary

    def presence_patterns(self) -> set[frozenset[str]]:
        # Every batch must get the same kind of summary, and a later one may lack any view.
        views = frozenset(self.corpus.views)
        return {views, *(views - {view} for view in views)}

    def every_row(self, title: str) -> Corpus:
        raise _needs_earlier_rows(title)


def _needs_earlier_rows(title: str) -> InputError:
    return InputError(
        f"this fit needs another pass over the rows ({title.lower()}), and partial_fit keeps "
        "none; use fit, or start with a batch of more rows than columns"
    )
