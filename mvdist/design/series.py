"""Rows that are a series, and the stretches of consecutive rows in which they are held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd

from mvdist.arrays import Array, Codes, Matrix
from mvdist.data.block import Block
from mvdist.design.columns import means_by, some_columns, standardised, tamed
from mvdist.design.order import FEWEST_ROWS, Evidence, dependence_length, series_evidence
from mvdist.records import storable

# Of each view.
_MOST_CELLS, _MOST_COLUMNS = 2**20, 1000
# The gaps between sorted values are independent, and differ from the next by about their own size.
_UNEVEN = 0.6


@storable("series")
@dataclass(frozen=True, eq=False)
class Series:
    """Rows that depend on those before and after them.

    Attributes
    ----------
    dependence_length : how many rows apart the dependence has gone
    evidence : "given" by `ordered=True`, "found" in the rows, or "unsure" if they drift in a way
        that sorting by something unrecorded would give too
    has_units : whether some rows are copies or in groups, which must stay in one stretch
    """

    dependence_length: int
    evidence: Evidence
    has_units: bool = False


def find_series(
    rows: Block, views: Sequence[str], known: Array | None, units: Codes, given: bool
) -> Series | None:
    """Find whether two or more views are a series, and how far their dependence reaches.

    Parameters
    ----------
    rows : Block
        Consecutive rows that have every view.
    views : list of str
        The views to inspect.
    known : array (rows, rank), optional
        An orthonormal basis of the confounds, whose part does not count.
    units : array (rows,)
        A number, in order of appearance, that copies and the rows of a group share. Each unit
        counts as one row, as its rows are held out together anyway.
    given : bool
        Whether the rows are known to be a series, so that only the reach is in question.
    """
    n_units = units.max(initial=-1) + 1
    if n_units < FEWEST_ROWS:
        return Series(1, "given", bool(n_units < len(rows))) if given else None
    width = min(_MOST_COLUMNS, _MOST_CELLS // len(rows))
    measured = [some_columns(rows.values[view], width) for view in views]
    firsts = np.unique(units, return_index=True)[1]
    sorted_by = _sort_key(measured, firsts)
    columns = [_by_unit(values, known, units) for values in measured]
    del measured
    classes = None if rows.labels is None else pd.factorize(rows.labels[firsts], False, False)[0]
    if classes is not None and classes.max() >= n_units / 2:
        classes = None
    evidence = "given" if given else series_evidence(columns, classes, sorted_by)
    if evidence is None:
        return None
    reach = (dependence_length(columns, classes) - 1) * len(rows) / n_units
    return Series(1 + ceil(reach), evidence, bool(n_units < len(rows)))


def _by_unit(values: Matrix, known: Array | None, units: Codes) -> Array:
    """Return a view's standardised and tamed columns, with one row for each unit."""
    columns = standardised(values, known)
    if units.max() + 1 < len(units):
        columns = standardised(means_by(units, columns))
    return tamed(columns)


def _sort_key(views: Sequence[Matrix], rows: Codes) -> Array | None:
    """Return the columns by which these rows are sorted, if just one view has any.

    A column that rises smoothly is a clock or a trend, and views that all rise have trends.
    """
    keys = []
    for values in views:
        # Most columns are ruled out by their first rows.
        steps = np.diff(values[rows[:FEWEST_ROWS]].astype(np.float64), axis=0)
        columns = values[:, (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)][rows]
        steps = np.diff(columns.astype(np.float64), axis=0)
        is_sorted = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
        changes = np.abs(np.diff(steps, axis=0)).sum(axis=0)
        if (is_key := is_sorted & (changes > _UNEVEN * np.abs(steps).sum(axis=0))).any():
            keys.append(columns[:, is_key])
    return keys[0] if len(keys) == 1 else None
