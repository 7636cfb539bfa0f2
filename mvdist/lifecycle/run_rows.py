"""The rows of one retraining run, whose passes go through the cache if they are a stored corpus."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.data.base import Corpus
from mvdist.data.inputs import Views, as_corpus
from mvdist.data.store.manifest import Segment
from mvdist.data.store.stored import StoredCorpus, open_corpus
from mvdist.data.store.summary_files import state_of, summary_folder
from mvdist.engine.cache import Counted, SummaryCache
from mvdist.engine.passes import Reduction
from mvdist.engine.sources import Pass, SummarySource
from mvdist.lifecycle.holdout import TrainingRows
from mvdist.storage.location import Location, PathLike


def opened(corpus: PathLike | Views) -> Corpus:
    """Return the stored corpus at a path, or views in any other form as a corpus."""
    return open_corpus(corpus) if isinstance(corpus, str | os.PathLike) else as_corpus(corpus)


class RunRows:
    """Rows that every pass reads in full. Arrays and files can change without a trace."""

    is_cached = False
    segments: Sequence[Segment] = ()

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus

    def summarise(self, reduction: Reduction[Any], title: str, values: bool = True) -> Counted:
        """Return a summary of every view of every row, and how many rows were read for it.

        `values` is False if the reduction needs no more than the rows' ids, labels and hashes.
        """
        wanted = Pass(reduction, list(self.corpus.views), title)
        return SummarySource(self.corpus).summarise(wanted), self.corpus.n_rows

    def summarise_training(self, training: TrainingRows, wanted: Pass) -> Counted:
        """Return a summary of the corpus's training rows, and how many were read for it."""
        return SummarySource(training).summarise(wanted), training.n_rows

    def states(self) -> dict[str, str]:
        """Return, by each segment's name, a hash that changes whenever its rows do."""
        return {segment.name: state_of(segment) for segment in self.segments}

    def n_rows_since(self, states: Mapping[str, str]) -> int:
        """Return how many rows are new or in a changed segment since a run had these `states`."""
        same = [old for old in self.segments if states.get(old.name) == state_of(old)]
        return self.corpus.n_rows - sum(segment.n_live for segment in same)

    def remove_unused_summaries(self) -> None:
        """Remove from the cache, if there is one, what this run had no use for."""


class CachedRows(RunRows):
    """A stored corpus, whose segments' summaries are cached for one registry."""

    is_cached = True
    corpus: StoredCorpus

    def __init__(self, corpus: StoredCorpus, registry: Location) -> None:
        super().__init__(corpus)
        self.segments = corpus.manifest.segments
        folder = summary_folder(corpus.root, registry)
        self._cache = SummaryCache(folder, len(self.segments), cache(self._ids_of))

    def summarise(self, reduction: Reduction[Any], title: str, values: bool = True) -> Counted:
        wanted = Pass(reduction, list(self.corpus.views), title)
        rows = self._rows_of(self.segments, values)
        return self._cache.summarise(rows, wanted, self._context(values))

    def summarise_training(self, training: TrainingRows, wanted: Pass) -> Counted:
        whole = self._rows_of(self.segments)
        rows = dict(zip(whole, training.of_segments(list(whole.values())), strict=True))
        return self._cache.summarise(rows, wanted, (self._context(), training.holdout))

    def summarise_each(
        self,
        segments: Sequence[Segment],
        reduction: Reduction[Any],
        title: str,
        for_later: Reduction[Any],
    ) -> list[Any]:
        """Return each segment's summary. The same pass caches `for_later` for `summarise`."""
        to_cache = Pass(for_later, list(self.corpus.views), title)
        return self._cache.fill_beside(
            self._rows_of(segments), to_cache, self._context(), reduction
        )

    def remove_unused_summaries(self) -> None:
        self._cache.remove_unused()

    def _rows_of(self, segments: Sequence[Segment], values: bool = True) -> dict[str, Corpus]:
        return {state_of(segment): self.corpus.only([segment], values) for segment in segments}

    def _ids_of(self, state: str) -> NDArray[Any]:
        rows = self.corpus.only([each for each in self.segments if state_of(each) == state])
        return np.concatenate([block.ids for block in rows.local_blocks([])])

    def _context(self, values: bool = True) -> object:
        # All the views, whichever a pass reads, because all of them decide what is held out.
        return dict(self.corpus.views), self.corpus.text_ids, self.corpus.text_labels, values
