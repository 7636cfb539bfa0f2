"""A classifier's confusion counts: how often each label meets each prediction."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from mvdist.data.block import Block
from mvdist.records import storable
from mvdist.reductions.classes import labels_as_classes


@storable("confusion")
@dataclass(frozen=True)
class Confusion:
    """Counts of (label, prediction) over the labelled rows, with labels typed as `classes`."""

    predict: Callable[[Block], NDArray[Any]]
    classes: NDArray[Any] | None = None
    summary_bytes: int = 2**20
    scratch_bytes: int = 64 * 2**20

    def summarise(self, block: Block) -> Counter[tuple[Any, Any]]:
        if block.labels is None or not len(rows := block.take(pd.notna(block.labels))):
            return Counter()
        assert rows.labels is not None
        labels = rows.labels if self.classes is None else labels_as_classes(self.classes, rows)
        return Counter(zip(labels, self.predict(rows), strict=True))

    def merge(
        self, first: Counter[tuple[Any, Any]], second: Counter[tuple[Any, Any]]
    ) -> Counter[tuple[Any, Any]]:
        return first + second
