"""The correlations of each pair of views, on the training rows and on held-out ones."""

from itertools import combinations

import numpy as np
import pandas as pd

from mvdist.arrays import Array
from mvdist.model.embedding import Embedding
from mvdist.model.review.held_out import HeldOut

Pair = tuple[str, str]


def training_by_pair(fitted: Embedding) -> dict[Pair, Array]:
    """Return each pair's training correlations (components,), with NaN if the model lacks them."""
    pairs = list(combinations(fitted.maps, 2))
    if len(pairs) == 1:
        return {pairs[0]: fitted.correlations}
    known, unknown = fitted.pair_correlations(), np.full(fitted.n_components, np.nan)
    return {pair: known.get(pair, unknown) for pair in pairs}


def pair_table(fitted: Embedding, held_out: HeldOut) -> pd.DataFrame:
    """Return the `training` and `held_out` correlations, by `first`, `second` and `component`."""
    training = fitted.compared_correlations() if fitted.is_joint else training_by_pair(fitted)
    rows = [(*pair, number + 1) for pair in training for number in range(fitted.n_components)]
    index = pd.MultiIndex.from_tuples(rows, names=["first", "second", "component"])
    by_pair = held_out.by_pair if len(training) > 1 else held_out.correlations
    columns = {
        "training": np.ravel(list(training.values())),
        "held_out": np.nan if by_pair is None else by_pair.ravel(),
    }
    return pd.DataFrame(columns, index).sort_index()
