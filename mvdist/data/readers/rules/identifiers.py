"""A source's ids, checked with the file and line of any that is at fault."""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from mvdist.data.id_join import repeated
from mvdist.data.pairing import plain_names
from mvdist.data.readers.table import Places, Table
from mvdist.errors import InputError

_INTEGER = r"0|-?[1-9][0-9]{0,18}"
_ROUNDED = r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+"


@dataclass
class RowPlaces:
    """The file and line of every row that has been read."""

    n_rows: int = 0
    _starts: list[int] = field(default_factory=list)
    _runs: list[tuple[str, str | None, Places]] = field(default_factory=list)

    def add(self, table: Table, places: Places) -> None:
        self._starts.append(self.n_rows)
        self._runs.append((f"{table.name}, {table.unit}", table.id_column, places))
        self.n_rows += len(places)

    def of(self, row: int, id_column: bool = False) -> str:
        run = bisect_right(self._starts, row) - 1
        file, column, places = self._runs[run]
        return f"{file} {places[row - self._starts[run]]}" + (
            f", column {column}" if id_column and column else ""
        )


def are_row_numbers(column: pd.Series, counts_from: tuple[int, ...]) -> bool:
    """Whether a column only counts the rows, as R and pandas save for rows without names."""
    first = str(column.iloc[0]) if len(column) else "0"
    if first not in map(str, counts_from):
        return False
    return bool((column.astype(str) == (pd.RangeIndex(len(column)) + int(first)).astype(str)).all())


def checked_file_ids(
    batches: list[pd.Series], rows: np.ndarray, where: RowPlaces, from_text: bool
) -> pd.Index:
    """The ids of these `rows` of a source, from each batch's cells. They may repeat."""
    if len({str(cells.dtype) for cells in batches}) > 1:
        batches = [cells.astype(object) for cells in batches]
    column = pd.concat(batches, ignore_index=True)
    column = column if len(rows) == len(column) else column.iloc[rows]

    def refuse(faulty: pd.Series | np.ndarray, fault: str) -> None:
        if faulty.any():
            first = int(np.argmax(faulty))
            what = fault.format(id=repr(str(column.iloc[first])))
            raise InputError(f"{where.of(rows[first], id_column=True)}: {what}")

    refuse(column.isna(), "the id is empty")
    rounded = "the id {id} has lost digits to rounding; save the ids as text"
    if column.dtype.kind == "f":
        refuse(column.abs() >= 2.0 ** (np.finfo(str(column.dtype).lower()).nmant + 1), rounded)
    if from_text:
        # Among the words of a language, such a spelling is a word too.
        if (like_rounded := column.str.fullmatch(_ROUNDED)).any() and not _are_words(column):
            refuse(like_rounded, rounded)
        column = _integers_if_all_are(column)
    return plain_names(pd.Index(column))


def _are_words(ids: pd.Series) -> bool:
    return len(ids) >= 1000 and bool(ids.str.isalpha().mean() > 0.5)


class Repeats(NamedTuple):
    """The positions of an id's first two rows, and a message that says where they are.

    `is_usual` if most rows share their id with another, and those two are in the same file.
    """

    rows: tuple[int, int]
    fault: str
    is_usual: bool


def find_repeats(ids: pd.Index, rows: np.ndarray, where: RowPlaces) -> Repeats | None:
    """Describe the repeats among the `ids` of these `rows` of a source, or return None."""
    if not len(repeats := repeated(ids)):
        return None
    second = int(repeats[0])
    first = int(np.argmax(ids == ids[second]))
    fault = (
        f"{where.of(rows[second], id_column=True)}: the id {str(ids[second])!r} is repeated from "
        f"{where.of(rows[first])}"
    )
    files = {where.of(rows[row]).rpartition(" ")[0] for row in (first, second)}
    is_usual = len(files) == 1 and ids.duplicated(keep=False).mean() > 0.5
    return Repeats((first, second), fault, bool(is_usual))


def _integers_if_all_are(texts: pd.Series) -> pd.Series:
    """Return ids as integers if no spelling is lost: 007 and 7 stay distinct, but 7.0 is 7."""
    plain = texts.str.removesuffix(".0") if texts.str.endswith(".0").all() else texts
    if plain.str.fullmatch(f"(?:{_INTEGER})").all():
        try:
            return plain.astype("int64[pyarrow]").astype(np.int64)
        except (ValueError, OverflowError):
            pass
    return texts
