"""Rows kept in a scratch file, so that they can be reordered without being in memory."""

import tempfile
import threading
import weakref
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from mvdist.arrays import Matrix, dense
from mvdist.data.block import stack
from mvdist.data.rows import ViewRows, as_matrix

RUN_BYTES = 64 * 2**20


class _ScratchFile:
    """A temporary file of rows. It has no name, so it goes with this object or its process."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(prefix="mvdist-", buffering=0)  # noqa: SIM115
        self.seeking = threading.Lock()
        weakref.finalize(self, self.file.close)

    def write(self, first_row: int, rows: NDArray[Any]) -> None:
        remaining = np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data
        self.file.seek(first_row * rows.shape[1] * rows.itemsize)
        try:
            while len(remaining):
                remaining = remaining[self.file.write(remaining) :]
        except OSError as error:
            raise OSError(
                error.errno,
                f"{error.strerror}: cannot write a scratch file in {tempfile.gettempdir()}; set "
                "TMPDIR to a folder with room for the vectors",
            ) from error

    def read(self, positions: NDArray[np.intp], into: NDArray[Any]) -> NDArray[Any]:
        """One read for each stretch of consecutive rows.

        A memory map would count every page that it touched against the process.
        """
        row_bytes = into.shape[1] * into.itemsize
        buffer = into.reshape(-1).view(np.uint8).data
        starts = np.flatnonzero(np.diff(positions, prepend=-2) != 1)
        edges = (np.append(starts, len(positions)) * row_bytes).tolist()
        offsets = (positions[starts] * row_bytes).tolist()
        with self.seeking:
            for offset, start, stop in zip(offsets, edges, edges[1:], strict=False):
                self.file.seek(offset)
                if self.file.readinto(buffer[start:stop]) != stop - start:
                    raise OSError("a scratch file is shorter than what was written to it")
        return into


class Spill:
    """A dense array that grows by `append` and is read by a slice or by positions."""

    def __init__(self, width: int, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.shape = (0, width)
        self._scratch = _ScratchFile()

    def append(self, rows: Matrix) -> None:
        if not np.can_cast(rows.dtype, self.dtype):
            dtype, wider = np.result_type(rows.dtype, self.dtype), _ScratchFile()
            for run in self._runs():
                wider.write(run.start, self[run].astype(dtype))
            self.dtype, self._scratch = dtype, wider
        self._scratch.write(self.shape[0], dense(rows).astype(self.dtype, copy=False))
        self.shape = (self.shape[0] + rows.shape[0], self.shape[1])

    def finished(self) -> "Spill":
        return self

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> NDArray[Any]:
        if isinstance(rows, slice):
            return self._read(np.arange(*rows.indices(self.shape[0])))
        wanted, places = np.unique(rows, return_inverse=True)
        values = self._read(wanted)
        # For narrow rows, `take` is several times as fast as indexing.
        return values if np.array_equal(wanted, rows) else values.take(places, axis=0)

    def _read(self, positions: NDArray[np.intp]) -> NDArray[Any]:
        return self._scratch.read(positions, np.empty((len(positions), self.shape[1]), self.dtype))

    def arrange(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        """Sort each run of rows into the order of `positions`, and return the new positions.

        Reading a block then takes one read for each run, not one for each row.
        """
        turns = np.full(self.shape[0] + 1, len(positions))
        turns[positions] = np.arange(len(positions))
        moved = np.append(np.arange(self.shape[0]), -1)
        for run in self._runs():
            order = np.argsort(turns[run], kind="stable")
            if (np.diff(order) < 0).any():
                self._scratch.write(run.start, self[run].take(order, axis=0))
                moved[run.start + order] = np.arange(run.start, run.stop)
        return moved[positions]

    def _runs(self) -> list[slice]:
        n_rows, step = self.shape[0], 1 + RUN_BYTES // (1 + self.shape[1] * self.dtype.itemsize)
        return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


class SparseSpill:
    """Collects sparse rows through the interface of `Spill`, but keeps them in memory."""

    def __init__(self, width: int, dtype: DTypeLike) -> None:
        self._pieces = [sparse.csr_array((0, width), dtype=dtype)]

    def append(self, rows: Matrix) -> None:
        self._pieces.append(rows)

    def finished(self) -> Matrix:
        return as_matrix(stack(self._pieces))


def spill_for(width: int, dtype: DTypeLike, is_sparse: bool) -> Spill | SparseSpill:
    return SparseSpill(width, dtype) if is_sparse else Spill(width, dtype)


def arranged(rows: ViewRows) -> ViewRows:
    """Sort a view's scratch file for reading in order. No other view may use that file."""
    if isinstance(rows.data, Spill) and not isinstance(rows.positions, range):
        return replace(rows, positions=rows.data.arrange(rows.positions))
    return rows
