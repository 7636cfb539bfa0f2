"""MATLAB files. A cell is named as X/0, counting from 0, and a struct's field as data/X."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mvdist.data.readers.formats.hdf5 import open_hdf5
from mvdist.data.readers.formats.named_arrays import Member, named_arrays_table
from mvdist.data.readers.opening import open_bytes
from mvdist.data.readers.request import Request
from mvdist.data.readers.table import Axis, Table
from mvdist.data.store.cell_arrays import (
    as_vector,
    items_are_columns,
    looks_like_labels,
    may_have_items_in_columns,
)
from mvdist.errors import InputError
from mvdist.storage.location import Location

Members = Iterator[tuple[str, Member]]

_CELL = re.compile(r"\{(?:1,)?([0-9]+)(?:,1)?\}")


def read_matlab(file: Location, request: Request, stack: ExitStack) -> Table:
    from scipy.io.matlab import loadmat, matfile_version

    stream = stack.enter_context(open_bytes(file))
    try:
        is_hdf5 = matfile_version(stream)[0] == 2
    except ValueError:
        raise InputError(
            f"{file} is not in MATLAB's binary format; save it with -v7, or name it .txt if it is "
            "a table of text"
        ) from None
    if is_hdf5:
        root = open_hdf5(file, stack)
        found = (_stored(key, root[key]) for key in root if not key.startswith("#"))
    else:
        variables = loadmat(stream, spmatrix=False)
        found = (_loaded(key, value) for key, value in variables.items() if key[:2] != "__")
    members = {key: member for variable in found for key, member in variable}
    request = _with_paths(request)
    members |= _repeated_vectors(members, request.roles.values())
    return named_arrays_table(
        str(file), members, request, partial(_find_items, file, members, request)
    )


def _with_paths(request: Request) -> Request:
    """Return the request with MATLAB's spelling, such as data.X{1}, as the path data/X/0."""

    def path(name: str) -> str:
        return _CELL.sub(lambda cell: f"/{int(cell[1]) - 1}", name).replace(".", "/")

    selectors = (*map(path, request.selectors[:1]), *request.selectors[1:])
    roles: dict[str, Any] = {role: path(name) for role, name in request.roles.items()}
    return replace(request, selectors=selectors, **roles)


def _repeated_vectors(members: Mapping[str, Member], names: Iterable[str]) -> dict[str, Member]:
    """Return the cell arrays that repeat one vector, such as the labels, for every view."""
    found = {}
    for name in names:
        cells = [member for key, member in members.items() if key.rpartition("/")[0] == name]
        vectors = [np.ravel(cell.load()) for cell in cells if cell.length]
        if vectors and sum(np.array_equal(vectors[0], other) for other in vectors) == len(cells):
            found[name] = cells[0]
    return found


def _find_items(
    file: Location, members: Mapping[str, Member], request: Request, key: str
) -> Axis | None:
    """Return the axis of an array's items, judged by its sibling cells and the file's labels."""
    cell_array, _, number = key.rpartition("/")
    siblings = [name for name in members if name.rpartition("/")[0] == cell_array]
    shapes = [members[name].shape for name in (siblings if number.isdecimal() else [key])]
    sizes = {size for shape in shapes for size in shape} - {1}
    vectors = (np.ravel(member.load()) for member in members.values() if member.length in sizes)
    lengths = {len(vector) for vector in vectors if looks_like_labels(vector)}
    if may_have_items_in_columns(shapes, lengths):
        if request.expected is not None:
            return "columns" if request.expected.width == shapes[0][0] else "rows"
        raise InputError(
            f"{file}: the cells of {cell_array} all have shape {shapes[0]}; give --items rows or "
            "--items columns to say where the items are"
        )
    return "columns" if items_are_columns(shapes, lengths) else None


def _in_memory(key: str, array: Any) -> Members:
    yield key, Member(array.shape, array.dtype.kind, lambda: array)


def _loaded(key: str, value: Any) -> Members:
    """The arrays in what SciPy gives for a file of version 4 to 7."""
    if sparse.issparse(value):
        yield from _in_memory(key, value)
    elif type(value) is not np.ndarray or not value.size:
        # Objects, such as tables and strings, are in a form that MATLAB does not document.
        return
    elif value.dtype.names:
        for field in value.dtype.names:
            cells = value[field]
            yield from _loaded(f"{key}/{field}", cells.item() if cells.size == 1 else cells)
    elif value.dtype != object:
        yield from _in_memory(key, np.char.rstrip(value) if value.dtype.kind == "U" else value)
    elif (vector := as_vector(value)).ndim == 1 and all(np.ndim(cell) == 0 for cell in vector):
        yield from _in_memory(key, vector)
    else:
        for number, cell in enumerate(value.ravel(order="F")):
            yield from _loaded(f"{key}/{number}", cell)


def _stored(key: str, node: Any) -> Members:
    """The arrays below a node of version 7.3, which is HDF5 with every array transposed."""
    kind = node.attrs.get("MATLAB_class", b"")
    if "MATLAB_sparse" in node.attrs:
        shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
        yield key, Member(shape, "f", partial(_sparse, node, shape))
    elif not hasattr(node, "shape"):
        for field in node:
            yield from _stored(f"{key}/{field}", node[field])
    elif "MATLAB_empty" in node.attrs or "MATLAB_object_decode" in node.attrs:
        return
    elif kind == b"char":
        yield from _in_memory(key, _texts(node))
    elif node.dtype != object:
        yield key, Member(node.shape[::-1], node.dtype.kind, lambda: node[...].T)
    else:
        cells = [node.file[reference] for reference in node[...].ravel()]
        if all(_is_one_value(cell) for cell in cells):
            yield from _in_memory(key, np.array([*map(_one_value, cells)], object))
        else:
            for number, cell in enumerate(cells):
                yield from _stored(f"{key}/{number}", cell)


def _sparse(group: Any, shape: tuple[int, int]) -> Any:
    if "data" not in group:
        return sparse.csc_array(shape)
    indices, starts = (group[key][:].astype(np.int64) for key in ("ir", "jc"))
    return sparse.csc_array((group["data"][:], indices, starts), shape=shape)


def _texts(dataset: Any) -> NDArray[np.object_]:
    rows = dataset[...].T.astype("<u2")
    return np.array([row.tobytes().decode("utf-16-le").rstrip() for row in rows], object)


def _is_one_value(cell: Any) -> bool:
    if not hasattr(cell, "shape") or cell.dtype == object:
        return False
    is_text = cell.attrs.get("MATLAB_class") == b"char"
    return "MATLAB_empty" in cell.attrs or (cell.shape[-1] if is_text else cell.size) == 1


def _one_value(cell: Any) -> Any:
    if "MATLAB_empty" in cell.attrs:
        return None
    return (_texts(cell) if cell.attrs.get("MATLAB_class") == b"char" else cell[...]).item()
