"""Ids, labels and groups that are in a file of their own."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from glob import has_magic
from typing import Any

from mvdist.errors import InputError
from mvdist.ingestion.sources.collect import collect
from mvdist.ingestion.sources.collected import Collected
from mvdist.ingestion.sources.file_names import refuse_unlike_shards
from mvdist.ingestion.sources.listing import files_of
from mvdist.ingestion.sources.request import Request, split_source
from mvdist.storage.location import PathLike


def is_source(value: Any) -> bool:
    """Whether an option's value is FILE or FILE#COLUMN, as opposed to a column of the views."""
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    if not value.split("#")[0]:
        return False
    location, selectors = split_source(value)
    if selectors and has_magic(location.name):
        return True
    return bool("." in location.name or selectors or "/" in value) and location.exists()


def read_side_file(role: str, source: PathLike, request: Request) -> Collected:
    """Read the column that `source` names, or its only one, as its "id", "label" or "group"."""
    location, selectors = split_source(source)
    column = selectors[-1] if selectors else None
    request = replace(
        request,
        selectors=selectors[:-1],
        id=None if role == "id" else request.id,
        label=column,
        group=None,
        items=None,
        wants_values=False,
        labels_are_ids=role == "id",
    )
    files = files_of(location)
    if role == "id" and not selectors and location.name.lower().endswith(".txt"):
        # A list with one id on each line, in which spaces and commas are part of the ids.
        request = replace(request, separator=request.separator or "\t")
    collected = collect(role, location, request, files)
    if role == "id" and collected.ids is not None:
        return collected
    if "label" not in collected.side:
        raise InputError(f"{location} has no column {column!r} for the {role}; give FILE#COLUMN")
    return replace(collected, side={role: collected.side["label"]})


def with_ids_from(
    id_source: PathLike, read: Callable[[Request], Collected], request: Request, base: Request
) -> Collected:
    """Read a source whose ids, unless it has that column too, are in another file in its order.

    `base` says how to read the file of ids.
    """
    selectors = split_source(id_source)[1]
    with suppress(InputError):
        if selectors:
            return read(replace(request, id=selectors[-1]))
    collected = read(replace(request, id=None))
    if collected.ids is not None:
        return collected
    if collected.first.id_like or collected.regrouped:
        raise InputError(
            f"the rows of {collected.source} may not be in the order of {os.fspath(id_source)}, "
            "since it is partitioned or has ids of its own; give --id VIEW=COLUMN for it"
        )
    collected = collected.without(collected.blank)
    ids = read_side_file("id", id_source, base)
    if not selectors and base.header is None and len(ids.rows) + 1 == len(collected.rows):
        # Only its length can tell that a list of ids has no header.
        ids = read_side_file("id", id_source, replace(base, header=0))
    if len(ids.rows) != len(collected.rows):
        raise InputError(
            f"{ids.source} has {len(ids.rows):,} ids, but {collected.source} has "
            f"{len(collected.rows):,} rows; give each view its own with --id VIEW=FILE"
        )
    refuse_unlike_shards([collected, ids])
    first = replace(collected.first, id_column=repr(ids.source.name), counts_from=())
    return replace(collected, ids=ids.ids, repeats=ids.repeats, first=first)
