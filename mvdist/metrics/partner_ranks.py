"""How many rows rank with or before each query's own partner."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvdist.data.block import Block
from mvdist.linalg.covariance import Array
from mvdist.metrics.rankings import count_reaching


@dataclass(frozen=True)
class Rivals:
    """Among the rows that have `view`, after `embed`. The last count is of all those rows."""

    view: str
    embed: Callable[[Array], Array]
    queries: Array
    bars: Array
    scratch_bytes: int = 2**26

    @property
    def summary_bytes(self) -> int:
        return 8 * len(self.queries)

    def summarise(self, block: Block) -> NDArray[np.int64]:
        rows = self.embed(block.values[self.view][block.present[self.view]])
        return np.append(count_reaching(self.queries, self.bars, rows), len(rows))

    def merge(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
        return first + second
