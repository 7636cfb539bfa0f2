"""Rows that are copies up to rounding, in some views, or as replicates, and so count as groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Array, Codes
from mvdist.data.block import Block, FoldHashing
from mvdist.design.by_id import ById
from mvdist.design.close_rows import close_sets
from mvdist.design.columns import some_columns, standardised
from mvdist.design.partial_copies import with_partial_copies
from mvdist.design.repeated_study import rows_in_a_round
from mvdist.design.units import joined_units
from mvdist.records import storable

# Of each view. Copies are close in any of their columns, but few rows can afford more of them.
COMPARED_COLUMNS, _COMPARED_CELLS = 128, 2**17


@storable("near_copies")
@dataclass(frozen=True, eq=False)
class NearCopies:
    """Sets of rows that are near copies of each other, and so count as groups.

    Attributes
    ----------
    n_rows, n_sets : how many rows have a near copy, and how many sets they form
    sets : the number of the set of each such row, and of any row that shares a group with one
    names : the name of each set as a group, which follows from its values
    n_searched : how many of the first rows were compared
    """

    n_rows: int
    n_sets: int
    sets: ById
    names: NDArray[np.object_]
    n_searched: int = 0

    def numbers(self, ids: NDArray[Any]) -> Codes:
        """Return the number of each row's set, or -1 for a row in none."""
        return self.sets.get(ids, -1)

    def names_of(self, ids: NDArray[Any]) -> NDArray[np.object_]:
        """Return the name of each row's set, or "" for a row in none."""
        numbers = self.numbers(ids)
        return np.where(numbers < 0, "", self.names[numbers])

    def grouped(self, rows: Block) -> Block:
        """Return the rows with each set as a group."""
        names = self.names_of(rows.ids)
        given = "" if rows.groups is None else rows.groups
        return replace(rows, groups=np.where(names == "", given, names))


def find_near_copies(rows: Block, views: Sequence[str], known: Array | None) -> NearCopies | None:
    """Find the near copies that the rows' groups do not already hold together.

    Parameters
    ----------
    rows : Block
        The rows in their order. Those that lack a view are only compared exactly.
    views : list of str
        The views in all of which copies are close.
    known : array (complete rows, rank), optional
        An orthonormal basis of the confounds, whose part does not count in a distance.
    """
    is_complete, sets = rows.is_complete(), np.arange(len(rows))
    if (close := _close_in_every_view(rows.take(is_complete), views, known)) is not None:
        sets[is_complete] = len(rows) + close
    sets = with_partial_copies(sets, rows, views)
    if len(np.unique(sets)) == len(rows):
        return None
    kinds = rows.content_keys(views)
    has_copy = pd.Series(kinds).groupby(sets).transform("nunique").to_numpy() > 1
    if rows.labels is not None and _are_classes(sets[has_copy], rows.labels[has_copy]):
        return None
    given = pd.factorize(replace(rows, present={v: rows.present[v] for v in views}).fold_keys())[0]
    joined = joined_units(given, sets)
    is_new = (pd.Series(given).groupby(joined).transform("nunique") > 1).to_numpy()
    if not is_new.any():
        return None
    numbers = pd.factorize(joined[is_new])[0]
    keys = pd.Series(FoldHashing({}).row_keys(rows.take(is_new), views)).groupby(numbers).min()
    names = np.array([f"near copies {key:016x}" for key in keys], object)
    counted = sets[is_new & has_copy]
    table = ById.of(rows.ids[is_new], numbers)
    return NearCopies(len(counted), len(np.unique(counted)), table, names, len(rows))


def _close_in_every_view(rows: Block, views: Sequence[str], known: Array | None) -> Codes | None:
    """Number complete rows so that near copies share a number, or return None if there are none."""
    if len(rows) < 2:
        return None
    count = max(COMPARED_COLUMNS, _COMPARED_CELLS // len(rows))
    columns = [standardised(some_columns(rows.values[view], count), known) for view in views]
    columns = [values for values in columns if values.size]
    if len(columns) < 2:
        return None
    # Exact copies already share a fold, and are compared once. So are the rounds of a study.
    sets = np.unique(rows.content_keys(views), return_inverse=True)[1]
    if length := rows_in_a_round(columns):
        sets = joined_units(sets, np.arange(len(rows)) % length)
    width = sum(rows.values[view].shape[1] for view in views)
    firsts = np.unique(sets, return_index=True)[1]
    # Half the memory, and far more digits than tell a copy from another row.
    columns = [values[firsts].astype(np.float32) for values in columns]
    if (close := close_sets(columns, width)) is not None:
        return close[sets]
    return sets if length else None


def _are_classes(sets: Codes, labels: NDArray[np.object_]) -> bool:
    """Whether most sets have a label to themselves, so that no other rows could teach it."""
    sets_by_label = pd.Series(sets).groupby(labels).nunique()
    return bool(np.sum(sets_by_label == 1) > len(np.unique(sets)) / 2)
