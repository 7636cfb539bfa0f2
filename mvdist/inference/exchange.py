"""Which rows may change places or signs, and the shuffles that follow from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, Positions

# Fewer groups of one kind have too few orders, so they also change sign.
_ENOUGH_OF_A_KIND = 6


@dataclass(frozen=True)
class Shuffles:
    """The row that each position takes, and its sign, as arrays (shuffles, rows)."""

    orders: Positions
    signs: Array | None = None

    def __getitem__(self, shuffles: Positions) -> "Shuffles":
        return Shuffles(self.orders[shuffles], None if self.signs is None else self.signs[shuffles])

    def of_rows(self, rows: Array, shuffle: int) -> Array:
        """Return the rows (rows, columns) under one shuffle."""
        taken = rows.take(self.orders[shuffle], axis=0)
        return taken if self.signs is None else taken * self.signs[shuffle, :, None]

    def apply(self, scores: Array) -> Array:
        """Return scores (shuffles, rows), each line under its shuffle."""
        taken = scores.take(self._flat_orders)
        return taken if self.signs is None else taken * self.signs

    def undo(self, scores: Array) -> Array:
        """Return the scores (shuffles, rows) from which `apply` gives these."""
        restored = np.empty(scores.size)
        restored[self._flat_orders] = scores if self.signs is None else scores * self.signs
        return restored.reshape(scores.shape)

    @cached_property
    def _flat_orders(self) -> Positions:
        return self.orders + np.arange(len(self.orders))[:, None] * self.orders.shape[1]


@dataclass(frozen=True)
class ExchangeRule:
    """Which residual rows may change places or signs if the views are unrelated.

    Each row has one of the `groups`, and one of the `contrasts` in it: 0 is the group's mean, and
    the others are differences within it. A group moves whole, and only to the place of one with
    the same number in `kinds` and the same contrasts left. With `signs_only` none moves.
    """

    groups: Positions
    contrasts: Positions
    kinds: Positions
    signs_only: bool = False

    @classmethod
    def sign_flips(cls, groups: Positions) -> "ExchangeRule":
        """Return the rule by which the rows of a group change sign together, and none moves."""
        kinds = np.zeros(groups.max(initial=0) + 1, np.intp)
        return cls(groups, np.zeros_like(groups), kinds, signs_only=True)

    def __len__(self) -> int:
        return len(self.groups)

    def without_first(self, n_rows: int, signs_only: bool) -> "ExchangeRule":
        groups, contrasts = self.groups[n_rows:], self.contrasts[n_rows:]
        return ExchangeRule(groups, contrasts, self.kinds, self.signs_only or signs_only)

    @property
    def log_n_shuffles(self) -> float:
        """The logarithm of the number of different shuffles. Changing every sign is no change."""
        n_flips = sum(len(rows) for rows in self._blocks if self._changes_sign[rows[0, 0]])
        log_orders = 0 if self.signs_only else sum(lgamma(len(rows) + 1) for rows in self._blocks)
        return log_orders + max(0, n_flips - 1) * log(2)

    def shuffles(self, seed: Sequence[int], numbers: range) -> Shuffles:
        """Return the shuffles with these numbers. Each depends on the seed and its number alone."""
        n_groups = sum(map(len, self._blocks))
        bits = np.random.PCG64(list(seed)).advance(numbers.start * 2 * n_groups)
        all_keys = np.random.Generator(bits).random((len(numbers), 2, n_groups))
        orders, start = np.empty((len(numbers), len(self)), np.intp), 0
        signs = np.ones(orders.shape) if self._changes_sign.any() else None
        for rows in self._blocks:
            keys, start = all_keys[:, :, start : start + len(rows)], start + len(rows)
            orders[:, rows] = rows if self.signs_only else rows[np.argsort(keys[:, 0])]
            if signs is not None and self._changes_sign[rows[0, 0]]:
                signs[:, rows] = np.where(keys[:, 1, :, None] < 0.5, -1.0, 1.0)
        return Shuffles(orders, signs)

    @cached_property
    def _changes_sign(self) -> NDArray[np.bool_]:
        is_rare = np.bincount(self.kinds) < _ENOUGH_OF_A_KIND
        return is_rare[self.kinds[self.groups]] | self.signs_only

    @cached_property
    def _blocks(self) -> list[Positions]:
        """The rows (groups, contrasts) of each set of groups that can change places."""
        order = np.lexsort((self.contrasts, self.groups))
        groups, starts, counts = np.unique(
            self.groups[order], return_index=True, return_counts=True
        )
        # Contrasts are dropped from the first on, so these tell which are left.
        kinds = (self.kinds[groups] * (counts.max() + 1) + counts) * 2
        kinds += self.contrasts[order[starts]] == 0
        blocks = (np.flatnonzero(kinds == kind) for kind in np.unique(kinds))
        return [order[starts[block, None] + np.arange(counts[block[0]])] for block in blocks]
