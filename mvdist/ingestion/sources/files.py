"""Files as a corpus, without storing them."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import webencodings

from mvdist.corpus.arrays import ArrayCorpus
from mvdist.corpus.inputs import named_views
from mvdist.errors import InputError, listing
from mvdist.ingestion.sources.collect import Collected, collect
from mvdist.ingestion.sources.image_folders import collect_images
from mvdist.ingestion.sources.images import is_image
from mvdist.ingestion.sources.join import join
from mvdist.ingestion.sources.missing import checked_policy
from mvdist.ingestion.sources.request import Request, SomeFiles, files_of, split_source
from mvdist.storage.location import PathLike

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_PARALLEL_SOURCES = 4


def open_files(
    views: Mapping[str, PathLike] | Sequence[PathLike],
    *,
    id: Any = None,
    label: Any = None,
    group: Any = None,
    by_position: bool = False,
    missing: Any = None,
    gaps_are_fill: bool = False,
    separator: Any = None,
    decimal: Any = None,
    header: Any = None,
    encoding: Any = None,
    block_rows: int | None = None,
) -> ArrayCorpus:
    """Read a source for each view, and join them into a corpus to fit, transform or ingest.

    Zarr arrays are read where they lie. Other vectors wait in a scratch file, not in memory.

    Parameters
    ----------
    views : for each view a file, folder or glob, local or an fsspec URL. `#` picks an array,
        sheet or columns inside it: "cells.h5ad#obsm/X_pca", "table.csv#gini,farm,rent".
        For a folder of images it derives the view: "photos#red", "photos#32x32#blur".
    id : the column to join on. Without it, row names are used if every file has them, and
        otherwise rows pair by position.
    label, group : a column of one or more of the files, or a source such as "diet.csv#diet"
    by_position : pair by position although the files seem to have ids
    missing : for stray empty cells, "refuse" (the default), "absent", "mean" or a number
    gaps_are_fill : a missing chunk of a Zarr array stands for its fill value
    separator, decimal, header, encoding : settle a text file that is ambiguous. `header` is the
        header's line number, or 0 for none.

    `id`, `label`, `group`, `missing` and the text options take one value, or a dict by view.
    """
    sources = named_views(views)
    if by_position and id is not None:
        raise InputError("give --id or --by-position, not both")
    outside = {role: own for role, own in (("label", label), ("group", group)) if _is_source(own)}
    options = {
        "id": id,
        "label": None if "label" in outside else label,
        "group": None if "group" in outside else group,
        "missing": missing,
        "separator": separator,
        "decimal": decimal,
        "header": header,
        "encoding": encoding,
    }
    for name, value in options.items():
        if isinstance(value, Mapping) and (unknown := value.keys() - sources.keys() - {None}):
            raise InputError(
                f"--{name} names {listing(unknown)}, but the views are {listing(sources)}"
            )
    base = Request(by_position=by_position, gaps_are_fill=gaps_are_fill)

    def read_view(view: str) -> Collected:
        if not isinstance(sources[view], str | os.PathLike):
            raise InputError(f"view {view!r} is not a path; give every view as a path, or none")
        source = sources[view]
        location, selectors = split_source(source)
        request = replace(_request(base, options, view), selectors=selectors)
        files = source.files if isinstance(source, SomeFiles) else files_of(location)
        if all(is_image(file.name) for file in files):
            return collect_images(location, request, files, "label" not in outside)
        return collect(view, location, request, files)

    with ThreadPoolExecutor(_PARALLEL_SOURCES) as pool:
        collected = dict(zip(sources, pool.map(read_view, sources), strict=True))
    # The column may be in a view that has no new file.
    partial = any(isinstance(own, SomeFiles) and own.others_idle for own in sources.values())
    for role in () if partial else ("label", "group"):
        if options[role] is not None and not any(
            role in own.side or not len(own.rows) for own in collected.values()
        ):
            raise InputError(f"no file has the {role} column {options[role]!r}; check its name")
    extras = {
        role: _read_extra(role, own, _request(base, options, None)) for role, own in outside.items()
    }
    return join(collected, extras, by_position, block_rows)


def _is_source(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    location = split_source(value)[0] if value.split("#")[0] else None
    return location is not None and "." in location.name and location.exists()


def _read_extra(role: str, source: PathLike, request: Request) -> Collected:
    location, selectors = split_source(source)
    column = selectors[-1] if selectors else None
    request = replace(
        request, selectors=selectors[:-1], label=column, group=None, wants_values=False
    )
    collected = collect(role, location, request, files_of(location))
    if "label" not in collected.side:
        raise InputError(f"{location} has no column {column!r} for the {role}; give FILE#COLUMN")
    return replace(collected, side={role: collected.side["label"]})


def _request(base: Request, options: Mapping[str, Any], view: str | None) -> Request:
    """A dict's entry for None is the value for the views that it does not name."""
    own = {
        name: value.get(view, value.get(None)) if isinstance(value, Mapping) else value
        for name, value in options.items()
    }
    own = {name: str(value) for name, value in own.items() if value is not None}
    checked: dict[str, Any] = dict(own)
    if "missing" in own:
        checked["missing"] = checked_policy(own["missing"])
    if "separator" in own:
        checked["separator"] = _SEPARATOR_NAMES.get(own["separator"], own["separator"])
        if len(checked["separator"]) != 1 or checked["separator"] in '"\r\n':
            raise InputError(
                f"--separator must be one character, tab or space, got {own['separator']!r}"
            )
    if own.get("decimal", ".") not in (".", ","):
        raise InputError(f"--decimal must be . or , but got {own['decimal']!r}")
    if "header" in own:
        if not own["header"].isdecimal():
            raise InputError(
                f"--header must be a line number, or 0 for none, got {own['header']!r}"
            )
        checked["header"] = int(own["header"])
    if "encoding" in own and webencodings.lookup(own["encoding"]) is None:
        raise InputError(
            f"--encoding {own['encoding']!r} is unknown; try utf-8, cp1252, latin1 or macintosh"
        )
    return replace(base, **checked)
