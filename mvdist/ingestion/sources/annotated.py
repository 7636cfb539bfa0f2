"""AnnData, as h5ad or Zarr: X, a layer or an obsm key, with ids and labels from obs."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pandas as pd

from mvdist.corpus.foreign_zarr import ForeignZarr, check_chunks, is_zarr_array
from mvdist.errors import InputError, suggestion
from mvdist.ingestion.sources.arrays import array_piece
from mvdist.ingestion.sources.piece import Piece
from mvdist.ingestion.sources.request import Request, open_bytes
from mvdist.ingestion.sources.selectors import find_column
from mvdist.storage.location import Location


def read_h5ad(file: Location, request: Request, stack: ExitStack) -> Piece:
    _anndata_reader(str(file))
    import h5py

    source = file.url if file.is_local else stack.enter_context(open_bytes(file))
    return annotated_piece(str(file), stack.enter_context(h5py.File(source, "r")), request)


def annotated_piece(file: str, group: Any, request: Request) -> Piece:
    read = _anndata_reader(file)
    key, request = _pick_matrix(file, group, request)
    name, node = f"{file}#{key}", group[key]
    names = None if key.startswith("obsm/") else [str(own) for own in read(group["var"]).index]
    if is_zarr_array(node):
        matrix = ForeignZarr.of(node, name, request.gaps_are_fill)
    elif hasattr(node, "shape"):
        matrix = node
    else:
        for member in () if request.gaps_are_fill else (node[own] for own in node):
            if is_zarr_array(member):
                check_chunks(member, name)
        matrix = read(node)
    if isinstance(matrix, pd.DataFrame):
        names, matrix = [str(own) for own in matrix.columns], matrix.to_numpy()

    obs = read(group["obs"])
    headings = [str(obs.index.name or "obs_names"), *map(str, obs.columns)]
    side = {}
    for role, wanted in request.roles.items():
        if (column := find_column(headings, wanted)) is not None:
            side[role] = obs.index if column == 0 else obs.iloc[:, column - 1]
    own_ids = "id" not in side and not request.by_position
    if own_ids:
        side["id"] = obs.index
    texts = (own for own in obs if obs[own].dtype.kind in "OUT" and obs[own].is_unique)
    return replace(
        array_piece(name, matrix, request, side, names, own_ids),
        counts_from=(0,) if own_ids else (),
        id_like=next(map(repr, texts), None),
    )


def _pick_matrix(file: str, group: Any, request: Request) -> tuple[str, Request]:
    keys = ["X"] if "X" in group else []
    keys += [f"{kind}/{key}" for kind in ("layers", "obsm") if kind in group for key in group[kind]]
    wanted = request.selectors[0] if request.selectors else "X"
    matches = [key for key in keys if wanted in (key, key.partition("/")[2])]
    if not matches and "X" in keys and "/" not in wanted and not wanted.startswith("X_"):
        return "X", request
    if len(matches) != 1:
        raise InputError(f"{file} has no one matrix {wanted!r}; {suggestion(wanted, keys)}")
    return matches[0], request.after_first_selector()


def _anndata_reader(file: str) -> Any:
    try:
        from anndata.io import read_elem
    except ImportError:
        raise InputError(
            f'{file} is AnnData, which needs an extra: pip install ".[anndata]" in mvdist\'s folder'
        ) from None
    return read_elem
