"""How many components help on held-out rows: the one rule behind `n_components="auto"`."""

from collections.abc import Callable

import numpy as np

from mvdist.arrays import Array
from mvdist.errors import warn

# The search starts with this many components, which is also how many its trials of settings have.
FIRST_COMPONENTS = 8
MOST_COMPONENTS = 512
_GROWTH = 4
# The last components of a trial must fail to help, or else more may follow them.
_CONCLUSIVE_SHARE = 0.8

# In units of 1 / sqrt(rows). On noise, a held-out correlation varies by about 1.4 of them.
_CHANCE = 4
# With this much information, in nats, the scores can single out a partner among a thousand rows.
_IDENTIFYING = np.log(1000)
# Components then raise recall down to about this correlation, although none may be sure alone.
_WEAKEST_FOR_RETRIEVAL = 0.3
# On sentence embeddings, information beyond this gains under a point of recall.
_AMPLE_INFORMATION = 40
_WORTH_WIDENING = 1.1
_HIGHEST_CORRELATION = 0.99


def choose_n_components(
    held_out: Callable[[int], Array], n_scored: int, most: int = MOST_COMPONENTS
) -> int:
    """Return how many leading components help, by trying ever more. It is 1 at least.

    Parameters
    ----------
    held_out : callable
        `held_out(count)` returns the held-out correlations of a fit of `count` components, or of
        as many as it finds.
    n_scored : int
        How many independent rows those correlations rest on.
    most : int
        The most components to try.
    """
    count = min(FIRST_COMPONENTS, most)
    while True:
        correlations = held_out(count)
        found = n_helpful(correlations, n_scored)
        if found <= _CONCLUSIVE_SHARE * count or len(correlations) < count or count == most:
            break
        count = min(_GROWTH * count, most)
    if not found:
        warn("no component holds on held-out rows, so only one was kept, and it may be noise")
    return max(1, found)


def n_helpful(correlations: Array, n_scored: int) -> int:
    """Return how many of the leading components help, given their held-out correlations.

    A component helps if it correlates beyond chance. If those that do can tell rows apart, as
    between embeddings, the bar is the correlation at which components stop raising recall.
    """
    n_sure = _n_above(correlations, np.tanh(_CHANCE / np.sqrt(n_scored)))
    if information(correlations[:n_sure]) < _IDENTIFYING:
        return n_sure
    return _n_above(correlations, _WEAKEST_FOR_RETRIEVAL)


def is_worth_widening(correlations: Array, width: int) -> bool:
    """Return whether the components after the first `width` gain enough to rebuild an index for."""
    narrow, wide = information(correlations[:width]), information(correlations)
    return min(wide, _AMPLE_INFORMATION) > _WORTH_WIDENING * narrow


def information(correlations: Array) -> float:
    """Return the mutual information, in nats, of normal scores with these correlations."""
    squares = np.clip(np.nan_to_num(correlations), 0, _HIGHEST_CORRELATION) ** 2
    return float(-np.log1p(-squares).sum() / 2)


def _n_above(correlations: Array, bar: float) -> int:
    """The cut with the largest summed excess, which one lucky or unlucky component cannot move."""
    return int(np.argmax(np.cumsum([0, *np.nan_to_num(correlations) - bar])))
