"""HDF5 files: plain ones, and those that AnnData, MuData, NetCDF and Cell Ranger write."""

from contextlib import ExitStack
from functools import partial
from math import ceil, prod
from typing import Any

import numpy as np

from mvdist.data.readers.formats.anndata_files import annotated_table, is_annotated
from mvdist.data.readers.formats.arrays import LazyArray, missing_codes
from mvdist.data.readers.formats.cell_ranger import cell_ranger_group, cell_ranger_table
from mvdist.data.readers.formats.named_arrays import Member, named_arrays_table
from mvdist.data.readers.formats.netcdf import netcdf_table
from mvdist.data.readers.opening import import_extra, local_path
from mvdist.data.readers.request import Request
from mvdist.data.readers.table import Table
from mvdist.errors import DamagedDataError, InputError
from mvdist.storage.location import Location


def open_hdf5(file: Location, stack: ExitStack) -> Any:
    """Return the open `h5py.File`."""
    h5py = import_extra("h5py", file)
    return stack.enter_context(h5py.File(local_path(file, stack), "r"))


def read_hdf5(file: Location, request: Request, stack: ExitStack) -> Table:
    if ".h5ad" in file.name or ".h5mu" in file.name:
        import_extra("anndata.io", file)
    root, name = open_hdf5(file, stack), str(file)
    if is_annotated(root):
        return annotated_table(name, root, request)
    if group := cell_ranger_group(root):
        return cell_ranger_table(name, group, request)
    nodes = _nodes(root)
    if any("pandas_type" in node.attrs for node in nodes.values()):
        raise InputError(f"{file}: mvdist does not read pandas' HDF5 tables; save it as Parquet")
    datasets = {key: node for key, node in nodes.items() if getattr(node, "shape", None)}
    scaled = [node for node in datasets.values() if "DIMENSION_LIST" in node.attrs]
    if scaled and all(len(scales) for node in scaled for scales in node.dims):
        return netcdf_table(name, root.filename, request, stack)
    members = {key: _member(node, f"{name}#{key}", request) for key, node in datasets.items()}
    return named_arrays_table(name, members, request)


def _nodes(root: Any) -> dict[str, Any]:
    """The groups and datasets under each of their paths. Links to other files are not followed."""
    import h5py

    links: dict[str, Any] = {}
    root.visititems_links(links.__setitem__)
    inside = (key for key, link in links.items() if not isinstance(link, h5py.ExternalLink))
    return {key: node for key in inside if (node := root.get(key)) is not None}


def _member(dataset: Any, name: str, request: Request) -> Member:
    import h5py

    if dataset.dtype != object or h5py.check_string_dtype(dataset.dtype):
        open_lazily = partial(_lazy_dataset, dataset, name, request.gaps_are_fill)
        fill_value = dataset.fillvalue if dataset.dtype.kind in "iuf" else None
        codes = missing_codes(dataset, fill_value, request)
        return Member(dataset.shape, dataset.dtype.kind, open_lazily, codes)
    return Member(dataset.shape, "ragged", partial(_stacked, dataset, name))


def _stacked(dataset: Any, name: str) -> Any:
    """A dataset with a vector of its own length in each cell, if they have one length."""
    vectors = dataset[...].ravel()
    if len({np.shape(vector) for vector in vectors}) > 1:
        raise InputError(f"{name} holds vectors of different lengths")
    return np.stack(vectors)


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
    return LazyArray.of_hdf5(dataset)


def _is_all_written(dataset: Any) -> bool:
    """Whether every chunk is stored. HDF5 reads one that is not as the fill value."""
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size() or not dataset.size)
    counts = (ceil(size / step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= prod(counts))
