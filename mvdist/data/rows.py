"""One view's rows in an array of any kind, read a window at a time."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Mask, Matrix, dense
from mvdist.data.base import ImageSpec, ViewSpec
from mvdist.data.foreign_zarr import ForeignZarr
from mvdist.data.gaps import Gaps
from mvdist.data.shared_gaps import FilledCells
from mvdist.errors import InputError

WAYS_WITH_MISSING_CELLS = (
    "use GroupFactorAnalysis, which models missing cells, or fill them with preprocess='fill' "
    "(--set preprocess=fill), or drop their columns"
)


def as_matrix(data: Any) -> Matrix:
    """An array in memory as a plain dense array, with masked cells as NaN, or as canonical CSR."""
    if sparse.issparse(data):
        matrix = sparse.csr_array(data)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix
    if np.ma.is_masked(data):
        return data.astype(np.result_type(data.dtype, np.float32)).filled(np.nan)
    return np.asarray(data)


def may_be_non_finite(values: Matrix) -> Mask:
    """For each row of floats, False if it surely has no NaN or infinity. This is quick."""
    if values.dtype == np.float16 and values.size:
        # NumPy's float16 arithmetic is slow. NaN and infinity have every exponent bit set.
        return (values.view(np.uint16) & 0x7FFF).max(axis=1) >= 0x7C00
    with np.errstate(over="ignore", invalid="ignore"):
        return ~np.isfinite(values.sum(axis=1))


def filled(values: Matrix, number: float) -> Matrix:
    """Return a copy of the values with this number in every NaN cell."""
    values = values.copy()
    cells = values.data if sparse.issparse(values) else values
    cells[np.isnan(cells)] = number
    return values


def column_totals(values: Matrix) -> NDArray[np.float64]:
    """Return (2, columns): each column's sum, and its number of cells that are not NaN."""
    sums = filled(values, 0).sum(axis=0, dtype=np.float64)
    return np.stack([sums, values.shape[0] - (values != values).sum(axis=0)])


def as_rows(array: Any) -> tuple[Any, tuple[int, int] | None]:
    """Return a NumPy, Dask or Zarr array as (rows, columns), and the shape of its images if any.

    Axes of length 1 after the first do not count. An array with too many axes is left as it is.
    """
    n_axes = sum(size != 1 for size in array.shape[1:])
    if len(array.shape) < 3 or n_axes > 2 or not all(array.shape[1:]) or sparse.issparse(array):
        return array, None
    if isinstance(array, ForeignZarr):
        return replace(array, flat=True), image_shape_of(array.shape)
    return array.reshape(array.shape[0], prod(array.shape[1:])), image_shape_of(array.shape)


def image_shape_of(shape: tuple[int, ...]) -> tuple[int, int] | None:
    """Return (height, width) if an array of this shape is a stack of images."""
    sizes = [int(size) for size in shape[1:] if size != 1]
    return (sizes[0], sizes[1]) if len(sizes) == 2 else None


@dataclass(frozen=True)
class ViewRows:
    """For each row of a corpus, its position in `data`, or -1 if it lacks the view.

    `data` needs only a shape, a dtype and indexing by a slice; by positions too if the rows
    were joined by id. With `gaps`, its NaN cells are filled as they are read. `filled_cells`
    says where `data` had empty cells that `missing=NUMBER` has filled.
    """

    spec: ViewSpec
    data: Any
    positions: range | NDArray[np.intp]
    gaps: Gaps | None = None
    filled_cells: FilledCells | None = None

    @classmethod
    def whole(cls, data: Any, columns: tuple[str, ...] | None = None) -> "ViewRows":
        spec = ViewSpec(data.shape[1], np.dtype(data.dtype).name, columns, sparse.issparse(data))
        return cls(spec, data, range(data.shape[0]))

    def as_images(self, shape: tuple[int, int] | None, recipe: str | None = None) -> "ViewRows":
        """Return the view with its columns as the pixels of images, if there is a shape."""
        if shape is None:
            return self
        spec = ImageSpec(self.spec.width, self.spec.dtype, shape=shape, recipe=recipe)
        return replace(self, spec=spec)

    def with_gaps(self, means: NDArray[np.float64], fills: bool = True) -> "ViewRows":
        """Return the view with NaN cells read as these means, less the columns whose mean is NaN.

        A row that lacks the view must have the position -1. Unless `fills`, the cells stay NaN.
        """
        gaps = Gaps(self.spec, means, fills)
        return replace(self, spec=gaps.spec, gaps=gaps)

    def with_missing_cells(self) -> "ViewRows":
        """Return the view with its NaN cells read as they are, and neither refused nor filled."""
        if self.gaps and self.gaps.fills:
            spec = replace(self.spec, missing_cells="mean")
            return replace(self, spec=spec, gaps=replace(self.gaps, fills=False))
        return replace(
            self, spec=replace(self.spec, missing_cells=self.spec.missing_cells or "keep")
        )

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def row_bytes(self) -> float:
        if self.spec.sparse:
            return 8 + 12 * self.data.nnz / max(1, self.data.shape[0])
        return self.spec.width * np.dtype(self.spec.dtype).itemsize

    def window(self, start: int, stop: int) -> "ViewRows":
        return replace(self, positions=self.positions[start:stop])

    def take(self, rows: NDArray[np.intp]) -> "ViewRows":
        """Return the rows at these positions, of which -1 gives a row that lacks the view."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        positions = self.positions
        if isinstance(positions, range):
            positions = np.arange(positions.start, positions.stop)
        return replace(self, positions=np.append(positions, -1)[rows])

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a worker only this window of data that it cannot read by itself."""
        if self.data is None or isinstance(self.data, ForeignZarr):
            return ViewRows, (self.spec, self.data, self.positions, self.gaps)
        values, found = self._fetch()
        positions = range(len(self)) if found.all() else np.where(found, np.arange(len(self)), -1)
        return ViewRows, (self.spec, values, positions)

    def read(self, view: str, ids: NDArray[Any]) -> tuple[Matrix, Mask]:
        """The values, checked, and which rows have the view."""
        values, present = self._fetch()
        if values.dtype.kind != "f":
            return values, present
        suspect_rows = np.flatnonzero(present & may_be_non_finite(values))
        step = max(1, 2**22 // self.spec.width)
        for rows in np.split(suspect_rows, range(step, len(suspect_rows), step)):
            cells = values[rows].toarray() if self.spec.sparse else values[rows]
            absent = np.isnan(cells).all(axis=1)
            present[rows[absent]] = False
            refused = np.isinf(cells) if self.spec.missing_cells else ~np.isfinite(cells)
            stray = np.argwhere(refused & ~absent[:, None])
            if len(stray):
                row, column = stray[0]
                raise self._stray(view, ids[rows[row]], column, cells[row, column])
        if self.spec.missing_cells and present[suspect_rows].any():
            # NaN has many bit patterns, and equal rows must have equal hashes.
            values = filled(values, np.nan)
        return values, present

    def known_presence(self) -> Mask:
        """Which rows have the view. Rows of NaN are looked for only in an array in memory."""
        rows = self.positions
        positions = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        present = positions >= 0
        is_in_memory = isinstance(self.data, np.ndarray) or sparse.issparse(self.data)
        if is_in_memory and self.data.dtype.kind == "f" and present.any():
            suspects = np.flatnonzero(present & np.isnan(dense(self.data[:, :1]))[positions, 0])
            for run in np.array_split(suspects, 1 + len(suspects) * self.spec.width // 2**22):
                present[run] = ~np.isnan(dense(self.data[positions[run]])).all(axis=1)
        return present

    def _fetch(self) -> tuple[Matrix, Mask]:
        if isinstance(self.positions, range):
            values = self._values(slice(self.positions.start, self.positions.stop))
            return values, np.ones(len(self), bool)
        found = self.positions >= 0
        if not found.any():
            blank = sparse.csr_array if self.spec.sparse else np.zeros
            return blank((len(self), self.spec.width), dtype=self.spec.dtype), found
        return self._values(np.where(found, self.positions, self.positions[found][0])), found

    def _values(self, rows: slice | NDArray[np.intp]) -> Matrix:
        return self.gaps.filled(self.data[rows]) if self.gaps else self.data[rows]

    def _stray(self, view: str, row_id: Any, column: int, value: float) -> InputError:
        row = repr(row_id) if isinstance(row_id, str) else row_id
        name = repr(self.spec.columns[column]) if self.spec.columns else column
        place = f"column {name}"
        if isinstance(self.spec, ImageSpec):
            place = f"pixel {divmod(int(column), self.spec.shape[1])}"
        if np.isinf(value):
            return InputError(f"view {view!r} has an infinity at row {row}, {place}; mend it")
        remedy = "fill it in" if isinstance(self.spec, ImageSpec) else WAYS_WITH_MISSING_CELLS
        return InputError(
            f"view {view!r} has NaN at row {row}, {place}; {remedy}, or set the whole row to NaN "
            "if the item lacks this view"
        )
