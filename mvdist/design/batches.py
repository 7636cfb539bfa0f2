"""Batches or covariates that were regressed out of the views before mvdist saw them.

The residuals of every such view are orthogonal to the same few vectors, with an entry for each row.
So a held-out row can be worked out from the others of its batch. Those vectors are the null space
of the rows' Gram matrix, or lie below a gap in its spectrum if the correction was only partial.
With fewer columns than rows there is a null space anyway, so only likely batches are tried.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, Codes, Positions
from mvdist.data.block import Block, FoldHashing
from mvdist.data.hashing import Keys
from mvdist.design.by_id import ById
from mvdist.design.columns import basis_of, is_mostly_zeros, means_by, some_columns, standardised
from mvdist.design.zero_sums import WEAKEST, zero_sum_batches
from mvdist.linalg.decompositions import eigh, eigvalsh, svd
from mvdist.records import storable
from mvdist.reductions.folds import N_FOLDS, keys_in_folds

_FEWEST_ROWS = 12
# Of each view. More would hardly sharpen the spectrum.
_COLUMNS_PER_ROW = 8
# A gap is a fall to this share of the next eigenvalue, which chance gives this seldom.
_GAP, _CHANCE = 0.5, 1e-6
# It is also a steeper fall than that of so many eigenvalues above it, together.
_STEPS_ABOVE = 5
# A row takes part in a constraint if it has this share of the mean leverage.
_INVOLVED = 0.1
# Eigenvalues below this share of their mean are rounding.
_ROUNDING = 1e-11


@storable("regressed_batches")
@dataclass(frozen=True, eq=False)
class RegressedBatches:
    """What was regressed out of the views.

    Attributes
    ----------
    basis : `rank` values for each row
    keys : fold keys that put the rows of a batch in one fold, unless groups decide the folds
    """

    basis: ById
    keys: ById | None = None

    @property
    def rank(self) -> int:
        """How many covariates were regressed out, besides the mean. Ten batches are nine."""
        return self.basis.values.shape[1]

    def columns(self, ids: NDArray[Any]) -> Array:
        """Return them as confounds (rows, rank), with zeros for a row that was not inspected."""
        return self.basis.get(ids, 0.0)

    def fold_keys(self, ids: NDArray[Any]) -> Keys:
        """Return each row's fold key, or 0 if it has none."""
        return self.keys.get(ids, np.uint64(0)) if self.keys else np.zeros(len(ids), np.uint64)


def find_regressed_batches(
    rows: Block, views: Sequence[str], known: Array | None, units: Codes
) -> RegressedBatches | None:
    """Find what two or more views have lost, beyond the confounds that were given.

    Parameters
    ----------
    rows : Block
        All the rows that have every view, in their order.
    views : list of str
        The views to inspect.
    known : array (rows, rank), optional
        An orthonormal basis of the given confounds, to which the result is orthogonal.
    units : array (rows,)
        A number that copies and the rows of a group share. Their likeness is no batch.
    """
    n_rows = len(rows)
    # Residuals are neither zeros nor whole numbers.
    candidates = [rows.values[view] for view in views if not is_mostly_zeros(rows.values[view])]
    candidates = [values for values in candidates if values.dtype.kind == "f"]
    candidates.sort(key=lambda values: -values.shape[1])
    n_units = units.max() + 1
    if n_units < _FEWEST_ROWS or len(candidates) < 2:
        return None
    columns = [standardised(some_columns(view, _COLUMNS_PER_ROW * n_rows)) for view in candidates]
    # The narrowest views, such as an outcome, may not have been corrected.
    choices = [columns, columns[:2]][: len(columns) - 1]
    for null in (null for chosen in choices for null in _null_spaces(chosen, units)):
        # A constraint within a unit ties no held-out row to a training row.
        null = _mostly_in(null, means_by(units, null)[units])
        if known is not None:
            null = _mostly_in(null, null - known @ (known.T @ null))
            null -= known @ (known.T @ null)
        if 0 < null.shape[1] <= n_units / 2:
            basis = basis_of(null) * np.sqrt(n_rows)
            keys = _keys_by_batch(basis, FoldHashing({}).row_keys(rows, views))
            by_batch = ById.of(rows.ids, keys) if n_units == n_rows else None
            return RegressedBatches(ById.of(rows.ids, basis), by_batch)
    return None


def _keys_by_batch(basis: Array, hashes: Keys) -> Keys:
    """Return fold keys that keep the rows of a batch together, as far as fair folds allow.

    Confounds alone would leave a wild training row in the mean that its batch's held-out rows lose.
    """
    n_rows = len(basis)
    # A random vector's part in the basis is one number for a batch, and another for the next.
    levels = basis @ (basis.T @ (hashes / 2.0**64))
    # Rounded, so that rounding errors do not order the rows of a batch.
    levels = np.round(levels / levels.std(), 4)
    order = np.lexsort((hashes, levels))
    steps, leeway = np.diff(levels[order]), n_rows // (3 * N_FOLDS)
    starts = np.arange(1, N_FOLDS) * n_rows // N_FOLDS - leeway - 1
    borders = [start + np.argmax(steps[start : start + 2 * leeway + 1]) for start in starts]
    places = np.argsort(order)
    return keys_in_folds(places, np.searchsorted(borders, places))


def _null_spaces(views: Sequence[Array], units: Codes) -> Iterator[Array]:
    """Yield the shared null space of the rows, and that of the units' means, which copies hide.

    Last come any batches that add up to zero, which narrow views show too.
    """
    null, lowest = _shared_null_space(views)
    if null is not None:
        yield null
    sizes = np.bincount(units)[:, None]
    if len(sizes) < len(units):
        null, _ = _shared_null_space([standardised(means_by(units, view)) for view in views])
        if null is not None:
            yield basis_of((null / sizes)[units])
    # A set of rows that adds up to zero would give the Gram matrix an eigenvalue of zero.
    if lowest < WEAKEST and (batches := zero_sum_batches(views)) is not None:
        yield basis_of(np.equal.outer(batches, np.arange(batches.max() + 1)).astype(float))


def _shared_null_space(views: Sequence[Array]) -> tuple[Array | None, float]:
    """Return an orthonormal basis of the centred vectors that centred views all lack, or None.

    Beside it comes the lowest eigenvalue of the rows' Gram matrix, whose mean eigenvalue is 1.
    """
    n_rows, widths = len(views[0]), [view.shape[1] for view in views]
    if sum(widths) < n_rows or not min(widths):
        return None, 0
    grams = [view @ view.T / sum(widths) for view in views]
    # Centring took out the constant vector, which is put back.
    joint = np.sum(grams, axis=0) + 1 / n_rows
    values = eigvalsh(joint).clip(min=_ROUNDING)
    if not (counts := _counts_below_gaps(values, sum(widths))).size:
        return None, values[0]
    null, level = eigh(joint)[1][:, : counts[0]], values[counts[0] - 1]
    # Rows that are merely small, or a few copies, leave a gap too. Batches involve most rows.
    leverages = np.vecdot(null, null)
    involves_most = np.quantile(leverages, 0.4) >= _INVOLVED * leverages.mean()
    return null if involves_most and _is_shared(grams, widths, null, level) else None, values[0]


def _counts_below_gaps(values: Array, width: int) -> Positions:
    """Return how many of the rising eigenvalues lie below each gap in their lower half."""
    counts = np.arange(1, len(values) // 2 + 1)
    ratios = values[counts - 1] / values[counts]
    # By the law of the smallest eigenvalues of a Wishart matrix, wide views have no gaps by chance.
    chances = ratios ** ((counts + width - len(values) + 1) / 2)
    # The spectrum of smooth curves or of a kernel matrix falls steeply all the way down.
    falls_above = values[counts] / values[np.minimum(counts + _STEPS_ABOVE, len(values) - 1)]
    return counts[(ratios < np.minimum(_GAP, falls_above)) & (chances < _CHANCE)]


def _is_shared(grams: Sequence[Array], widths: Sequence[int], null: Array, level: float) -> bool:
    """Whether two views lack these vectors, and their own ranks do not explain that.

    They do if one view alone was corrected, if the views were rebuilt from a few components, or if
    one is a function of another. Eigenvalues up to `level` count as zero.
    """
    n_rows, count = null.shape
    shares = [np.sum(null * (gram @ null)) / count / np.diag(gram).mean() for gram in grams]
    ranks, rank = [int(np.sum(eigvalsh(gram) > level)) for gram in grams], n_rows - 1 - count
    holds_the_others = (rank, rank) in zip(ranks, widths, strict=True)
    return sorted(shares)[1] < _GAP and sum(ranks) > rank and not holds_the_others


def _mostly_in(basis: Array, projected: Array) -> Array:
    """Return the directions of an orthonormal basis that keep a good part in this projection."""
    if not basis.size:
        return basis
    _, lengths, directions = svd(projected)
    return basis @ directions[lengths > 0.5].T
