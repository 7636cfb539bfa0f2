"""Views from several sources as one corpus, joined by id or paired by position."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.data.annotations import are_text, group_names, plain_labels, spelt
from mvdist.data.arrays import AlignedRows, ArrayCorpus
from mvdist.data.id_join import places_in
from mvdist.data.pairing import alike, pair
from mvdist.data.readers.folders.file_names import refuse_unlike_shards, with_comparable_names
from mvdist.data.readers.rules.keys import refuse_keys_among_values, refuse_unused_keys
from mvdist.data.readers.rules.orientation import other_reading, refuse_ambiguous_orientation
from mvdist.data.readers.rules.repeats import with_unique_ids
from mvdist.data.readers.source_view import SourceView
from mvdist.data.readers.spill import arranged
from mvdist.errors import InputError

_DAY = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MIDNIGHT = " 00:00:00"


def join(
    views: Mapping[str, SourceView],
    extras: Mapping[str, SourceView],
    by_position: bool,
    block_rows: int | None,
) -> ArrayCorpus:
    """Join the views' sources into a corpus, by id or by position.

    `extras` has the sources that give only labels or groups, under "label" and "group".
    """
    refuse_ambiguous_orientation(views)
    refuse_unused_keys(views)
    sources = _with_comparable_days(with_comparable_names([*views.values(), *extras.values()]))
    sources = with_unique_ids(sources[: len(views)], sources[len(views) :])
    with_ids = [source for source in sources if source.ids is not None]
    # Integers in an unnamed index may be only what a filter left of the row numbers.
    unnamed = all(
        1 in source.first.counts_from and pd.Index(source.ids).dtype.kind == "i"
        for source in with_ids
    )
    if unnamed and not by_position:
        _refuse_unasked_ids(sources, bool(with_ids))
    if not with_ids:
        sources = _without_blank_rows(sources, views)
        if not by_position:
            refuse_unlike_shards(sources)
    elif without := [source for source in sources if source.ids is None and len(source.rows)]:
        sorting = ", or sort by those ids if they are row numbers" * unnamed
        raise InputError(
            f"{with_ids[0].source} has ids ({with_ids[0].first.id_column}) but "
            f"{without[0].source} has none, so the pairing is in doubt; {_remedies(sources)}"
            f"{sorting}"
        )
    else:
        none = pd.Index(with_ids[0].ids)[:0]
        sources = [source if len(source.rows) else replace(source, ids=none) for source in sources]
    named = dict(zip(views, sources, strict=False))
    paired = pair(
        {view: source.rows for view, source in named.items()},
        {view: source.ids for view, source in named.items()},
    )
    refuse_keys_among_values(named, paired.views)
    labels = plain_labels(_merged("label", sources, paired.ids))
    rows = AlignedRows(
        {view: arranged(view_rows) for view, view_rows in paired.views.items()},
        paired.ids,
        # Beside 01, which is text, 10 is text too.
        spelt(labels) if True in are_text(labels) else labels,
        group_names(plain_labels(_merged("group", sources, paired.ids))),
        unnamed,
    )
    pairing_error = paired.pairing_error + other_reading(views) if paired.pairing_error else None
    if empty := [view for view in views.values() if not (len(view.rows) or view.request.expected)]:
        pairing_error = f"{empty[0].source} has no rows" if len(paired.ids) else pairing_error
    return ArrayCorpus(rows, block_rows, pairing_error)


def _with_comparable_days(sources: list[SourceView]) -> list[SourceView]:
    """A day from a typed file has a time of midnight, which it loses if a text file has none."""
    firsts = [str(at.ids[0]) if at.ids is not None and len(at.ids) else "" for at in sources]
    if not any(map(_DAY.fullmatch, firsts)):
        return sources
    return [
        replace(source, ids=pd.Index(source.ids).str.removesuffix(_MIDNIGHT))
        if first.endswith(_MIDNIGHT)
        else source
        for source, first in zip(sources, firsts, strict=True)
    ]


def _remedies(sources: list[SourceView]) -> str:
    """Name the options for pairing rows that can work for these sources, for a message."""
    bare = any(
        source.ids is None and not (source.first.columns or source.first.id_like)
        for source in sources
    )
    by_id = "--id VIEW=FILE for ids in a file of their own" if bare else "--id COLUMN to join by id"
    id_columns = {source.first.id_column for source in sources}
    only_numbered = all(1 in at.first.counts_from and not at.first.id_like for at in sources)
    if only_numbered and len(id_columns) == 1:
        by_id = f"--id {id_columns.pop()} to join on the row numbers"
    if len({int(np.sum(~source.blank)) for source in sources}) > 1:
        return f"give {by_id}"
    return f"give {by_id}, or --by-position if the rows are in the same order"


def _refuse_unasked_ids(sources: list[SourceView], has_row_numbers: bool) -> None:
    # The arrays of one file are in one order, unless each has ids of its own.
    files = list({(at.source, at.first.id_like): at.first for at in sources}.values())
    for file in files if has_row_numbers else ():
        if file.id_like:
            raise InputError(
                f"{file.name} has unnamed row numbers, and column {file.id_like} looks like ids; "
                f"give --id {file.id_like} or --id {file.id_column}, or --by-position"
            )
    if len(files) < 2:
        return
    for source in sources:
        if source.regrouped and not has_row_numbers:
            raise InputError(
                f"partitioning has changed the rows' order in {source.source}; {_remedies(sources)}"
            )
    if all(file.id_like for file in files):
        found = " and ".join(f"{file.name}, column {file.id_like}" for file in files[:2])
        raise InputError(f"{found} look like ids; {_remedies(sources)}")


def _without_blank_rows(
    sources: list[SourceView], views: Mapping[str, SourceView]
) -> list[SourceView]:
    """A row of empty cells is a spacer or a row that lacks the view; the lengths say which."""
    if len({len(source.rows) for source in sources}) == 1:
        everywhere = np.logical_and.reduce([source.blank for source in sources])
        sources = [source.without(everywhere) for source in sources]
        counts = {int(source.blank.sum()) for source in sources}
        if len(counts) == 1 and counts != {0} and sources[0].request.missing != "absent":
            raise InputError(
                f"{sources[0].first.name} and {sources[1].first.name} have empty rows in different "
                "places; remove them, or give --missing absent if those rows lack the view"
            )
        return sources
    sources = [source.without(source.blank) for source in sources]
    if len({len(source.rows) for source in sources}) > 1:
        if empty := [source for source in sources if not len(source.rows)]:
            raise InputError(f"{empty[0].source} has no rows")
        lengths = ", ".join(f"{source.source} has {len(source.rows):,}" for source in sources)
        raise InputError(
            f"without ids, rows pair by position and their numbers must agree, but {lengths}; "
            f"{_remedies(sources)}{other_reading(views)}"
        )
    return sources


def _merged(
    role: str, sources: list[SourceView], ids: pd.Index | range
) -> NDArray[np.object_] | None:
    """One column from every source that has it. They must agree where they overlap."""
    givers = [source for source in sources if role in source.side]
    merged = np.full(len(ids), None, object)
    for source in givers:
        values = source.side[role]
        if source.ids is None:
            places = np.arange(len(values))
        else:
            own_ids, all_ids = alike(source.ids, ids)
            places = places_in(all_ids, own_ids)
        given = (places >= 0) & pd.notna(values)
        places, values = places[given], values[given]
        earlier = merged[places]
        if len(clashes := np.flatnonzero(pd.notna(earlier) & (earlier != values))):
            row = places[clashes[0]]
            which = f"row {row + 1}" if source.ids is None else f"id {str(ids[row])!r}"
            raise InputError(
                f"{source.first.name} gives {which} the {role} {values[clashes[0]]!r}, but another "
                f"file gives it {earlier[clashes[0]]!r}; give --{role} VIEW=COLUMN to use one file"
            )
        merged[places] = values
    return merged if givers else None
