"""How rows are exchanged: the shuffles of every permutation test, and the bootstrap's draws.

Residuals of n rows on c confounds fill only n - c dimensions, and a shuffle of the n rows would
leave that space. Theil's residuals are n - c uncorrelated rows, each close to one of the originals,
so those are shuffled instead.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from mvdist.arrays import Array, Positions, reciprocal
from mvdist.inference.columns import orthonormal
from mvdist.linalg.decompositions import svd

# Fewer groups of one size have too few orders, so they also change sign.
_ENOUGH_OF_A_SIZE = 6


def bootstrap_counts(groups: Positions, seed: int, draw: int) -> Positions:
    """Return how often each row is in this draw, which picks whole groups with replacement."""
    n_groups = int(groups.max()) + 1
    picks = np.random.default_rng([seed, draw]).integers(n_groups, size=n_groups)
    return np.bincount(picks, minlength=n_groups)[groups]


def theil(rows: Array, basis: Array) -> Array:
    """Return residuals on an orthonormal basis, with one row fewer for each of its columns."""
    if not (rank := basis.shape[1]):
        return rows
    left, cosines, right = svd(basis[:rank])
    slopes = basis.T @ rows
    dropped = rows[:rank] - basis[:rank] @ slopes
    return rows[rank:] - basis[rank:] @ (slopes + (right.T / (1 + cosines)) @ left.T @ dropped)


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

    Each row has one of the `groups`, whose `sizes` are known, and one of the `contrasts` in it: 0
    is the group's mean, and the others are differences within it. A group moves whole, and only
    to the place of one of the same size that has the same contrasts left. With `signs_only`
    none moves.
    """

    groups: Positions
    contrasts: Positions
    sizes: Positions
    signs_only: bool = False

    def __len__(self) -> int:
        return len(self.groups)

    def without_first(self, n_rows: int, signs_only: bool) -> "ExchangeRule":
        return ExchangeRule(self.groups[n_rows:], self.contrasts[n_rows:], self.sizes, signs_only)

    @property
    def log_n_shuffles(self) -> float:
        """The logarithm of the number of different shuffles. Changing every sign is no change."""
        n_flips = sum(len(rows) for rows in self._blocks if self._changes_sign[rows[0, 0]])
        return sum(lgamma(len(rows) + 1) for rows in self._blocks) + max(0, n_flips - 1) * log(2)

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
        is_rare = np.bincount(self.sizes) < _ENOUGH_OF_A_SIZE
        return is_rare[self.sizes[self.groups]] | self.signs_only

    @cached_property
    def _blocks(self) -> list[Positions]:
        """The rows (groups, contrasts) of each set of groups that can change places."""
        order = np.lexsort((self.contrasts, self.groups))
        groups, starts, counts = np.unique(
            self.groups[order], return_index=True, return_counts=True
        )
        # Contrasts are dropped from the first on, so these tell which are left.
        kinds = (self.sizes[groups] * (counts.max() + 1) + counts) * 2
        kinds += self.contrasts[order[starts]] == 0
        blocks = (np.flatnonzero(kinds == kind) for kind in np.unique(kinds))
        return [order[starts[block, None] + np.arange(counts[block[0]])] for block in blocks]


class Residuals:
    """Turns rows that are sorted by group into residual rows, which its `rule` exchanges.

    `confounds` is an orthonormal basis that includes the constant. The groups' means and the
    contrasts within groups have different variances, and one regression would mix them, so each
    loses the confounds by itself. For the same reason the means of groups of different sizes are
    first brought to one variance, given the `correlation` between the rows of a group.
    """

    def __init__(self, confounds: Array, groups: Positions, correlation: float = 0) -> None:
        self._groups, self._sizes = groups, np.bincount(groups)
        self._starts = np.cumsum(self._sizes) - self._sizes
        contrasts = np.arange(len(groups)) - self._starts[groups]
        self._later_rows = np.flatnonzero(contrasts)
        variances = 1 + (self._sizes - 1) * correlation
        self._weights = np.sqrt(variances.mean() / variances)[:, None]
        self._pivots = np.arange(len(self._sizes))
        self._bases = list(map(orthonormal, self._means_and_contrasts(confounds)))
        if self._bases[0].shape[1] > 1:
            # Dropping the rows with the most leverage leaves the others closest to the originals,
            # which matters when these are not normal.
            self._pivots = linalg.qr(self._bases[0].T, mode="r", pivoting=True)[1]
            self._bases[0] = self._bases[0][self._pivots]
        between, within = (basis.shape[1] for basis in self._bases)
        kept = np.concatenate([self._starts[self._pivots[between:]], self._later_rows[within:]])
        self._order = np.argsort(kept)
        self.rule = ExchangeRule(
            groups[kept][self._order], contrasts[kept][self._order], self._sizes
        )

    @classmethod
    def for_views(cls, views: Iterable[Array], confounds: Array, groups: Positions) -> "Residuals":
        """Estimate the correlation within groups from these views' columns, however paired."""
        unweighted = cls(confounds, groups)
        rule, is_mean = unweighted.rule, unweighted.rule.contrasts == 0
        if np.ptp(rule.sizes) == 0 or is_mean.all() or not is_mean.any():
            return unweighted
        shares = np.zeros(len(rule))
        for view in views:
            squares = unweighted(view) ** 2
            shares += squares @ reciprocal(squares.sum(axis=0)) / squares.shape[1]
        within = shares[~is_mean].mean()
        between = (shares[is_mean].mean() - within) / rule.sizes[rule.groups[is_mean]].mean()
        return cls(confounds, groups, between / (between + within)) if between > 0 else unweighted

    def __call__(self, rows: Array) -> Array:
        parts = map(theil, self._means_and_contrasts(rows), self._bases)
        return np.vstack(list(parts))[self._order]

    def _means_and_contrasts(self, rows: Array) -> tuple[Array, Array]:
        """Rotate each group's rows into their scaled mean and their Theil residuals on it."""
        if not len(later := self._later_rows):
            return rows[self._pivots], rows[:0]
        roots = np.sqrt(self._sizes)[:, None]
        means = np.add.reduceat(rows, self._starts) / roots
        shifts = (means + rows[self._starts]) / (1 + roots)
        return (means * self._weights)[self._pivots], rows[later] - shifts[self._groups[later]]
