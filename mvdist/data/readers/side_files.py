"""Ids, labels and groups that are in a file of their own."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from glob import has_magic
from typing import Any

from mvdist.data.readers.folders.file_names import refuse_unlike_shards
from mvdist.data.readers.folders.listing import files_of
from mvdist.data.readers.paths import split_source
from mvdist.data.readers.request import Request
from mvdist.data.readers.source_view import SourceView
from mvdist.data.readers.view_reader import read_view
from mvdist.errors import InputError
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


def read_side_file(role: str, source: PathLike, request: Request) -> SourceView:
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
    view = read_view(role, location, request, files)
    if role == "id" and view.ids is not None:
        return view
    if "label" not in view.side:
        raise InputError(f"{location} has no column {column!r} for the {role}; give FILE#COLUMN")
    return replace(view, side={role: view.side["label"]})


def with_ids_from(
    id_source: PathLike, read: Callable[[Request], SourceView], request: Request, base: Request
) -> SourceView:
    """Read a source whose ids, unless it has that column too, are in another file in its order.

    `base` says how to read the file of ids.
    """
    selectors = split_source(id_source)[1]
    with suppress(InputError):
        if selectors:
            return read(replace(request, id=selectors[-1]))
    view = read(replace(request, id=None))
    if view.ids is not None:
        return view
    if view.first.id_like or view.regrouped:
        raise InputError(
            f"the rows of {view.source} may not be in the order of {os.fspath(id_source)}, "
            "since it is partitioned or has ids of its own; give --id VIEW=COLUMN for it"
        )
    view = view.without(view.blank)
    ids = read_side_file("id", id_source, base)
    if not selectors and base.header is None and len(ids.rows) + 1 == len(view.rows):
        # Only its length can tell that a list of ids has no header.
        ids = read_side_file("id", id_source, replace(base, header=0))
    if len(ids.rows) != len(view.rows):
        raise InputError(
            f"{ids.source} has {len(ids.rows):,} ids, but {view.source} has "
            f"{len(view.rows):,} rows; give each view its own with --id VIEW=FILE"
        )
    refuse_unlike_shards([view, ids])
    first = replace(view.first, id_column=repr(ids.source.name), counts_from=())
    return replace(view, ids=ids.ids, repeats=ids.repeats, first=first)
