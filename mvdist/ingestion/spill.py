"""Rows kept in a scratch file, so that they can be reordered without being in memory."""

import tempfile
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from mvdist.corpus.block import Matrix, stack
from mvdist.corpus.rows import as_matrix
from mvdist.features.maps import dense


class Spill:
    """A dense array that grows by `append` and is read by a slice or by positions.

    The file has no name, so it goes when this object or its process does. It is read with plain
    reads: a memory map would count every page it touched against the process.
    """

    ndim = 2

    def __init__(self, width: int, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.shape = (0, width)
        self._file = tempfile.TemporaryFile(prefix="mvdist-", buffering=0)  # noqa: SIM115
        self._seeking = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, rows: Matrix) -> None:
        if not np.can_cast(rows.dtype, self.dtype):
            self._widen(np.result_type(rows.dtype, self.dtype))
        remaining = np.ascontiguousarray(dense(rows), self.dtype).reshape(-1).view(np.uint8).data
        self._file.seek(0, 2)
        try:
            while len(remaining):
                remaining = remaining[self._file.write(remaining) :]
        except OSError as error:
            raise OSError(
                error.errno,
                f"{error.strerror}: cannot write a scratch file in {tempfile.gettempdir()}; set "
                "TMPDIR to a folder with room for the vectors",
            ) from error
        self.shape = (self.shape[0] + rows.shape[0], self.shape[1])

    def _widen(self, dtype: DTypeLike) -> None:
        wider = Spill(self.shape[1], dtype)
        step = max(1, 2**21 // max(1, self.shape[1]))
        for start in range(0, self.shape[0], step):
            wider.append(self[start : start + step])
        self._file.close()
        # `wider` is kept because it closes its file when it goes.
        self.dtype, self._file, self._owner = wider.dtype, wider._file, wider

    def finished(self) -> "Spill":
        return self

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> NDArray[Any]:
        if isinstance(rows, slice):
            return self._read_sorted(np.arange(*rows.indices(self.shape[0])))
        wanted, places = np.unique(rows, return_inverse=True)
        values = self._read_sorted(wanted)
        return values if np.array_equal(wanted, rows) else values[places]

    def _read_sorted(self, positions: NDArray[np.intp]) -> NDArray[Any]:
        """One read for each run of consecutive rows."""
        values = np.empty((len(positions), self.shape[1]), self.dtype)
        row_bytes = self.shape[1] * self.dtype.itemsize
        buffer = values.reshape(-1).view(np.uint8).data
        starts = np.flatnonzero(np.diff(positions, prepend=-2) != 1)
        edges = (np.append(starts, len(positions)) * row_bytes).tolist()
        offsets = (positions[starts] * row_bytes).tolist()
        seek, read_into = self._file.seek, self._file.readinto
        with self._seeking:
            for offset, start, stop in zip(offsets, edges, edges[1:], strict=False):
                seek(offset)
                if read_into(buffer[start:stop]) != stop - start:
                    raise OSError("a scratch file is shorter than what was written to it")
        return values


class SparseSpill:
    """The same for sparse rows, which stay in memory."""

    def __init__(self, width: int, dtype: DTypeLike) -> None:
        self._pieces = [sparse.csr_array((0, width), dtype=dtype)]

    def append(self, rows: Matrix) -> None:
        self._pieces.append(rows)

    def finished(self) -> Matrix:
        return as_matrix(stack(self._pieces))


def spill_for(width: int, dtype: DTypeLike, is_sparse: bool) -> Spill | SparseSpill:
    return SparseSpill(width, dtype) if is_sparse else Spill(width, dtype)
