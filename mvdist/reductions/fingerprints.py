"""Hashes of some of a model's training rows, by which it can tell those rows from new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.data.block import Block
from mvdist.data.hashing import Keys, hash_names, lowest_distinct
from mvdist.records import storable
from mvdist.reductions.combined import Wrapper

# Part of the model format: a shorter list is known to hold every row.
N_KEPT = 16_384
# The lists beside each view's own. No stored view has a slash in its name.
WHOLE, GROUPS, IDS = "/rows", "/groups", "/ids"

Prints = dict[str, Keys]
# For each list, how many rows it can speak for, and how many of those it holds.
Found = dict[str, NDArray[np.int64]]


@storable("fingerprinting")
@dataclass(frozen=True)
class Fingerprinting(Wrapper):
    """Gives the inner summary, and the `Prints` of the rows.

    Those are lists of the lowest hashes: of each view's rows, of the complete rows, of the groups
    and of text ids.
    """

    @property
    def summary_bytes(self) -> int:
        return self.inner.summary_bytes + 2**20

    def summarise(self, block: Block) -> tuple[Any, Prints]:
        rounded = in_float32(block)
        # The inner reduction may want the same hashes for its folds.
        exact = {view: rounded.digests[view] for view in block.present if _fits(block, view)}
        lists = sorted(_keys(rounded).items())
        prints = {name: lowest_distinct(keys, N_KEPT) for name, keys in lists if len(keys)}
        return self.inner.summarise(replace(block, digests=block.digests | exact)), prints

    def merge(self, first: tuple[Any, Prints], second: tuple[Any, Prints]) -> tuple[Any, Prints]:
        prints, none = {}, np.zeros(0, np.uint64)
        for name in sorted(first[1] | second[1]):
            keys, others = first[1].get(name, none), second[1].get(name, none)
            prints[name] = lowest_distinct(np.r_[keys, others[others <= _ceiling(keys)]], N_KEPT)
        return self.inner.merge(first[0], second[0]), prints


@storable("recognising")
@dataclass(frozen=True)
class Recognising:
    """Counts the rows whose hashes are in a model's `prints`, for each list of them.

    The blocks must have been through `in_float32`.
    """

    prints: Mapping[str, Keys]
    summary_bytes: int = 0
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> Found:
        keys, found = _keys(block), {}
        for name, known in self.prints.items():
            checked = keys[name][keys[name] <= _ceiling(known)]
            found[name] = np.array([len(checked), np.isin(checked, known).sum()])
        return found

    def merge(self, first: Found, second: Found) -> Found:
        return {name: counts + second[name] for name, counts in first.items()}


def in_float32(block: Block) -> Block:
    """Return the block with hashes of its values as float32, which survive a text file."""
    digests = {}
    for view, values in block.values.items():
        rows = block
        if not _fits(block, view):
            with np.errstate(over="ignore"):
                rows = Block(block.ids, {view: values.astype(np.float32)}, block.present)
        digests[view] = rows.digest(view)
    return replace(block, digests=digests)


def _fits(block: Block, view: str) -> bool:
    """Return whether float32 holds the view's values exactly."""
    return np.can_cast(block.values[view].dtype, np.float32)


def _keys(block: Block) -> Prints:
    keys = {view: block.digest(view)[has] for view, has in block.present.items()}
    none = np.zeros(0, object)
    return keys | {
        WHOLE: block.content_keys()[block.is_complete()],
        GROUPS: hash_names(none if block.groups is None else block.groups[block.groups != ""]),
        IDS: hash_names(block.ids if block.ids.dtype == object else none),
    }


def _ceiling(keys: Keys) -> np.uint64:
    """Return the highest hash of which this list can say whether it was among the rows."""
    return keys[-1] if len(keys) == N_KEPT else np.uint64(2**64 - 1)
