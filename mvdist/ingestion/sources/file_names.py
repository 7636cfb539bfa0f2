"""The names of a folder's files as keys: of items if each file is one, and otherwise of shards."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import pandas as pd

from mvdist.corpus.block import stack
from mvdist.corpus.pairing import TEXT_DTYPE
from mvdist.errors import InputError, listing
from mvdist.ingestion.sources.collected import Collected
from mvdist.ingestion.sources.formats import open_piece
from mvdist.ingestion.sources.listing import files_of, path_below
from mvdist.ingestion.sources.request import Request
from mvdist.ingestion.sources.table import Batch, Table
from mvdist.ingestion.sources.transpose import transposed
from mvdist.storage.location import Location

_NAMED_LIKE_A_SHARD = re.compile(r"(?i)(?<![a-z])(part|shard|chunk|batch|block)[-_.]?[0-9]")
_LARGEST_ITEM_BYTES = 16 * 2**20


@contextmanager
def open_items(file: Location, request: Request) -> Iterator[Table]:
    """Open a file as a table with its items in rows."""
    with open_piece(file, request) as table:
        is_across = request.items == "columns" and table.items is None
        yield transposed(table, not request.by_position) if is_across else table


def file_name(source: Location, file: Location) -> str:
    """The file's path below the source, without its suffix."""
    return os.path.splitext(re.sub(r"(?i)\.(gz|bz2|xz)$", "", path_below(source, file)))[0]


def has_one_item_a_file(source: Location, file: Location, request: Request) -> bool:
    """Whether the source, of which this is a file, has one vector without an id in each file.

    The whole source decides, so that the answer is the same when only its new files are read.
    """
    if file == source or not request.wants_values or _NAMED_LIKE_A_SHARD.search(file.name):
        return False
    if (shape := _lone_item(file, request)) is None:
        return False
    files = files_of(source)
    if len(files) == 1:
        return request.expected is not None and request.expected.width == shape[0]
    return all(_lone_item(other, request) == shape for other in {files[0], files[-1]} - {file})


def _lone_item(file: Location, request: Request) -> tuple[int, str] | None:
    """The length and the id, or "", of the one vector in a file; None if it holds anything else.

    An id that every file repeats, such as pandas' row number 0, says nothing.
    """
    if not file.is_file() or file.size() > _LARGEST_ITEM_BYTES:
        return None
    for wanted_id in dict.fromkeys([request.id, None]):
        # The files will be read again, and any fault reported then.
        with suppress(InputError), open_items(file, replace(request, id=wanted_id)) as table:
            if table.one_axis and request.items != "rows":
                return sum(len(batch.places) for batch in table.batches), ""
            batches = list(islice(table.batches, 2))
            if sum(len(batch.places) for batch in batches) != 1 or table.id_like:
                return None
            if wanted_id is not None and table.unit != "column" and not table.own_ids:
                return None
            return len(table.positions), "".join(map(str, batches[0].side.get("id", [])))
    return None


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


def with_comparable_names(sources: Sequence[Collected]) -> list[Collected]:
    """Ids from file names such as s01/image and s01_text, cut to what other sources can share."""
    with_ids = [source for source in sources if source.ids is not None]
    if not any(source.ids_are_file_names for source in with_ids):
        return list(sources)
    for shorten in (str, os.path.dirname, _digits):
        ids = [
            pd.Index(source.ids).astype(str).map(shorten if source.ids_are_file_names else str)
            for source in with_ids
        ]
        if all(names.is_unique and names.isin(ids[0]).any() for names in ids):
            if shorten is str:
                break
            shortened = (names.astype(TEXT_DTYPE) for names in ids)
            return [s if s.ids is None else replace(s, ids=next(shortened)) for s in sources]
    return list(sources)


def _digits(name: str) -> str:
    return "-".join(re.findall("[0-9]+", name))


def refuse_unlike_shards(sources: Sequence[Collected]) -> None:
    """Folders that pair by position, and name their shards alike, must have the same shards."""
    folders = [source for source in sources if len(source.files) > 1]
    for left, right in pairwise(folders):
        sizes = [left.files, right.files]
        if not left.files.keys() & right.files.keys():
            sizes = [{_number(name): size for name, size in files.items()} for files in sizes]
        if not sizes[0].keys() & sizes[1].keys() or list(sizes[0].items()) == [*sizes[1].items()]:
            continue
        starts = {_counts_from([*map(_number, files)]) for files in sizes}
        if len(sizes[0]) != len(sizes[1]) and len(starts) == 1 and None not in starts:
            # The same rows, cut into another number of shards.
            continue
        if len(sizes[0]) < len(left.files) or len(sizes[1]) < len(right.files):
            # The numbers do not tell these files apart.
            continue
        if lone := sorted(sizes[0].keys() ^ sizes[1].keys()):
            fault = f"only one of them has the files {listing(lone, 4)}"
        else:
            name = next((name for name in sizes[0] if sizes[0][name] != sizes[1][name]), None)
            if name is None:
                continue
            fault = f"file {name!r} has {sizes[0][name]:,} and {sizes[1][name]:,} rows"
        raise InputError(
            f"{left.source} and {right.source} have no ids, so their rows pair by position, but "
            f"{fault}; mend that, or give --by-position if the rows are in the same order anyway"
        )


def _number(name: str) -> str:
    """A shard's number, as in part-00003-of-00008 and in Spark's part-00003-5f1c."""
    numbered = re.search(r"(?i)(?:part|shard|chunk)[-_.]?([0-9]+)|([0-9]+)-of-", name)
    digits = numbered[numbered.lastindex or 0] if numbered else _digits(name)
    return digits.lstrip("0") or digits[:1]


def _counts_from(numbers: list[str]) -> int | None:
    """The first of these numbers, if they count up without a gap."""
    if not all(map(str.isdecimal, numbers)):
        return None
    return int(numbers[0]) if (np.diff([*map(int, numbers)]) == 1).all() else None
