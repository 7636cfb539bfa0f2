"""One array of any format as a table, and the .npy file that holds nothing else."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Matrix
from mvdist.data.foreign_zarr import ForeignZarr
from mvdist.data.labelled import stored_codes
from mvdist.data.missing_codes import USUAL_CODES
from mvdist.data.readers.formats.arrow import columns_table
from mvdist.data.readers.opening import open_bytes
from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.selectors import select_columns
from mvdist.data.readers.rules.transpose import transposed
from mvdist.data.readers.table import (
    MAX_ARRAY_COLUMNS,
    Axis,
    Batch,
    Table,
    batch_rows,
    check_width,
)
from mvdist.data.rows import as_matrix, image_shape_of
from mvdist.errors import InputError
from mvdist.storage.location import Location

# A sparse file can declare any number of rows at no cost, and each takes memory.
MAX_EMPTY_ROWS = 2**25
# NumPy parses a header with `ast`, which fails in Python 3.11 if two threads use it at once.
NPY_LOCK = threading.Lock()


@dataclass(frozen=True)
class Notes:
    """What a file says about one of its arrays.

    Attributes
    ----------
    side : one value for each item, by role
    own_ids : the file's name for `side["id"]`, if it gave those unasked
    id_like : another array that looks like ids, quoted
    columns : the names of the features
    items : the axis of the items, if the file settles it. "columns" is the last axis.
    missing_codes : the numbers that stand for a missing value
    """

    side: Mapping[str, Any] = field(default_factory=dict)
    own_ids: str | None = None
    id_like: str | None = None
    columns: Sequence[str] | None = None
    items: Axis | None = None
    missing_codes: tuple[float, ...] = ()

    def with_own_ids(self, ids: Any, name: str, request: Request) -> "Notes":
        """Return the notes with the file's row keys as ids, unless the request says otherwise."""
        if ids is None or "id" in self.side or request.by_position:
            return self
        return replace(self, side={**self.side, "id": ids}, own_ids=name)


@dataclass(frozen=True)
class LazyArray:
    """An array that stays in its file. `read` takes a slice of the first axis."""

    read: Callable[[slice], Any]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk_rows: int = 1

    @classmethod
    def of_hdf5(cls, dataset: Any) -> "LazyArray":
        """Return an h5py dataset that is read in whole chunks."""
        return cls(dataset.__getitem__, dataset.shape, dataset.dtype, (dataset.chunks or (1,))[0])

    def __getitem__(self, rows: slice) -> Any:
        return self.read(rows)


def read_npy(file: Location, request: Request, stack: ExitStack) -> Table:
    is_plain = file.is_local and file.name.lower().endswith(".npy")
    source = file.url if is_plain else stack.enter_context(open_bytes(file))
    with NPY_LOCK:
        array = np.load(source, mmap_mode="r" if is_plain else None, allow_pickle=False)
    return array_table(str(file), array, request, Notes())


def missing_codes(array: Any, fill_value: Any, request: Request) -> tuple[float, ...]:
    """Return the codes that an HDF5 or Zarr array declares, by attributes or by its fill value.

    A fill value is more often a true 0, so it counts only if it is a usual code such as -9999.
    """
    codes = stored_codes(array)
    if array.dtype.kind not in "iuf" or fill_value in (None, *request.real_numbers):
        return codes
    with np.errstate(over="ignore"):
        return (*codes, float(fill_value)) if np.float32(fill_value) in USUAL_CODES else codes


def array_table(name: str, array: Any, request: Request, notes: Notes) -> Table:
    """Return a table with a row for each item of an array.

    Parameters
    ----------
    name : the file and the array, for messages
    array : NumPy, SciPy sparse, a `ForeignZarr` or a `LazyArray`, as it lies in the file
    """
    if array.dtype.names and len(array.shape) == 1:
        records = array[:]
        fields = {field: records[field] for field in array.dtype.names}
        return replace(columns_table(name, fields, request), missing_codes=notes.missing_codes)
    if sparse.issparse(array) and max(array.shape) - array.nnz > MAX_EMPTY_ROWS:
        raise InputError(
            f"{name} declares {array.shape[0]:,} rows and {array.shape[-1]:,} columns for "
            f"{array.nnz:,} values, and the limit is {MAX_EMPTY_ROWS:,} more rows or columns than "
            "values; check its header"
        )
    items = notes.items or request.items
    is_across = items == "columns" and len(array.shape) > 1
    shape = (array.shape[-1], *array.shape[:-1]) if is_across else tuple(array.shape)
    if not request.wants_values:
        return _side_table(name, array, shape, request, notes)
    # Named columns are no pixels, however many axes they lie along.
    shape = (shape[0], prod(shape[1:])) if notes.columns else shape
    _check(name, array, shape, request)
    if is_across and (sparse.issparse(array) or type(array) is np.ndarray):
        array = array.T if sparse.issparse(array) else np.moveaxis(array, -1, 0)
        is_across = False
    if sparse.issparse(array):
        array = as_matrix(array.reshape(-1, 1) if array.ndim == 1 else array)

    width, names, picked = prod(shape[1:]), notes.columns, None
    if request.selectors:
        picked = select_columns(name, names or [*map(str, range(width))], request.selectors)
        names = names and [names[column] for column in picked]
    runs = _runs_across(name, array) if is_across else _runs(array)
    runs = runs if picked is None else (run[:, picked] for run in runs)
    return replace(
        _table(name, shape[0], runs, request, notes),
        columns=tuple(names) if names else None,
        positions=picked or range(width),
        whole=None if is_across else _in_place(array, picked),
        image_shape=image_shape_of(shape),
        items=items,
        missing_codes=notes.missing_codes,
        one_axis=len(shape) == 1,
    )


def _check(name: str, array: Any, shape: tuple[int, ...], request: Request) -> None:
    n_axes = sum(size != 1 for size in shape[1:])
    if not shape or n_axes > 2 or not all(shape[1:]) or array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} has shape {tuple(array.shape)} and dtype {array.dtype}; expected rows by "
            "columns of real numbers, or a stack of images (rows, height, width)"
        )
    if n_axes == 2 and request.selectors:
        raise InputError(
            f"{name} is a stack of images, so #{request.selectors[0]} picks nothing; steps such as "
            "#blur are for folders of image files"
        )
    check_width(name, prod(shape[1:]), MAX_ARRAY_COLUMNS)
    # SciPy's loops trust the indices.
    getattr(array, "check_format", lambda: None)()


def _side_table(
    name: str, array: Any, shape: tuple[int, ...], request: Request, notes: Notes
) -> Table:
    """Return the table of a file of ids, labels or groups: a named column, or else the array."""
    if "label" not in notes.side and sum(size != 1 for size in shape) <= 1 and shape:
        notes = replace(notes, side={**notes.side, "label": all_values(array)})
    elif "label" not in notes.side and request.label is None:
        raise InputError(f"{name} has shape {tuple(array.shape)}; expected one value a row")
    n_rows = np.size(notes.side["label"]) if "label" in notes.side else shape[0]
    table = _table(name, n_rows, [np.empty((n_rows, 0))], request, notes)
    return replace(table, items="rows")


def _table(name: str, n_rows: int, runs: Iterable[Matrix], request: Request, notes: Notes) -> Table:
    """The runs of values beside the items' ids, labels and groups."""
    if request.id is not None and "id" not in notes.side:
        raise InputError(
            f"{name} has no ids named {request.id!r}; give --id VIEW=FILE for ids in a file of "
            "their own, or leave out --id"
        )
    for role, column in notes.side.items():
        if np.size(column) != n_rows or (n_rows and n_rows not in np.shape(column)):
            raise InputError(
                f"{name} has {n_rows:,} rows, but its {role} has shape {np.shape(column)}"
            )
    side = {role: as_series(column) for role, column in notes.side.items()}

    def batches() -> Iterator[Batch]:
        start = 0
        for values in runs:
            stop = start + values.shape[0]
            cells = {role: column.iloc[start:stop] for role, column in side.items()}
            yield Batch(values, range(start + 1, stop + 1), cells)
            start = stop

    return Table(
        name,
        "row",
        None,
        (),
        batches(),
        id_column=repr(notes.own_ids or request.id) if "id" in side else None,
        own_ids=notes.own_ids is not None,
        counts_from=(0,) if notes.own_ids else (),
        id_like=notes.id_like,
    )


def all_values(array: Any) -> NDArray[Any]:
    """Return an array of any kind that `array_table` takes as a dense one in memory."""
    return array.toarray() if sparse.issparse(array) else array[:]


def as_series(column: Any) -> pd.Series:
    """Return a vector of any shape and string type with a default index and `str` for its text."""
    if isinstance(column, pd.MultiIndex):
        column = column.to_flat_index()
    if isinstance(column, pd.Series | pd.Index):
        column = pd.Series(column).reset_index(drop=True)
    else:
        values: NDArray[Any] = np.ravel(column)
        dtype = object if values.dtype.kind in "ST" else values.dtype.newbyteorder("=")
        column = pd.Series(values.astype(dtype))
    is_bytes = column.dtype == object and pd.api.types.infer_dtype(column) == "bytes"
    return column.str.decode("utf-8", "backslashreplace") if is_bytes else column


def _in_place(array: Any, picked: list[int] | None) -> Any:
    if isinstance(array, ForeignZarr) and array.ndim > 1:
        return replace(array, flat=True).with_columns(picked)
    in_memory = isinstance(array, np.ndarray) or sparse.issparse(array)
    return _with_two_axes(as_matrix(array)) if in_memory and picked is None else None


def _with_two_axes(values: Matrix) -> Matrix:
    return values.reshape(values.shape[0], prod(values.shape[1:]))


def _runs(array: Any) -> Iterator[Matrix]:
    n_rows, width = array.shape[0], prod(array.shape[1:])
    step = batch_rows(12 * array.nnz // max(1, n_rows) if sparse.issparse(array) else 8 * width)
    step = max(step, getattr(array, "chunk_rows", 1))
    for start in range(0, n_rows, step):
        yield _with_two_axes(as_matrix(array[start : min(start + step, n_rows)]))


def _runs_across(name: str, array: Any) -> Iterator[Matrix]:
    """The slices along the last axis, after one reading of the array in the file's order."""
    n_items = array.shape[-1]
    batches = (Batch(run.reshape(-1, n_items), range(0)) for run in _runs(array))
    for batch in transposed(Table(name, "row", None, range(n_items), batches)).batches:
        yield batch.values
