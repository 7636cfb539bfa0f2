"""An Arrow column with a vector in each cell: a list, a tensor or one of Spark's vectors."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Matrix
from mvdist.errors import InputError

_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_SPARK_FIELDS = ["type", "size", "indices", "values"]


def is_vector(kind: Any) -> bool:
    """Whether a column of this Arrow type has a vector in each cell."""
    kind = getattr(kind, "storage_type", kind)
    return isinstance(kind, _LISTS) or _is_spark_vector(kind)


def holds_numbers(kind: Any) -> bool:
    """Whether a column of this Arrow type holds numbers, alone or in vectors."""
    kind = getattr(kind, "storage_type", kind)
    if isinstance(kind, _LISTS):
        return holds_numbers(kind.value_type)
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return pa.types.is_null(kind) or _is_spark_vector(kind) or any(check(kind) for check in checks)


def _is_spark_vector(kind: Any) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_FIELDS


def numbers(column: Any) -> NDArray[Any]:
    """Return a column of single numbers, with NaN for a null."""
    native = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
    if not pa.types.is_floating(column.type) and (column.null_count or not native):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def vector_lengths(column: Any) -> NDArray[np.int64]:
    """Return the length of each vector, with 0 for a null."""
    if not _is_spark_vector(column.type):
        return _flattened(column)[1]
    _, sizes, _, values = column.flatten()
    return np.where(_are_sparse(column), sizes.fill_null(0).to_numpy(), _flattened(values)[1])


def is_sparse(column: Any) -> bool:
    """Whether it has any of Spark's sparse vectors."""
    return _is_spark_vector(column.type) and bool(_are_sparse(column).any())


def vectors(column: Any, width: int, as_sparse: bool, place: str, first_row: int) -> Matrix:
    """Return (rows, width), with a row of NaN for a null or empty vector.

    `place` names the column, with {row} where the row goes, which counts from `first_row`.
    """
    lengths = vector_lengths(column)
    if len(wrong := np.flatnonzero((lengths != width) & (lengths > 0))):
        raise InputError(
            f"{place.replace('{row}', str(first_row + wrong[0]))}: the vector has "
            f"{lengths[wrong[0]]:,} values, but the first has {width:,}"
        )
    if _is_spark_vector(column.type):
        matrix = _spark_rows(column, width, lengths == 0)
        return matrix if as_sparse else matrix.toarray()
    flat = numbers(_flattened(column)[0])
    if lengths.all():
        return flat.reshape(len(column), width)
    values = np.full((len(column), width), np.nan, np.result_type(flat.dtype, np.float32))
    values[lengths > 0] = flat.reshape(np.count_nonzero(lengths), width)
    return values


def _flattened(column: Any) -> tuple[Any, NDArray[np.int64]]:
    """The numbers of a column of lists, nested or not, and how many each cell has."""
    column = getattr(column, "storage", column)
    lengths = pc.list_value_length(column).fill_null(0).to_numpy().astype(np.int64)
    if not is_vector(column.type.value_type):
        return column.flatten(), lengths
    flat, inner = _flattened(column.flatten())
    return flat, np.diff(np.r_[0, inner.cumsum()][np.r_[0, lengths.cumsum()]])


def _are_sparse(column: Any) -> NDArray[np.bool_]:
    return column.flatten()[0].fill_null(1).to_numpy() == 0  # type: ignore[no-any-return]


def _spark_rows(column: Any, width: int, absent: NDArray[np.bool_]) -> Matrix:
    """A dense vector has every column in order, and a sparse one lists its columns."""
    _, _, indices, values = column.flatten()
    (flat, counts), are_sparse = _flattened(values), _are_sparse(column)
    starts = np.r_[0, counts.cumsum()]
    columns = np.arange(len(flat)) - np.repeat(starts[:-1], counts)
    columns[np.repeat(are_sparse, counts)] = indices.filter(are_sparse).flatten().to_numpy()
    matrix = sparse.csr_array((numbers(flat), columns, starts), shape=(len(column), width))
    matrix.check_format()
    if absent.any():
        matrix += sparse.csr_array(absent[:, None]) @ sparse.csr_array(np.full((1, width), np.nan))
    return matrix
