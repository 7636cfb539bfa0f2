"""Several rows of one view for one row of another, as an image's captions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mvdist.arrays import dense
from mvdist.data.id_join import places_in
from mvdist.data.pairing import TEXT_DTYPE, alike
from mvdist.data.readers.source_view import SourceView
from mvdist.errors import InputError, warn


def with_unique_ids(views: list[SourceView], extras: list[SourceView]) -> list[SourceView]:
    """Return the sources with each row of a repeated id as an item, such as "cat#1" and "cat#2".

    The other sources' rows are repeated to match, and the old id is the group, so that validation
    keeps those items together. Repeats that look like a mistake are refused.
    """
    sources = [*views, *extras]
    repeating = [source for source in sources if source.repeats]
    if not repeating:
        return sources
    many, ids = repeating[0], pd.Index(repeating[0].ids)
    for source in repeating:
        if source.repeats and not ids.equals(source.ids):
            raise InputError(f"{source.repeats.fault}; ids may repeat in one view only")
    _refuse_mistakes(many, views)
    keeps_groups = any("group" in source.side for source in sources) and not _is_asked(many)
    turns = pd.Series(ids).groupby(ids.to_numpy(), sort=False).cumcount().to_numpy() + 1
    items = []
    for source in sources:
        if source.ids is None:
            items.append(source)
            continue
        own_ids, own_turns = pd.Index(source.ids), turns
        if not source.repeats:
            places = places_in(*alike(own_ids, ids))
            lone = np.setdiff1d(np.arange(len(own_ids)), places)
            rows = np.concatenate([places[places >= 0], lone])
            own_turns = np.concatenate([turns[places >= 0], np.ones(len(lone), int)])
            source, own_ids = source.take(rows), own_ids[rows]
        names = own_ids.astype(TEXT_DTYPE)
        groups = {} if keeps_groups else {"group": names.to_numpy(object)}
        numbered = names + "#" + pd.Index(own_turns).astype(TEXT_DTYPE)
        items.append(replace(source, ids=numbered, side=source.side | groups, repeats=None))
    if not _is_asked(many):
        warn(
            f"{many.first.name} has {len(ids):,} rows for {np.sum(turns == 1):,} ids; each is "
            "paired with the other views' row of that id"
            + ", and the id is its group"
            * (not keeps_groups)
        )
    return items


def _is_asked(source: SourceView) -> bool:
    """Whether the user has named the id as the group."""
    return source.request.group is not None and source.request.group in (source.request.id, "id")


def _refuse_mistakes(many: SourceView, views: list[SourceView]) -> None:
    if many.repeats is None or _is_asked(many):
        return
    if not any(view is many for view in views):
        raise InputError(f"{many.repeats.fault}; a file of labels or groups needs one row an id")
    values = dense(many.rows.take(np.array(many.repeats.rows)).read("", np.arange(2))[0])
    is_copy = np.array_equal(values[0], values[1])
    if many.repeats.is_usual and not is_copy and any(not view.repeats for view in views):
        return
    key = "id" if many.first.own_ids or many.request.id is None else many.request.id
    may_pair_by_position = many.first.own_ids and len({len(view.rows) for view in views}) == 1
    raise InputError(
        f"{many.repeats.fault}; ids must be unique, or give --group {key} if an item can have "
        "several rows" + ", or --by-position" * may_pair_by_position
    )
