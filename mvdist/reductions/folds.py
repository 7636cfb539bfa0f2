"""Any reduction, kept apart by cross-validation fold."""

from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from mvdist.arrays import Codes, Mask
from mvdist.data.block import Block
from mvdist.data.hashing import Keys, lowest_distinct, scramble
from mvdist.records import storable
from mvdist.reductions.group_by import GroupBy

N_FOLDS = 5
# Different rows or groups are counted exactly up to this many.
COUNTED_KEYS = 1000
_FOLDS = 1
# Keys up to this, which a hash all but never gives, say their fold themselves.
_KEYS_IN_FOLDS = N_FOLDS * 2**28


def fold_numbers(keys: Keys, seed: int) -> Keys:
    """Return the fold of each key, from 0 to `N_FOLDS` - 1."""
    has_its_fold = (keys > 0) & (keys <= _KEYS_IN_FOLDS)
    return np.where(has_its_fold, keys, scramble(keys, seed, _FOLDS)) % np.uint64(N_FOLDS)


def keys_in_folds(numbers: Codes, folds: Codes) -> Keys:
    """Return a key for each number that lies in the given fold, whatever the seed."""
    return (1 + (numbers * N_FOLDS + folds - 1) % _KEYS_IN_FOLDS).astype(np.uint64)


def fair_seed(keys: Keys, seed: int) -> int:
    """Return the first seed from this one on that gives fold 0 a fair share of the keys."""

    def is_fair(candidate: int) -> bool:
        n_first = int(np.sum(fold_numbers(keys, candidate) == 0))
        return max(1, len(keys) // 8) <= n_first <= max(1, len(keys) // 3)

    return next(filter(is_fair, range(seed, seed + 100)), seed)


@storable("folds")
@dataclass(frozen=True)
class Folds:
    """What `ByFold` returns: a summary for each fold.

    Attributes
    ----------
    parts : tuple
        The summary of each fold that was kept apart, and then one of any other folds together.
    keys : ndarray of uint64
        The lowest `COUNTED_KEYS` different keys of the rows. Repeats and groups share a key.
    sizes : tuple of int
        How many rows each part has.
    """

    parts: tuple[Any, ...]
    keys: Keys
    sizes: tuple[int, ...]

    @property
    def n_apart(self) -> int:
        """How many of the leading parts are single folds, which can be held out."""
        return N_FOLDS if len(self.parts) == N_FOLDS else len(self.parts) - 1

    @property
    def n_independent(self) -> int:
        """How many different rows or groups there are; all rows count if there are many."""
        return len(self.keys) if len(self.keys) < COUNTED_KEYS else sum(self.sizes)


@storable("by_fold")
@dataclass(frozen=True)
class ByFold(GroupBy):
    """Runs a reduction on each fold's rows, and returns `Folds`.

    A row's fold follows from its group or else its values, so repeats share a fold, and neither
    chunking nor order matters.

    Parameters
    ----------
    of_fold : reduction
        What to compute for each fold. It must pass over rows that lack every view.
    seed : int
        Decides the folds.
    n_apart : int
        How many folds to keep apart; the rest share one summary. 0 keeps all rows together.
    confounds : str, optional
        A view to ignore in finding repeats: the same measurements under other confounds are one.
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
        counted = self._counted(block)
        if not self.n_apart:
            no_keys = np.zeros(0, np.uint64)
            return Folds((self.inner.summarise(block),), no_keys, (int(counted.sum()),))
        keys = block.fold_keys(self.confounds)
        folds = np.minimum(fold_numbers(keys, self.seed), self.n_apart)
        parts = self.by_key(block, (folds, range(self._n_summaries)))
        sizes = np.bincount(folds[counted].astype(np.intp), minlength=len(parts))
        some_keys = lowest_distinct(keys[counted], COUNTED_KEYS)
        return Folds(tuple(parts.values()), some_keys, tuple(sizes.tolist()))

    def _counted(self, block: Block) -> Mask:
        """The rows that the inner reduction uses."""
        return block.is_complete()

    def merge(self, first: Folds, second: Folds) -> Folds:
        parts = tuple(map(self.inner.merge, first.parts, second.parts))
        keys = lowest_distinct(np.r_[first.keys, second.keys], COUNTED_KEYS)
        return Folds(parts, keys, tuple(map(add, first.sizes, second.sizes)))
