"""Which held-out rows stand for each pair of views."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvdist.arrays import Array, Mask, Positions
from mvdist.metrics.wild_rows import is_wild

FEWEST_ROWS = 10

# For each view, (rows, components), with NaN where a row has no score.
Scores = Mapping[str, Array]
Pairs = dict[tuple[str, str], tuple[Positions, Positions]]


def usable(scores: Scores, *others: Scores) -> dict[str, Mask]:
    """Return for each view the rows that all these models score, less the first one's outliers."""
    masks = {}
    for view, values in scores.items():
        has = np.all([~np.isnan(each[view]).any(axis=1) for each in (scores, *others)], axis=0)
        if has.sum() >= FEWEST_ROWS:
            has[has] = ~is_wild(values[has])
        masks[view] = has
    return masks


def pairs_among(
    rows: Mapping[str, Mask], labels: NDArray[Any] | None = None, fewest: int = FEWEST_ROWS
) -> Pairs:
    """Return the positions, in either view, of the rows that pair each two views.

    Where they are too few, rows are matched by their `labels`, or else the pair is left out.
    """
    pairs: Pairs = {}
    for a, b in combinations(rows, 2):
        first = second = np.flatnonzero(rows[a] & rows[b])
        if len(first) < fewest and labels is not None:
            first, second = _matched_by_class(rows[a], rows[b], labels)
        if len(first) >= fewest:
            pairs[a, b] = first, second
    return pairs


def _matched_by_class(a: Mask, b: Mask, labels: NDArray[Any]) -> tuple[Positions, Positions]:
    """Match each class's nth row in one view with its nth in the other."""
    classes = pd.Series(pd.factorize(labels)[0], name="label").rename_axis("row").reset_index()
    sides = (classes[has & (classes["label"] >= 0)] for has in (a, b))
    left, right = (side.assign(nth=side.groupby("label").cumcount()) for side in sides)
    both = left.merge(right, on=["label", "nth"])
    return both["row_x"].to_numpy(), both["row_y"].to_numpy()
