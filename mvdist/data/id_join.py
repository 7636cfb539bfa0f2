"""Find repeats among ids, and join them, through 64-bit keys.

A hash table of the ids themselves would take several times their size. Keys only propose matches,
and the ids confirm them.
"""

from collections.abc import Sequence
from itertools import count

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_SLICE = 2**16


def repeated(ids: pd.Index) -> NDArray[np.intp]:
    """The positions of the ids that have occurred before."""
    keys = _keys(ids, 0)
    ordered = np.sort(keys)
    suspects = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    return suspects[ids[suspects].duplicated()] if len(suspects) else suspects


def outer_join(indexes: Sequence[pd.Index]) -> tuple[pd.Index, list[NDArray[np.intp]]]:
    """The ids in order of first appearance, and each one's position in every index or -1.

    Each index is free of repeats.
    """
    joined, places = indexes[0], [np.arange(len(indexes[0]))]
    for ids in indexes[1:]:
        found = places_in(joined, ids)
        new = found < 0
        found[new] = len(joined) + np.arange(new.sum())
        joined = joined.append(ids[new]) if new.any() else joined
        places.append(found)
    positions = [np.full(len(joined), -1) for _ in places]
    for view_positions, found in zip(positions, places, strict=True):
        view_positions[found] = np.arange(len(found))
    return joined, positions


def places_in(known: pd.Index, ids: pd.Index) -> NDArray[np.intp]:
    """Where each id is among the known ones, which are unique and of the same type, or -1."""
    if known.equals(ids):
        return np.arange(len(ids))
    for attempt in count():
        keys = pd.Index(_keys(known, attempt))
        if keys.is_unique:
            found = keys.get_indexer(_keys(ids, attempt))
            matched = found >= 0
            found[np.flatnonzero(matched)[known[found[matched]] != ids[matched]]] = -1
            break
    return found


def _keys(ids: pd.Index, attempt: int) -> NDArray[np.uint64]:
    if ids.dtype.kind == "i":
        return ids.to_numpy().view(np.uint64)
    keys = np.empty(len(ids), np.uint64)
    for start in range(0, len(ids), _SLICE):
        texts = ids[start : start + _SLICE].to_numpy()
        keys[start : start + _SLICE] = pd.util.hash_array(
            texts, hash_key=f"{attempt:016d}", categorize=False
        )
    return keys
