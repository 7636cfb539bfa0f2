"""Batches that show as sets of rows whose sum is zero in every column, once centred.

That needs no more columns than rows. The sets that are tried are runs of consecutive rows, and
every k-th row.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaincinv

from mvdist.arrays import Array, Codes

# A squared sum counts as zero below this share of what is expected, if chance gives that so seldom.
_ROUNDING, _CHANCE = 1e-4, 1e-9


def zero_sum_batches(views: Sequence[Array]) -> Codes | None:
    """Return the number of each row's batch, or None if no such batches add up to zero.

    Parameters
    ----------
    views : list of arrays (rows, columns)
        Standardised, with all the rows in their order.
    """
    if not all(view.size for view in views):
        return None
    columns = np.hstack(views)
    (n_rows, width), places = columns.shape, np.arange(len(columns))
    share = min(_ROUNDING, 2 * gammaincinv(width / 2, _CHANCE) / width)
    totals = np.cumsum(columns[:-1], axis=0)
    is_border = np.mean(totals**2, axis=1) < share * places[1:] * (n_rows - places[1:]) / n_rows
    if is_border.any():
        return np.r_[0, np.cumsum(is_border)]
    for count in range(n_rows // 3, 1, -1):
        sums = (columns[first::count].sum(axis=0) for first in range(count))
        if all(total @ total < share * width * n_rows / count for total in sums):
            return places % count
    return None
