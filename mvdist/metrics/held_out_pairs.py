"""Which held-out rows stand for each pair of views."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.data.block import Mask
from mvdist.linalg.covariance import Array
from mvdist.metrics.wild_rows import is_wild

FEWEST_ROWS = 10

# For each view, (rows, components), with NaN where a row has no score.
Scores = Mapping[str, Array]
Positions = NDArray[np.intp]
Pairs = dict[tuple[str, str], tuple[Positions, Positions]]


def usable(scores: Scores, *others: Scores) -> dict[str, Mask]:
    """For each view, the rows that all these models score, less those wild by the first."""
    masks = {}
    for view, values in scores.items():
        has = np.all([~np.isnan(own[view]).any(axis=1) for own in (scores, *others)], axis=0)
        if has.sum() >= FEWEST_ROWS:
            has[has] = ~is_wild(values[has])
        masks[view] = has
    return masks


def pairs_among(rows: Mapping[str, Mask], labels: NDArray[Any] | None = None) -> Pairs:
    """The pairs that have enough rows. Given labels, too few paired ones are matched by class."""
    pairs: Pairs = {}
    for a, b in combinations(rows, 2):
        first = second = np.flatnonzero(rows[a] & rows[b])
        if len(first) < FEWEST_ROWS and labels is not None:
            first, second = _matched(rows[a], rows[b], labels)
        if len(first) >= FEWEST_ROWS:
            pairs[a, b] = first, second
    return pairs


def _matched(first: Mask, second: Mask, labels: NDArray[Any]) -> tuple[Positions, Positions]:
    """Each class's nth row in one view with its nth in the other."""
    classes = pd.Series(pd.factorize(labels)[0], name="label").rename_axis("row").reset_index()
    sides = (classes[has & (classes["label"] >= 0)] for has in (first, second))
    left, right = (own.assign(nth=own.groupby("label").cumcount()) for own in sides)
    both = left.merge(right, on=["label", "nth"])
    return both["row_x"].to_numpy(), both["row_y"].to_numpy()
