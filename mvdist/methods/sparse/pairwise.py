"""Covariances for rows that lack a view: each pair of views uses the rows that have both."""

from collections.abc import Mapping, Sequence

import numpy as np

from mvdist.arrays import Array, reciprocal
from mvdist.engine.memory import summary_budget
from mvdist.engine.runner import PassRunner
from mvdist.features.maps import Projection
from mvdist.fitting.partial_rows import likeliest_covariance
from mvdist.linalg.overlaps import FEWEST_SHARED_ROWS
from mvdist.methods.sparse.fold_covariances import FoldCovariances, ScoreCovariances
from mvdist.methods.sparse.problems import Rows
from mvdist.methods.sparse.redundancy import Correlations
from mvdist.model.scores import Scorer
from mvdist.reductions.combined import After
from mvdist.reductions.presence import ByPresence, FilledMoments


class PairwiseCovariances:
    """Answers as `FoldCovariances` does. A pair's covariance counts by its share of the rows.

    Parameters
    ----------
    passes : reads the rows
    alone : for each view, of the rows that have it
    pairs : for pairs of views in rising order, of the rows that have both
    sizes : for each fold, how many rows have two or more views
    """

    def __init__(
        self,
        passes: PassRunner,
        alone: Sequence[FoldCovariances],
        pairs: Mapping[tuple[int, ...], FoldCovariances],
        sizes: Sequence[int],
    ) -> None:
        self._alone, self._pairs, self._sizes = alone, pairs, sizes
        self._passes = passes.uncached()
        self.widths = [view.widths[0] for view in alone]
        self.all_rows = alone[0].all_rows

    def deviations(self, rows: Rows, view: int) -> Array:
        """The standard deviations of a view's columns on these folds, less the confounds."""
        if not self._alone[view].moments(rows).n_rows:
            return np.zeros(self.widths[view])
        return self._alone[view].deviations(rows, 0)

    def products(
        self, view: int, weights: Mapping[int, Array], rows: Sequence[Rows]
    ) -> dict[int, Array]:
        """For each view in `weights`, its scores' covariances (problems, width) with `view`."""
        products = {other: np.zeros((len(rows), self.widths[view])) for other in weights}
        totals = np.array([sum(self._sizes[fold] for fold in union) for union in rows])
        for other, into in products.items():
            views = sorted({view, other})
            shared = self._pairs[(*views,)] if other != view else self._alone[view]
            counts, source = _counts(shared, rows), views.index(other)
            if usable := np.flatnonzero(counts).tolist():
                of_other, unions = {source: weights[other][usable]}, [rows[at] for at in usable]
                into[usable] = shared.products(views.index(view), of_other, unions)[source]
                into[usable] *= ((counts - 1) / (totals - 1))[usable, None]
        return products

    def correlations(
        self, weights: Sequence[Array], trained: Sequence[Rows], scored: Sequence[Rows]
    ) -> Correlations:
        """Each problem's correlations, averaged over the pairs that meet in its `scored` rows."""
        plain, added = np.zeros((2, len(scored), len(self._pairs), weights[0].shape[1]))
        meets = np.zeros((len(scored), len(self._pairs), 1))
        for number, (views, pair) in enumerate(self._pairs.items()):
            if usable := np.flatnonzero(_counts(pair, trained) * _counts(pair, scored)).tolist():
                plain[usable, number], added[usable, number], _ = pair.correlations(
                    [weights[view][usable] for view in views],
                    [trained[place] for place in usable],
                    [scored[place] for place in usable],
                )
                meets[usable, number] = 1
        shares = meets * reciprocal(meets.sum(axis=1, keepdims=True))
        by_pair = np.where(meets, plain, np.nan)
        return Correlations(np.sum(plain * shares, 1), np.sum(added * shares, 1), by_pair)

    def score_covariances(self, weights: Sequence[Array], scorer: Scorer) -> ScoreCovariances:
        """Of each view's weights (components, width), which `scorer` applies. It takes a pass."""
        widths = dict.fromkeys(scorer.maps, len(weights[0]))
        scoring = After(ByPresence(widths, 2, summary_budget()), scorer.scored)
        patterns, sizes = self._passes.run(scoring, "Scoring"), list(widths.values())
        return ScoreCovariances(
            likeliest_covariance(patterns, sizes),
            [self._alone[v].column_covariances([w])[0] for v, w in enumerate(weights)],
            FilledMoments.of(patterns, sizes).covariance(sizes).correlations(),
        )

    def whole(self) -> None:
        """There is no joint covariance."""

    def centring(self, view: int, rows: Rows) -> tuple[Array, Projection]:
        """On these folds, a view's mean and the map from any confounds to their part in it."""
        return self._alone[view].centring(0, rows)

    def spread(self, fold: int) -> float:
        """The mean squared distance of a fold's rows from their mean."""
        return sum(alone.spread(fold) for alone in self._alone)


def _counts(pair: FoldCovariances, rows: Sequence[Rows]) -> Array:
    """How many rows of each union of folds have both views; 0 if they are too few to use."""
    counts = np.array([pair.moments(union).n_rows for union in rows], float)
    return counts * (counts >= FEWEST_SHARED_ROWS)
