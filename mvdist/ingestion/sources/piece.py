"""What every format's reader gives: one file's rows, a batch at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.corpus.block import Mask, Matrix
from mvdist.errors import InputError

Places = range | NDArray[np.int64]

BATCH_BYTES = 16 * 2**20
MAX_TABLE_COLUMNS = 1_000_000
MAX_ARRAY_COLUMNS = 2**25


@dataclass(frozen=True)
class Batch:
    """Rows with NaN for an empty cell, and their line or row numbers in the file.

    `side` holds the id, label and group columns; `blank` marks rows with no cell filled.
    """

    values: Matrix
    places: Places
    side: dict[str, pd.Series] = field(default_factory=dict)
    blank: Mask | None = None


@dataclass(frozen=True)
class Piece:
    """One open file.

    Attributes
    ----------
    name, unit : the file, and what its `places` count: "line" or "row"
    columns : the values' names, if they have any
    positions : the values' column numbers in the file
    id_column : where the ids come from; `own_ids` if the file gave them unasked
    counts_from : the numbers from which those would count if they were only row numbers
    id_like : a column that looks like ids but was not asked for
    counter : the first column of values, if it holds nothing but different whole numbers
    from_text : whether the file has no types, so that ids that spell integers are integers
    whole : the values as one array that can be used where it lies, if there is such
    image_shape : the (height, width) of the images whose pixels the values are, if they are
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
    counter: str | None = None
    from_text: bool = False
    whole: Any = None
    image_shape: tuple[int, int] | None = None

    def cell(self, place: int, column: int) -> str:
        name = repr(self.columns[column]) if self.columns else self.positions[column]
        return f"{self.name}, {self.unit} {place}, column {name}"


class EmptyFileError(InputError):
    """Some writers leave an empty file for an empty partition."""


def check_width(name: str, width: int, limit: int) -> None:
    if width > limit:
        raise InputError(f"{name} has {width:,} columns, and the limit is {limit:,}")


def batch_rows(row_bytes: int) -> int:
    return max(1, min(65_536, BATCH_BYTES // max(1, row_bytes)))
