"""Which two sets of scores are correlated to judge a pair of views.

For most methods they are the two views' own. A component of a joint model, such as `TensorCCA` of
three views, need not correlate in any pair: it shows in the product of all the views' scores. Each
pair is then judged by its product against the product of the other views.

A component of a mixture holds only on its cluster's rows, so only the model's own `correlations`
can measure it. Both views put a row in a cluster, so no test of chance can use those.
"""

from collections.abc import Mapping

import numpy as np

from mvdist.arrays import Array, Positions

JOINT_CORRELATIONS = (
    "The correlations are joint: between the product of two views' scores and that of the others'."
)
CLUSTER_CORRELATIONS = (
    "Each correlation is within its component's cluster. Both views put a row there, which can "
    "flatter even held-out rows, so compare mixtures by score_samples."
)


def joint_sides(centred: Mapping[str, Array], pair: tuple[str, str]) -> tuple[Array, Array]:
    """Return the product of the pair's scores (rows, components), and that of the other views'."""
    others = [scores for view, scores in centred.items() if view not in pair]
    return centred[pair[0]] * centred[pair[1]], np.prod(others, axis=0)


def compared_scores(
    scores: Mapping[str, Array],
    pair: tuple[str, str],
    rows: tuple[Positions, Positions],
    is_joint: bool,
) -> tuple[Array, Array]:
    """Return the two arrays (rows, components) whose correlations judge this pair of views.

    `scores` has NaN where a row lacks a view, and `rows` are the pair's positions in either view.
    For a joint model, a row that lacks another view gives zeros, which change no correlation.
    """
    if not is_joint or len(scores) == 2:
        return scores[pair[0]][rows[0]], scores[pair[1]][rows[1]]
    taken = np.array([values[rows[0]] for values in scores.values()])
    is_complete = ~np.isnan(taken).any(axis=(0, 2))
    sides = np.zeros((2, *taken.shape[1:]))
    if is_complete.any():
        # Centred afresh, or an error in one view's mean would pass on the others' correlation.
        centred = _centred(taken[:, is_complete])
        products = joint_sides(dict(zip(scores, centred, strict=True)), pair)
        sides[:, is_complete] = _centred(np.array(products))
    return sides[0], sides[1]


def _centred(stack: Array) -> Array:
    return stack - stack.mean(axis=1, keepdims=True)
