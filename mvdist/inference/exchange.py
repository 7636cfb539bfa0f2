"""Residuals that can be exchanged, and the shuffles that exchange them.

Residuals of n rows on c confounds fill only n - c dimensions, and a shuffle of the n rows would
leave that space. Theil's residuals are n - c uncorrelated rows, each close to one of the originals.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from mvdist.linalg.covariance import Array, reciprocal
from mvdist.linalg.decompositions import svd

Places = NDArray[np.intp]

# Of a column of unit length. Confounds that were once float32 are collinear up to about 1e-7.
_NEGLIGIBLE = 1e-6
# Fewer groups of one size have too few orders, so they also change sign.
_ENOUGH_OF_A_SIZE = 6


def orthonormal(columns: Array) -> Array:
    """A basis of the span of columns that are at most about 1 long."""
    if not columns.size:
        return columns[:, :0]
    basis, lengths, _ = svd(columns)
    return basis[:, lengths > _NEGLIGIBLE]


def theil(rows: Array, basis: Array) -> Array:
    """Residuals on an orthonormal basis, with the same products but without as many first rows."""
    if not (rank := basis.shape[1]):
        return rows
    left, cosines, right = svd(basis[:rank], full_matrices=True)
    slopes = basis.T @ rows
    dropped = rows[:rank] - basis[:rank] @ slopes
    return rows[rank:] - basis[rank:] @ (slopes + (right.T / (1 + cosines)) @ left.T @ dropped)


@dataclass(frozen=True)
class Shuffles:
    """For each of several resamples, the row that each place takes, and its sign."""

    orders: Places
    signs: Array | None = None

    def __getitem__(self, resamples: Places) -> "Shuffles":
        signs = None if self.signs is None else self.signs[resamples]
        return Shuffles(self.orders[resamples], signs)

    def of_rows(self, rows: Array, resample: int) -> Array:
        taken = rows.take(self.orders[resample], axis=0)
        return taken if self.signs is None else taken * self.signs[resample, :, None]

    def apply(self, scores: Array) -> Array:
        """To (resamples, rows)."""
        taken = scores.take(self._flat)
        return taken if self.signs is None else taken * self.signs

    def undo(self, scores: Array) -> Array:
        restored = np.empty(scores.size)
        restored[self._flat] = scores if self.signs is None else scores * self.signs
        return restored.reshape(scores.shape)

    @cached_property
    def _flat(self) -> Places:
        return self.orders + np.arange(len(self.orders))[:, None] * self.orders.shape[1]


@dataclass(frozen=True)
class Layout:
    """The group of each residual row, the rows' `ranks` in their groups, and the groups' sizes.

    Rank 0 is a group's mean and the others are contrasts within it. A group changes places as a
    whole, and only with one of the same size that has the same ranks left. If `in_place`,
    groups only change sign.
    """

    groups: Places
    ranks: Places
    sizes: Places
    in_place: bool = False

    def __len__(self) -> int:
        return len(self.groups)

    def without_first(self, count: int, in_place: bool) -> "Layout":
        return Layout(self.groups[count:], self.ranks[count:], self.sizes, in_place)

    @property
    def log_arrangements(self) -> float:
        """Of how many different shuffles there are. Changing every sign changes nothing."""
        flips = sum(len(own) for own in self._classes if self._flipped[own[0, 0]])
        return sum(lgamma(len(own) + 1) for own in self._classes) + max(0, flips - 1) * log(2)

    def shuffles(self, seed: Sequence[int], numbers: range) -> Shuffles:
        """Each depends on the seed and its own number alone."""
        n_groups = sum(map(len, self._classes))
        bits = np.random.PCG64(list(seed)).advance(numbers.start * 2 * n_groups)
        keys = np.random.Generator(bits).random((len(numbers), 2, n_groups))
        orders, start = np.empty((len(numbers), len(self)), np.intp), 0
        signs = np.ones(orders.shape) if self._flipped.any() else None
        for places in self._classes:
            own, start = keys[:, :, start : start + len(places)], start + len(places)
            orders[:, places] = places if self.in_place else places[np.argsort(own[:, 0])]
            if signs is not None and self._flipped[places[0, 0]]:
                signs[:, places] = np.where(own[:, 1, :, None] < 0.5, -1.0, 1.0)
        return Shuffles(orders, signs)

    @cached_property
    def _flipped(self) -> NDArray[np.bool_]:
        rare = np.bincount(self.sizes) < _ENOUGH_OF_A_SIZE
        return rare[self.sizes[self.groups]] | self.in_place

    @cached_property
    def _classes(self) -> list[Places]:
        """The rows (groups, ranks) of each set of groups that can change places."""
        order = np.lexsort((self.ranks, self.groups))
        present, starts, counts = np.unique(
            self.groups[order], return_index=True, return_counts=True
        )
        # Contrasts are dropped from the first on, so these tell which ranks are left.
        kinds = (self.sizes[present] * (counts.max() + 1) + counts) * 2
        kinds += self.ranks[order[starts]] == 0
        members = (np.flatnonzero(kinds == kind) for kind in np.unique(kinds))
        return [order[starts[own, None] + np.arange(counts[own[0]])] for own in members]


class Residuals:
    """Takes the mean and the confounds out of rows that are sorted by group.

    The groups' means and the contrasts within groups have different variances, and one regression
    would mix them. So each loses the confounds by itself. For the same reason the means of groups
    of different sizes are first brought to one variance, given the rows' `correlation` in a group.
    """

    def __init__(self, confounds: Array, groups: Places, correlation: float = 0) -> None:
        """`confounds` is an orthonormal basis that includes the constant."""
        self._sizes = np.bincount(groups)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._groups, ranks = groups, np.arange(len(groups)) - self._starts[groups]
        self._later = np.flatnonzero(ranks)
        variances = 1 + (self._sizes - 1) * correlation
        self._weights = np.sqrt(variances.mean() / variances)[:, None]
        self._pivots = np.arange(len(self._sizes))
        self._bases = [orthonormal(own) for own in self._split(confounds)]
        if self._bases[0].shape[1] > 1:
            # Dropping the rows with the most leverage leaves the others closest to the originals,
            # which matters when these are not normal.
            self._pivots = linalg.qr(self._bases[0].T, mode="r", pivoting=True)[1]
            self._bases[0] = self._bases[0][self._pivots]
        between, within = (own.shape[1] for own in self._bases)
        kept = np.concatenate([self._starts[self._pivots[between:]], self._later[within:]])
        self._order = np.argsort(kept)
        self.layout = Layout(groups[kept][self._order], ranks[kept][self._order], self._sizes)

    @classmethod
    def suiting(cls, views: Iterable[Array], confounds: Array, groups: Places) -> "Residuals":
        """With the correlation that these views' columns have on average, however paired."""
        plain = cls(confounds, groups)
        layout, means = plain.layout, plain.layout.ranks == 0
        if np.ptp(layout.sizes) == 0 or means.all() or not means.any():
            return plain
        squares = np.zeros(len(layout))
        for view in views:
            own = plain(view) ** 2
            squares += own @ reciprocal(own.sum(axis=0)) / own.shape[1]
        within = squares[~means].mean()
        between = (squares[means].mean() - within) / layout.sizes[layout.groups[means]].mean()
        return cls(confounds, groups, between / (between + within)) if between > 0 else plain

    def __call__(self, rows: Array) -> Array:
        return np.vstack(list(map(theil, self._split(rows), self._bases)))[self._order]

    def _split(self, rows: Array) -> tuple[Array, Array]:
        """A rotation of each group's rows into their scaled mean and their own Theil residuals."""
        if not len(self._later):
            return rows[self._pivots], rows[:0]
        roots = np.sqrt(self._sizes)[:, None]
        between = np.add.reduceat(rows, self._starts) / roots
        shifts = (between + rows[self._starts]) / (1 + roots)
        return (between * self._weights)[self._pivots], rows[self._later] - shifts[
            self._groups[self._later]
        ]
