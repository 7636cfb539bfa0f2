"""Parquet: numeric columns, or one column of vectors."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from mvdist.corpus.pairing import TEXT_DTYPE
from mvdist.errors import InputError, listing
from mvdist.ingestion.sources.columns import Plan, Table, plan_columns
from mvdist.ingestion.sources.piece import MAX_TABLE_COLUMNS, Batch, Piece, batch_rows, check_width
from mvdist.ingestion.sources.request import Request
from mvdist.storage.location import Location

_HEAD_ROWS = 200
_READ_BUFFER = 2**16
_TEXT_TYPES = {pa.string(): TEXT_DTYPE, pa.large_string(): TEXT_DTYPE}


def read_parquet(file: Location, request: Request, stack: ExitStack) -> Piece:
    filesystem, path = file.resolve()
    source = path if file.is_local else stack.enter_context(filesystem.open(path))
    # Buffered reads, so that a row group of gigabytes is streamed too.
    parquet = stack.enter_context(
        pq.ParquetFile(source, buffer_size=_READ_BUFFER, pre_buffer=False)
    )
    schema = parquet.schema_arrow
    check_width(str(file), len(schema), MAX_TABLE_COLUMNS)
    if len(set(schema.names)) < len(schema):
        raise InputError(f"{file} repeats a column name, so its columns cannot be told apart")
    names = [name.strip() for name in schema.names]
    index, numbering = _saved_index(schema, names, parquet.metadata.num_rows)
    head = next(parquet.iter_batches(_HEAD_ROWS), pa.RecordBatch.from_pylist([], schema))

    def sample(column: int) -> list[Any]:
        if column == len(schema):
            return list(numbering[:_HEAD_ROWS])
        return [] if _is_list(schema.field(column).type) else head[column].drop_null().to_pylist()

    types = schema.types
    text = [column for column, own in enumerate(types) if not _is_numeric(_element(own))]
    plan = plan_columns(Table(str(file), "row 1", names, True, text, sample, index), request)
    vectors = [column for column in plan.values if _is_list(types[column])]
    if vectors and len(plan.values) > 1:
        raise InputError(
            f"{file} has a column of vectors among the columns "
            f"{listing(names[own] for own in plan.values)}; pick one with FILE#{names[vectors[0]]}"
        )
    piece = Piece(str(file), "row", batches=(), **plan.facts)
    width = len(plan.values)
    if vectors:
        width = _vector_width(parquet, schema.names[vectors[0]])
        piece = replace(piece, columns=None, positions=range(width))
    return replace(piece, batches=_batches(piece, parquet, plan, width, numbering))


def _saved_index(schema: Any, names: list[str], n_rows: int) -> tuple[list[int], range]:
    """The columns that pandas saved as the index. A named range, which has none, is appended."""
    saved = (schema.pandas_metadata or {}).get("index_columns", [])
    if len(saved) == 1 and isinstance(saved[0], dict) and saved[0]["name"] not in (None, *names):
        numbering = range(saved[0]["start"], saved[0]["stop"], saved[0]["step"])
        # Other programs pass this note on unchanged when they filter the rows.
        if len(numbering) == n_rows:
            names.append(str(saved[0]["name"]))
            return [len(schema)], numbering
    return [schema.names.index(own) for own in saved if own in schema.names], range(0)


def _vector_width(parquet: Any, name: str) -> int:
    for batch in parquet.iter_batches(_HEAD_ROWS, columns=[name]):
        lengths = pc.list_value_length(batch[0]).drop_null().to_numpy()
        if lengths.any():
            return int(lengths[lengths > 0][0])
    return int(getattr(parquet.schema_arrow.field(name).type, "list_size", 0))


def _batches(
    piece: Piece, parquet: Any, plan: Plan, width: int, numbering: range
) -> Iterator[Batch]:
    names = parquet.schema_arrow.names
    wanted = [names[own] for own in chain(plan.values, plan.side.values()) if own < len(names)]
    values_names, start = wanted[: len(plan.values)], 0
    for batch in parquet.iter_batches(batch_rows(4 * width), columns=list(dict.fromkeys(wanted))):
        stop = start + batch.num_rows
        side = {
            role: batch[names[own]].to_pandas(
                integer_object_nulls=True, types_mapper=_TEXT_TYPES.get
            )
            if own < len(names)
            else pd.Series(numbering[start:stop])
            for role, own in plan.side.items()
        }
        columns = batch.select(values_names).columns
        if columns and _is_list(columns[0].type):
            values = _vectors(piece, columns[0], values_names[0], width, start)
        else:
            values = _side_by_side(columns, batch.num_rows)
        yield Batch(values, range(start + 1, stop + 1), side)
        start = stop


def _vectors(piece: Piece, column: Any, name: str, width: int, start: int) -> NDArray[Any]:
    """A null or empty vector is a row that lacks the view."""
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if len(wrong := np.flatnonzero((lengths != width) & (lengths > 0))):
        raise InputError(
            f"{piece.name}, row {start + wrong[0] + 1}, column {name!r}: the vector has "
            f"{lengths[wrong[0]]:,} values, but the first has {width:,}"
        )
    flat = _numbers(column.flatten())
    if lengths.all():
        return flat.reshape(len(column), width)
    values = np.full((len(column), width), np.nan, np.result_type(flat.dtype, np.float32))
    values[lengths > 0] = flat.reshape(np.count_nonzero(lengths), width)
    return values


def _side_by_side(columns: list[Any], n_rows: int) -> NDArray[Any]:
    arrays = [_numbers(column) for column in columns]
    values = np.empty((n_rows, len(arrays)), np.result_type(bool, *{own.dtype for own in arrays}))
    # A few columns at a time, so that the transposition stays in the cache.
    for start in range(0, len(arrays), 16):
        values[:, start : start + 16] = np.stack(arrays[start : start + 16]).T
    return values


def _numbers(array: Any) -> NDArray[Any]:
    native = pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)
    if not pa.types.is_floating(array.type) and (array.null_count or not native):
        array = array.cast(pa.float64(), safe=False)
    return array.to_numpy(zero_copy_only=False)


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _element(kind: Any) -> Any:
    return kind.value_type if _is_list(kind) else kind


def _is_numeric(kind: Any) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return pa.types.is_null(kind) or any(check(kind) for check in checks)
