"""The rows of one fit, whose first pass also takes their fingerprints."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mvdist.data.base import Corpus, Part
from mvdist.data.block import Block, FoldHashing
from mvdist.engine.fold_hashing import choose_fold_hashing
from mvdist.engine.passes import reduce
from mvdist.engine.remembering import Remembering, Value, keep, plain_rows
from mvdist.linalg.covariance import Array
from mvdist.reductions.column_sums import ColumnSums, means_of
from mvdist.reductions.combined import After, Together
from mvdist.reductions.fingerprints import Fingerprinting, Prints


class Witnessed(Remembering):
    """Its blocks carry the fit's `FoldHashing`.

    The first pass that has every view sets `prints` and, if `takes_means`, `column_means`.
    """

    def __init__(self, corpus: Corpus, takes_means: bool = False) -> None:
        self._corpus = corpus
        self._summed = {view: spec.width for view, spec in corpus.views.items() if takes_means}
        self._fold_hashing = keep(
            corpus, "folds", None, lambda: (choose_fold_hashing(corpus), None)
        )
        self.grows = corpus.grows
        self._title: str | None = None
        self._choosing = False
        self.prints: Prints = {}
        self.column_means: dict[str, Array] = {}
        self.views, self.pairing_error, self.n_rows = (
            corpus.views,
            corpus.pairing_error,
            corpus.n_rows,
        )
        self.n_blocks, self.block_bytes = corpus.n_blocks, corpus.block_bytes
        self.text_ids = corpus.text_ids
        self.has_labels, self.has_groups = corpus.has_labels, corpus.has_groups

    def origin(self) -> dict[str, Any] | None:
        return self._corpus.origin()

    def split(self, views: Sequence[str], blocks_per_part: int) -> list[Part]:
        parts = self._corpus.split(views, blocks_per_part)
        return [replace(part, read=partial(_read, part.read, self._fold_hashing)) for part in parts]

    def plain_rows(self) -> Corpus:
        return plain_rows(self._corpus)

    def first_rows(self, count: int) -> Block:
        return self._corpus.first_rows(count)

    def summary(self, views: Sequence[str], reduction: Any, title: str) -> Any:
        reduction = After(reduction, self._fold_hashing)
        # A first pass keeps its form if repeated, as `partial_fit` merges it with earlier ones.
        is_first = not self._choosing and self._title in (None, title)
        if not is_first or set(views) != set(self.views):
            return reduce(self._corpus, views, reduction, title)
        self._title = title
        both = Together({"fit": Fingerprinting(reduction), "sums": ColumnSums(self._summed)})
        (summary, self.prints), sums = reduce(self._corpus, views, both, title).values()
        self.column_means = means_of(sums)
        return summary

    def kept(
        self, name: str, settings: object, choose: Callable[[], tuple[Value, Block | None]]
    ) -> Value:
        # A retrain that keeps the choice skips its passes, and must find the others unchanged.
        self._choosing = True
        try:
            return keep(self._corpus, name, settings, choose)
        finally:
            self._choosing = False


def _read(
    read: Callable[[Mapping[str, Any]], Iterator[Block]],
    fold_hashing: FoldHashing,
    inputs: Mapping[str, Any],
) -> Iterator[Block]:
    return map(fold_hashing, read(inputs))
