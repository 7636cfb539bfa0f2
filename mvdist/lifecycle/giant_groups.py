"""Keep a group that has much of the corpus out of the held-out share, where its hash put it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.data.store.stored import StoredCorpus
from mvdist.lifecycle.holdout import Holdout
from mvdist.lifecycle.segments import Segments, Unversioned
from mvdist.lifecycle.survey import Survey, Surveyed
from mvdist.metrics.held_out_pairs import FEWEST_ROWS
from mvdist.records import storable
from mvdist.storage.documents import encode_document

FORMAT_VERSION = 1
# As a share of all rows. So there can be no more than three giant groups.
_GIANT, _N_SUSPECTS = 0.25, 8


@storable("group_sizes")
@dataclass(frozen=True)
class _GroupSizes:
    """The reduction that counts the rows with each of these fold keys."""

    keys: tuple[int, ...]
    summary_bytes: int = 0
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> NDArray[np.int64]:
        keys = block.fold_keys()
        return np.array([np.count_nonzero(keys == np.uint64(key)) for key in self.keys], np.int64)

    def merge(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
        return first + second


def survey_without_giants(
    source: Segments | Unversioned, holdout: Holdout
) -> tuple[Holdout, Surveyed, int]:
    """Survey the rows, with any giant group moved to the training side.

    Returns the holdout that does so, the survey's result, and how many rows were read for it.
    """
    while True:
        surveyed, n_read = source.summary(Survey.of(source.corpus.views, holdout), "Surveying")
        if (giant := _held_out_giant(source, holdout.share, surveyed)) is None:
            return holdout, surveyed, n_read
        holdout = replace(holdout, exempt=tuple(sorted({*holdout.exempt, giant})))


def recorded_giants(corpus: StoredCorpus) -> tuple[int, ...]:
    """The fold keys of groups that were trained on as giants, and so stay on that side."""
    return tuple(int(name.partition(".")[0], 16) for name in (corpus.root / "holdout").names())


def record_giants(corpus: StoredCorpus, keys: Sequence[int]) -> None:
    document = encode_document({"side": "training"}, FORMAT_VERSION)
    for key in keys:
        with suppress(FileExistsError):
            (corpus.root / "holdout" / f"{key:016x}.json").publish(document, replace=False)


def _held_out_giant(source: Segments | Unversioned, share: float, surveyed: Surveyed) -> int | None:
    n_rows, n_held_out = surveyed.tally.sum(axis=0)
    if n_held_out <= _GIANT * n_rows or _keeps_its_held_out_rows(source.corpus):
        return None
    keys, counts = np.unique(surveyed.held_out.rows.fold_keys(), return_counts=True)
    largest = np.argsort(-counts, kind="stable")[:_N_SUSPECTS]
    if not (suspects := sorted(keys[largest[counts[largest] >= FEWEST_ROWS]].tolist())):
        return None
    sizes, _ = source.summary(_GroupSizes(tuple(suspects)), "Counting groups", values=False)
    size = sizes.max()
    # Short of half of the rows, it is better held out than leaving too few to compare on.
    others_remain = n_held_out - size >= max(FEWEST_ROWS, share / 2 * (n_rows - size))
    is_giant = size > (_GIANT if others_remain else 0.5) * n_rows
    return suspects[sizes.argmax()] if is_giant else None


def _keeps_its_held_out_rows(corpus: Corpus) -> bool:
    """mvdist 0.2 promised a corpus that its rows would never change sides."""
    return isinstance(corpus, StoredCorpus) and corpus.manifest.first_format == 1
