"""Rows that are exact copies in some of the views, such as an item that comes again with fewer.

Their values differ as a whole, so they would get different folds. A fit would then learn how two
views go together from one row, and be scored on the same two in another.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from mvdist.data.block import Block
from mvdist.design.units import MOST_REPEATS, Units, identifies_items, joined_units
from mvdist.reductions.folds import N_FOLDS


def with_partial_copies(sets: Units, rows: Block, views: Sequence[str]) -> Units:
    """Return the rows' `sets`, joined wherever different rows are equal in two views.

    One view is enough if a labelled row has no other, since a classifier learns from that row. In
    either case an equal view must be too fine for rows to agree in it by chance.
    """
    has_one_view = np.sum([rows.present[view] for view in views], axis=0) == 1
    teaches_alone = has_one_view & pd.notna(rows.labels)
    if len(views) == 2 and not teaches_alone.any():
        return sets
    repeating = [view for view in views if _has_repeats(rows, view)]
    identifying = {view for view in repeating if identifies_items(rows, view)}
    contents = rows.content_keys(views)
    for equal in (*combinations(repeating, 2), *combinations(repeating, 1)):
        if identifying.isdisjoint(equal):
            continue
        having = np.flatnonzero(np.all([rows.present[view] for view in equal], axis=0))
        keys = pd.factorize(rows.content_keys(equal)[having])[0]
        n_different = pd.Series(contents[having]).groupby(keys).nunique().to_numpy()
        # What more rows have in common is a filler, such as a row of zeros.
        is_item = (n_different > 1) & (n_different <= MOST_REPEATS)
        if len(equal) == 1:
            is_item &= np.bincount(keys, teaches_alone[having]) > 0
        if not is_item.any():
            continue
        items = np.arange(len(rows))
        items[having] = np.where(is_item[keys], len(rows) + keys, having)
        joined = joined_units(sets, items)
        # Links through different views can chain into a set that no fold could hold.
        fits = np.bincount(joined)[joined] <= max(MOST_REPEATS, len(rows) / (2 * N_FOLDS))
        sets = pd.factorize(np.where(fits, -1 - joined, sets))[0]
    return sets


def _has_repeats(rows: Block, view: str) -> bool:
    digests = rows.digest(view)[rows.present[view]]
    return len(pd.unique(digests)) < len(digests)
