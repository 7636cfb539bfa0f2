"""Move a giant group, one with much of the corpus, from the held-out share to the training rows.

Groups are held out whole by their hash, which could otherwise leave little to train on.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.store.stored import StoredCorpus
from mvdist.lifecycle.holdout import Holdout
from mvdist.lifecycle.kept_design import keeps_its_held_out_rows
from mvdist.lifecycle.run_rows import RunRows
from mvdist.lifecycle.survey import Survey, SurveyResult
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.records import storable
from mvdist.storage.documents import encode_document

FORMAT_VERSION = 1
# As a share of all rows. So there can be no more than three giant groups.
_GIANT, _N_SUSPECTS = 0.25, 8


@storable("group_sizes")
@dataclass(frozen=True)
class GroupSizes:
    """The reduction that counts the rows with each of these fold keys."""

    keys: tuple[int, ...]
    summary_bytes: int = 0
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> NDArray[np.int64]:
        keys = block.fold_keys()
        return np.array([np.count_nonzero(keys == np.uint64(key)) for key in self.keys], np.int64)

    def merge(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
        return first + second


def survey_without_giants(rows: RunRows, holdout: Holdout) -> tuple[Holdout, SurveyResult, int]:
    """Survey the rows, with any giant group moved to the training side.

    Returns the holdout that does so, the survey's result, and how many rows were read for it.
    """
    while True:
        surveyed, n_read = rows.summarise(Survey.of(rows.corpus.views, holdout), "Surveying")
        if (giant := _held_out_giant(rows, holdout.share, surveyed)) is None:
            return holdout, surveyed, n_read
        holdout = replace(holdout, exempt=tuple(sorted({*holdout.exempt, giant})))


def known_giants(corpus: Corpus, before: Holdout | None) -> tuple[int, ...]:
    """Return the giant groups that earlier runs trained on.

    A stored corpus records those itself. For arrays, only the current version's record has them.
    """
    if isinstance(corpus, StoredCorpus):
        return recorded_giants(corpus)
    return before.exempt if before else ()


def recorded_giants(corpus: StoredCorpus) -> tuple[int, ...]:
    """The fold keys of groups that were trained on as giants, and so stay on that side."""
    return tuple(int(name.partition(".")[0], 16) for name in (corpus.root / "holdout").names())


def record_giants(corpus: StoredCorpus, keys: Sequence[int]) -> None:
    """Record in the corpus that the groups with these fold keys stay on the training side."""
    document = encode_document({"side": "training"}, FORMAT_VERSION)
    for key in keys:
        with suppress(FileExistsError):
            (corpus.root / "holdout" / f"{key:016x}.json").publish(document, replace=False)


def _held_out_giant(rows: RunRows, share: float, surveyed: SurveyResult) -> int | None:
    """Return the fold key of a giant group among the held-out rows, if there is one."""
    n_rows, n_held_out = surveyed.tally.sum(axis=0)
    if n_held_out <= _GIANT * n_rows or keeps_its_held_out_rows(rows.corpus):
        return None
    keys, counts = np.unique(surveyed.held_out.rows.fold_keys(), return_counts=True)
    largest = np.argsort(-counts, kind="stable")[:_N_SUSPECTS]
    if not (suspects := sorted(keys[largest[counts[largest] >= FEWEST_ROWS]].tolist())):
        return None
    sizes, _ = rows.summarise(GroupSizes(tuple(suspects)), "Counting groups", values=False)
    size = sizes.max()
    # Short of half of the rows, it is better held out than leaving too few to compare on.
    others_remain = n_held_out - size >= max(FEWEST_ROWS, share / 2 * (n_rows - size))
    is_giant = size > (_GIANT if others_remain else 0.5) * n_rows
    return suspects[sizes.argmax()] if is_giant else None
