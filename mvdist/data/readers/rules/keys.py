"""Columns of numbers that are keys, such as ids and years, and must not pass for measurements.

A key in two views gives a correlation of 1. One that is not used as the id lets rows pair by
position although the files say how they pair.
"""

from collections.abc import Mapping
from itertools import combinations, pairwise, product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.data.frame_keys import ROWS_TO_TELL
from mvdist.data.key_names import NAMED_LIKE_A_KEY, NAMED_LIKE_AN_ID
from mvdist.data.readers.rules.columns import holds_integers
from mvdist.data.readers.source_view import SourceView, column_runs, read_columns, sample_rows
from mvdist.data.rows import ViewRows
from mvdist.errors import InputError

# In a wide table, a key has a key's name or is among this many columns at either end.
_EDGE_COLUMNS = 16


def refuse_unused_keys(views: Mapping[str, SourceView]) -> None:
    """Refuse to pair views by position if columns of theirs say how they pair."""
    unkeyed = {
        name: view
        for name, view in views.items()
        if view.ids is None and view.is_new_table and not view.request.by_position
    }
    if len(unkeyed) > 1:
        _refuse_shared_ids(unkeyed)
        for left, right in pairwise(unkeyed.values()):
            _refuse_reordered_columns(left, right)


def _refuse_shared_ids(views: Mapping[str, SourceView]) -> None:
    """Refuse views that each have a column of distinct integers, some of them shared."""
    counters = {name: _counters(view) for name, view in views.items()}
    counters = {name: columns for name, columns in counters.items() if columns}
    if len(counters) < 2:
        return
    keys = {name: _distinct_columns(views[name], columns) for name, columns in counters.items()}
    for left, right in combinations(keys, 2):
        for (a, a_keys), (b, b_keys) in product(keys[left].items(), keys[right].items()):
            # Measurements that never repeat within a column seldom do so between two.
            if len(np.intersect1d(a_keys, b_keys)) < ROWS_TO_TELL:
                continue
            first, second = views[left].first, views[right].first
            joining = "--id VIEW=FILE with the ids in files of their own"
            if all(table.columns or table.from_text for table in (first, second)):
                joining = (
                    f"--id {left}={first.column_name(a)} --id {right}={second.column_name(b)} "
                    "to join on them"
                )
            may_be_in_order = len(a_keys) == len(b_keys) and not np.array_equal(a_keys, b_keys)
            raise InputError(
                f"{first.name}, {first.column(a)} and {second.name}, {second.column(b)} look like "
                f"ids; give {joining}, or --real with their names if they are measurements"
                + ", or --by-position if the rows are in the same order"
                * may_be_in_order
            )


def _refuse_reordered_columns(left: SourceView, right: SourceView) -> None:
    """Refuse columns that hold the same values in another order, as a part of a key would."""
    if len(left.rows) != len(right.rows) or len(sample_rows(left.rows, right.rows)) < ROWS_TO_TELL:
        return
    columns = [_suspects(view) for view in (left, right)]
    samples = [
        read_columns(view.rows.take(sample_rows(left.rows, right.rows)), suspects).T
        for view, suspects in zip((left, right), columns, strict=True)
    ]
    if not any(_may_be_keys(*facts) for facts in zip((left, right), columns, samples, strict=True)):
        return
    digests = [_digests(left, columns[0]), _digests(right, columns[1])]
    for i, j in np.argwhere(digests[0][:, None] == digests[1]):
        # Ranks, and columns that were normalised to one distribution, all have the same values.
        is_lone = np.sum(np.concatenate(digests) == digests[0][i]) == 2
        has_levels = len(np.unique(samples[0][i])) >= ROWS_TO_TELL
        a, b = columns[0][i], columns[1][j]
        is_named_alike = left.first.columns and left.first.column(a) == right.first.column(b)
        is_reordered = not np.array_equal(samples[0][i], samples[1][j])
        if is_lone and is_reordered and (has_levels or is_named_alike):
            raise InputError(
                f"{left.first.name}, {left.first.column(a)} and {right.first.name}, "
                f"{right.first.column(b)} hold the same values in another order, as a key would; "
                "join on a column that names each row with --id, or give --by-position if the "
                "rows are in the same order"
            )


def _may_be_keys(view: SourceView, columns: list[int], sample: NDArray[np.float64]) -> bool:
    """Whether a sample shows cause to read these columns in full."""
    whole = [holds_integers(values) for values in sample]
    in_order = [np.ptp(values) > 0 and (np.diff(values) >= 0).all() for values in sample]
    named = [NAMED_LIKE_A_KEY.fullmatch(view.first.column_name(column)) for column in columns]
    return any(in_order) or any(named) or (any(whole) and (view.first.from_text or not all(whole)))


def _digests(view: SourceView, columns: list[int]) -> NDArray[np.uint64]:
    """For each column, a number that depends on its values but not on their order."""
    digests = np.zeros(len(columns), np.uint64)
    for run in column_runs(view.rows, columns):
        digests += pd.util.hash_array(run.ravel()).reshape(run.shape).sum(axis=0)
    return digests


def refuse_keys_among_values(
    views: Mapping[str, SourceView], paired: Mapping[str, ViewRows]
) -> None:
    """Refuse a column that two views share, or that is a key by its name or by counting rows.

    `paired` has the views' rows after the join.
    """
    tables = {name: view for name, view in views.items() if view.is_new_table}
    suspects = {name: _suspects(view) for name, view in tables.items()}
    for left, right in combinations(tables, 2):
        rows = sample_rows(paired[left], paired[right])
        a, b = (read_columns(paired[name].take(rows), suspects[name]) for name in (left, right))
        names = [[*map(views[name].first.column_name, suspects[name])] for name in (left, right)]
        has_names = views[left].first.columns and views[right].first.columns
        if len(rows) >= ROWS_TO_TELL and (
            twins := _twins(a, b, rows, names if has_names else None)
        ):
            first, second = views[left].first, views[right].first
            i, j = suspects[left][twins[0]], suspects[right][twins[1]]
            raise InputError(
                f"{first.name}, {first.column(i)} and {second.name}, {second.column(j)} agree in "
                "every row, as a key would, so the views would correlate through them; "
                f"{_remedy(views[left], i, len(views))}"
            )
    for name, view in tables.items():
        if view.first.columns and not view.request.by_position:
            _refuse_named_keys(view, suspects[name], len(views))


def _refuse_named_keys(view: SourceView, columns: list[int], n_views: int) -> None:
    rows = sample_rows(view.rows)
    for column, values in zip(columns, read_columns(view.rows.take(rows), columns).T, strict=True):
        name = view.first.column_name(column)
        if not len(rows) or not holds_integers(values):
            continue
        counts_rows = np.array_equal(np.diff(values), np.diff(rows))
        is_key = _is_counter(values) and (counts_rows or NAMED_LIKE_A_KEY.fullmatch(name))
        if NAMED_LIKE_AN_ID.fullmatch(name) or (is_key and not view.request.categories):
            raise InputError(
                f"{view.first.name}, {view.first.column(column)} looks like ids; "
                f"{_remedy(view, column, n_views)}"
            )


def _remedy(view: SourceView, column: int, n_views: int) -> str:
    """Say what to do about a column of keys among the values, for a message.

    It offers --id only for a lone view: keys that could join several were refused earlier.
    """
    name = view.first.column_name(column)
    is_table = view.first.columns is not None or view.first.from_text
    may_be_id = n_views == 1 and is_table and view.ids is None and not view.request.by_position
    is_id = may_be_id and _is_counter(read_columns(view.rows, [column])[:, 0], 1)
    options = [f"give --id {name!r}"] if is_id else []
    if view.first.unit != "column":
        options.append(f"leave it out with FILE#-{name}")
    return ", or ".join([*options, f"give --real {name!r} if it is a measurement"])


def _suspects(view: SourceView) -> list[int]:
    width, names = view.rows.spec.width, view.first.columns or ()
    edges = {*range(min(width, _EDGE_COLUMNS)), *range(max(0, width - _EDGE_COLUMNS), width)}
    named = (column for column, name in enumerate(names) if NAMED_LIKE_A_KEY.fullmatch(name))
    columns = sorted(edges.union(named))
    return [
        column for column in columns if not view.request.is_real(view.first.column_name(column))
    ]


def _counters(view: SourceView) -> list[int]:
    """The columns that may be ids, by a sample: the first, the last and any with a key's name."""
    columns = _suspects(view)
    sample = read_columns(view.rows.take(sample_rows(view.rows)), columns)
    found = [
        column for column, values in zip(columns, sample.T, strict=True) if _is_counter(values)
    ]
    named = [at for at in found if NAMED_LIKE_A_KEY.fullmatch(view.first.column_name(at))]
    return sorted({*found[:1], *found[-1:], *named})


def _distinct_columns(view: SourceView, columns: list[int]) -> dict[int, NDArray[np.float64]]:
    """Return the given columns that repeat no value, or none if they are all ranks."""
    values = read_columns(view.rows, columns).T
    if len(columns) > 1 and np.array_equal(np.sort(values[0]), np.sort(values[-1])):
        return {}
    return {at: keys for at, keys in zip(columns, values, strict=True) if _is_counter(keys)}


def _twins(
    left: NDArray[np.float64],
    right: NDArray[np.float64],
    rows: NDArray[np.intp],
    names: list[list[str]] | None,
) -> tuple[int, int] | None:
    """The first pair of columns that are one key. None too if one view is a copy of the other.

    `left` and `right` are some columns in these `rows`, and `names` their names if they have any.
    """
    left_orders, right_orders = _orders(left), _orders(right)
    alike = [
        (a, b) for a, b in product(left_orders, right_orders) if left_orders[a] == right_orders[b]
    ]
    if {a for a, _ in alike} == left_orders.keys() or {b for _, b in alike} == right_orders.keys():
        return None
    for a, b in alike:
        values, others = left[:, a], right[:, b]
        counts = np.unique(values, return_counts=True)[1]
        is_whole = holds_integers(values) and holds_integers(others)
        if np.array_equal(values, others):
            is_named_alike = names is not None and names[0][a].casefold() == names[1][b].casefold()
            is_no_chance = len(counts) >= 3 or counts.min() >= ROWS_TO_TELL
            if is_named_alike or (is_no_chance and (is_whole or names is not None)):
                return a, b
        # Two measurements can put a few rows in the same order by chance.
        if len(counts) >= 2 * ROWS_TO_TELL and (is_whole or _is_a_clock(values, rows)):
            return a, b
    return None


def _is_a_clock(values: NDArray[np.float64], rows: NDArray[np.intp]) -> bool:
    """Whether the values of these rows go up in even steps, but for rounding and leap years."""
    steps = np.diff(values) / np.diff(rows)
    return bool(np.allclose(steps, steps.mean(), rtol=0.2, atol=0))


def _orders(sample: NDArray[np.float64]) -> dict[int, bytes]:
    """Each column's ranks, but for those that are nearly constant, which agree by chance."""
    return {
        column: np.unique(values, return_inverse=True)[1].tobytes()
        for column, values in enumerate(sample.T)
        if np.unique(values, return_counts=True)[1].max() <= 0.8 * len(values)
    }


def _is_counter(values: NDArray[np.float64], enough: int = ROWS_TO_TELL) -> bool:
    return (
        len(values) >= enough and holds_integers(values) and len(np.unique(values)) == len(values)
    )
