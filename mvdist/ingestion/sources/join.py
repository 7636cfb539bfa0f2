"""Views from several sources as one corpus, joined by id or paired by position."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.corpus.annotations import group_names, plain_labels
from mvdist.corpus.arrays import AlignedRows, ArrayCorpus
from mvdist.corpus.id_join import places_in
from mvdist.corpus.pairing import alike, pair
from mvdist.errors import InputError
from mvdist.ingestion.sources.collect import Collected
from mvdist.ingestion.spill import arranged

_EITHER_WAY = "give --id COLUMN to join by id, or --by-position if the rows are in the same order"


def join(
    views: Mapping[str, Collected],
    extras: Mapping[str, Collected],
    by_position: bool,
    block_rows: int | None,
) -> ArrayCorpus:
    """`extras` are the sources of labels or groups alone, by that role."""
    sources = [*views.values(), *extras.values()]
    with_ids = [own for own in sources if own.ids is not None]
    # Integers in an unnamed index may be only what a filter left of the row numbers.
    unnamed = all(
        1 in own.first.counts_from and pd.Index(own.ids).dtype.kind == "i" for own in with_ids
    )
    if unnamed and not by_position:
        _refuse_unasked_ids(sources, bool(with_ids))
    if not with_ids:
        sources = _without_blank_rows(sources)
    elif without := [own for own in sources if own.ids is None and len(own.rows)]:
        raise InputError(
            f"{with_ids[0].first.name} has ids (column {with_ids[0].first.id_column}) but "
            f"{without[0].first.name} has none, so the pairing is in doubt; {_EITHER_WAY}"
        )
    else:
        none = with_ids[0].ids[:0]  # type: ignore[index]
        sources = [own if len(own.rows) else replace(own, ids=none) for own in sources]
    named = dict(zip(views, sources, strict=False))
    paired = pair(
        {view: own.rows for view, own in named.items()},
        {view: own.ids for view, own in named.items()},
    )
    rows = AlignedRows(
        {view: arranged(own) for view, own in paired.views.items()},
        paired.ids,
        plain_labels(_merged("label", sources, paired.ids)),
        group_names(plain_labels(_merged("group", sources, paired.ids))),
        unnamed,
    )
    return ArrayCorpus(rows, block_rows, paired.doubt)


def _refuse_unasked_ids(sources: list[Collected], has_row_numbers: bool) -> None:
    files = list({own.source: own.first for own in sources}.values())
    for own in files if has_row_numbers else ():
        if own.id_like:
            raise InputError(
                f"{own.name} has unnamed row numbers, and column {own.id_like} looks like ids; "
                f"give --id {own.id_like} or --id {own.id_column}, or --by-position"
            )
    if len(files) < 2:
        return
    for source in sources:
        if source.regrouped and not has_row_numbers:
            raise InputError(
                f"partitioning has changed the rows' order in {source.source}; {_EITHER_WAY}"
            )
    counters = {(own.counter or "").casefold() for own in files}
    if all(own.id_like for own in files) or (len(counters) == 1 and files[0].counter):
        found = " and ".join(
            f"{own.name}, column {own.id_like or own.counter}" for own in files[:2]
        )
        raise InputError(f"{found} look like ids; {_EITHER_WAY}")


def _without_blank_rows(sources: list[Collected]) -> list[Collected]:
    """A row of empty cells is a spacer or a row that lacks the view; the lengths say which."""
    if len({len(own.rows) for own in sources}) == 1:
        everywhere = np.logical_and.reduce([own.blank for own in sources])
        sources = [own.without(everywhere) for own in sources]
        counts = {int(own.blank.sum()) for own in sources}
        if len(counts) == 1 and counts != {0} and not sources[0].empty_cells_are_meant:
            raise InputError(
                f"{sources[0].first.name} and {sources[1].first.name} have empty rows in different "
                "places; remove them, or give --missing absent if those rows lack the view"
            )
        return sources
    sources = [own.without(own.blank) for own in sources]
    if len({len(own.rows) for own in sources}) > 1:
        counts_text = ", ".join(f"{own.source} has {len(own.rows):,}" for own in sources)
        raise InputError(
            f"without ids, rows pair by position and their numbers must agree, but {counts_text}; "
            "give --id COLUMN to join by id"
        )
    return sources


def _merged(
    role: str, sources: list[Collected], ids: pd.Index | range
) -> NDArray[np.object_] | None:
    """One column from every source that has it. They must agree where they overlap."""
    givers = [own for own in sources if role in own.side]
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
