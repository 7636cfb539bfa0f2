"""What a batch changes in the rows whose ids are already stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Mask
from mvdist.data.annotations import spelt
from mvdist.data.arrays import AlignedRows, ArrayCorpus
from mvdist.data.block import Block
from mvdist.data.pairing import plain_names
from mvdist.data.readers.spill import arranged, spill_for
from mvdist.data.rows import ViewRows
from mvdist.errors import listing
from mvdist.ingestion.selection import Selection


@dataclass(frozen=True)
class Differences:
    """For each stored row that the batch names: does it gain something, and does it lose any?"""

    completed: Mask
    replaced: Mask
    conflict: str | None

    @property
    def changed(self) -> Mask:
        return self.completed | self.replaced


def compare(new: Block, old: Block) -> Differences:
    """Compare a batch's rows with the stored rows of the same ids, given the `facts` of each."""
    gains, differs, conflict = np.zeros(len(old), bool), np.zeros(len(old), bool), None
    old_fields = _fields(old)
    for field, (has, values) in _fields(new).items():
        had, before = old_fields[field]
        conflicts = has & had & (values != before)
        if conflicts.any() and not conflict:
            conflict = (
                f"{conflicts.sum():,} stored rows already have a different {field}, such as id "
                f"{listing(old.ids[conflicts], 3)}"
            )
        gains |= has & ~had
        differs |= conflicts
    return Differences(gains & ~differs, differs, conflict)


def _fields(facts: Block) -> dict[str, tuple[Mask, NDArray[Any]]]:
    fields: dict[str, tuple[Mask, NDArray[Any]]] = {
        f"value of view {view!r}": (present, facts.digests[view])
        for view, present in facts.present.items()
    }
    labels, groups = _filled(facts.labels, len(facts), None), _filled(facts.groups, len(facts), "")
    return fields | {"label": (pd.notna(labels), spelt(labels)), "group": (groups != "", groups)}


def _filled(column: NDArray[np.object_] | None, n_rows: int, blank: Any) -> NDArray[np.object_]:
    return np.full(n_rows, blank, object) if column is None else column


def overlay(
    ids: Any,
    layers: Sequence[tuple[Selection, NDArray[np.intp]]],
) -> ArrayCorpus:
    """Rows made of stored ones. A layer says where its rows go; the first with a value wins."""
    views = {}
    for view, spec in layers[0][0].views.items():
        spill, positions = spill_for(spec.width, spec.dtype, spec.sparse), np.full(len(ids), -1)
        n_spilled = 0
        for selection, places in layers:
            wanted = selection.facts.present[view] & (positions[places] < 0)
            for block in selection.where(wanted).blocks([view]):
                spill.append(block.values[view])
            positions[places[wanted]] = n_spilled + np.arange(wanted.sum())
            n_spilled += int(wanted.sum())
        if n_spilled:
            # Any NaN cells were accepted when these rows were stored.
            views[view] = arranged(ViewRows(spec, spill.finished(), positions)).with_missing_cells()
    if not views:
        # A segment lists at least one view, even if none of its rows has it.
        views[view] = ViewRows(spec, spill.finished(), positions)
    labels = _first_given(len(ids), None, [(rows.facts.labels, at) for rows, at in layers])
    groups = _first_given(len(ids), "", [(rows.facts.groups, at) for rows, at in layers])
    return ArrayCorpus(AlignedRows(views, plain_names(pd.Index(ids)), labels, groups))


def _first_given(
    n_rows: int, blank: Any, layers: Sequence[tuple[NDArray[np.object_] | None, NDArray[np.intp]]]
) -> NDArray[np.object_] | None:
    given = [(column, places) for column, places in layers if column is not None]
    result = np.full(n_rows, blank, object)
    for column, places in reversed(given):
        has = column != blank
        result[places[has]] = column[has]
    return result if given else None
