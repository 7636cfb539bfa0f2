"""Formats that hold whole arrays: npy, npz, Matrix Market and Zarr."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mvdist.corpus.foreign_zarr import ForeignZarr, check_chunks
from mvdist.corpus.rows import as_matrix, flattened
from mvdist.errors import InputError, listing, suggestion
from mvdist.ingestion.sources.piece import MAX_ARRAY_COLUMNS, Batch, Piece, batch_rows, check_width
from mvdist.ingestion.sources.request import Request, open_bytes
from mvdist.ingestion.sources.selectors import select_columns
from mvdist.storage.location import Location


def read_npy(file: Location, request: Request, stack: ExitStack) -> Piece:
    if file.is_local and file.name.lower().endswith(".npy"):
        array = np.load(file.url, mmap_mode="r", allow_pickle=False)
    else:
        array = np.load(stack.enter_context(open_bytes(file)), allow_pickle=False)
    return array_piece(str(file), array, request)


def read_npz(file: Location, request: Request, stack: ExitStack) -> Piece:
    stream = stack.enter_context(open_bytes(file))
    archive = stack.enter_context(np.load(stream, allow_pickle=False))
    if {"format", "shape", "data"} <= set(archive):
        stream.seek(0)
        return array_piece(str(file), sparse.load_npz(stream), request)
    key, request = _pick_array(str(file), list(archive), request)
    array, names = archive[key], _role_arrays(list(archive), request)
    others = [own for own in archive if own != key and own not in names.values()]
    texts = (own for own in others if _holds_a_text_a_row(archive, own, len(array)))
    try:
        side = {role: archive[name] for role, name in names.items()}
    except ValueError:
        raise InputError(
            f"{file} holds its {' or '.join(names)} as pickled objects, which are never loaded; "
            "save them with .astype(str)"
        ) from None
    piece = array_piece(f"{file}#{key}", array, request, side)
    return replace(piece, id_like=next(map(repr, texts), None))


def _role_arrays(keys: Sequence[str], request: Request) -> dict[str, str]:
    by_case = {key.casefold(): key for key in keys} | {key: key for key in keys}
    found = {
        role: by_case.get(own, by_case.get(own.casefold())) for role, own in request.roles.items()
    }
    return {role: key for role, key in found.items() if key is not None}


def _holds_a_text_a_row(archive: Any, key: str, n_rows: int) -> bool:
    """Judged by its header first, so that no other large array is loaded."""
    with archive.zip.open(f"{key}.npy") as member:
        header = re.search(rb"'descr': '.([USO]).*'shape': \(%d,\)" % n_rows, member.read(256))
    return header is not None and (header[1] == b"O" or len(np.unique(archive[key])) == n_rows)


def read_matrix_market(file: Location, request: Request, stack: ExitStack) -> Piece:
    from scipy.io import mmread

    return array_piece(
        str(file), mmread(stack.enter_context(open_bytes(file)), spmatrix=False), request
    )


def read_zarr(file: Location, request: Request, stack: ExitStack) -> Piece:
    import zarr

    name, node = str(file), zarr.open(file.url, mode="r")
    side, id_like = {}, None
    if isinstance(node, zarr.Group):
        # Consolidated metadata keeps an array's old shape after an append.
        group = zarr.open_group(file.url, mode="r", use_consolidated=False)
        if group.attrs.get("encoding-type") == "anndata":
            from mvdist.ingestion.sources.annotated import annotated_piece

            return annotated_piece(name, group, request)
        arrays = {
            key: own for key, own in group.members(max_depth=None) if isinstance(own, zarr.Array)
        }
        key, request = _pick_array(name, sorted(arrays), request)
        for role, own in _role_arrays(list(arrays), request).items():
            if not request.gaps_are_fill:
                check_chunks(arrays[own], f"{name}#{own}")
            side[role] = arrays[own][...]
        texts = {own: array for own, array in arrays.items() if array.dtype.kind in "TUSO"}
        columns = {
            own: array[...] for own, array in texts.items() if array.shape == arrays[key].shape[:1]
        }
        id_like = next((repr(own) for own in columns if _series(columns[own]).is_unique), None)
        name, node = f"{name}#{key}", arrays[key]
    piece = array_piece(name, ForeignZarr.of(node, name, request.gaps_are_fill), request, side)
    return replace(piece, id_like=id_like)


def _pick_array(file: str, keys: Sequence[str], request: Request) -> tuple[str, Request]:
    if request.selectors and request.selectors[0] in keys:
        return request.selectors[0], request.after_first_selector()
    others = [key for key in keys if key not in _role_arrays(keys, request).values()]
    if not request.wants_values and request.label in keys:
        return str(request.label), request
    if len(others) == 1:
        return others[0], request
    if request.selectors:
        wanted = request.selectors[0]
        raise InputError(f"{file} has no array {wanted!r}; {suggestion(wanted, keys)}")
    raise InputError(f"{file} has the arrays {listing(keys)}; pick one with FILE#ARRAY")


def array_piece(
    name: str,
    array: Any,
    request: Request,
    side: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    own_ids: bool = False,
) -> Piece:
    """`array` is anything that a slice of rows can be read from; `side` has one value a row."""
    side = dict(side or {})
    if not request.wants_values:
        side.setdefault("label", array[:])
        array = np.empty((array.shape[0], 0))
    image_shape = None
    if sparse.issparse(array):
        check_width(name, array.shape[-1], MAX_ARRAY_COLUMNS)
        array = as_matrix(array)
        array.check_format()
    elif len(array.shape) == 1:
        array = np.asarray(array[:]).reshape(-1, 1)
    elif len(array.shape) == 3 and all(array.shape[1:]) and array.dtype.kind in "biuf":
        if request.selectors:
            raise InputError(
                f"{name} is a stack of images, so #{request.selectors[0]} picks nothing; steps "
                "such as #blur are for folders of image files"
            )
        array = array if isinstance(array, ForeignZarr) else as_matrix(array)
        array, image_shape = flattened(array), (int(array.shape[1]), int(array.shape[2]))
    if len(array.shape) != 2 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} has shape {array.shape} and dtype {array.dtype}; expected rows by columns of "
            "real numbers, or a stack of images (rows, height, width)"
        )
    n_rows, width = array.shape
    check_width(name, width, MAX_ARRAY_COLUMNS)
    if request.id is not None and "id" not in side:
        raise InputError(
            f"{name} has no ids named {request.id!r}; leave out --id to pair rows by position"
        )
    for role, column in side.items():
        if np.shape(column) not in ((n_rows,), (n_rows, 1)):
            raise InputError(
                f"{name} has {n_rows:,} rows, but its {role} has shape {np.shape(column)}"
            )
    picked = None
    if request.selectors:
        picked = select_columns(name, names or [*map(str, range(width))], request.selectors)
    columns = {role: _series(column) for role, column in side.items()}
    return Piece(
        name,
        "row",
        tuple(names if picked is None else (names[own] for own in picked)) if names else None,
        picked or range(width),
        _batches(array, picked, columns),
        id_column=repr(request.id or "obs_names") if "id" in side else None,
        own_ids=own_ids,
        whole=_in_place(array, picked),
        image_shape=image_shape,
    )


def _series(column: Any) -> pd.Series:
    if isinstance(column, pd.Series | pd.Index):
        return pd.Series(column).reset_index(drop=True)
    values = np.ravel(column)
    values = np.char.decode(values) if values.dtype.kind == "S" else values
    return pd.Series(values.astype(object) if values.dtype.kind == "T" else values)


def _in_place(array: Any, picked: list[int] | None) -> Any:
    if isinstance(array, ForeignZarr):
        return array.with_columns(picked)
    in_memory = isinstance(array, np.ndarray) or sparse.issparse(array)
    return as_matrix(array) if in_memory and picked is None else None


def _batches(array: Any, picked: list[int] | None, side: dict[str, pd.Series]) -> Iterator[Batch]:
    n_rows, width = array.shape
    step = batch_rows(12 * array.nnz // max(1, n_rows) if sparse.issparse(array) else 8 * width)
    step = max(step, getattr(array, "chunk_rows", 1))
    for start in range(0, n_rows, step):
        stop = min(start + step, n_rows)
        values = as_matrix(array[start:stop])
        yield Batch(
            values if picked is None else values[:, picked],
            range(start + 1, stop + 1),
            {role: column.iloc[start:stop] for role, column in side.items()},
        )
