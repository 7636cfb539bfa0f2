"""Which sets of views the rows of a block have."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from mvdist.arrays import Mask
from mvdist.data.block import Block


def patterns_in(block: Block, views: Sequence[str]) -> Iterator[tuple[list[str], Mask]]:
    """Each set of these views that occurs, other than the empty one, and the rows that have it."""
    present = np.column_stack([block.present[view] for view in views])
    for pattern in present[:1] if present.all() else np.unique(present, axis=0):
        if pattern.any():
            yield list(compress(views, pattern)), (present == pattern).all(axis=1)
