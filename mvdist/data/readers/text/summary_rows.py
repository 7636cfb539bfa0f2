"""A row of totals or means under a spreadsheet's table, which would pass for an item."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Rows such as SD and Median may follow the means.
_LAST_ROWS = 8
_FEWEST_ROWS_ABOVE = 4
_MEAN = re.compile(r"(?i)\s*(mean|average|avg)s?\W*")


class SummaryRows:
    """Keeps a table's last rows, and the sums and largest sizes of those above them."""

    def __init__(self, width: int) -> None:
        self.last_rows = np.empty((0, width))
        # The line and first cell of each.
        self.starts: list[tuple[int, str]] = []
        self.n_above = 0
        self.sums: Any = 0
        self.largest: Any = 0

    def add(self, values: NDArray[np.float64], starts: Sequence[tuple[int, str]]) -> None:
        """Add the table's next values, (rows, columns), with each row's line and first cell."""
        rows = np.vstack([self.last_rows, np.where(np.abs(values) < 1e300, values, 0)])
        above, self.last_rows = rows[:-_LAST_ROWS], rows[-_LAST_ROWS:]
        self.starts = [*self.starts, *starts][-_LAST_ROWS:]
        self.n_above += len(above)
        self.sums = self.sums + above.sum(axis=0)
        self.largest = np.maximum(self.largest, np.abs(above).max(axis=0, initial=0))

    def find(self) -> tuple[int, str] | None:
        """Return the line of such a row, and "sum" or "mean"."""
        sums, largest = self.sums, self.largest
        for at, (row, (line, name)) in enumerate(zip(self.last_rows, self.starts, strict=True)):
            if (n_above := self.n_above + at) >= _FEWEST_ROWS_ABOVE:
                # A row that was filled in with the means is an item, so the name must agree.
                is_near = np.abs(row - sums / n_above) <= 0.01 * largest
                if _MEAN.fullmatch(name) and 2 * is_near.sum() > len(row):
                    return line, "mean"
                if at == len(self.starts) - 1 and _is_total(row, sums, largest):
                    return line, "sum"
            sums, largest = sums + row, np.maximum(largest, np.abs(row))
        return None


def _is_total(row: NDArray[np.float64], sums: Any, largest: Any) -> bool:
    """Whether a row is the sum in two columns or more, and in most of those where it is largest."""
    is_largest = np.abs(row) > largest
    n_summed = np.sum(is_largest & np.isclose(sums, row, rtol=1e-3, atol=0))
    return bool(n_summed > 1 and 2 * n_summed > np.sum(is_largest))
