"""The numbers of a Matrix Market file, which SciPy reads."""

import io
import re
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.errors import InputError

_INTEGER = re.compile(rb"(?i)(unsigned-)?integer")
_BYTES_OF_NUMBERS = b"0123456789+-.eE \t\r\nnaifNAIFtyTY"


def read_matrix(file: str, stream: IO[bytes]) -> Any:
    """Return the dense or sparse matrix in a stream. `file` names it in messages.

    SciPy takes what it can of a line's last number and passes over the rest, so that 2,5 is 2, and
    R's 1e+05 is 1 among integers. So integers are read as reals, and other marks are refused.
    """
    from scipy.io import mmread

    banner, n_replaced = _INTEGER.subn(b"real", stream.readline())
    lines = [banner]
    while lines[-1].lstrip(b"\xef\xbb\xbf \t").startswith(b"%") or lines[-1].isspace():
        lines.append(stream.readline())
    header, strays = io.BytesIO(b"".join(lines)), bytearray()

    def read(size: int) -> bytes:
        if data := header.read(size):
            return data
        data = b"" if strays else stream.read(size)
        strays.extend(data.translate(None, _BYTES_OF_NUMBERS))
        return b"" if strays else data

    try:
        # Given `seek` too, SciPy would call it after a failure, and abort if the stream is closed.
        matrix = mmread(SimpleNamespace(read=read), spmatrix=False)
    except ValueError:
        if not strays:
            raise
    if strays:
        raise InputError(
            f"{file} has {chr(strays[0])!r} among its numbers; write them as 1234.5 or 1.2345e3"
        )
    if n_replaced and sparse.issparse(matrix):
        # The matrix's own `astype` would sort it.
        matrix.data = _as_integers(matrix.data)
    return _as_integers(matrix) if n_replaced and not sparse.issparse(matrix) else matrix


def _as_integers(cells: NDArray[np.float64]) -> NDArray[Any]:
    """Return the cells as int64 if they are all whole, and otherwise unchanged."""
    with np.errstate(invalid="ignore"):
        integers = cells.astype(np.int64)
    return integers if np.array_equal(integers, cells) else cells
