"""A source that has been read, before it is joined with the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Mask
from mvdist.data.foreign_zarr import ForeignZarr
from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.identifiers import Repeats
from mvdist.data.readers.table import Table, batch_rows
from mvdist.data.rows import ViewRows
from mvdist.storage.location import Location

_SAMPLE_ROWS = 256
_FEWEST_SAMPLE_ROWS = 32


@dataclass(frozen=True)
class SourceView:
    """A view with its ids, labels and groups.

    Attributes
    ----------
    blank : the rows with no cell filled
    first : the first file, with the columns that the view has
    regrouped : whether partitioning by a column has changed the rows' order
    files : each file's number of rows, by its path below the source, without its suffix
    one_item_a_file : whether each file is one row, whose id, if any, is its name
    repeats : what is known of the repeated ids, if there are any
    """

    source: Location
    rows: ViewRows
    ids: pd.Index | None
    side: dict[str, NDArray[np.object_]]
    blank: Mask
    first: Table
    request: Request = field(default_factory=Request)
    regrouped: bool = False
    files: dict[str, int] = field(default_factory=dict)
    one_item_a_file: bool = False
    repeats: Repeats | None = None

    def without(self, rows: Mask) -> "SourceView":
        return self.take(np.flatnonzero(~rows)) if rows.any() else self

    def take(self, rows: NDArray[np.intp]) -> "SourceView":
        """Return a view of the rows at these positions, with their ids, labels and groups."""
        side = {role: column[rows] for role, column in self.side.items()}
        return replace(self, rows=self.rows.take(rows), side=side, blank=self.blank[rows])

    @property
    def is_new_table(self) -> bool:
        """Whether its layout may be doubted: it is dense, and no corpus or model has settled it."""
        spec, expected = self.rows.spec, self.request.expected
        is_settled = expected and (expected.width, expected.columns) == (spec.width, spec.columns)
        is_array = spec.sparse or self.first.image_shape or isinstance(self.rows.data, ForeignZarr)
        return not (is_settled or is_array or self.first.unit == "image")


def sample_rows(*views: ViewRows) -> NDArray[np.intp]:
    """Some evenly spread rows that all these views have."""
    has_all = np.ones(len(views[0]), bool)
    for view in views:
        has_all &= isinstance(view.positions, range) or view.positions >= 0
    rows = np.flatnonzero(has_all)
    n_fitting = batch_rows(int(max(view.row_bytes for view in views)))
    count = min(len(rows), _SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, n_fitting))
    return rows[np.linspace(0, len(rows) - 1, count).astype(np.intp)]


def column_runs(view: ViewRows, columns: Sequence[int] | slice) -> Iterator[NDArray[np.float64]]:
    """Yield some columns of a dense view in batches, for the rows that have the view."""
    step = batch_rows(int(view.row_bytes))
    for start in range(0, len(view), step):
        window = view.window(start, start + step)
        values, present = window.read("", np.arange(len(window)))
        yield values[:, columns][present].astype(np.float64)


def read_columns(view: ViewRows, columns: Sequence[int] | slice) -> NDArray[np.float64]:
    """All the `column_runs` as one array."""
    return np.concatenate([np.empty((0, view.spec.width))[:, columns], *column_runs(view, columns)])
