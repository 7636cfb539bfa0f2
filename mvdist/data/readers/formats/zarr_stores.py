"""Zarr stores: an array, a group of arrays, or what AnnData, MuData and xarray write."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from mvdist.data.foreign_zarr import ForeignZarr, check_chunks
from mvdist.data.labelled import dimension_names
from mvdist.data.readers.formats.anndata_files import annotated_table, is_annotated
from mvdist.data.readers.formats.arrays import Notes, array_table, missing_codes
from mvdist.data.readers.formats.named_arrays import Member, named_arrays_table, pick_array
from mvdist.data.readers.formats.netcdf import OPENING, labelled_table
from mvdist.data.readers.paths import is_zarr
from mvdist.data.readers.request import Request
from mvdist.data.readers.table import Table
from mvdist.storage.location import Location


def read_zarr(file: Location, request: Request, stack: ExitStack) -> Table:
    import zarr

    node = zarr.open(file.url, mode="r")
    if not is_annotated(node) and (found := _store_with_keys(file, node)):
        file, path = found
        request = replace(request, selectors=(path, *request.selectors))
    elif isinstance(node, zarr.Array):
        array = ForeignZarr.of(node, str(file), request.gaps_are_fill)
        notes = Notes(missing_codes=missing_codes(node, node.fill_value, request))
        return array_table(str(file), array, request, notes)

    # Consolidated metadata keeps an array's old shape after an append.
    name, root = str(file), zarr.open_group(file.url, mode="r", use_consolidated=False)
    if is_annotated(root):
        return annotated_table(name, root, request)
    members = sorted(root.members(max_depth=None), key=lambda member: member[0])
    arrays = {key: node for key, node in members if isinstance(node, zarr.Array)}
    labelled = {key: array for key, array in arrays.items() if dimension_names(array)}
    if labelled and (
        len(labelled) == len(arrays) or pick_array(name, arrays, request)[0] in labelled
    ):
        groups = _datasets(file, labelled, arrays.keys() - labelled.keys())
        return labelled_table(name, groups, request, partial(_stored, name, labelled, request))
    return named_arrays_table(
        name,
        {
            key: Member(
                array.shape,
                array.dtype.kind,
                partial(ForeignZarr.of, array, f"{name}#{key}", request.gaps_are_fill),
                missing_codes(array, array.fill_value, request),
            )
            for key, array in arrays.items()
        },
        request,
    )


def _store_with_keys(file: Location, node: Any) -> tuple[Location, str] | None:
    """Return the enclosing store that has an array's row keys, and the array's path in it."""
    import zarr

    store, path = file.parent, file.name
    while is_zarr(store):
        if dimension_names(node) or is_annotated(zarr.open(store.url, mode="r")):
            return store, path
        store, path = store.parent, f"{store.name}/{path}"
    return None


def _datasets(file: Location, labelled: dict[str, Any], others: set[str]) -> dict[str, Any]:
    import xarray

    datasets = {
        path: xarray.open_dataset(
            file.url,
            engine="zarr",
            group=path or None,
            consolidated=False,
            drop_variables=[key.removeprefix(f"{path}/") for key in others],
            **OPENING,
        )
        for path in dict.fromkeys(key.rpartition("/")[0] for key in labelled)
    }
    # A store lists its arrays in any order.
    return {path: group[sorted(map(str, group.variables))] for path, group in datasets.items()}


def _stored(file: str, arrays: dict[str, Any], request: Request, key: str) -> ForeignZarr | None:
    if (array := arrays.get(key)) is None:
        return None
    if not {"scale_factor", "add_offset"} & set(array.attrs):
        # Zarr writes no chunk for a lone coordinate that is 0.
        return ForeignZarr.of(array, f"{file}#{key}", request.gaps_are_fill or array.size == 1)
    if not request.gaps_are_fill:
        check_chunks(array, f"{file}#{key}")
    return None
