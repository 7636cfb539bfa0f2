"""Whether one number in the empty cells would make two views agree.

It does if the same rows have the gaps in both: those rows are then all off in the same way.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array, Matrix, reciprocal
from mvdist.errors import InputError

_SUMS_A_ROW = 4
# Each pair of sums is one test, and unrelated gaps pass all of them in over 99% of studies.
_STANDARD_ERRORS = 4.5
# A row or two can lack cells in both views by accident, however rare the gaps are.
_FEWEST_ROWS = 4
# Where the number is every column's mean, the squared t statistics average 1 at most.
_SQUARED_T_OF_MEANS = 2


@dataclass(frozen=True)
class FilledCells:
    """Where a view's empty cells were, before they all got one `number`.

    Attributes
    ----------
    sums : (rows, 4), each row's count of such cells, and sums of them with a random sign for each
        column, which tell apart rows that lack as many cells but other ones
    is_mean : whether the number is about the mean of every column, as 0 is for standardised ones
    """

    number: float
    sums: Array
    is_mean: bool

    @classmethod
    def of(cls, number: float, runs: Iterable[tuple[Matrix, Matrix]]) -> "FilledCells":
        """Summarise a view from runs of its rows (rows, columns), before and after the filling."""
        sums, totals, squares = [], np.zeros(1), np.zeros(1)
        for before, after in runs:
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (before.shape[1], _SUMS_A_ROW))
            signs[:, 0] = 1
            sums.append((before != before) @ signs)
            values = after.astype(np.float64)
            # These are of the values less the number, and leave a sparse view sparse.
            total, at_number = values.sum(axis=0), number * values.shape[0]
            totals = totals + total - at_number
            squares = squares + (values**2).sum(axis=0) - number * (2 * total - at_number)
        is_mean = np.mean(totals**2 * reciprocal(squares)) <= _SQUARED_T_OF_MEANS
        return cls(number, np.vstack(sums), bool(is_mean))

    def go_with(self, other: "FilledCells", rows: NDArray[np.intp]) -> bool:
        """Return whether two views' gaps correlate. `rows` (2, items) are each item's in both."""
        if rows.shape[1] <= _FEWEST_ROWS:
            return False
        first, second = self.sums[rows[0]], other.sums[rows[1]]
        first, second = first - first.mean(axis=0), second - second.mean(axis=0)
        by_chance = np.outer(np.sum(first**2, axis=0), np.mean(second**2, axis=0))
        of_few_rows = (first**2).T @ second**2
        least = np.maximum(_STANDARD_ERRORS**2 * by_chance, _FEWEST_ROWS * of_few_rows)
        return bool(((first.T @ second) ** 2 > least).any())


class FilledPair(NamedTuple):
    """Two views' filled `cells`, by view, and the `rows` (2, items) of each item in both."""

    cells: dict[str, FilledCells]
    rows: NDArray[np.intp]


def check_shared_gaps(pairs: Iterable[FilledPair]) -> tuple[str, ...]:
    """Refuse a pair of views whose gaps correlate, unless the number in them is a mean.

    Return the views of the pairs that pass for that reason.
    """
    with_means: dict[str, None] = {}
    for cells, rows in pairs:
        (one, first), (other, second) = cells.items()
        if not first.go_with(second, rows):
            continue
        if not (first.is_mean or second.is_mean):
            raise InputError(
                f"the views {one!r} and {other!r} have their empty cells in the same rows, so "
                f"--missing {first.number:g} would make them agree. Give --missing keep, and "
                f"fit with the step 'fill' in preprocess; or add --real {first.number:g} if "
                "that is what an empty cell means, as 0 may be for counts"
            )
        with_means |= dict.fromkeys(cells)
    return tuple(with_means)
