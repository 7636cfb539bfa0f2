"""Files as a corpus, without storing them."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mvdist.data.arrays import ArrayCorpus
from mvdist.data.base import ViewSpec
from mvdist.data.inputs import named_views
from mvdist.data.readers.folders.listing import files_of
from mvdist.data.readers.formats.by_suffix import open_table
from mvdist.data.readers.images.decoding import is_image
from mvdist.data.readers.images.folders import read_image_view
from mvdist.data.readers.join import join
from mvdist.data.readers.options import as_words, check_view_names, for_view, request_for
from mvdist.data.readers.paths import SomeFiles, split_source
from mvdist.data.readers.request import Request
from mvdist.data.readers.rules.orientation import has_items_in_columns, is_open
from mvdist.data.readers.side_files import is_source, read_side_file, with_ids_from
from mvdist.data.readers.source_view import SourceView
from mvdist.data.readers.view_reader import read_view
from mvdist.errors import InputError, listing, thread_pool, warn
from mvdist.storage.location import Location, PathLike

_PARALLEL_SOURCES = 4


def open_files(
    views: Mapping[str, PathLike] | Sequence[PathLike],
    *,
    id: Any = None,
    label: Any = None,
    group: Any = None,
    by_position: bool = False,
    items: Any = None,
    missing: Any = None,
    na: Any = None,
    real: Any = None,
    categories: str | Sequence[str] | None = None,
    gaps_are_fill: bool = False,
    separator: Any = None,
    decimal: Any = None,
    header: Any = None,
    encoding: Any = None,
    block_rows: int | None = None,
    expected: Mapping[str, ViewSpec] | None = None,
    screened: bool = False,
) -> ArrayCorpus:
    """Read a source for each view, and join them into a corpus to fit, transform or ingest.

    Zarr arrays are read where they lie. Other vectors wait in a scratch file, not in memory.
    `id`, `label`, `group`, `items`, `missing`, `na`, `real`, `separator`, `decimal`, `header` and
    `encoding` each take one value for all views, or a dict by view.

    Parameters
    ----------
    views : dict or list of paths
        For each view a file, folder or glob, local or an fsspec URL. `#` picks an array, a sheet
        or columns inside it: "cells.h5ad#obsm/X_pca", "table.csv#gini,farm,rent". For a folder of
        images it derives the view: "photos#red", "photos#32x32#blur".
    id : str or int, optional
        The column to join on, or a source of ids in the rows' order, such as "meta.csv#key".
        Without it, row names are used if every file has them, and otherwise rows pair by position.
    label, group : str or int, optional
        A column of one or more of the files, or a source such as "diet.csv#diet".
    by_position : bool, default False
        Pair rows by position although the files seem to have ids.
    items : {"rows", "columns"}, optional
        Where a file has its items, if the files do not settle it.
    missing : {"refuse", "keep", "absent", "mean"} or float, default "refuse"
        What to do with stray empty cells: raise an error, keep them as NaN for the model, take the
        row to lack that view, or fill them with the column's mean or with this number.
    na : number, str or list of them, optional
        What stands for an empty cell, such as -999.
    real : number, str or list of them, optional
        A number such as -999, or a column such as "year", that is a measurement although it looks
        like a code or a key.
    categories : str or list of str, optional
        The views, such as the confounds, whose columns of text become indicators.
    gaps_are_fill : bool, default False
        Read a missing chunk of a Zarr array as its fill value, and not as damage.
    separator, decimal, encoding : str, optional
        A text file's separator, decimal mark and encoding, where the file leaves them ambiguous.
    header : int or str, optional
        The number of the line with the column names, or 0 for none. "1-2" also skips line 2.
    block_rows : int, optional
        The rows in a block. By default a block has about 32 MiB.
    expected : dict of ViewSpec, optional
        The `views_` of the model, or the `views` of the corpus, that the rows are for. Its columns
        are kept although they are empty here, and its layout is not questioned again.
    screened : bool, default False
        Whether retraining's gate will check the rows. A code such as -9999 that lies very far from
        its column is then not refused, because the gate quarantines its row.

    Returns
    -------
    Corpus
        The joined views, with any labels and groups. An id that only some views have is kept.

    Raises
    ------
    InputError
        If a file cannot be read, or could be read in two ways. The message names the option that
        settles it.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "mice.csv")
    ...     _ = file.write_text("mouse,fat,lean,dose\\nm1,1.5,20.1,0.3\\nm2,2.5,18.4,0.7\\n")
    ...     open_files({"body": f"{file}#fat,lean", "drug": f"{file}#dose"}, id="mouse")
    <ArrayCorpus of 2 rows; columns body: 2, drug: 1>
    """
    paths = named_views(views)
    if by_position and id is not None:
        raise InputError("give --id or --by-position, not both")
    outside = {role: at for role, at in (("label", label), ("group", group)) if is_source(at)}
    options = {
        "id": id,
        "label": None if "label" in outside else label,
        "group": None if "group" in outside else group,
        "items": items,
        "missing": missing,
        "na": na,
        "real": real,
        "separator": separator,
        "decimal": decimal,
        "header": header,
        "encoding": encoding,
    }
    # A label, a group or the categories may be in a view that has no new file.
    is_whole = not any(isinstance(path, SomeFiles) and path.others_idle for path in paths.values())
    check_view_names(options, paths)
    check_view_names({"categories": dict.fromkeys(as_words(categories))} if is_whole else {}, paths)
    base = Request(by_position=by_position, gaps_are_fill=gaps_are_fill, screened=screened)
    for_all = request_for(base, options, None)

    def source_of(view: str) -> _Source:
        request = replace(
            request_for(base, options, view),
            categories=view in as_words(categories),
            expected=(expected or {}).get(view),
        )
        return _Source.of(view, paths[view], request, for_view(id, view), for_all, outside)

    with thread_pool(_PARALLEL_SOURCES) as pool:
        sources = dict(zip(paths, pool.map(source_of, paths), strict=True))
        readings = dict(zip(paths, pool.map(_Source.try_reading, sources.values()), strict=True))
    extras = {
        role: _read(partial(read_side_file, role, path), for_all, for_view(id, None), for_all)
        for role, path in outside.items()
    }
    settled = _settled(sources, readings, list(extras.values()))
    if is_whole:
        _require_side_columns(settled)
    return join(settled, extras, by_position, block_rows)


@dataclass(frozen=True)
class _Source:
    """One view's files, and how to read them. `id` is the option, which may name a file."""

    view: str
    location: Location
    files: list[Location]
    request: Request
    id: Any
    for_all: Request
    gives_labels: bool

    @classmethod
    def of(
        cls, view: str, path: Any, request: Request, id: Any, for_all: Request, outside: Any
    ) -> "_Source":
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"view {view!r} is not a path; give every view as a path, or none")
        location, selectors = split_source(path)
        files = path.files if isinstance(path, SomeFiles) else files_of(location)
        request = replace(request, selectors=selectors)
        return cls(view, location, files, request, id, for_all, "label" not in outside)

    def read(self, **changes: Any) -> SourceView:
        return _read(self._read_files, replace(self.request, **changes), self.id, self.for_all)

    def try_reading(self) -> SourceView | InputError:
        try:
            return self.read()
        except InputError as error:
            return error

    def header(self) -> tuple[str, ...]:
        """The names that would be the ids if the items were in columns, if they can be."""
        if self.request.items is None and not self.request.by_position:
            across = replace(self.request, items="columns")
            with suppress(InputError), open_table(self.files[0], across) as table:
                return table.columns or () if table.items is None else ()
        return ()

    def with_expected_rows(self, header: tuple[str, ...]) -> SourceView | None:
        """The view with its items in columns, if its rows are the corpus's or model's columns."""
        features = set((self.request.expected and self.request.expected.columns) or ())
        folded = {name.casefold() for name in features}
        if not (header and features) or folded.intersection(map(str.casefold, header)):
            return None
        with suppress(InputError):
            across = self.read(items="columns")
            return across if features == set(across.first.columns or ()) else None
        return None

    def _read_files(self, request: Request) -> SourceView:
        if all(is_image(file.name) for file in self.files):
            return read_image_view(self.location, request, self.files, self.gives_labels)
        return read_view(self.view, self.location, request, self.files)


def _read(
    read: Callable[[Request], SourceView], request: Request, id: Any, for_all: Request
) -> SourceView:
    return with_ids_from(id, read, request, for_all) if is_source(id) else read(request)


def _settled(
    sources: Mapping[str, _Source],
    readings: Mapping[str, SourceView | InputError],
    extras: list[SourceView],
) -> dict[str, SourceView]:
    """Read again the views whose items, as the other sources show, lie along another axis."""
    settled, faults = {}, []
    for view, reading in readings.items():
        others = [
            at for at in readings.values() if isinstance(at, SourceView) and at is not reading
        ]
        if isinstance(reading, InputError):
            as_rows, header = None, sources[view].header()
        else:
            may_turn = is_open(reading) and reading.is_new_table
            as_rows, header = reading, (may_turn and reading.first.columns) or ()
        if has_items_in_columns(view, header, as_rows, others + extras):
            warn(f"read the columns of view {view!r} as its items, since they have the others' ids")
            settled[view] = sources[view].read(items="columns")
        elif across := sources[view].with_expected_rows(header):
            settled[view] = across
        elif as_rows is None:
            faults.append(reading)
        elif as_rows.one_item_a_file and _is_one_long_column(as_rows, others):
            settled[view] = sources[view].read(items="rows")
        else:
            settled[view] = as_rows
    if faults:
        raise faults[0]  # type: ignore[misc]
    return settled


def _is_one_long_column(view: SourceView, others: list[SourceView]) -> bool:
    """Whether files of one vector each are the shards of a view that has a single column."""
    n_values = len(view.rows) * view.rows.spec.width
    is_a_column = view.request.items is None and (
        view.first.one_axis or view.first.items == "columns"
    )
    return (
        is_a_column
        and n_values > len(view.rows)
        and any(other.ids is None and len(other.rows) == n_values for other in others)
    )


def _require_side_columns(views: Mapping[str, SourceView]) -> None:
    for role in ("label", "group"):
        for column in {view.request.roles.get(role) for view in views.values()} - {None}:
            asked = [view for view in views.values() if view.request.roles.get(role) == column]
            is_the_id = role == "group" and column == "id" and asked[0].ids is not None
            if not is_the_id and not any(role in view.side or not len(view.rows) for view in asked):
                files = listing({view.first.name: None for view in asked}, 3)
                raise InputError(f"no file has the {role} column {column!r}; looked in {files}")
