"""Each column's mean and spread, and what the confounds explain of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mvdist.engine.runner import PassRunner
from mvdist.features.maps import Confounding, Projection
from mvdist.fitting.wide.sketches import Sketch
from mvdist.linalg.confounds import EXPLAINED, Regression
from mvdist.linalg.covariance import Array
from mvdist.linalg.moments import BlockMoments
from mvdist.model.scores import Scorer
from mvdist.reductions.combined import WithoutFold
from mvdist.reductions.cross_moments import CrossMoments
from mvdist.reductions.folds import ByFold, Folds


def column_moments(passes: PassRunner, fold_seed: int | None) -> Folds:
    """Of the first fold and of the others, or of all rows if there is no seed for the folds."""
    views, confounds = list(passes.views), passes.confounds
    names = [*views, confounds] if confounds else views
    pairs = tuple((len(views), index) for index in range(len(names))) if confounds else ()
    moments = CrossMoments({view: passes.all_views[view].width for view in names}, pairs)
    by_fold = ByFold(moments, fold_seed or 0, int(fold_seed is not None), confounds)
    return passes.run(by_fold, "Columns", names)


class Columns:
    """Of all the complete rows or, given `fold_seed`, of those outside the first fold."""

    def __init__(
        self,
        passes: PassRunner,
        moments: BlockMoments,
        fold_seed: int | None = None,
    ) -> None:
        views, confounds = list(passes.views), passes.confounds
        self.passes, self.confounds, self.n_rows = passes, confounds, moments.n_rows
        self.names = [*views, confounds] if confounds else list(views)
        self.means = dict(zip(self.names, moments.means, strict=True))
        self.deviations = {view: moments.deviations(index) for index, view in enumerate(views)}
        self._fold_seed, self._slopes, last = fold_seed, {}, len(views)
        for index, view in enumerate(views if confounds else ()):
            varies = moments.deviations(last) > 0
            within = moments.blocks[last, last] * np.outer(varies, varies)
            self._slopes[view] = Regression.of(within, moments.blocks[last, index]).slopes
            explained = np.sum(self._slopes[view] * moments.blocks[last, index], axis=0)
            left = moments.squares[index] - explained
            left *= (left > EXPLAINED * moments.squares[index]) & (self.deviations[view] > 0)
            self.deviations[view] = np.sqrt(left / (self.n_rows - 1))

    def products(
        self, weights: Mapping[str, Array], targets: Sequence[str], *, own: bool
    ) -> dict[str, Array]:
        """In one pass, each target's covariances with its own scores or with the others' sum."""
        scorer = Scorer({view: Projection(self.means[view], w) for view, w in weights.items()})
        if self.confounds:
            mean = self.means[self.confounds]
            maps = {view: Projection(mean, self._slopes[view] @ w) for view, w in weights.items()}
            scorer = replace(scorer, confounding=Confounding(self.confounds, maps))
        means = {view: self.means[view] for view in targets}
        sketch: Any = Sketch(means, scorer.scores, tuple(weights), scorer.n_components, own)
        if self._fold_seed is not None:
            sketch = WithoutFold(sketch, self._fold_seed, self.confounds)
        sums = self.passes.uncached().run(sketch, "Products", self.names)
        for view in targets:
            sums[view] /= self.n_rows - 1
        return sums
