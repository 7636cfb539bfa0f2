"""Which rows are paired, by having two views or more."""

import numpy as np
from numpy.typing import NDArray

from mvdist.data.block import Block


def count_views(block: Block) -> NDArray[np.intp]:
    """Return how many views each row has."""
    return np.sum(list(block.present.values()), axis=0)
