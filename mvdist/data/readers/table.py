"""The one table type that every format's adapter gives.

An adapter reports what the file holds and what its format declares. The rules about keys, missing
values and orientation are applied to the table afterwards, in the same way for every format.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Mask, Matrix
from mvdist.errors import InputError

Places = range | NDArray[np.int64]
Axis = Literal["rows", "columns"]

BATCH_BYTES = 16 * 2**20
MAX_TABLE_COLUMNS = 1_000_000
MAX_ARRAY_COLUMNS = 2**25


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows of a table.

    Attributes
    ----------
    values : (rows, columns), dense or CSR, with NaN for an empty cell
    places : each row's line or row number in the file, for messages
    side : the columns that are not values, by role: "id", "label", "group" or a category's
    blank : the rows with no cell filled at all, if the format has such rows
    """

    values: Matrix
    places: Places
    side: dict[str, pd.Series] = field(default_factory=dict)
    blank: Mask | None = None


@dataclass(frozen=True)
class Table:
    """One open file: numbers, with optional row keys and column names.

    Attributes
    ----------
    name, unit : the file, and what its `places` count: "line", "row" or "column"
    columns : the values' names, if they have any
    positions : the values' column numbers in the file
    batches : the rows, which can be read once
    id_column : where the row keys in `Batch.side["id"]` come from, quoted for messages
    own_ids : whether the file gave those keys unasked
    counts_from : the numbers from which the keys would count if they were only row numbers
    id_like : a column that looks like ids but was not asked for
    from_text : whether the file has no types, so that ids that spell integers are integers
    whole : the values as one array that can be used where it lies, if there is such
    image_shape : the (height, width) of the images whose pixels the values are, if they are
    items : where the file has its items, if its format settles that. The adapter then gives the
        items as rows, whichever it is.
    missing_codes : the numbers that the file declares to stand for a missing value
    one_axis : whether the file holds a plain vector, which is given as one column
    annotation : with the items in columns, the other columns, which were left out
    column_side : with the items in columns, the rows of labels or groups, by role. They are known
        once the batches have been read.
    """

    name: str
    unit: str
    columns: tuple[str, ...] | None
    positions: Sequence[int]
    batches: Iterable[Batch]
    id_column: str | None = None
    own_ids: bool = False
    counts_from: tuple[int, ...] = ()
    id_like: str | None = None
    from_text: bool = False
    whole: Any = None
    image_shape: tuple[int, int] | None = None
    items: Axis | None = None
    missing_codes: tuple[float, ...] = ()
    one_axis: bool = False
    annotation: tuple[str, ...] = ()
    column_side: dict[str, pd.Series] = field(default_factory=dict)

    def column_name(self, column: int) -> str:
        """The name or else the number by which the user can refer to a column of values."""
        return self.columns[column] if self.columns else str(self.positions[column])

    def column(self, column: int) -> str:
        """A column of values for a message. It is a row of a file that was transposed."""
        name = repr(self.columns[column]) if self.columns else self.positions[column]
        return f"{'row' if self.unit == 'column' else 'column'} {name}"


class EmptyFileError(InputError):
    """A file has no rows, as some writers leave for an empty partition."""


def check_width(name: str, width: int, limit: int) -> None:
    if width > limit:
        raise InputError(f"{name} has {width:,} columns, and the limit is {limit:,}")


def batch_rows(row_bytes: int) -> int:
    return max(1, min(65_536, BATCH_BYTES // max(1, row_bytes)))
