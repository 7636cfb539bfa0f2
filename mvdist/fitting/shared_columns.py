"""Weights that make a kernel look most at the columns that the other views predict."""

import numpy as np

from mvdist.data.block import Block
from mvdist.features.nystroem import input_scaling
from mvdist.linalg.covariance import Array
from mvdist.linalg.predictability import predicted_shares
from mvdist.reductions.folds import fold_numbers

MOST_COLUMNS = 4096
_POWER = 2
# No column drops out, since it may be related in a way that is not linear.
_LEAST_SHARE = 0.05
# Chance gives a share of a few over the number of rows, and must not pick columns.
_CHANCE = 50


def shared_weights(rows: Block, seed: int) -> dict[str, Array]:
    """For each view of these dense rows, a weight for each column, of which the largest is 1."""
    keys = rows.fold_keys()
    scaled = [input_scaling(own, "range", "rbf")(own) for own in rows.values.values()]
    shares = predicted_shares(scaled, fold_numbers(keys, seed) % 2 == 0)
    least = max(_LEAST_SHARE, _CHANCE / len(np.unique(keys)))
    weights = [np.maximum(own, least) ** _POWER for own in shares]
    return {view: own / own.max() for view, own in zip(rows.values, weights, strict=True)}
