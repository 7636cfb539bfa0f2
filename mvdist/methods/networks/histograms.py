"""A fitted image network: from images to the histograms of their binary codes."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.arrays import Array, dense
from mvdist.compiled import compiled
from mvdist.data.block import Block
from mvdist.engine.memory import summary_budget
from mvdist.methods.networks.patches import as_maps, binary_codes, count_maps, images_at_once
from mvdist.records import storable

# A float32 value and its int32 column.
ENTRY_BYTES = 8
SLICE_BYTES = 24 * 2**20

# The top six bits of a power of two times this de Bruijn number say which power it is.
_DE_BRUIJN = 0x03F79D71B4CB0A89
_BIT_PLACES = np.argsort([(_DE_BRUIJN << bit) % 2**64 >> 58 for bit in range(64)]).astype(np.uint64)


@storable("network")
@dataclass(frozen=True)
class Network:
    """The fitted map from images to features.

    The features run over views, maps, windows row by row, and codes, the last fastest.

    Attributes
    ----------
    banks : dict of list of ndarray of shape (filters, size, size)
        For each view and stage, filters of unit length.
    shape : (int, int)
        The images' height and width.
    mean_removal : {"patch", "image", "none"}
    window, stride : (int, int)
        The height and width of a histogram's block, and the steps between blocks.
    """

    banks: dict[str, list[Array]]
    shape: tuple[int, int]
    mean_removal: str
    window: tuple[int, int]
    stride: tuple[int, int]

    @property
    def n_bins(self) -> int:
        return int(2 ** len(self._stages[-1]))

    @property
    def n_histograms(self) -> int:
        spans = zip(self.shape, self.window, self.stride, strict=True)
        n_windows = prod((side - window) // stride + 1 for side, window, stride in spans)
        return len(self.banks) * count_maps(self._stages[:-1]) * n_windows

    @property
    def width(self) -> int:
        return self.n_histograms * self.n_bins

    @property
    def most_entries(self) -> int:
        """The most features of one row that can be other than zero."""
        return self.n_histograms * min(self.n_bins, prod(self.window))

    @property
    def slice_rows(self) -> int:
        """How many rows' features may be made at once."""
        return max(1, SLICE_BYTES // (ENTRY_BYTES * self.most_entries))

    @property
    def rows_in_budget(self) -> int:
        """How many rows' features surely fit the budget for one summary."""
        return max(1, summary_budget() // (ENTRY_BYTES * self.most_entries))

    @property
    def _stages(self) -> list[Array]:
        return next(iter(self.banks.values()))

    def codes(self, block: Block) -> NDArray[Any]:
        """Return the codes (rows, views * maps, height, width) of rows that have every view."""
        views = [
            binary_codes(as_maps(dense(block.values[view]), self.shape), banks, self.mean_removal)
            for view, banks in self.banks.items()
        ]
        return np.concatenate(views, axis=1)

    def features(self, block: Block) -> sparse.csr_array:
        """Return the features of at most `slice_rows` rows. A row that lacks a view is empty."""
        complete = block.complete()
        # Pages that stay unwritten take no memory.
        values = np.empty(len(complete) * self.most_entries, np.float32)
        columns, ends = np.empty(len(values), np.int32), np.zeros(len(complete) + 1, np.int32)
        step = images_at_once(self.shape, self._stages[:-1])
        for index, rows in enumerate(complete.slices(step)):
            codes, slice_ends = np.ascontiguousarray(self.codes(rows)), ends[index * step :]
            _count(codes, self.n_bins, self.window, self.stride, values, columns, slice_ends)
        values.resize(ends[-1], refcheck=False)
        columns.resize(ends[-1], refcheck=False)
        indptr = ends[np.append(0, np.cumsum(block.is_complete()))]
        matrix = sparse.csr_array((values, columns, indptr), (len(block), self.width))
        matrix.has_canonical_format = True
        return matrix

    def in_slices(self, block: Block) -> Iterator[sparse.csr_array]:
        """Return the features of a block of any size, `slice_rows` at a time."""
        return map(self.features, block.slices(self.slice_rows))


@compiled
def _count(
    codes: NDArray[Any],
    n_bins: int,
    window: tuple[int, int],
    stride: tuple[int, int],
    values: NDArray[np.float32],
    columns: NDArray[np.int32],
    ends: NDArray[np.int32],
) -> None:
    """Append each image's histograms as a CSR row that starts at `ends[image]`.

    A bit marks each bin in use, so they come out in order without a sort. The pixels set those
    bits if they are few, and otherwise a scan of the bins does.
    Indices are unsigned, which spares Numba's test for negative ones.
    """
    one, six = np.uint64(1), np.uint64(6)
    counts, used = np.zeros(n_bins, np.int32), np.zeros((n_bins + 63) // 64, np.uint64)
    unit, entry = n_bins / (window[0] * window[1]), np.uint64(ends[0])
    few_pixels = 2 * window[0] * window[1] < n_bins
    for image in range(codes.shape[0]):
        first_column = np.uint64(0)
        for plane in codes[image]:
            for top in range(0, plane.shape[0] - window[0] + 1, stride[0]):
                for left in range(0, plane.shape[1] - window[1] + 1, stride[1]):
                    for y in range(top, top + window[0]):
                        for x in range(left, left + window[1]):
                            code = np.uint64(plane[np.uint64(y), np.uint64(x)])
                            counts[code] += 1
                            if few_pixels:
                                used[code >> six] |= one << (code & np.uint64(63))
                    for word in range(len(used)):
                        bits, used[word] = used[word], 0
                        if not few_pixels:
                            word_counts = counts[64 * word : 64 * word + 64]
                            for bit in range(len(word_counts)):
                                bits |= np.uint64(word_counts[bit] > 0) << np.uint64(bit)
                        while bits:
                            lowest = bits & (~bits + one)
                            bits ^= lowest
                            place = _BIT_PLACES[(lowest * np.uint64(_DE_BRUIJN)) >> np.uint64(58)]
                            code = (np.uint64(word) << six) + place
                            values[entry], columns[entry] = counts[code] * unit, first_column + code
                            counts[code] = 0
                            entry += one
                    first_column += np.uint64(n_bins)
        ends[image + 1] = entry
