"""Which rows form one independent unit: a group, a row's copies, or rows that share an item.

An image's captions share an item, for example. Rows of a few coarse columns also agree by chance,
and those stay separate units.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mvdist.arrays import dense
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.reductions.combined import After
from mvdist.reductions.repeats import CountRepeats
from mvdist.reductions.samples import SampleByPresence

Units = NDArray[np.intp]

_SAMPLED_ROWS = 5000
# Rows of so many columns do not agree by chance.
_WIDE = 256
# Fewer different rows, or more repeats of each, are classes or a filler and not items.
_FEWEST_ITEMS, MOST_REPEATS = 20, 20
_CHANCE_PAIRS = 0.05


def independent_units(rows: Block, views: Sequence[str]) -> Units:
    """Return a number for each row, in order of appearance, that only rows of one unit share."""
    grouped = np.zeros(len(rows), bool) if rows.groups is None else rows.groups != ""
    units = np.empty(len(rows), np.intp)
    units[~grouped] = _units_by_content(rows.take(~grouped), tuple(views))
    if rows.groups is not None:
        units[grouped] = len(rows) + pd.factorize(rows.groups[grouped])[0]
    return pd.factorize(units)[0]


def joined_units(first: Units, second: Units) -> Units:
    """Return units, in order of appearance, that join the rows which share a number in either."""
    offset = first.max(initial=-1) + 1
    components = linked_sets(offset + second.max(initial=-1) + 1, first, offset + second)
    return pd.factorize(components[first])[0]


def linked_sets(count: int, first: Units, second: Units) -> Units:
    """Return a number for each of `count` items, which `first[i]` and `second[i]` share."""
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (count, count))
    return connected_components(links, directed=False)[1]


def identifies_items(rows: Block, view: str) -> bool:
    """Return whether two rows that are equal in this view must be the same item."""
    having = np.flatnonzero(rows.present[view])
    _, firsts, counts = np.unique(rows.digest(view)[having], return_index=True, return_counts=True)
    if len(counts) < _FEWEST_ITEMS or np.median(counts) > MOST_REPEATS:
        return False
    if not 0 < rows.values[view].shape[1] < _WIDE:
        return True
    columns = dense(rows.values[view][having[firsts[:_SAMPLED_ROWS]]]).T
    shares = (np.unique(column, return_counts=True)[1] / len(column) for column in columns)
    # The finest column is left out, as different rows have to differ somewhere.
    chance = np.prod(np.sort([np.sum(share**2) for share in shares])[1:])
    return bool(chance * len(having) ** 2 / 2 < _CHANCE_PAIRS)


def hash_sample(corpus: Corpus) -> After:
    """Return a reduction that samples what this module needs: hashes, and the narrow views."""
    cells = sum(spec.width for spec in corpus.views.values() if spec.width < _WIDE)
    return After(SampleByPresence(_SAMPLED_ROWS, cells + 8), _without_wide_values)


def _without_wide_values(block: Block) -> Block:
    digests = {view: block.digest(view) for view in block.present}
    values = {v: rows if rows.shape[1] < _WIDE else rows[:, :0] for v, rows in block.values.items()}
    return replace(block, values=values, digests=digests)


def _units_by_content(rows: Block, views: tuple[str, ...]) -> Units:
    repeats = CountRepeats(views, len(rows)).summarise(rows)
    by_chance = repeats.counts.sum() > len(repeats.keys) and not repeats.share_copied
    keys = np.arange(len(rows), dtype=np.uint64) if by_chance else rows.content_keys(views)
    options = [keys]
    for view in views:
        _, kind, counts = np.unique(rows.digest(view), return_inverse=True, return_counts=True)
        shared = rows.present[view] & (counts[kind] > 1) & (counts[kind] <= MOST_REPEATS)
        if shared.any() and identifies_items(rows, view):
            options.append(np.where(shared, rows.digest(view), keys))
    return min((pd.factorize(keys)[0] for keys in options), key=lambda units: units.max(initial=0))
