"""What later batches have added to the rows of a quarantined batch, to be kept if it is dropped."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.data.block import Block
from mvdist.data.store.gate_decisions import batches_of
from mvdist.data.store.manifest import BatchRef, Segment, read_manifest
from mvdist.data.store.stored import StoredCorpus
from mvdist.errors import warn
from mvdist.ingestion.selection import Selection, find_ids


@dataclass(frozen=True)
class Additions(Selection):
    """Stored rows whose `facts` show only the views, labels and groups that came later."""

    added: Block

    @property
    def facts(self) -> Block:
        return self.added

    def where(self, keep: NDArray[np.bool_]) -> "Additions":
        return Additions(self.root, self.views, super().where(keep).picks, self.added.take(keep))


def added_after(corpus: StoredCorpus, segment: Segment, batch: BatchRef) -> Additions | None:
    """What the segment's rows have gained since `batch`; None if no later batch changed them."""
    batches = batches_of(segment)
    bases = [later.base_version or 0 for later in batches[batches.index(batch) + 1 :]]
    if not (version := next((base for base in bases if base > (batch.base_version or 0)), 0)):
        return None
    if (then := read_manifest(corpus.root, version)) is None:
        warn(
            f"later files added to {segment.n_live:,} of these rows, and since a compaction their "
            "values cannot be told from the batch's; ingest those files again"
        )
        return None
    rows = Selection.of(corpus.root, corpus.views, [segment])
    now = rows.facts
    found, places = find_ids(corpus.root, corpus.views, then.segments, pd.Index(now.ids))
    before = found.facts.take(np.argsort(places))
    added = replace(
        now,
        present={view: has & ~before.present[view] for view, has in now.present.items()},
        labels=_gained(now.labels, before.labels, None),
        groups=_gained(now.groups, before.groups, ""),
    )
    return Additions(rows.root, rows.views, rows.picks, added)


def _gained(now: Any, before: Any, blank: str | None) -> Any:
    return now if now is None or before is None else np.where(before == blank, now, blank)
