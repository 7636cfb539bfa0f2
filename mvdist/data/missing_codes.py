"""Numbers such as -999 that stand for a missing value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Mask, Matrix

_NINES = [float("9" * n + "." + "9" * decimals) for n in range(2, 10) for decimals in range(4)]
# Surveys use their neighbours for other kinds of non-answer.
_SURVEYS = [997, 998, 9997, 9998, 777, 888, 7777, 8888, 999.25]
# The limits of 16 and 32 bits, and the fill values of netCDF and of climate models.
_LIMITS = [32767, 32768, 65535, 2**31, 9.96921e36, np.finfo("f4").max, *10.0 ** np.arange(20, 39)]
_POSITIVE = np.array([*_NINES, *_SURVEYS, *_LIMITS], np.float32)
_NEGATIVE = -np.array(
    [1, 9, 66, 77, 88, 97, 98, 555, 666, 6666, 9.99e8, 9.99e33, *10.0 ** np.arange(3, 10)],
    np.float32,
)
# In float32, since data often passed through it, and -99.9 is another number there.
USUAL_CODES = np.concatenate([_POSITIVE, -_POSITIVE, _NEGATIVE])
_SMALLEST_CODE = 9
# So that -1 is no code beside 1.
_SMALLEST_GAP = 5
_ENOUGH_VALUES = 5
# The gate's limits lie about five of a column's ranges away, or further if its tails are heavy.
_GATE_RANGES = 20
_RUN_CELLS = 2**21


def without_codes(values: Matrix, codes: Sequence[float]) -> Matrix:
    """The values with NaN in place of these codes. Integers become floats that can hold them."""
    if not len(codes):
        return values
    cells = values.data if sparse.issparse(values) else values
    with np.errstate(over="ignore"):
        coded = np.isin(cells, np.array(codes, cells.dtype if cells.dtype.kind == "f" else None))
    if not coded.any():
        return values
    values = values.astype(np.result_type(values.dtype, np.float32))
    (values.data if sparse.issparse(values) else values)[coded] = np.nan
    return values


def largest_size(values: Matrix) -> float:
    """The largest absolute value, or NaN if any is NaN. This clears most batches quickly."""
    cells = values.data if sparse.issparse(values) else values
    if not cells.size or cells.dtype.itemsize == 1:
        return 0.0
    if cells.dtype == np.float16:
        # NumPy's float16 arithmetic is slow, and the bits are in the order of the sizes.
        return float((cells.view(np.uint16) & 0x7FFF).max().view(np.float16))
    return max(abs(float(cells.min())), abs(float(cells.max())))


class Code(NamedTuple):
    """Where a code first occurs, and the range of the values that it lies far from."""

    row: int
    column: int
    value: Any
    low: float
    high: float

    @property
    def text(self) -> str:
        """The code as a user would type it."""
        return str(self.value).removesuffix(".0")

    @property
    def fault(self) -> str:
        """Why it is refused, for a message."""
        return (
            f"{self.text} looks like a code for a missing value, as the others lie from "
            f"{self.low:.3g} to {self.high:.3g}"
        )


def find_code(values: Matrix, real: Sequence[float], screened: bool = False) -> Code | None:
    """Return the first code that a `CodeSearch` finds in (rows, columns) in memory."""
    search = CodeSearch(real, screened)
    search.add(values, largest_size(values))
    return search.find(values)


@dataclass
class CodeSearch:
    """Finds a usual code that lies far outside its column, or is its only negative number.

    `real` are numbers that are no codes.

    A code is its column's least or greatest value, so only those are tracked as the rows go by.
    The data are read again only if one of them is a usual code. If the rows are `screened` by
    retraining's gate, a code that is far enough out for the gate is left to it.
    """

    real: Sequence[float]
    screened: bool = False
    _least: Any = np.nan
    _greatest: Any = np.nan
    _suspects: set[int] = field(default_factory=set)

    def add(self, values: Matrix, size: float) -> None:
        """Search more rows for codes. `size` is their `largest_size`."""
        if size < _SMALLEST_CODE:
            return
        if sparse.issparse(values):
            # Among mostly zeros, any large count is far from the rest.
            negative = np.flatnonzero(values.data < 0)
            self._suspects.update(values.indices[negative[self._is_code(values.data[negative])]])
        else:
            self._least = np.fmin(self._least, np.fmin.reduce(values, axis=0))
            self._greatest = np.fmax(self._greatest, np.fmax.reduce(values, axis=0))

    def find(self, data: Any) -> Code | None:
        """Return the first code in `data`, which holds the rows that were added."""
        # No value was large enough to be tracked, as in any standardised view.
        if not (np.ndim(self._least) or self._suspects):
            return None
        extreme = self._is_code(self._least) | self._is_code(self._greatest)
        columns = np.array(sorted({*np.flatnonzero(extreme), *self._suspects}), np.intp)
        if not len(columns):
            return None
        low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
        n_ordinary = np.zeros(len(columns), int)
        rows_of: dict[tuple[int, Any], list[int]] = {}
        for start, run in _runs(data, len(columns)):
            values = run[:, columns].toarray() if sparse.issparse(run) else run[:, columns]
            coded = self._is_code(values)
            ordinary = np.where(coded, np.nan, values)
            low = np.fmin(low, np.fmin.reduce(ordinary, axis=0))
            high = np.fmax(high, np.fmax.reduce(ordinary, axis=0))
            n_ordinary += np.isfinite(ordinary).sum(axis=0)
            for at in np.flatnonzero(coded.any(axis=0)).tolist():
                for value in np.unique(values[coded[:, at], at]):
                    firsts = start + np.flatnonzero(values[:, at] == value)[:2]
                    rows_of.setdefault((at, value), []).extend(firsts)
        sizes = None
        for (at, value), rows in sorted(rows_of.items(), key=lambda item: item[1][0]):
            span, is_told = (low[at], high[at]), n_ordinary[at] >= _ENOUGH_VALUES
            is_far = is_told and _is_far(value, *span)
            is_lone_negative = value <= -_SMALLEST_CODE and low[at] >= 0
            is_large = value < -_SMALLEST_CODE or value > 100
            if not ((is_far or is_lone_negative) if is_told else is_large):
                continue
            if len(rows) == 1 or not is_far:
                # Counts have long tails, in which one 99 is chance if the table also has a 97.
                sizes = self._ordinary_values(data) if sizes is None else sizes
                if np.isclose(sizes, value, rtol=1 / 8).any():
                    continue
                if not is_told:
                    span = (sizes.min(initial=np.inf), sizes.max(initial=-np.inf))
                    if not _is_far(value, *span):
                        continue
            if not (self.screened and is_told and _is_far(value, *span, _GATE_RANGES)):
                return Code(int(rows[0]), int(columns[at]), value, *span)
        return None

    def _is_code(self, values: Any) -> Mask:
        with np.errstate(over="ignore"):
            return np.isin(np.asarray(values).astype(np.float32), self._codes)

    @cached_property
    def _codes(self) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            return USUAL_CODES[~np.isin(USUAL_CODES, np.array(self.real, np.float32))]

    def _ordinary_values(self, data: Any) -> NDArray[np.float64]:
        """The distinct values that are no codes, cut to three digits so that they are few."""
        distinct = np.zeros(0)
        for _, run in _runs(data, 1):
            cells = np.unique(run.data if sparse.issparse(run) else run).astype(np.float64)
            fractions, exponents = np.frexp(cells[np.isfinite(cells) & ~self._is_code(cells)])
            distinct = np.union1d(distinct, np.ldexp(np.trunc(fractions * 1024) / 1024, exponents))
        return distinct


def _is_far(code: Any, low: float, high: float, n_ranges: float = 1) -> bool:
    """Whether the gap between a code and the other values is over `n_ranges` times their range."""
    gap = max(low - float(code), float(code) - high)
    return bool(low <= high and gap > max(_SMALLEST_GAP, n_ranges * (high - low)))


def _runs(data: Any, n_dense_columns: int) -> Iterator[tuple[int, Matrix]]:
    step = 1 + _RUN_CELLS // (n_dense_columns if sparse.issparse(data) else data.shape[1])
    return ((start, data[start : start + step]) for start in range(0, data.shape[0], step))
