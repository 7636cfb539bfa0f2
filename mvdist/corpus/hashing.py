"""64-bit hashes of rows and ids. They are stored and they decide folds, so they never change."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

Keys = NDArray[np.uint64]

_CELLS_IN_CACHE = 1 << 15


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


def digest_rows(values: Any) -> Keys:
    """Hash each row's numbers, whatever their dtype and whether they are dense or CSR.

    A row's digest is a sum over its cells, to which a zero adds nothing.
    """
    n_rows, width = values.shape
    multipliers = scramble(np.arange(width)) | np.uint64(1)
    if sparse.issparse(values):
        totals = np.zeros(values.nnz + 1, np.uint64)
        np.cumsum(_hash_cells(values.data, multipliers[values.indices]), out=totals[1:])
        return np.diff(totals[values.indptr])
    digests = np.empty(n_rows, np.uint64)
    step = max(1, _CELLS_IN_CACHE // width)
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        digests[rows] = _hash_cells(values[rows], multipliers).sum(axis=1)
    return digests


def _hash_cells(cells: NDArray[Any], multipliers: Keys) -> Keys:
    # Adding zero turns -0.0 into 0.0. Small whole numbers differ only in their high bits, which
    # a product alone would not spread.
    bits = np.add(cells, 0.0, dtype=np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= multipliers
    bits ^= bits >> np.uint64(29)
    return bits


def lowest_distinct(keys: Keys, count: int) -> Keys:
    # Several times as fast as np.unique, which hashes.
    ordered = np.sort(keys)
    return ordered[np.r_[True, ordered[1:] != ordered[:-1]][: len(keys)]][:count].copy()
