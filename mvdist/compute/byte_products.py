"""Exact moments of views whose values are all 8-bit integers or booleans."""

from collections.abc import Sequence
from typing import Any

import numkong
import numpy as np

from mvdist.arrays import Array
from mvdist.compute.gram import gram
from mvdist.compute.shifted_rows import Positions, Precision, picked, shifted_rows
from mvdist.linalg.moments import Moments, add_outer, spans_of

# Sums of so many products of bytes fit 31 bits, and 53 bits once multiplied by their count.
MOST_ROWS = 2**15
# Sums of so many products of values up to 128 stay within 2**24, which float32 holds exactly.
_FLOAT32_ROWS = 1024
# As many as stay in the cache while they are multiplied, and while they are transposed.
_INTEGER_ROWS, _TRANSPOSED_ROWS = 4096, 256


def is_8_bit(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype.itemsize == 1


def byte_moments(parts: Sequence[Any], rows: Positions) -> Moments:
    """The moments of up to `MOST_ROWS` rows, to the same bits on every processor."""
    multiply = _as_integers if _has_byte_instructions() else _as_float32
    products, shift = multiply(parts, rows)
    # n S - s s' is a whole number that float64 holds, so only the last division rounds.
    sums = products[-1:, :-1].copy()
    products *= len(rows)
    scatter = add_outer([products[:-1, :-1]], -sums, sums)
    scatter /= len(rows)
    return Moments(len(rows), (len(rows) * shift + sums[0]) / len(rows), scatter)


def _has_byte_instructions() -> bool:
    """Whether there is AVX-512 VNNI. Integers take half of float32's time with it, else twice."""
    return bool(numkong.get_capabilities()["icelake"])


def _as_integers(parts: Sequence[Any], rows: Positions) -> tuple[Array, Array]:
    """The products of the shifted columns and a last column of ones, and the shift."""
    spans = spans_of(part.shape[1] for part in parts)
    width = spans[-1].stop + 1
    # The padding keeps the columns from lying a power of two apart.
    columns = np.ones((width, min(len(rows), _INTEGER_ROWS) + 64), np.uint8)
    upper = np.zeros((width, width), np.uint32)
    for some in _runs(rows, _INTEGER_ROWS):
        for start in range(0, len(some), _TRANSPOSED_ROWS):
            window = slice(start, min(start + _TRANSPOSED_ROWS, len(some)))
            for part, span in zip(parts, spans, strict=True):
                columns[span, window] = _unsigned(picked(part, some[window])).T
        upper += np.asarray(numkong.dots_symmetric(columns[:, : len(some)]))
    # Only the upper triangle of each product is set.
    products = np.where(np.tri(width, dtype=bool), upper.T, upper).astype(np.float64)
    return products, np.hstack([np.full(p.shape[1], -128.0 * (p.dtype == np.int8)) for p in parts])


def _unsigned(values: Any) -> Any:
    """Signed bytes plus 128."""
    return values.view(np.uint8) ^ np.uint8(128) if values.dtype == np.int8 else values


def _as_float32(parts: Sequence[Any], rows: Positions) -> tuple[Array, Array]:
    """As `_as_integers`, with a shift that leaves no value past 128."""
    products = np.zeros((sum(part.shape[1] for part in parts) + 1,) * 2)
    shifts = [np.full(part.shape[1], 128 * (part.dtype == np.uint8), "f4") for part in parts]
    for some in _runs(rows, _FLOAT32_ROWS):
        matrix, shift = shifted_rows(parts, some, Precision("float32"), shifts)
        products += gram(matrix)
    return products, shift


def _runs(rows: Positions, length: int) -> list[Positions]:
    return [rows[start : start + length] for start in range(0, len(rows), length)]
