"""The names of a folder's files as keys: of items if each file is one, and otherwise of shards."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from mvdist.data.block import stack
from mvdist.data.pairing import TEXT_DTYPE
from mvdist.data.readers.folders.listing import files_of, path_below
from mvdist.data.readers.formats.by_suffix import open_table
from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.transpose import transposed
from mvdist.data.readers.source_view import SourceView
from mvdist.data.readers.table import Batch, Table
from mvdist.errors import InputError, listing
from mvdist.storage.location import Location

# In batch1_s07, the last number is an item's.
_NAMED_LIKE_A_SHARD = re.compile(
    r"(?i)(?<![a-z])(part|shard|chunk|batch|block)[-_.]?[0-9]+(-of-|-[0-9a-f]{8}|[^0-9]*$|\.)"
)
_LARGEST_ITEM_BYTES = 16 * 2**20


@contextmanager
def open_items(file: Location, request: Request) -> Iterator[Table]:
    """Open a file as a table with its items in rows."""
    with open_table(file, request) as table:
        is_across = request.items == "columns" and table.items is None
        yield transposed(table, not request.by_position) if is_across else table


def file_name(source: Location, file: Location) -> str:
    """The file's path below the source, without its suffix."""
    return os.path.splitext(re.sub(r"(?i)\.(gz|bz2|xz)$", "", path_below(source, file)))[0]


def one_item_a_file(source: Location, file: Location, request: Request) -> Request | None:
    """How to read the source's files if each holds one vector without an id, as this one does.

    The whole source decides, so that the answer is the same when only its new files are read.
    """
    if file == source or not request.wants_values or _NAMED_LIKE_A_SHARD.search(file.name):
        return None
    if _lone_item(file, request) is None and _has_one_column(file, request):
        request = replace(request, items="columns")
    if (item := _lone_item(file, request)) is None:
        return None
    files = files_of(source)
    if len(files) == 1:
        is_one_item = request.expected is not None and request.expected.width == item.length
    else:
        is_one_item = all(
            _lone_item(end, request) == item for end in {files[0], files[-1]} - {file}
        )
    return replace(request, id=None) if is_one_item else None


class _Item(NamedTuple):
    """What all the files must agree in. An id that every file repeats, such as 0, says nothing."""

    length: int
    id: str = ""
    features: frozenset[str] = frozenset()


def _lone_item(file: Location, request: Request) -> _Item | None:
    """The one vector in a file; None if it holds anything else."""
    if not file.is_file() or file.size() > _LARGEST_ITEM_BYTES:
        return None
    for wanted_id in dict.fromkeys([request.id, None]):
        # The files will be read again, and any fault reported then.
        with suppress(InputError), open_items(file, replace(request, id=wanted_id)) as table:
            if table.one_axis and request.items != "rows":
                return _Item(sum(len(batch.places) for batch in table.batches))
            batches = list(islice(table.batches, 2))
            if sum(len(batch.places) for batch in batches) != 1 or table.id_like:
                return None
            if wanted_id is not None and table.unit != "column" and not table.own_ids:
                return None
            own_id = "".join(map(str, batches[0].side.get("id", [])))
            return _Item(len(table.positions), own_id, frozenset(table.columns or ()))
    return None


def _has_one_column(file: Location, request: Request) -> bool:
    """Whether a file is one column of numbers, perhaps with their names, as a sample's counts."""
    is_settled = (
        request.items or request.categories or (request.expected and request.expected.width == 1)
    )
    if is_settled or not file.is_file() or file.size() > _LARGEST_ITEM_BYTES:
        return False
    for wanted_id in dict.fromkeys([request.id, None]):
        with suppress(InputError), open_table(file, replace(request, id=wanted_id)) as table:
            has_items_in_rows = wanted_id is not None and not table.own_ids
            has_labels = any(batch.side.keys() - {"id"} for batch in islice(table.batches, 1))
            return len(table.positions) == 1 and not (has_items_in_rows or has_labels)
    with suppress(InputError), open_table(file, replace(request, items="columns")) as table:
        return len(table.positions) == 1 and not table.annotation
    return False


def as_one_item(table: Table, name: str, request: Request) -> Table:
    """A file's one vector as a row, with this name as its id."""
    if not (batches := list(table.batches)):
        raise InputError(f"{table.name} is empty, but the other files hold one vector each")
    values, side = stack([batch.values for batch in batches]), batches[0].side
    if table.one_axis:
        values, side = values.T, {}
        table = replace(table, columns=None, positions=range(values.shape[1]))
    if values.shape[0] != 1:
        raise InputError(f"{table.name} has several rows, but the other files hold one vector each")
    side = {role: cells for role, cells in side.items() if role != "id"}
    if not request.by_position:
        side["id"] = pd.Series([name], dtype=TEXT_DTYPE)
    return replace(
        table,
        batches=[Batch(values, range(1, 2), side)],
        id_column=None if request.by_position else "file name",
        own_ids=not request.by_position,
        counts_from=(),
        from_text=True,
        whole=None,
    )


def with_comparable_names(sources: Sequence[SourceView]) -> list[SourceView]:
    """Ids from file names such as s01/image and s01_text, cut to what other sources can share.

    Each name is cut on its own, so that it gives the same id whichever files are read with it.
    """
    with_ids = [source for source in sources if source.ids is not None]
    if not any(source.one_item_a_file for source in with_ids):
        return list(sources)
    for shorten in (str, os.path.dirname, _stem, _digits, _numbers):
        ids = [
            pd.Index(source.ids).astype(str).map(shorten if source.one_item_a_file else str)
            for source in with_ids
        ]
        of_files = (names for names, at in zip(ids, with_ids, strict=True) if at.one_item_a_file)
        if all(at.is_unique for at in of_files) and all(at.isin(ids[0]).any() for at in ids):
            if shorten is str:
                break
            shortened = (names.astype(TEXT_DTYPE) for names in ids)
            return [s if s.ids is None else replace(s, ids=next(shortened)) for s in sources]
    return list(sources)


def _stem(name: str) -> str:
    """Return a name such as cats/01.jpg without its folders and its suffix."""
    return re.sub(r"\.[A-Za-z][A-Za-z0-9]{1,3}$", "", os.path.basename(name))


def _digits(name: str) -> str:
    return "-".join(re.findall("[0-9]+", name))


def _numbers(name: str) -> str:
    return "-".join(re.findall("0*([0-9]+)", name))


def refuse_unlike_shards(sources: Sequence[SourceView]) -> None:
    """Refuse folders that pair by position if their shards' names or sizes do not match."""
    folders = [source for source in sources if len(source.files) > 1]
    for left, right in pairwise(folders):
        if fault := _difference(*_by_comparable_names(left.files, right.files)):
            raise InputError(
                f"{left.source} and {right.source} have no ids, so their rows pair by position, "
                f"but {fault}; mend that, or give --by-position if the rows are in the same order "
                "anyway"
            )


def _by_comparable_names(*folders: dict[str, int]) -> list[dict[str, int]]:
    """The shards' sizes under the names that the folders share most of, or else their numbers."""
    readings = []
    for shorten in (_shard_numbers, list, varying_words):
        sizes = [dict(zip(shorten([*files]), files.values(), strict=True)) for files in folders]
        if [*map(len, sizes)] == [*map(len, folders)]:
            readings.append(sizes)
    return max(readings, key=lambda sizes: len(sizes[0].keys() & sizes[1].keys()))


def _shard_numbers(names: list[str]) -> list[str]:
    """Return the number in each name, such as part-00003-of-00008 or 2024-01-03."""
    found = (re.search(r"(?i)(?:part|shard|chunk)[-_.]?[0-9]+|[0-9]+-of-", name) for name in names)
    return [_numbers(part[0] if part else name) for part, name in zip(found, names, strict=True)]


def varying_words(names: Sequence[str]) -> list[str]:
    """The names without the words that all of them have, such as the view's or the encoder's."""
    words = [re.findall(r"[^\W_]+", name.casefold()) for name in names]
    common = set(words[0]).intersection(*words)
    return [
        "-".join(word.lstrip("0") or "0" for word in name if word not in common) for name in words
    ]


def _difference(left: dict[str, int], right: dict[str, int]) -> str | None:
    """What shows that two folders, given as their shards' sizes, do not pair by position."""
    are_numbered = all(re.fullmatch("[-0-9]+", name) for name in (*left, *right))
    if not (are_numbered or left.keys() & right.keys()):
        return None
    if len(left) != len(right) and _first_number([*left]) == _first_number([*right]) is not None:
        # The same rows, cut into another number of shards.
        return None
    if lone := sorted(left.keys() ^ right.keys()):
        return f"only one of them has the files {listing(lone, 4)}"
    for name in left:
        if left[name] != right[name]:
            return f"file {name!r} has {left[name]:,} and {right[name]:,} rows"
    return None if [*left] == [*right] else "their files sort in different orders"


def _first_number(names: list[str]) -> int | None:
    """The first of these names, if they are numbers that count up without a gap."""
    if not all(map(str.isdecimal, names)):
        return None
    return int(names[0]) if (np.diff([*map(int, names)]) == 1).all() else None
