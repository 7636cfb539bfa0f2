"""Turn rows into uncorrelated residual rows, which a permutation test can exchange.

Residuals of n rows on c confounds fill only n - c dimensions, and a shuffle of the n rows would
leave that space. Theil's residuals are n - c rows, each close to one of the originals. They are
uncorrelated if the originals are uncorrelated and of equal spread, so the rows are first made so:
each group is rotated into its mean and its contrasts, a series is filtered, and each row is
divided by its spread.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from mvdist.arrays import Array, Positions
from mvdist.inference.columns import (
    orthonormal,
    principal_coordinates,
    regressed_out,
    squared_lengths,
    unit_length,
)
from mvdist.inference.layout import RowLayout
from mvdist.linalg.decompositions import svd

# A row's spread is drawn towards that of similar rows, which counts as this many more columns.
_PRIOR_COLUMNS = 8
_REWEIGHTINGS = 3

# A linear map of (rows, columns) that treats every column alike. It may drop the first rows.
RowMap = Callable[[Array], Array]
# From some rows of the reference view, the map that makes such rows uncorrelated.
Decorrelator = Callable[[Array], RowMap]


def theil(rows: Array, basis: Array) -> Array:
    """Return residuals on an orthonormal basis, with one row fewer for each of its columns."""
    if not (rank := basis.shape[1]):
        return rows
    left, cosines, right = svd(basis[:rank])
    slopes = basis.T @ rows
    dropped = rows[:rank] - basis[:rank] @ slopes
    return rows[rank:] - basis[rank:] @ (slopes + (right.T / (1 + cosines)) @ left.T @ dropped)


def as_they_are(reference: Array) -> RowMap:
    """Return the map for rows that are not a series, which changes nothing."""
    return np.asarray


class Residuals:
    """Maps a view's rows (rows, columns) to its residual rows (fewer rows, columns).

    Parameters
    ----------
    layout : RowLayout
        The rows' groups and confounds.
    reference : array (rows, columns)
        The one view from which spreads and autocorrelations are estimated. Weights that depended
        on two views could make unrelated ones correlate.
    own_spreads : bool
        Whether each row has a spread of its own, and not only each kind of group.
    decorrelator : callable
        `as_they_are`, or one from `series_filters`.
    by_length : bool
        Whether the rows are first divided by their lengths. A scale that changes from row to row
        would else tie a group's mean to its contrasts, and hide a series from any filter.

    Attributes
    ----------
    kept : array (fewer rows,)
        For each residual row, the position of the row whose place it takes. A group's first row
        stands for its mean, and the others for contrasts within it.
    """

    def __init__(
        self,
        layout: RowLayout,
        reference: Array,
        own_spreads: bool,
        decorrelator: Decorrelator = as_they_are,
        by_length: bool = False,
    ) -> None:
        self._layout, self._parts = layout, []
        self._lengths = _lengths(reference) if by_length else None
        contrasts = np.flatnonzero(layout.places)
        if layout.is_series:
            contrasts = contrasts[np.argsort(layout.places[contrasts], kind="stable")]
        confounds, reference = self._rotated(layout.confounds), self._rotated(reference)
        kept = []
        # Means and contrasts vary differently, so each loses the confounds by itself.
        for positions in filter(len, (layout.starts, contrasts)):
            decorrelated = decorrelator(reference[positions])
            known = decorrelated(confounds[positions])
            left = positions[len(positions) - len(known) :]
            weights, kinds = np.ones((len(left), 1)), layout.kinds[layout.groups[left]]
            if own_spreads or kinds.any():
                spreads = _spreads(decorrelated(reference[positions]), known, kinds, own_spreads)
                weights /= spreads[:, None]
            basis, order = orthonormal(known * weights), np.arange(len(left))
            if positions is layout.starts and basis.shape[1] > 1:
                # Dropping the rows with the most leverage leaves the others closest to the
                # originals, which matters when these are not normal. Rounding must not break ties.
                first_wins = np.linspace(1, 1 - 1e-6, len(left))
                order = linalg.qr(basis.T * first_wins, mode="r", pivoting=True)[1]
            self._parts.append(_Part(positions, decorrelated, weights, order, basis[order]))
            kept.append(left[order[basis.shape[1] :]])
        self._order = np.argsort(np.concatenate(kept))
        self.kept: Positions = np.concatenate(kept)[self._order]

    def __call__(self, rows: Array) -> Array:
        rotated = self._rotated(rows)
        return np.vstack([part(rotated) for part in self._parts])[self._order]

    def _rotated(self, rows: Array) -> Array:
        """Turn each group's rows into their scaled mean, and their Theil residuals on it."""
        rows = rows if self._lengths is None else rows / self._lengths
        groups, starts = self._layout.groups, self._layout.starts
        if len(starts) == len(rows):
            return rows
        roots = np.sqrt(self._layout.sizes)[:, None]
        means = np.add.reduceat(rows, starts) / roots
        rotated = rows - ((means + rows[starts]) / (1 + roots))[groups]
        rotated[starts] = means
        return rotated


@dataclass(frozen=True)
class _Part:
    """Gives the residual rows of the groups' means, or of their contrasts."""

    positions: Positions
    decorrelated: RowMap
    weights: Array
    order: Positions
    basis: Array

    def __call__(self, rotated: Array) -> Array:
        weighted = self.decorrelated(rotated[self.positions]) * self.weights
        return theil(weighted[self.order], self.basis)


def _lengths(rows: Array) -> Array:
    """Return each row's length (rows, 1) in standardised columns, with about 1 for the average."""
    squares = squared_lengths(unit_length(rows).T)
    # The addition keeps a row of few columns, which may be near 0 by chance, from dominating.
    return np.sqrt(squares / (squares.mean() or 1) + 0.5 / rows.shape[1])[:, None]


def _spreads(rows: Array, confounds: Array, kinds: Positions, own_spreads: bool) -> Array:
    """Return each row's spread, or that of its kind, with about 1 for an average row."""
    spreads, prior = np.ones(len(rows)), _PRIOR_COLUMNS / rows.shape[1]
    # The regression on confounds mixes rows of unequal spread, until they are weighted.
    for _ in range(_REWEIGHTINGS):
        distances = spreads**2 * _distances(rows / spreads[:, None], confounds / spreads[:, None])
        distances /= distances.mean()
        of_kind = ((np.bincount(kinds, distances) + prior) / (np.bincount(kinds) + prior))[kinds]
        spreads = np.sqrt((distances + prior * of_kind) / (1 + prior) if own_spreads else of_kind)
    return spreads


def _distances(rows: Array, confounds: Array) -> Array:
    """Return each row's squared distance from what the other rows predict, under a ridge.

    A row's plain length would mostly show the view's few strong factors.
    """
    basis = orthonormal(confounds)
    residuals = regressed_out(rows, basis)
    if len(rows) < 2 or not residuals.any():
        return np.ones(len(rows))
    axes = principal_coordinates(unit_length(residuals), False)
    squares = squared_lengths(axes)
    leverages = axes**2 @ (1 / (squares + np.median(squares)))
    return leverages / (1 - squared_lengths(basis.T) - leverages).clip(min=1e-9)
