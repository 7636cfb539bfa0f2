"""Parquet, Arrow and Feather files: numeric columns, or one column of vectors."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from mvdist.arrays import Matrix
from mvdist.data.pairing import TEXT_DTYPE, plain_decimal
from mvdist.data.readers.formats import arrow_vectors
from mvdist.data.readers.formats.arrow_vectors import holds_numbers, is_vector, numbers
from mvdist.data.readers.opening import open_bytes
from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.columns import ColumnRoles, Head, column_roles
from mvdist.data.readers.table import (
    MAX_ARRAY_COLUMNS,
    MAX_TABLE_COLUMNS,
    Batch,
    Table,
    batch_rows,
    check_width,
)
from mvdist.errors import InputError
from mvdist.storage.location import Location

_HEAD_ROWS = 200
_READ_BUFFER = 2**16
_TEXT_TYPES = {pa.string(): TEXT_DTYPE, pa.large_string(): TEXT_DTYPE}


@dataclass(frozen=True)
class _Columns:
    """An open file. `read(n, names)` starts at its top, and gives batches of at most n rows."""

    schema: Any
    count_rows: Callable[[], int]
    read: Callable[[int, list[str] | None], Iterator[Any]]


def read_parquet(file: Location, request: Request, stack: ExitStack) -> Table:
    filesystem, path = file.resolve()
    source = path if file.is_local else stack.enter_context(filesystem.open(path))
    # Buffered reads, so that a row group of gigabytes is streamed too.
    parquet = stack.enter_context(
        pq.ParquetFile(source, buffer_size=_READ_BUFFER, pre_buffer=False)
    )
    columns = _Columns(
        parquet.schema_arrow,
        lambda: parquet.metadata.num_rows,
        lambda n_rows, names: parquet.iter_batches(n_rows, columns=names),
    )
    return _table(str(file), columns, request)


def read_arrow(file: Location, request: Request, stack: ExitStack) -> Table:
    """Read Arrow's file format, which is Feather, or its stream format, as Hugging Face writes."""
    stream = stack.enter_context(open_bytes(file))
    mark = stream.read(6)
    is_file = mark == b"ARROW1"
    if mark.startswith(b"FEA1"):
        raise InputError(f"{file}: mvdist does not read version 1 of Feather; save it as version 2")

    def reader() -> Any:
        stream.seek(0)
        return pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)

    def stored_batches() -> Iterator[Any]:
        opened = reader()
        return map(opened.get_batch, range(opened.num_record_batches)) if is_file else iter(opened)

    def read(n_rows: int, names: list[str] | None) -> Iterator[Any]:
        for batch in stored_batches():
            # Arrow trusts a file's offsets.
            batch.validate(full=True)
            yield from (batch.slice(start, n_rows) for start in range(0, len(batch), n_rows))

    columns = _Columns(reader().schema, lambda: sum(map(len, stored_batches())), read)
    return _table(str(file), columns, request)


def columns_table(
    file: str, arrays: Mapping[str, NDArray[Any]], request: Request, index: str | None = None
) -> Table:
    """Return a table of columns in memory. `index` names the one that holds the rows' keys."""
    data = pa.table({name: _as_column(values) for name, values in arrays.items()})
    if index is not None:
        data = data.replace_schema_metadata({"pandas": json.dumps({"index_columns": [index]})})
    columns = _Columns(data.schema, data.__len__, lambda n_rows, _: iter(data.to_batches(n_rows)))
    return _table(file, columns, request)


def _as_column(values: NDArray[Any]) -> Any:
    if values.dtype.kind in "biuf":
        values = values.astype(values.dtype.newbyteorder("="))
    if values.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
    column = pa.array(values, from_pandas=True)
    return column.cast(pa.string()) if pa.types.is_binary(column.type) else column


def _table(file: str, columns: _Columns, request: Request) -> Table:
    schema = columns.schema
    check_width(file, len(schema), MAX_TABLE_COLUMNS)
    if len(set(schema.names)) < len(schema):
        raise InputError(f"{file} repeats a column name, so its columns cannot be told apart")
    names, types = [name.strip() for name in schema.names], schema.types
    index, numbering = _saved_index(columns, names)
    text = [column for column, kind in enumerate(types) if not holds_numbers(kind)]

    # Parquet unpacks a page of each column that is read, and columns of numbers are seldom sampled.
    @cache
    def first_rows(only_text: bool) -> Any:
        wanted = [schema.field(column).name for column in text] if only_text else None
        return next(columns.read(_HEAD_ROWS, wanted), None)

    def sample(column: int) -> list[Any]:
        if column == len(schema):
            return list(numbering[:_HEAD_ROWS])
        if (
            is_vector(types[column])
            or (head := first_rows(not holds_numbers(types[column]))) is None
        ):
            return []
        cells = head[schema.field(column).name].drop_null()
        return _series(cells).tolist() if pa.types.is_decimal(cells.type) else cells.to_pylist()

    vectors = [column for column, kind in enumerate(types) if is_vector(kind)]
    roles = column_roles(Head(file, "row 1", names, True, text, sample, index, vectors), request)
    table = Table(file, "row", batches=(), **roles.facts)
    if not roles.is_vector:
        batches = _batches(columns, roles, numbering, len(roles.values), _side_by_side)
        return replace(table, batches=batches)
    name = schema.names[roles.values[0]]
    width, is_sparse, row_size = _vector_facts(columns, name)
    check_width(file, width, MAX_ARRAY_COLUMNS)
    convert = partial(_vectors, width, is_sparse, f"{file}, row {{row}}, column {name!r}")
    batches = _batches(columns, roles, numbering, row_size, convert)
    return replace(table, columns=None, positions=range(width), batches=batches, items="rows")


def _saved_index(columns: _Columns, names: list[str]) -> tuple[list[int], range]:
    """The columns that pandas saved as the index. A named range, which has none, is appended."""
    schema = columns.schema
    saved = (schema.pandas_metadata or {}).get("index_columns", [])
    if len(saved) == 1 and isinstance(saved[0], dict) and saved[0]["name"] not in (None, *names):
        numbering = range(saved[0]["start"], saved[0]["stop"], saved[0]["step"])
        # Other programs pass this note on unchanged when they filter the rows.
        if len(numbering) == columns.count_rows():
            names.append(str(saved[0]["name"]))
            return [len(schema)], numbering
    return [schema.names.index(name) for name in saved if name in schema.names], range(0)


def _vector_facts(columns: _Columns, name: str) -> tuple[int, bool, int]:
    """The first vectors' length, whether they are sparse, and about how many numbers each has."""
    for batch in columns.read(_HEAD_ROWS, [name]):
        lengths = arrow_vectors.vector_lengths(batch[name])
        if lengths.any():
            width, is_sparse = int(lengths[lengths > 0][0]), arrow_vectors.is_sparse(batch[name])
            return width, is_sparse, batch[name].nbytes // len(batch) if is_sparse else width
    width = int(getattr(columns.schema.field(name).type, "list_size", 0))
    return width, False, width


def _batches(
    columns: _Columns,
    roles: ColumnRoles,
    numbering: range,
    row_size: int,
    convert: Callable[[Sequence[Any], range], Matrix],
) -> Iterator[Batch]:
    names = columns.schema.names
    wanted = [names[at] for at in chain(roles.values, roles.side.values()) if at < len(names)]
    values_names, start = wanted[: len(roles.values)], 0
    for batch in columns.read(batch_rows(4 * row_size), list(dict.fromkeys(wanted))):
        stop = start + batch.num_rows
        side = {
            role: _series(batch[names[column]])
            if column < len(names)
            else pd.Series(numbering[start:stop])
            for role, column in roles.side.items()
        }
        places = range(start + 1, stop + 1)
        yield Batch(convert(batch.select(values_names).columns, places), places, side)
        start = stop


def _series(column: Any) -> pd.Series:
    """A column of ids, labels or groups."""
    if pa.types.is_decimal(column.type):
        cells = (None if cell is None else plain_decimal(cell) for cell in column.to_pylist())
        return pd.Series(list(cells), dtype=object)
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    return column.to_pandas(integer_object_nulls=True, types_mapper=_TEXT_TYPES.get)


def _vectors(
    width: int, is_sparse: bool, place: str, columns: Sequence[Any], rows: range
) -> Matrix:
    return arrow_vectors.vectors(columns[0], width, is_sparse, place, rows.start)


def _side_by_side(columns: Sequence[Any], rows: range) -> NDArray[Any]:
    arrays = [numbers(column) for column in columns]
    dtype = np.result_type(bool, *{array.dtype for array in arrays})
    values = np.empty((len(rows), len(arrays)), dtype)
    # A few columns at a time, so that the transposition stays in the cache.
    for start in range(0, len(arrays), 16):
        values[:, start : start + 16] = np.stack(arrays[start : start + 16]).T
    return values
