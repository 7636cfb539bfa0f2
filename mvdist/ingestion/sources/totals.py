"""The row of totals under a spreadsheet's table, which would pass for one huge item."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class TotalsRow:
    """Watches the rows go by."""

    def __init__(self) -> None:
        self.n_rows = self.last_line = 0
        # The last row so far, and the sums and largest sizes of those above it.
        self.last: Any = 0
        self.sums: Any = 0
        self.largest: Any = 0

    def add(self, values: NDArray[np.float64], lines: NDArray[np.int64]) -> None:
        if not len(lines):
            return
        finite = np.where(np.abs(values) < 1e300, values, 0)
        above = np.vstack([np.broadcast_to(self.last, finite.shape[1]), finite[:-1]])
        self.sums = self.sums + above.sum(axis=0)
        self.largest = np.maximum(self.largest, np.abs(above).max(axis=0))
        self.last, self.last_line = finite[-1], int(lines[-1])
        self.n_rows += len(lines)

    def is_last(self) -> bool:
        """Two columns must show it, and most of those in which the last row is the largest."""
        towering = np.abs(self.last) > self.largest
        n_summed = np.sum(towering & np.isclose(self.sums, self.last, rtol=1e-3, atol=0))
        return bool(self.n_rows > 4 and n_summed > 1 and 2 * n_summed > np.sum(towering))
