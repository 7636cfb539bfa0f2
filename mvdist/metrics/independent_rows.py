"""Which rows are one draw: a group, a row's copies, or rows that share an item in one view.

Rows of a few coarse columns also agree by chance, and those are separate draws.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.features.maps import dense
from mvdist.reductions.combined import After
from mvdist.reductions.repeats import CountRepeats
from mvdist.reductions.samples import SampleByPresence

_GLANCED_ROWS = 5000
# Rows of so many columns do not agree by chance.
_WIDE = 256
# Fewer different rows, or more repeats of each, are classes or a filler and not items.
_FEWEST_ITEMS, _MOST_REPEATS = 20, 20
_CHANCE_PAIRS = 0.05


def glance(block: Block) -> Block:
    """All that the functions here need: the hashes, and the values of the narrow views."""
    digests = {view: block.digest(view) for view in block.present}
    values = {v: own if own.shape[1] < _WIDE else own[:, :0] for v, own in block.values.items()}
    return replace(block, values=values, digests=digests)


def glancing(corpus: Corpus) -> After:
    """A reduction whose summary has such `rows`."""
    cells = sum(spec.width for spec in corpus.views.values() if spec.width < _WIDE)
    return After(SampleByPresence(_GLANCED_ROWS, cells + 8), glance)


def names_items(rows: Block, view: str) -> bool:
    """Whether two rows that are equal in this view must be the same item."""
    has = np.flatnonzero(rows.present[view])
    _, firsts, counts = np.unique(rows.digest(view)[has], return_index=True, return_counts=True)
    if len(counts) < _FEWEST_ITEMS or np.median(counts) > _MOST_REPEATS:
        return False
    if not 0 < rows.values[view].shape[1] < _WIDE:
        return True
    columns = dense(rows.values[view][has[firsts[:_GLANCED_ROWS]]]).T
    shares = (np.unique(own, return_counts=True)[1] / len(own) for own in columns)
    # The finest column is left out, as different rows have to differ somewhere.
    chance = np.prod(np.sort([np.sum(own**2) for own in shares])[1:])
    return bool(chance * len(has) ** 2 / 2 < _CHANCE_PAIRS)


def draws(rows: Block, views: Sequence[str]) -> NDArray[np.intp]:
    """A number for each row, in order of appearance, that only rows of one draw share."""
    named = np.zeros(len(rows), bool) if rows.groups is None else rows.groups != ""
    numbers = np.empty(len(rows), np.intp)
    numbers[~named] = _loose_draws(rows.take(~named), tuple(views))
    if rows.groups is not None:
        numbers[named] = len(rows) + pd.factorize(rows.groups[named])[0]
    return pd.factorize(numbers)[0]


def _loose_draws(rows: Block, views: tuple[str, ...]) -> NDArray[np.intp]:
    repeats = CountRepeats(views, len(rows)).summarise(rows)
    by_chance = repeats.counts.sum() > len(repeats.keys) and not repeats.share_copied
    keys = np.arange(len(rows), dtype=np.uint64) if by_chance else rows.content_keys(views)
    options = [keys]
    for view in views:
        _, kind, counts = np.unique(rows.digest(view), return_inverse=True, return_counts=True)
        shared = rows.present[view] & (counts[kind] > 1) & (counts[kind] <= _MOST_REPEATS)
        if shared.any() and names_items(rows, view):
            options.append(np.where(shared, rows.digest(view), keys))
    return min((pd.factorize(own)[0] for own in options), key=lambda own: own.max(initial=0))
