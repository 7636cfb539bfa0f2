"""Any reduction, kept apart by cross-validation fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvdist.data.block import Block, Mask
from mvdist.data.hashing import Keys, lowest_distinct, scramble
from mvdist.reductions.group_by import GroupBy
from mvdist.selection.validation import NESTED_BELOW_ROWS

N_FOLDS = 5
COUNTED_KEYS = NESTED_BELOW_ROWS
_FOLDS = 1


def fold_numbers(keys: Keys, seed: int) -> Keys:
    return scramble(keys, seed, _FOLDS) % np.uint64(N_FOLDS)


def fair_seed(keys: Keys, seed: int) -> int:
    """This seed or one just above it, under which the first fold has a fair share of the keys."""

    def is_fair(own: int) -> bool:
        n_first = int(np.sum(fold_numbers(keys, own) == 0))
        return max(1, len(keys) // 8) <= n_first <= max(1, len(keys) // 3)

    return next(filter(is_fair, range(seed, seed + 100)), seed)


@dataclass(frozen=True)
class Folds:
    """The summaries, and enough of the complete rows' keys to tell whether there are few."""

    parts: tuple[Any, ...]
    keys: Keys


@dataclass(frozen=True)
class ByFold(GroupBy):
    """One summary for each of the first `n_apart` folds, and one for any others together.

    The same measurements under other `confounds` are a repeat, and share its fold.
    """

    of_fold: Any
    seed: int
    n_apart: int = N_FOLDS
    confounds: str | None = None

    @property
    def inner(self) -> Any:
        return self.of_fold

    @property
    def _n_summaries(self) -> int:
        return min(self.n_apart + 1, N_FOLDS)

    @property
    def summary_bytes(self) -> int:
        return self._n_summaries * self.inner.summary_bytes

    def summarise(self, block: Block) -> Folds:
        if not self.n_apart:
            return Folds((self.inner.summarise(block),), np.zeros(0, np.uint64))
        keys = block.fold_keys(self.confounds)
        folds = np.minimum(fold_numbers(keys, self.seed), self.n_apart)
        parts = self.by_key(block, (folds, range(self._n_summaries)))
        some_keys = lowest_distinct(keys[self._counted(block)], COUNTED_KEYS)
        return Folds(tuple(parts.values()), some_keys)

    def _counted(self, block: Block) -> Mask:
        """The rows that the inner reduction uses."""
        return block.is_complete()

    def merge(self, first: Folds, second: Folds) -> Folds:
        parts = tuple(map(self.inner.merge, first.parts, second.parts))
        return Folds(parts, lowest_distinct(np.r_[first.keys, second.keys], COUNTED_KEYS))
