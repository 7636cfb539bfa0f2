"""Write a batch that changes stored rows, so that no row gets round the gate among others."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Mask
from mvdist.data.block import Block
from mvdist.data.store.gate_decisions import GateDecisions, batches_of
from mvdist.data.store.manifest import BatchRef, Segment
from mvdist.ingestion.reconcile import overlay
from mvdist.ingestion.segment_writer import Staging, write_segments
from mvdist.ingestion.selection import Selection

# The kinds of rows in a batch. Rows taken from a segment that has not passed get further numbers.
_UNCHANGED, _ADDED, _GIVEN_VALUES, _ANNOTATED, _LATE_VIEWS = range(5)
# Fewer rows cannot be judged well by themselves.
_ENOUGH_ROWS = 20


def write_batch(
    staging: Staging,
    base_version: int,
    new: Selection,
    old: Selection,
    places: NDArray[np.intp],
    changed: Mask,
) -> list[Segment]:
    """Write the rows that a batch adds or changes, each one whole, and return their segments.

    The gate judges a segment as a whole, so where it is in use each kind of row gets its own.
    Rows from a segment that has not passed stay under that segment's decisions too, unless the
    batch replaces their values. Late views that come with other files' new rows get a decision of
    their own, so that neither is quarantined for the other's fault.

    Parameters
    ----------
    base_version : the version of the corpus that the batch is added to
    new, old : the batch's rows, and the stored rows that have one of its ids
    places, changed : (len(old),), each stored row's position in `new`, and whether it changes
    """
    decisions = GateDecisions.read(staging.root)
    kinds = np.full(len(new), _ADDED)
    earlier_batches: dict[int, list[BatchRef]] = {}
    if decisions.in_use:
        kinds[places], earlier_batches = _kinds_of_stored(new.facts.take(places), old, decisions)
    kinds[places[~changed]] = _UNCHANGED
    if _are_separate_files(new.facts, kinds == _ADDED, kinds == _GIVEN_VALUES):
        kinds[kinds == _GIVEN_VALUES] = _LATE_VIEWS

    written = {
        kind: _write_rows(staging, new, old, places, kinds == kind)
        for kind in sorted(set(kinds.tolist()) - {_UNCHANGED}, reverse=True)
    }
    supersedes = bool(changed.any())
    batch = BatchRef(written[min(written)][-1].name, base_version * supersedes)
    segments = []
    for kind, of_kind in written.items():
        batches = [batch]
        part = replace(batch, name=of_kind[-1].name)
        if kind == _LATE_VIEWS:
            batches = [part]
        elif kind in earlier_batches:
            # A fault in these rows may be an earlier batch's, and must not condemn all of this one.
            batches = list(dict.fromkeys([*earlier_batches[kind], batch, part]))
        segments += [replace(one, supersedes=supersedes, batches=batches) for one in of_kind]
    return segments


def _are_separate_files(given: Block, added: Mask, completed: Mask) -> bool:
    """Whether the added rows come with a view that none of the completed rows is given."""
    if min(added.sum(), completed.sum()) < _ENOUGH_ROWS:
        return False
    return any(has[added].all() and not has[completed].any() for has in given.present.values())


def _kinds_of_stored(
    given: Block, old: Selection, decisions: GateDecisions
) -> tuple[NDArray[np.intp], dict[int, list[BatchRef]]]:
    """The kind of each stored row, and the earlier batches of the kinds that have not passed."""
    stored = old.facts
    gains_view, replaces_view = np.zeros((2, len(old)), bool)
    for view, has in given.present.items():
        gains_view |= has & ~stored.present[view]
        replaces_view |= has & stored.present[view] & (given.digests[view] != stored.digests[view])
    kinds = np.where(gains_view | replaces_view, _GIVEN_VALUES, _ANNOTATED)

    numbers: dict[tuple[BatchRef, ...], int] = {}
    start = 0
    for pick in old.picks:
        rows = np.arange(start, start := start + len(pick.rows))
        if not decisions.has_passed(pick.segment):
            pending = tuple(b for b in batches_of(pick.segment) if b.name not in decisions.passed)
            for batches, taken in ((pending, ~replaces_view[rows]), ((), replaces_view[rows])):
                kinds[rows[taken]] = numbers.setdefault(batches, _LATE_VIEWS + 1 + len(numbers))
    return kinds, {number: list(batches) for batches, number in numbers.items()}


def _write_rows(
    staging: Staging, new: Selection, old: Selection, places: NDArray[np.intp], wanted: Mask
) -> list[Segment]:
    """The `wanted` rows of `new`, with whatever else is stored for them."""
    layers = [(new.where(wanted), np.arange(wanted.sum()))]
    if (stored := wanted[places]).any():
        layers.append((old.where(stored), (np.cumsum(wanted) - 1)[places[stored]]))
    rows = overlay(pd.Index(new.facts.ids[wanted]), layers)
    return write_segments(staging, rows, new.views).segments
