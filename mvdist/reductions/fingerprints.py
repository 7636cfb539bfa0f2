"""Hashes of some of a model's training rows, by which it can tell those rows from new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.corpus.block import Block
from mvdist.corpus.hashing import Keys, hash_names, lowest_distinct
from mvdist.reductions.combined import Around

# Part of the model format: a shorter list is known to hold every row.
N_KEPT = 16_384
# The name under which complete rows are listed, beside each view's own.
WHOLE = ""
# And that of the groups' names. No stored view has a slash in its own.
GROUPS = "/groups"
# Among fewer rows, finding none of the training rows says little.
_FEWEST_CHECKED = 10

Prints = dict[str, Keys]


@dataclass(frozen=True)
class Fingerprinting(Around):
    """The inner summary, with the lowest hashes of each view's rows and of the complete rows."""

    @property
    def summary_bytes(self) -> int:
        return self.inner.summary_bytes + 2**20

    def summarise(self, block: Block) -> tuple[Any, Prints]:
        # The inner reduction may want the same hashes for its folds.
        block = replace(block, digests={view: block.digest(view) for view in block.present})
        prints = {name: lowest_distinct(keys, N_KEPT) for name, keys in _keys(block).items()}
        return self.inner.summarise(block), prints

    def merge(self, first: tuple[Any, Prints], second: tuple[Any, Prints]) -> tuple[Any, Prints]:
        prints = {}
        for name, keys in first[1].items():
            others = second[1][name]
            prints[name] = lowest_distinct(np.r_[keys, others[others <= _ceiling(keys)]], N_KEPT)
        return self.inner.merge(first[0], second[0]), prints


@dataclass(frozen=True)
class Recognising:
    """For each list of hashes, how many rows it can speak for, and how many of those it holds."""

    prints: Mapping[str, Keys]
    summary_bytes: int = 0
    scratch_bytes: int = 0

    def summarise(self, block: Block) -> NDArray[np.int64]:
        found, counts = _keys(block), []
        for name, known in self.prints.items():
            checked = found[name][found[name] <= _ceiling(known)]
            counts.append([len(checked), np.isin(checked, known).sum()])
        return np.array(counts, np.int64).reshape(-1, 2)

    def merge(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
        return first + second


def share_seen(counts: NDArray[np.int64], n_rows: int) -> float | None:
    """The least of the lists' shares, because a view with few distinct rows repeats by chance."""
    shares = [
        found / checked
        for checked, found in counts
        if found or checked >= max(1, min(_FEWEST_CHECKED, n_rows))
    ]
    return float(min(shares)) if shares else None


def _keys(block: Block) -> Prints:
    keys = {view: block.digest(view)[has] for view, has in block.present.items()}
    groups = np.zeros(0, object) if block.groups is None else block.groups[block.groups != ""]
    return keys | {WHOLE: block.content_keys()[block.is_complete()], GROUPS: hash_names(groups)}


def _ceiling(keys: Keys) -> np.uint64:
    return keys[-1] if len(keys) == N_KEPT else np.uint64(2**64 - 1)
