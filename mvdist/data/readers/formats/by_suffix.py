"""The reader for each kind of file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from mvdist.data.readers.formats.arrays import read_npy
from mvdist.data.readers.formats.arrow import read_arrow, read_parquet
from mvdist.data.readers.formats.cell_ranger import read_matrix_market
from mvdist.data.readers.formats.delimited import read_text
from mvdist.data.readers.formats.excel import read_excel
from mvdist.data.readers.formats.hdf5 import read_hdf5
from mvdist.data.readers.formats.json_lines import read_json_lines
from mvdist.data.readers.formats.matlab import read_matlab
from mvdist.data.readers.formats.named_arrays import read_npz
from mvdist.data.readers.formats.netcdf import read_netcdf
from mvdist.data.readers.formats.zarr_stores import read_zarr
from mvdist.data.readers.images.decoding import is_image
from mvdist.data.readers.opening import naming_faults
from mvdist.data.readers.paths import is_zarr
from mvdist.data.readers.request import Request
from mvdist.data.readers.table import Batch, Table
from mvdist.errors import InputError
from mvdist.storage.location import Location

_READERS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], read_parquet),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], read_arrow),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], read_json_lines),
    **dict.fromkeys([".xlsx", ".xlsm"], read_excel),
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".h5mu"], read_hdf5),
    **dict.fromkeys([".nc", ".nc4", ".cdf", ".netcdf"], read_netcdf),
    ".mat": read_matlab,
    ".mtx": read_matrix_market,
    ".npy": read_npy,
    ".npz": read_npz,
}
# pandas' manual names its Parquet files *.parquet.gzip.
_COMPRESSED = (".gz", ".bz2", ".xz", ".gzip", ".snappy", ".zst", ".zstd")
_SAVE_AS_TABLE = "save it as Parquet, CSV or xlsx"
# What to do instead, for the suffixes of the formats that are not read.
_OTHER_FORMATS = {
    _SAVE_AS_TABLE: ".xls .xlsb .ods .numbers .xml .arff .orc .avro .sqlite .db .duckdb "
    ".dta .sav .zsav .por .sas7bdat .xpt .rds .rda .rdata .qs .fst .fcs .pdf .docx "
    ".biom .vcf .bcf .bgen",
    "save its arrays with NumPy": ".pkl .pickle .joblib .pt .pth .ckpt .safetensors .tfrecord "
    ".fvecs .bvecs .faiss .nii .mgz .dcm .edf .fif .fits",
    "save it as .h5ad": ".loom .h5seurat",
    "save it as NetCDF": ".grib .grib2 .grb .grb2 .h4 .hdf4 .he4",
    "unpack it": ".zip .tar .tgz .7z .rar",
}


@contextmanager
def open_table(file: Location, request: Request) -> Iterator[Table]:
    """Open a file by its suffix; anything unknown is text. Read its batches inside the block."""
    stem, suffix = os.path.splitext(file.name.lower())
    suffix = os.path.splitext(stem)[1] if suffix in _COMPRESSED else suffix
    for remedy, suffixes in _OTHER_FORMATS.items():
        if suffix in suffixes.split() and not is_zarr(file):
            raise InputError(f"{file}: mvdist does not read {suffix} files; {remedy}")
    if is_image(file.name):
        raise InputError(f"{file} is an image among other files; pick one kind with a glob")
    read = read_zarr if is_zarr(file) else _READERS.get(suffix, read_text)
    with ExitStack() as stack:
        with naming_faults(file):
            table = read(file, request, stack)
        yield replace(table, batches=_named_batches(file, table.batches))


def _named_batches(file: Location, batches: Iterable[Batch]) -> Iterator[Batch]:
    with naming_faults(file):
        yield from batches
