"""The rows of one run, and the cache of their summaries if the corpus has versions."""

from collections.abc import Mapping, Sequence
from typing import Any

from mvdist.data.base import Corpus
from mvdist.data.store.manifest import Segment
from mvdist.data.store.stored import StoredCorpus
from mvdist.data.store.summary_files import state_of, summary_folder
from mvdist.engine.passes import Reduction, reduce
from mvdist.lifecycle.holdout import TrainingRows
from mvdist.lifecycle.summaries import Piece, Summaries
from mvdist.storage.location import Location


class Unversioned:
    """Arrays or files, which can change without a trace. Nothing of them is ever cached."""

    caches = False

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus

    def summary(
        self, reduction: Reduction[Any], title: str, values: bool = True
    ) -> tuple[Any, int]:
        """Of every view of every row, with the number of rows that were read for it."""
        return reduce(self.corpus, list(self.corpus.views), reduction, title), self.corpus.n_rows

    def training_summary(
        self, rows: TrainingRows, views: Sequence[str], reduction: Reduction[Any], title: str
    ) -> tuple[Any, int]:
        return reduce(rows, views, reduction, title), rows.n_rows

    def states(self) -> dict[str, str]:
        """For each segment, a name for its live rows."""
        return {}

    def n_rows_since(self, states: Mapping[str, str]) -> int:
        """How many rows lie in segments that were not in these states."""
        return self.corpus.n_rows

    def sweep(self) -> None:
        pass


class Segments:
    """The same for the segments of a stored corpus."""

    caches = True

    def __init__(self, corpus: StoredCorpus, registry: Location) -> None:
        self.corpus = corpus
        self.segments = corpus.manifest.segments
        self.cache = Summaries(summary_folder(corpus.root, registry), len(self.segments))

    def piece(self, segment: Segment, values: bool = True) -> Piece:
        # All the views, whichever a pass reads, because all of them decide what is held out.
        form = repr((self.corpus.views, self.corpus.text_ids, values))
        return Piece(state_of(segment), form, self.corpus.only([segment], values))

    def summary(
        self, reduction: Reduction[Any], title: str, values: bool = True
    ) -> tuple[Any, int]:
        pieces = [self.piece(segment, values) for segment in self.segments]
        return self.cache.total(pieces, list(self.corpus.views), reduction, title)

    def training_summary(
        self, rows: TrainingRows, views: Sequence[str], reduction: Reduction[Any], title: str
    ) -> tuple[Any, int]:
        whole = [self.piece(segment) for segment in self.segments]
        pieces = [
            Piece(piece.state, f"{piece.form} without {rows.holdout!r}", training)
            for piece, training in zip(whole, rows.of_pieces([p.rows for p in whole]), strict=True)
        ]
        return self.cache.total(pieces, views, reduction, title)

    def states(self) -> dict[str, str]:
        return {segment.name: state_of(segment) for segment in self.segments}

    def n_rows_since(self, states: Mapping[str, str]) -> int:
        return sum(own.n_live for own in self.segments if states.get(own.name) != state_of(own))

    def sweep(self) -> None:
        self.cache.sweep()
