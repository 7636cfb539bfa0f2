"""The classes' shares of the rows: how co-training estimates them, and how it keeps a majority."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from mvdist.arrays import Array
from mvdist.model.decider import winners

# The p-value below which the labels are not taken for a random draw of the rows.
_BIASED = 1e-3
# Values that differ only by rounding tie, so that chunking cannot choose between them.
_DIGITS = 6


def predicted_shares(probabilities: Array, skipped: float = 0) -> Array:
    """Return each class's share (classes,) of the predictions from probabilities (rows, classes).

    The `skipped` share of the rows, which are the least sure, does not count.
    """
    confidence = probabilities.max(axis=1).round(_DIGITS)
    codes = winners(probabilities)[confidence >= np.quantile(confidence, skipped, method="lower")]
    return np.bincount(codes, minlength=probabilities.shape[1]) / len(codes)


def is_random_draw(sizes: NDArray[Any], shares: Array) -> bool:
    """Return whether labels of these sizes can be a random draw from classes with these shares.

    Equal sizes are not taken for one, as people often label so many of each class.
    """
    expected = sizes.sum() * (shares + 1e-3) / np.sum(shares + 1e-3)
    pvalue = stats.power_divergence(sizes, expected, lambda_="log-likelihood").pvalue
    return bool(sizes.min() < sizes.max() and pvalue >= _BIASED)


def in_proportion(count: int, sizes: NDArray[Any]) -> NDArray[np.intp]:
    """Divide `count` in proportion to `sizes`, by largest remainder, and give each at least 1."""
    whole, remainders = np.divmod(count * sizes, sizes.sum())
    shares = whole.astype(np.intp)
    shares[np.argsort(-remainders, kind="stable")[: count - shares.sum()]] += 1
    return np.maximum(shares, 1)


def majority_offsets(scores: Array, shares: Array, may_grow: bool) -> Array:
    """Return what to add to scores (rows, classes) for a majority class to keep its share of rows.

    A class-balanced classifier gives a rare class some rows of the common one. Taught with its own
    guesses, it gives it more in every round. The offsets (classes,) are zero if no class has over
    half in `shares`, or if that class wins more rows than its share and `may_grow`.
    """
    offsets, majority = np.zeros(len(shares)), int(shares.argmax())
    deficits = np.delete(scores, majority, axis=1).max(axis=1) - scores[:, majority]
    levels, counts = np.unique(deficits.round(_DIGITS), return_counts=True)
    excess = np.mean(deficits < 0) - shares[majority]
    if shares[majority] > 0.5 and len(levels) > 1 and (excess < 0 or (excess > 0 and not may_grow)):
        # A cut between two levels and not a quantile, since a tree gives many rows one score.
        last = np.abs(np.cumsum(counts)[:-1] / len(scores) - shares[majority]).argmin()
        offsets[majority] = (levels[last] + levels[last + 1]) / 2
    return offsets
