"""The reader for each kind of file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from mvdist.errors import InputError, MvdistError
from mvdist.ingestion.sources.annotated import read_h5ad
from mvdist.ingestion.sources.arrays import read_matrix_market, read_npy, read_npz, read_zarr
from mvdist.ingestion.sources.excel import read_excel
from mvdist.ingestion.sources.images import is_image
from mvdist.ingestion.sources.json_lines import read_json_lines
from mvdist.ingestion.sources.parquet import read_parquet
from mvdist.ingestion.sources.piece import Batch, Piece
from mvdist.ingestion.sources.request import Request, is_zarr
from mvdist.ingestion.sources.text import read_text
from mvdist.storage.location import Location

_READERS = {
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".xlsx": read_excel,
    ".xlsm": read_excel,
    ".npy": read_npy,
    ".npz": read_npz,
    ".mtx": read_matrix_market,
    ".h5ad": read_h5ad,
}
_COMPRESSED = (".gz", ".bz2", ".xz")
_OTHER_FORMATS = ".xls .ods .json .pkl .pickle .pt .h5 .hdf5 .mat .rds .rda .feather .zip"


@contextmanager
def open_piece(file: Location, request: Request) -> Iterator[Piece]:
    """Open a file by its suffix; anything unknown is text. Read its batches inside the block."""
    stem, suffix = os.path.splitext(file.name.lower())
    suffix = os.path.splitext(stem)[1] if suffix in _COMPRESSED else suffix
    if suffix in _OTHER_FORMATS.split():
        raise InputError(f"{file}: mvdist does not read {suffix}; save it as Parquet, CSV or xlsx")
    if is_image(file.name):
        raise InputError(f"{file} is an image among other files; pick one kind with a glob")
    read = read_zarr if is_zarr(file) else _READERS.get(suffix, read_text)
    with ExitStack() as stack:
        with _naming(file):
            piece = read(file, request, stack)
        yield replace(piece, batches=_named_batches(file, piece.batches))


def _named_batches(file: Location, batches: Iterable[Batch]) -> Iterator[Batch]:
    with _naming(file):
        yield from batches


@contextmanager
def _naming(file: Location) -> Iterator[None]:
    try:
        yield
    except (MvdistError, MemoryError):
        raise
    except Exception as error:
        # Each library has exceptions of its own for a damaged file, and few of them name it.
        raise InputError(f"cannot read {file}: {error or type(error).__name__}") from error
