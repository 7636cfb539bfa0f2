"""Files of named arrays, among which are the values and perhaps their ids, labels and groups."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from glob import has_magic
from math import prod
from posixpath import commonpath, dirname
from typing import Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from mvdist.data.frame_keys import ROWS_TO_TELL
from mvdist.data.key_names import NAMED_LIKE_A_KEY
from mvdist.data.readers.formats.arrays import (
    NPY_LOCK,
    Notes,
    all_values,
    array_table,
    as_series,
)
from mvdist.data.readers.opening import open_bytes
from mvdist.data.readers.request import Request
from mvdist.data.readers.table import Axis, Table
from mvdist.errors import InputError, listing, suggestion
from mvdist.storage.location import Location


@dataclass(frozen=True)
class Member:
    """One array of a file, known by its header.

    Attributes
    ----------
    kind : NumPy's letter for its dtype, "pickle" or "ragged"
    open : gives it as `array_table` takes it
    missing_codes : the numbers that it declares to stand for a missing value
    """

    shape: tuple[int, ...]
    kind: str
    open: Callable[[], Any]
    missing_codes: tuple[float, ...] = ()

    @property
    def length(self) -> int | None:
        """The number of its values if it is a row or a column, and else None."""
        is_vector = self.shape and sum(size != 1 for size in self.shape) <= 1
        return prod(self.shape) if is_vector else None

    def load(self) -> Any:
        """Return all its values, with NaN for those that are declared missing."""
        values = all_values(self.open())
        missing = np.isin(values, self.missing_codes) if self.missing_codes else False
        return np.where(missing, np.nan, values) if np.any(missing) else values


def read_npz(file: Location, request: Request, stack: ExitStack) -> Table:
    with NPY_LOCK:
        return _npz_table(file, request, stack)


def _npz_table(file: Location, request: Request, stack: ExitStack) -> Table:
    stream = stack.enter_context(open_bytes(file))
    archive = stack.enter_context(np.load(stream, allow_pickle=False))
    if {"format", "shape", "data"} <= set(archive):
        stream.seek(0)
        return array_table(str(file), sparse.load_npz(stream), request, Notes())
    members = {}
    for entry in archive.zip.namelist():
        if (key := entry.removesuffix(".npy")) != entry:
            with archive.zip.open(entry) as array:
                is_old = npy.read_magic(array) == (1, 0)
                read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
                shape, _, dtype = read_header(array)
            load = (
                partial(_refuse_pickle, file, key) if dtype.hasobject else partial(archive.get, key)
            )
            members[key] = Member(shape, "pickle" if dtype.hasobject else dtype.kind, load)
    return named_arrays_table(str(file), members, request)


def _refuse_pickle(file: Location, key: str) -> None:
    raise InputError(
        f"{file} holds {key!r} as pickled objects, which are never loaded; save texts with "
        ".astype(str)"
    )


def named_arrays_table(
    file: str,
    members: Mapping[str, Member],
    request: Request,
    find_items: Callable[[str], Axis | None] = lambda key: None,
) -> Table:
    """Return the array that the request picks, with the ids, labels and groups that it names.

    `find_items(key)` says where an array has its items, if the format has a way to tell.
    """
    if vectors := _vectors_by_pattern(members, request):
        return _stacked_table(file, vectors, request)
    key, request = pick_array(file, members, request)
    member, roles = members[key], role_arrays(members, request, key)
    side = {role: members[name].load() for role, name in roles.items()}
    if "label" in side:
        side["label"] = _as_classes(side["label"])
    lengths = {np.size(column) for column in side.values()}
    items = request.items
    if items is None and len(member.shape) > 1 and request.wants_values:
        only_columns_fit = lengths == {member.shape[-1]} != {member.shape[0]}
        items = "columns" if only_columns_fit else "rows" if lengths else find_items(key)
    n_items = member.shape[-1 if items == "columns" else 0] if member.shape else 0
    others = [name for name in members if name != key and name not in roles.values()]
    others.sort(key=lambda name: -len(commonpath([name, key])))
    id_like = (repr(name) for name in others if _looks_like_ids(name, members[name], n_items))
    notes = Notes(
        side, id_like=next(id_like, None), items=items, missing_codes=member.missing_codes
    )
    return array_table(f"{file}#{key}", member.open(), request, notes)


def _vectors_by_pattern(members: Mapping[str, Member], request: Request) -> dict[str, Member]:
    """The arrays that a selector such as * or train/* matches."""
    pattern = request.selectors[0] if request.selectors else ""
    if not has_magic(pattern) or pattern in members or not request.wants_values:
        return {}
    return {key: member for key, member in members.items() if fnmatchcase(key, pattern)}


def _stacked_table(file: str, vectors: Mapping[str, Member], request: Request) -> Table:
    """A row for each array, with its name as the id."""
    name, keys = f"{file}#{request.selectors[0]}", list(vectors)
    width = vectors[keys[0]].length
    for key, member in vectors.items():
        if not member.length or member.length != width or member.kind not in "biuf":
            raise InputError(
                f"{name} would have a row for each array, but {key!r} has shape {member.shape} "
                f"and {keys[0]!r} has {vectors[keys[0]].shape}; expected numbers of one length"
            )
    values = np.stack([np.ravel(member.load()) for member in vectors.values()])
    # Without the groups that all are in.
    group = commonpath([*map(dirname, keys)])
    ids = [key.removeprefix(f"{group}/") for key in keys]
    request = replace(request.after_first_selector(), id=None)
    notes = Notes(items="rows").with_own_ids(np.array(ids, object), "array name", request)
    return replace(array_table(name, values, request, notes), from_text=True)


def _as_classes(labels: Any) -> Any:
    """A matrix with one column for each class, and one mark in each row, as classes from 0."""
    if labels.ndim == 2 and min(labels.shape) > 1 and labels.dtype.kind in "biuf":
        marks = (labels if labels.shape[0] > labels.shape[1] else labels.T) == 1
        if (marks.sum(axis=1) == 1).all() and len(np.unique(labels)) == 2:
            return marks.argmax(axis=1)
    return labels


def pick_array(file: str, arrays: Mapping[str, Any], request: Request) -> tuple[str, Request]:
    """Return the array that the request means, and the request without the selector for it.

    A selector is an array's path, or a part of it. Where that leaves several arrays, the only
    matrix among them is meant. `arrays` have a `shape`.
    """
    wanted = request.selectors[0].strip("/") if request.selectors else None
    if wanted in arrays:
        return str(wanted), request.after_first_selector()
    roles = role_arrays(arrays, request)
    if not request.wants_values and "label" in roles:
        return roles["label"], request
    others = [key for key in arrays if key not in roles.values()]
    below = [key for key in others if f"/{wanted}/" in f"/{key}/"] if wanted else []
    keys, rest = (below, request.after_first_selector()) if below else (others, request)
    if len(keys) == 1:
        return keys[0], rest
    matrices = [key for key in keys if sum(size > 1 for size in arrays[key].shape) > 1]
    if len(matrices) == 1 and request.wants_values and (below or not wanted):
        return matrices[0], rest
    if not arrays:
        raise InputError(f"{file} has no array that mvdist can read")
    if wanted and not below:
        raise InputError(f"{file} has no array {wanted!r}; {suggestion(wanted, arrays)}")
    message = f"{file} has the arrays {listing(keys or arrays)}; pick one with FILE#ARRAY"
    if not matrices and len({arrays[key].shape for key in keys}) == 1:
        message += f", or give FILE#{wanted + '/' if wanted else ''}* if each is an item's vector"
    raise InputError(message)


def role_arrays(keys: Collection[str], request: Request, beside: str = "") -> dict[str, str]:
    """Return the arrays that the request names as id, label and group, in any letter case.

    They are sought in the group of the array `beside`, at the top, and then in any one group.
    """
    last_parts = [key.rpartition("/")[2].casefold() for key in keys]
    counts = Counter(last_parts)
    by_name = {part: key for part, key in zip(last_parts, keys, strict=True) if counts[part] == 1}
    by_name |= {key.casefold(): key for key in keys} | {key: key for key in keys}
    group, found = beside[: beside.rfind("/") + 1], {}
    for role, name in request.roles.items():
        spellings = (text for path in (group + name, name) for text in (path, path.casefold()))
        if key := next(filter(None, map(by_name.get, spellings)), None):
            found[role] = key
    return found


def _looks_like_ids(name: str, member: Member, n_items: int) -> bool:
    """Whether an array may be the ids. Its header is tested first, to load no large array."""
    if member.length != n_items or n_items < 2:
        return False
    if member.kind == "pickle":
        return True
    if member.kind in "OSTU":
        return bool(as_series(member.load()).is_unique)
    is_named = NAMED_LIKE_A_KEY.fullmatch(name.rpartition("/")[2].removesuffix("s"))
    if member.kind not in "iuf" or not (is_named or n_items >= ROWS_TO_TELL):
        return False
    values = as_series(member.load())
    return bool(values.is_unique and not (values % 1).any())
