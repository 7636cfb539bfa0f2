"""AnnData and MuData, in HDF5 or Zarr: X, a layer or an obsm key, with ids and labels from obs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mvdist.data.foreign_zarr import ForeignZarr, check_chunks, is_zarr_array
from mvdist.data.labelled import spells_row_numbers
from mvdist.data.readers.formats.arrays import LazyArray, Notes, array_table, as_series
from mvdist.data.readers.opening import import_extra
from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.selectors import find_column
from mvdist.data.readers.table import Table
from mvdist.errors import InputError, listing, suggestion


def is_annotated(node: Any) -> bool:
    """Whether an HDF5 or Zarr node is AnnData or MuData. Early files have no mark of that."""
    if node.attrs.get("encoding-type") in ("anndata", "MuData"):
        return True
    if hasattr(node, "shape"):
        return False
    modalities = list(node["mod"]) if "mod" in node and not hasattr(node["mod"], "shape") else []
    is_mudata = bool(modalities) and all(f"mod/{name}/X" in node for name in modalities)
    return is_mudata or all(key in node for key in ("X", "obs", "var"))


def annotated_table(file: str, root: Any, request: Request) -> Table:
    """Return the matrix that the request picks. MuData's first selector names a modality."""
    group, name = root, f"{file}#"
    if "mod" in root and (request.selectors or request.wants_values):
        modality, request = _pick_modality(file, root, request)
        if modality:
            group, name = root["mod"][modality], f"{file}#{modality}/"
    obs = _frame(file, group, "obs", request)
    if group is not root and request.roles and obs is not None:
        obs = _with_shared_columns(obs, _frame(file, root, "obs", request))
    notes = _notes_of(obs, request)
    if not request.wants_values and obs is not None:
        return array_table(file, np.empty((len(obs), 0)), request, notes)

    key, request = _pick_matrix(name.rstrip("#/"), group, request)
    matrix = _read(name + key, group[key], request)
    var = _frame(file, group, "raw/var" if key == "raw/X" else "var", request)
    names = None if var is None or key.startswith("obsm/") else var.index
    if isinstance(matrix, pd.DataFrame):
        names, matrix = matrix.columns, matrix.to_numpy()
    if names is not None and matrix.shape[1:] != (len(names),):
        raise InputError(f"{name}{key} has shape {matrix.shape}, but {len(names):,} column names")
    columns = None if names is None or spells_row_numbers(names) else [*map(str, names)]
    return array_table(name + key, matrix, request, replace(notes, columns=columns))


def _pick_modality(file: str, root: Any, request: Request) -> tuple[str | None, Request]:
    """Return the modality in #rna or #mod/rna/layers/counts, and the rest of the request.

    The modality is None for MuData's own obsm.
    """
    modalities = list(root["mod"])
    wanted = request.selectors[0].strip("/").removeprefix("mod/") if request.selectors else ""
    modality, _, rest = wanted.partition("/")
    if modality in modalities:
        return modality, replace(request, selectors=(*filter(None, [rest]), *request.selectors[1:]))
    if modality == "obsm":
        return None, request
    if len(modalities) == 1:
        return modalities[0], request
    raise InputError(f"{file} has the modalities {listing(modalities)}; pick one with FILE#NAME")


def _pick_matrix(file: str, group: Any, request: Request) -> tuple[str, Request]:
    keys = [key for key in ("X", "raw/X") if key in group]
    keys += [f"{kind}/{key}" for kind in ("layers", "obsm") if kind in group for key in group[kind]]
    wanted = request.selectors[0] if request.selectors else "X"
    matches = [wanted] if wanted in keys else [key for key in keys if key.endswith(f"/{wanted}")]
    if not matches and "X" in keys and "/" not in wanted and not wanted.startswith("X_"):
        return "X", request
    if len(matches) != 1:
        raise InputError(f"{file} has no one matrix {wanted!r}; {suggestion(wanted, keys)}")
    return matches[0], request.after_first_selector()


def _read(name: str, node: Any, request: Request) -> Any:
    """A dense array where it lies; a sparse matrix or a frame in memory."""
    if is_zarr_array(node):
        return ForeignZarr.of(node, name, request.gaps_are_fill)
    if hasattr(node, "shape"):
        return LazyArray.of_hdf5(node)
    for member in () if request.gaps_are_fill else (node[key] for key in node):
        if is_zarr_array(member):
            check_chunks(member, name)
    return import_extra("anndata.io", name).read_elem(node)


def _frame(file: str, group: Any, key: str, request: Request) -> pd.DataFrame | None:
    """obs or var, if it is there. Of one without AnnData's marks, only the index is read."""
    if key not in group:
        return None
    node = group[key]
    if hasattr(node, "shape"):
        frame = pd.DataFrame(node[...]).apply(as_series)
        return frame.set_index(frame.columns[0])
    index = node.attrs.get("_index", "_index")
    if is_zarr_array(node[index]) and not request.gaps_are_fill:
        check_chunks(node[index], f"{file}#{key}")
    if "encoding-type" not in node.attrs:
        return pd.DataFrame(index=pd.Index(as_series(node[index][...])))
    return import_extra("anndata.io", file).read_elem(node)  # type: ignore[no-any-return]


def _with_shared_columns(obs: pd.DataFrame, shared: pd.DataFrame | None) -> pd.DataFrame:
    if shared is None or not (shared.index.is_unique and obs.index.is_unique):
        return obs
    return obs.join(shared[shared.columns.difference(obs.columns, sort=False)])


def _notes_of(obs: pd.DataFrame | None, request: Request) -> Notes:
    if obs is None:
        return Notes(items="rows")
    headings = [str(obs.index.name or "obs_names"), *map(str, obs.columns)]
    side = {}
    for role, wanted in request.roles.items():
        if (column := find_column(headings, wanted)) is not None:
            side[role] = obs.index if column == 0 else obs.iloc[:, column - 1]
    texts = (name for name in obs if obs[name].dtype.kind in "OUT" and obs[name].is_unique)
    notes = Notes(side, id_like=next(map(repr, texts), None), items="rows")
    return notes.with_own_ids(obs.index, "obs_names", request)
