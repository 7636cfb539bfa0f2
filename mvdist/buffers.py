"""Memory for block-sized arrays, used again once nothing refers to it.

The allocator hands arrays of this size back to the system, and clearing fresh pages for every block
takes about a fifteenth of a pass.
"""

import weakref
from collections import deque
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# A block of 32 MiB fits, with room for a few more columns.
LARGEST_RECYCLED = 40 * 2**20
_SIZES = range(2**21, LARGEST_RECYCLED + 1)
_MOST_SPARE_BYTES = 8 * LARGEST_RECYCLED
_spare: deque[NDArray[np.uint8]] = deque()


def recycled_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """As `numpy.empty`."""
    size = prod(shape) * np.dtype(dtype).itemsize
    if size not in _SIZES:
        return np.empty(shape, dtype)
    return np.asarray(_Lease(_buffer_for(size), size)).view(dtype).reshape(shape)


def _buffer_for(size: int) -> NDArray[np.uint8]:
    # Other threads pop too, and a lease can end at any moment, so this takes no lock.
    with suppress(IndexError):
        for _ in range(len(_spare)):
            if size <= len(buffer := _spare.pop()) < 1.5 * size:
                return buffer
            _spare.appendleft(buffer)
    return np.empty(size, np.uint8)


def _give_back(buffer: NDArray[np.uint8]) -> None:
    _spare.append(buffer)
    with suppress(IndexError):
        while sum(map(len, list(_spare))) > _MOST_SPARE_BYTES:
            _spare.popleft()


class _Lease:
    """The base of an array and of all its views, so it ends when the last of them does."""

    def __init__(self, buffer: NDArray[np.uint8], size: int) -> None:
        self._buffer = buffer
        self.__array_interface__ = buffer[:size].__array_interface__
        weakref.finalize(self, _give_back, buffer).atexit = False
