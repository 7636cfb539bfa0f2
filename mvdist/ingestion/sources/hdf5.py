"""HDF5 files: plain ones, and those that AnnData, MuData, NetCDF and Cell Ranger write."""

from contextlib import ExitStack
from functools import partial
from math import ceil, prod
from typing import Any

from mvdist.corpus.labelled import declared_codes
from mvdist.errors import DamagedDataError, InputError
from mvdist.ingestion.sources.annotated import annotated_table, is_annotated
from mvdist.ingestion.sources.archives import Member, archive_table
from mvdist.ingestion.sources.arrays import LazyArray
from mvdist.ingestion.sources.cell_ranger import cell_ranger_table, is_cell_ranger
from mvdist.ingestion.sources.extras import import_extra
from mvdist.ingestion.sources.netcdf import read_netcdf
from mvdist.ingestion.sources.request import Request, open_bytes
from mvdist.ingestion.sources.table import Table
from mvdist.storage.location import Location


def open_hdf5(file: Location, stack: ExitStack) -> Any:
    """Return the open `h5py.File`."""
    h5py = import_extra("h5py", file)
    is_plain = file.is_local and not file.name.lower().endswith((".gz", ".bz2", ".xz"))
    source = file.url if is_plain else stack.enter_context(open_bytes(file))
    return stack.enter_context(h5py.File(source, "r"))


def read_hdf5(file: Location, request: Request, stack: ExitStack) -> Table:
    if ".h5ad" in file.name or ".h5mu" in file.name:
        import_extra("anndata.io", file)
    root, name = open_hdf5(file, stack), str(file)
    if is_annotated(root):
        return annotated_table(name, root, request)
    if is_cell_ranger(root):
        return cell_ranger_table(name, root["matrix"], request)
    nodes: dict[str, Any] = {}
    root.visititems(nodes.__setitem__)
    if any("DIMENSION_LIST" in node.attrs for node in nodes.values()):
        return read_netcdf(file, request, stack)
    if any("pandas_type" in node.attrs for node in nodes.values()):
        raise InputError(f"{file}: mvdist does not read pandas' HDF5 tables; save it as Parquet")
    members = {
        key: Member(
            node.shape,
            node.dtype.kind,
            partial(_lazy_dataset, node, f"{name}#{key}", request.gaps_are_fill),
            declared_codes(node.attrs),
        )
        for key, node in nodes.items()
        if getattr(node, "shape", None)
    }
    return archive_table(name, members, request)


def _lazy_dataset(dataset: Any, name: str, gaps_are_fill: bool) -> LazyArray:
    """Return a dataset that is read by slices, unless its numbers are not what they seem."""
    if packing := {"scale_factor", "add_offset"} & set(dataset.attrs):
        raise InputError(
            f"{name} holds packed numbers (it has {min(packing)}) but names no dimensions; decode "
            "them and save it again"
        )
    if not gaps_are_fill and not _is_all_written(dataset):
        raise DamagedDataError(
            f"{name}: part of it was never written, or lies in other files; if gaps stand for the "
            f"fill value {dataset.fillvalue}, give --gaps-are-fill"
        )
    return LazyArray(dataset.__getitem__, dataset.shape, dataset.dtype, (dataset.chunks or (1,))[0])


def _is_all_written(dataset: Any) -> bool:
    """HDF5 reads what a writer did not finish as the fill value."""
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size() or not dataset.size)
    counts = (ceil(size / step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= prod(counts))
