"""64-bit hashes of rows and ids. They are stored and they decide folds, so they never change."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import widened
from mvdist.compiled import compiled

Keys = NDArray[np.uint64]

_CELLS_IN_CACHE = 1 << 15
# On about this many cells, Numba's faster loop saves the time that it takes to start.
_CELLS_BEFORE_COMPILING = 7 * 10**8
_n_cells_hashed = 0


def scramble(keys: NDArray[np.integer], seed: int = 0, purpose: int = 0) -> Keys:
    """A seeded bijection of 64-bit integers with well-mixed bits (the SplitMix64 finaliser)."""
    offset = ((2 * seed + 1) * 0x9E3779B97F4A7C15 + purpose * 0xD1B54A32D192ED03) % 2**64
    mixed = keys.astype(np.uint64) + np.uint64(offset)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def hash_names(names: NDArray[Any]) -> Keys:
    """Hash ids or group names, which are integers or text."""
    if names.dtype.kind == "i":
        return scramble(names)
    return np.asarray(pd.util.hash_array(names, categorize=False))


def digest_rows(values: Any, column_keys: Keys | None = None) -> Keys:
    """Hash each row's numbers, whatever their dtype and whether they are dense or CSR.

    A row's digest is a sum over its cells, to which a zero adds nothing. Each cell is hashed with
    its column's key, which by default is the column's position. Equal keys for all columns give a
    digest that ignores their order.
    """
    n_rows, width = values.shape
    multipliers = scramble(np.arange(width) if column_keys is None else column_keys) | np.uint64(1)
    if sparse.issparse(values):
        totals = np.zeros(values.nnz + 1, np.uint64)
        np.cumsum(_hash_cells(values.data, multipliers[values.indices]), out=totals[1:])
        return np.diff(totals[values.indptr])
    sum_rows, n_cells = _sum_rows, _CELLS_IN_CACHE
    if _worth_compiling(values.size):
        # It makes no temporary arrays, so more cells fit.
        sum_rows, n_cells = _sum_rows_compiled, 8 * _CELLS_IN_CACHE
    digests = np.empty(n_rows, np.uint64)
    step = max(1, n_cells // max(1, width))
    for start in range(0, n_rows, step):
        digests[start : start + step] = sum_rows(values[start : start + step], multipliers)
    return digests


def _worth_compiling(n_cells: int) -> bool:
    """Whether this process has hashed enough to pay for starting Numba. The hashes are the same."""
    global _n_cells_hashed
    _n_cells_hashed += n_cells
    return _n_cells_hashed > _CELLS_BEFORE_COMPILING


def _hash_cells(cells: NDArray[Any], multipliers: Keys) -> Keys:
    bits = _folded_bits(cells)
    bits *= multipliers
    bits ^= bits >> np.uint64(29)
    return bits


def _folded_bits(cells: NDArray[Any]) -> Keys:
    # Adding zero turns -0.0 into 0.0. Small whole numbers differ only in their high bits, which
    # a product alone would not spread.
    bits = np.add(cells, 0.0, dtype=np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    return bits


def _sum_rows(rows: NDArray[Any], multipliers: Keys) -> Keys:
    return _hash_cells(widened(rows), multipliers).sum(axis=1)


def _sum_rows_compiled(rows: NDArray[Any], multipliers: Keys) -> Keys:
    native = np.ascontiguousarray(rows, rows.dtype.newbyteorder("="))
    return _sum_numbers(widened(native), multipliers)


@compiled
def _sum_numbers(rows: NDArray[Any], multipliers: Keys) -> Keys:
    digests = np.empty(len(rows), np.uint64)
    for row in range(len(rows)):
        total = np.uint64(0)
        for column in range(len(multipliers)):
            bits = np.float64(np.float64(rows[row, column]) + 0.0).view(np.uint64)
            bits = (bits ^ (bits >> np.uint64(32))) * multipliers[column]
            total += bits ^ (bits >> np.uint64(29))
        digests[row] = total
    return digests


def lowest_distinct(keys: Keys, count: int) -> Keys:
    # Several times as fast as np.unique, which hashes.
    ordered = np.sort(keys)
    return ordered[np.r_[True, ordered[1:] != ordered[:-1]][: len(keys)]][:count].copy()
