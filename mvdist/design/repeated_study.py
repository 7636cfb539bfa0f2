"""A study that was measured several times over, with one round of rows after the other.

Each row's replicate is then a known number of rows away, so all the pairs can be judged together.
That finds replicates which are too noisy to stand out one by one, as those of a series are.
"""

from collections.abc import Sequence

import numpy as np

from mvdist.arrays import Array
from mvdist.design.order import FEWEST_ROWS, autocorrelations

_MOST_ROUNDS = 4
# The least correlation between rounds, in standard errors of independent rows' correlation.
_BEYOND_CHANCE = 4


def rows_in_a_round(views: Sequence[Array]) -> int | None:
    """Return after how many rows every view repeats itself, or None if it does not.

    Parameters
    ----------
    views : list of arrays (rows, columns)
        Standardised, with all the rows in their order.
    """
    lengths = round_lengths(len(views[0]))
    return next((rows for rows in lengths if all(_repeats(view, rows) for view in views)), None)


def round_lengths(n_rows: int) -> list[int]:
    """Return the lengths, shortest first, of the rounds in which so many rows could have come."""
    lengths = [n_rows // count for count in range(_MOST_ROUNDS, 1, -1) if not n_rows % count]
    return [length for length in lengths if length >= FEWEST_ROWS]


def _repeats(view: Array, length: int) -> bool:
    # Steps from row to row have no trend, which would correlate at every distance.
    steps = np.diff(view, axis=0)
    products = np.vecdot(steps[:-length], steps[length:])
    # Each round must repeat the one before, or new rows after a copy would count as a third round.
    for of_round in np.array_split(products, len(view) // length - 1):
        if of_round.sum() <= _BEYOND_CHANCE * np.linalg.norm(of_round - of_round.mean()):
            return False
    # Seasons, and classes that take turns, repeat at shorter distances too.
    correlations = autocorrelations(steps)
    return bool(correlations[length] > 1.5 * correlations[1 : length - 1].max())
