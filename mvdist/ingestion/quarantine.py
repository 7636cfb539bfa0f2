"""Find and describe the quarantined rows of a corpus. `quarantine_changes` changes them.

The gate of `retrain` keeps a faulty batch out of training until an operator decides. Public names
and messages call such a batch a "held segment".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.store.gate_decisions import (
    GateDecisions,
    batches_of,
)
from mvdist.data.store.manifest import (
    BatchRef,
    Manifest,
    Segment,
    read_manifest,
    readable_manifests,
)
from mvdist.data.store.segment_reader import SegmentReader
from mvdist.data.store.stored import StoredCorpus, open_corpus
from mvdist.errors import InputError, listing
from mvdist.ingestion.selection import Selection, find_ids
from mvdist.storage.location import PathLike

_SHOWN_IDS = 3
SHORT_NAME_LENGTH = 8


@dataclass(frozen=True)
class QuarantinedSegment:
    """Rows that stay out of training until they are accepted or dropped together.

    Attributes
    ----------
    name : str
        What `accept_segment` and `drop_segment` take. It stays the same if the rows are rewritten.
    n_rows : int
        How many rows it has.
    first_ids : list of str
        The ids of up to three of them.
    reason : str
        What the gate found.
    changed_stored_rows : bool
        Whether the batch completed or replaced rows that were stored before it.
    """

    name: str
    n_rows: int
    first_ids: list[str]
    reason: str
    changed_stored_rows: bool = False

    @property
    def short_name(self) -> str:
        return self.name[:SHORT_NAME_LENGTH]

    def __str__(self) -> str:
        rows = f"{self.n_rows:,} row{'s' * (self.n_rows != 1)}"
        ids = "ids such as" if self.n_rows > len(self.first_ids) else "id" + "s" * (self.n_rows > 1)
        return (
            f"Segment {self.short_name} ({rows}; {ids} {listing(self.first_ids)}) is held: "
            f"{self.reason}."
        )


def held_segments(corpus: PathLike | StoredCorpus) -> list[QuarantinedSegment]:
    """List the segments that the gate has quarantined.

    They stay out of training until `accept_segment` or `drop_segment` is called.

    Parameters
    ----------
    corpus : str, Path or Corpus
        A stored corpus, or its folder or URL.

    Returns
    -------
    list of QuarantinedSegment
        Each has a `name`, `n_rows`, its `first_ids` and the gate's `reason`.

    Examples
    --------
    >>> for segment in mvdist.held_segments("corpus.zarr"):  # doctest: +SKIP
    ...     print(segment.name, segment.reason)
    """
    corpus = corpus if isinstance(corpus, StoredCorpus) else open_corpus(corpus)
    return describe_quarantined(corpus, GateDecisions.read(corpus.root))


def describe_quarantined(
    corpus: StoredCorpus, decisions: GateDecisions
) -> list[QuarantinedSegment]:
    """Return the name, size and reason of each quarantined batch."""
    return [
        QuarantinedSegment(
            batch.name,
            sum(segment.n_live for segment in segments),
            _first_ids(corpus, segments[0]),
            decisions.why_quarantined(batch.name),
            changed_stored_rows=batch.base_version != 0,
        )
        for batch, segments in _quarantined_batches(corpus, decisions).items()
    ]


def held_ids(path: PathLike, name: str) -> list[Any]:
    """Return the ids of all rows of one quarantined segment.

    Parameters
    ----------
    path : str or Path
        The corpus's folder or URL.
    name : str
        The segment's name from `held_segments`, or enough of its start to tell it from the others.

    Returns
    -------
    list of int or list of str
        One id for each row, in their stored order.

    Raises
    ------
    InputError
        If `name` does not pick exactly one quarantined segment.

    Examples
    --------
    >>> mvdist.held_ids("corpus.zarr", "5a454599")  # doctest: +SKIP
    [1041, 1042]
    """
    corpus = open_corpus(path)
    _, segments = named_batch(corpus, GateDecisions.read(corpus.root), name)
    return ids_in(corpus, segments).tolist()


def without_quarantined(corpus: StoredCorpus, decisions: GateDecisions) -> StoredCorpus:
    """Return the corpus without its quarantined segments."""
    return corpus.only(
        [segment for segment in corpus.manifest.segments if not decisions.quarantines(segment)]
    )


def count_changed_in_quarantine(
    corpus: StoredCorpus, decisions: GateDecisions, threshold: float
) -> int:
    """Count the stored rows that quarantined batches changed. Return 0 up to `threshold`."""
    changing = {
        batch: segments
        for batch, segments in _quarantined_batches(corpus, decisions).items()
        if batch.base_version != 0
    }
    # The exact count reads ids, so the segments' sizes are tried first.
    if sum(segment.n_live for segments in changing.values() for segment in segments) <= threshold:
        return 0
    count = 0
    for batch, segments in changing.items():
        ids = ids_in(corpus, segments)
        if (base := version_before(corpus, batch)) is not None:
            sound = [segment for segment in base.segments if not decisions.quarantines(segment)]
            ids = ids[find_ids(corpus.root, corpus.views, sound, ids)[1]]
        count += len(ids)
    return count if count > threshold else 0


def _quarantined_batches(
    corpus: StoredCorpus, decisions: GateDecisions
) -> dict[BatchRef, list[Segment]]:
    segments: dict[BatchRef, list[Segment]] = {}
    for segment in corpus.manifest.segments:
        for batch in batches_of(segment):
            if batch.name in decisions.quarantined:
                segments.setdefault(batch, []).append(segment)
    return segments


def named_batch(
    corpus: StoredCorpus, decisions: GateDecisions, name: str
) -> tuple[BatchRef, list[Segment]]:
    """Return the quarantined batch whose name starts with `name`, and its segments."""
    quarantined = _quarantined_batches(corpus, decisions)
    named = [batch for batch in quarantined if name and batch.name.startswith(name)]
    if len(named) != 1:
        choices = (
            f"the held ones are {listing(batch.name for batch in quarantined)}"
            if quarantined
            else "none is"
        )
        raise InputError(f"{name!r} does not name one held segment of {corpus.path}; {choices}")
    return named[0], quarantined[named[0]]


def version_before(corpus: StoredCorpus, batch: BatchRef) -> Manifest | None:
    """The version with the earlier values of the rows that a batch changed; None if it is gone."""
    if batch.base_version is not None:
        return read_manifest(corpus.root, batch.base_version) if batch.base_version else Manifest()
    history = readable_manifests(corpus.root)
    first = next((index for index, old in enumerate(history) if batch.name in old.segment_names), 0)
    return history[first - 1] if first and history[first].operation == "ingest" else None


def ids_in(corpus: StoredCorpus, segments: list[Segment]) -> pd.Index:
    """Return the ids of these segments' rows, in their stored order."""
    rows = Selection.of(corpus.root, corpus.views, segments)
    return pd.Index(rows.facts.ids if segments else np.empty(0, np.int64))


def _first_ids(corpus: StoredCorpus, segment: Segment) -> list[str]:
    reader = SegmentReader(corpus.root, segment)
    block = next(block for block in range(segment.n_blocks) if segment.live_rows(block))
    return [str(row_id) for row_id in reader.ids(block)[reader.live(block)][:_SHOWN_IDS]]
