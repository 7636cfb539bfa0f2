"""Columns of text, such as a site among the confounds, as one indicator for each level."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from mvdist.arrays import dense
from mvdist.data.base import ViewSpec
from mvdist.data.readers.rules.labels import file_labels
from mvdist.data.readers.table import Batch, Table
from mvdist.errors import InputError

# In `Batch.side`, a column of categories has this role, followed by its name.
CATEGORY = "category:"
MAX_LEVELS = 1000


def with_indicators(tables: Iterable[Table], expected: ViewSpec | None) -> Iterator[Table]:
    """Append columns named as "site=north". The tables are loaded, to learn all the levels."""
    loaded = [replace(table, batches=list(table.batches)) for table in tables]
    levels: dict[str, set[str]] = {}
    for table in loaded:
        for batch in table.batches:
            for name, cells in _categories(batch).items():
                levels.setdefault(name, set()).update(cells.dropna())
                if len(levels[name]) > MAX_LEVELS:
                    raise InputError(
                        f"{table.name}, column {name!r} has over {MAX_LEVELS:,} categories; give "
                        f"--id {name!r} if they are ids, or leave it out with FILE#-{name}"
                    )
    for column in (expected and expected.columns) or ():
        name, equals, level = column.partition("=")
        if equals and name in levels:
            levels[name].add(level)
    ordered = {name: sorted(found) for name, found in levels.items()}
    added = [f"{name}={level}" for name, found in ordered.items() for level in found]
    for table in loaded:
        if not added:
            yield table
            continue
        columns = (*map(table.column_name, range(len(table.positions))), *added)
        batches = [_widened(table, batch, ordered) for batch in table.batches]
        yield replace(
            table, columns=columns, positions=range(len(columns)), batches=batches, whole=None
        )


def _categories(batch: Batch) -> dict[str, pd.Series]:
    return {
        role.removeprefix(CATEGORY): pd.Series(file_labels(cells.to_numpy(object))).map(
            str, na_action="ignore"
        )
        for role, cells in batch.side.items()
        if role.startswith(CATEGORY)
    }


def _widened(table: Table, batch: Batch, levels: dict[str, list[str]]) -> Batch:
    columns, categories = [dense(batch.values)], _categories(batch)
    for name, found in levels.items():
        if name not in categories:
            raise InputError(f"{table.name} lacks the column of categories {name!r}")
        codes = pd.Index(found).get_indexer(categories[name])[:, None]
        columns.append(np.where(codes < 0, np.nan, codes == np.arange(len(found))))
    side = {role: cells for role, cells in batch.side.items() if not role.startswith(CATEGORY)}
    return replace(batch, values=np.hstack(columns), side=side)
