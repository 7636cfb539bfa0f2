"""Find the handful of rows, if there is one, that gives a component its correlation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mvdist.arrays import Array, Codes, Mask, Positions
from mvdist.data.block import Block
from mvdist.engine.passes import reduce
from mvdist.engine.runner import PassRunner
from mvdist.linalg.moments import Moments
from mvdist.model.embedding import Embedding
from mvdist.model.review.cautions import Caution
from mvdist.model.review.pairs import Pair
from mvdist.reductions.combined import After, Together
from mvdist.reductions.moments import JointMoments
from mvdist.reductions.samples import TopRows

# A handful is at most this many rows, and at most this share of all.
_MOST_ROWS, _MOST_SHARE = 20, 0.05
# A row is heavy if the product of its two scores is that of so many deviations in each.
_DEVIATIONS = 5
# Heavy rows carry a component if they give this share of its covariance.
_CARRIED = 0.8
_TITLE = "Finding the rows that carry a component"


class ScorePair(NamedTuple):
    """One `component`, counted from 0, in two `views`, with the size of its `correlation`."""

    component: int
    views: Pair
    correlation: float

    def has_both(self, scored: Block) -> Mask:
        """Return which rows of a block of scores have both views."""
        return scored.present[self.views[0]] & scored.present[self.views[1]]

    def of(self, scored: Block) -> Array:
        """Return (rows, 2), with NaN where a row lacks the view."""
        return np.column_stack([scored.values[view][:, self.component] for view in self.views])

    def alone(self, scored: Block) -> Block:
        """Return a block whose one view, "scores", has these two scores."""
        return Block(scored.ids, {"scores": self.of(scored)}, {"scores": self.has_both(scored)})


def rests_on_rows(
    fitted: Embedding, pairs: Sequence[ScorePair], scored: Block, is_whole: bool, passes: PassRunner
) -> dict[int, Caution]:
    """Return, by position, a caution for each of these components that a handful of rows carries.

    `scored` has the scores of all the training rows if `is_whole`, and else of a sample. Such rows
    are seldom in a sample, but the covariance that they give is then missing from it. Only in that
    case is a pass made to find them.
    """
    if is_whole:
        suspects = {pair: _in_memory(pair, scored) for pair in pairs}
    else:
        pairs = [pair for pair in pairs if _is_missing_covariance(fitted, pair, scored)]
        suspects = _by_a_pass(fitted, pairs, passes) if pairs and passes.source.keeps_rows else {}
    cautions = {}
    for pair, (rows, moments) in suspects.items():
        heavy, share = _heavy_rows(rows.values["scores"], moments)
        if share >= _CARRIED:
            ids = tuple(rows.ids[heavy].tolist())
            caution = Caution(pair.component + 1, "rows", pair.views, ids, min(share, 1.0))
            cautions[pair.component] = caution
    return cautions


def _in_memory(pair: ScorePair, scored: Block) -> tuple[Block, Moments]:
    """Return the pair's scores on the rows that have both, and their moments."""
    rows = pair.alone(scored).complete()
    mean = rows.values["scores"].mean(axis=0)
    centred = rows.values["scores"] - mean
    return rows, Moments(len(rows), mean, centred.T @ centred)


def _by_a_pass(
    fitted: Embedding, pairs: Sequence[ScorePair], passes: PassRunner
) -> dict[ScorePair, tuple[Block, Moments]]:
    """Return each pair's scores on the rows with the largest products, and all rows' moments."""
    largest = TopRows(_by_sign_of_product, Block.complete, (_MOST_ROWS, _MOST_ROWS), 0, 16)
    both = Together({"rows": largest, "moments": JointMoments({"scores": 2})})
    scorer, corpus = fitted.scorer(passes.corpus), passes.source.every_row(_TITLE)
    search = After(Together({pair: After(both, pair.alone) for pair in pairs}), scorer.scored)
    found = reduce(corpus, scorer.views, search, _TITLE)
    return {pair: (found[pair]["rows"].rows, found[pair]["moments"]) for pair in pairs}


def _heavy_rows(scores: Array, moments: Moments) -> tuple[Positions, float]:
    """Return the heavy rows among `scores` (rows, 2), and their share of the covariance.

    `moments` are those of all rows, and `scores` include the rows with the largest products.
    """
    centred, covariance = scores - moments.mean, moments.scatter[0, 1]
    products = centred.prod(axis=1) * np.sign(covariance)
    count = min(_MOST_ROWS, int(_MOST_SHARE * moments.n_rows))
    largest = np.argsort(-products)[:count]
    # The deviations are those of the other rows, which the heavy ones cannot inflate.
    squares = np.diag(moments.scatter) - np.sum(centred[largest] ** 2, axis=0)
    usual_product = np.sqrt(squares.clip(min=0)).prod() / (moments.n_rows - count)
    heavy = largest[products[largest] > _DEVIATIONS**2 * usual_product]
    return heavy, float(products[heavy].sum() / abs(covariance)) if len(heavy) else 0.0


def _is_missing_covariance(fitted: Embedding, pair: ScorePair, scored: Block) -> bool:
    """Whether the sample, less its own heavy rows, has clearly too little of the covariance."""
    rows, moments = _in_memory(pair, scored)
    scores, variances = rows.values["scores"], np.diag(moments.scatter) / moments.n_rows
    if fitted.score_covariance is not None:
        by_view = np.diag(fitted.score_covariance).reshape(len(fitted.maps), -1)
        variances = by_view[[list(fitted.maps).index(view) for view in pair.views], pair.component]
    expected = pair.correlation * np.sqrt(variances).prod()
    others = np.delete(scores, _heavy_rows(scores, moments)[0], axis=0)
    products = (others - others.mean(axis=0)).prod(axis=1)
    found, error = abs(products.mean()), products.std() / np.sqrt(len(products))
    return bool(found < expected / 2 and found < expected - 4 * error)


def _by_sign_of_product(block: Block) -> tuple[Codes, Array]:
    products = block.values["scores"].prod(axis=1)
    return np.where(block.present["scores"], products < 0, -1), -np.abs(products)
