"""A few runs of consecutive rows, within which two views are unrelated.

Such views share nothing but the runs' means. That is a finding if the runs are classes, and chance
if they are subjects. The rows cannot tell which.
"""

import numpy as np
import pandas as pd

from mvdist.arrays import Array, Codes
from mvdist.data.block import Block
from mvdist.design.columns import basis_of, less_means, some_columns, standardised, tamed
from mvdist.design.order import serial_columns
from mvdist.design.runs import find_classes

_MOST_COLUMNS = 100
# In standard errors. A border that is found a row too late relates the views a little.
_RELATED = 3.5


def find_unrelated_runs(rows: Block, pair: tuple[str, str], confounds: str | None) -> Codes | None:
    """Return the number of each row's run, or None if there are no such runs.

    Parameters
    ----------
    rows : Block
        Rows in their order, which have both views. What their labels explain is no finding.
    pair : (str, str)
        The two views.
    confounds : str, optional
        The view of confounds. What they explain is no finding either.

    Returns
    -------
    array (rows,) or None
    """
    known = None if confounds is None else basis_of(some_columns(rows.values[confounds], len(rows)))
    views = [
        tamed(standardised(some_columns(rows.values[view], _MOST_COLUMNS), known)) for view in pair
    ]
    if rows.labels is not None:
        views = less_means(views, pd.factorize(rows.labels, use_na_sentinel=False)[0])
    serial = [view[:, serial_columns(view)] for view in views]
    if not all(view.size for view in serial) or (runs := find_classes(np.hstack(serial))) is None:
        return None
    first, second = less_means(views, runs)
    return None if _are_related(first, second, len(rows) - runs[-1] - 1) else runs


def _are_related(first: Array, second: Array, n_degrees: int) -> bool:
    """Whether the sum of the squared cross-products of two views' residuals is beyond chance.

    For independent normal views, its mean and variance follow from each view's own products.
    """
    squares = [first.T @ first, second.T @ second]
    mean = np.prod([np.trace(square) for square in squares]) / n_degrees
    # Each factor leaves out what sampling alone adds to a view's own squared products.
    spreads = [np.sum(square**2) - np.trace(square) ** 2 / n_degrees for square in squares]
    deviation = np.sqrt(2 * np.prod(np.clip(spreads, 0, None))) / n_degrees
    return bool(np.sum((first.T @ second) ** 2) >= mean + _RELATED * deviation)
