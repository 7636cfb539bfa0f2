"""Find the components that rest on the means of a few runs of rows, which may be subjects."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mvdist.arrays import Array, Codes, Positions
from mvdist.data.base import Corpus
from mvdist.data.block import Block
from mvdist.design.columns import means_by
from mvdist.design.study import MOST_COMPARED_ROWS
from mvdist.design.unrelated_runs import find_unrelated_runs
from mvdist.engine.row_order import corpus_order
from mvdist.engine.rows_in_memory import RowsInMemory
from mvdist.model.review.cautions import Caution
from mvdist.model.review.heavy_rows import ScorePair
from mvdist.model.review.pairs import Pair

# The runs' means carry a component if they give this share of its covariance.
_CARRIED = 0.5
# The search for runs costs the square of the rows.
_SEARCHED_ROWS = 1000


def rests_on_runs(
    pairs: Sequence[ScorePair],
    sample: RowsInMemory,
    scored: Block,
    corpus: Corpus,
    confounds: str | None,
) -> dict[int, Caution]:
    """Return, by position, a caution for each of these components that a few runs' means carry.

    `sample` has rows of the `corpus` in a random order, and `scored` has their scores.
    """
    # Folds and tests already keep groups, and the stretches of a series, whole.
    is_allowed_for = corpus.has_groups or (sample.design and sample.design.series)
    if not pairs or is_allowed_for or corpus.n_rows > MOST_COMPARED_ROWS:
        return {}
    rows, order = sample.block, corpus_order(sample.block, corpus)
    order = order[order < _SEARCHED_ROWS]

    def places_of(views: Pair) -> Positions:
        has_all = np.all([rows.present[view] for view in (*views, confounds) if view], axis=0)
        return order[has_all[order]]

    @cache
    def runs_of(views: Pair) -> Codes | None:
        return find_unrelated_runs(rows.take(places_of(views)), views, confounds)

    cautions = {}
    for pair in pairs:
        if not len(places := places_of(pair.views)):
            continue
        scores = pair.of(scored)[places]
        scores -= scores.mean(axis=0)
        # A quick test first: a score covaries with the next row's through what their run shares.
        is_serial = _share(scores[:-1, 0], scores[1:, 1], scores) >= _CARRIED
        if is_serial and (runs := runs_of(pair.views)) is not None:
            means = means_by(runs, scores)[runs]
            if (share := min(_share(means[:, 0], means[:, 1], scores), 1.0)) >= _CARRIED:
                ids = tuple(rows.ids[places[np.unique(runs, return_index=True)[1]]].tolist())
                cautions[pair.component] = Caution(
                    pair.component + 1, "runs", pair.views, ids, share
                )
    return cautions


def _share(first: Array, second: Array, scores: Array) -> float:
    """Return the product of two vectors as a share of that of centred `scores` (rows, 2)."""
    whole = scores[:, 0] @ scores[:, 1]
    return float(first @ second / whole) if whole else 0.0
