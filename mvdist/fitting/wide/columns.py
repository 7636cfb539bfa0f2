"""What a fit knows of wide views in place of their covariance: columns' moments, and products."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mvdist.arrays import Array
from mvdist.data.block import Block
from mvdist.engine.runner import PassRunner
from mvdist.features.maps import Confounding, Projection
from mvdist.fitting.degeneracy import refuse_constant_views
from mvdist.linalg.confounds import ColumnRegression
from mvdist.linalg.moments import BlockMoments
from mvdist.model.complete_rows import require_complete_rows
from mvdist.model.scores import Scorer
from mvdist.reductions.combined import After, Together, WithoutFold
from mvdist.reductions.cross_moments import beside_confounds, bounded_slices
from mvdist.reductions.folds import Folds
from mvdist.reductions.presence import PartialRowsByFold
from mvdist.reductions.usable_rows import UsableRows, count_views


def column_moments(passes: PassRunner, usable: UsableRows, fold_seed: int | None) -> Folds:
    """Find, in one pass, each view's `BlockMoments` with any confounds, on its usable rows.

    With a seed for the folds there are two parts: the first fold, and all the others.
    """
    confounds = passes.confounds
    by_view = {view: beside_confounds(passes.all_widths, view, confounds) for view in passes.views}
    of_fold, n_apart = After(Together(by_view), usable), int(fold_seed is not None)
    by_fold = PartialRowsByFold(of_fold, fold_seed or 0, n_apart, confounds, usable.n_needed)
    return passes.run(by_fold, "Columns")


class Columns:
    """The columns of every view, on the usable rows that have that view.

    Parameters
    ----------
    parts : the parts of `column_moments` whose rows are described
    without_first_fold : the seed of the folds, if `parts` leave out the first
    n_filled : if the fit gives an absent view its mean, the number of rows that it fills up to

    Attributes
    ----------
    n_rows : by view, how many rows have it
    means, deviations : by view, (columns,); the deviations are those that the confounds leave
    fitted_deviations : those deviations after any such filling, by which the columns are scaled
    """

    def __init__(
        self,
        passes: PassRunner,
        usable: UsableRows,
        parts: Sequence[Mapping[str, BlockMoments]],
        without_first_fold: int | None = None,
        n_filled: int | None = None,
    ) -> None:
        self.passes, self.usable, self._fold_seed = passes, usable, without_first_fold
        self._moments = {
            view: sum((part[view] for part in parts), BlockMoments()) for view in passes.views
        }
        self.n_rows = {view: moments.n_rows for view, moments in self._moments.items()}
        require_complete_rows(min(self.n_rows.values()), passes)
        self.means = {view: moments.means[0] for view, moments in self._moments.items()}
        self.deviations = {view: moments.deviations(0) for view, moments in self._moments.items()}
        self._slopes = {}
        for view, moments in self._moments.items() if passes.confounds else ():
            self._slopes[view], self.deviations[view] = ColumnRegression.on_last_view(moments, 0)
        self.fitted_deviations = {
            view: self.deviations[view] * np.sqrt((count - 1) / ((n_filled or count) - 1))
            for view, count in self.n_rows.items()
        }

    @classmethod
    def of(cls, passes: PassRunner, fewest_views: int) -> "Columns":
        """Return the columns of the rows with at least `fewest_views`, found in one pass.

        It raises if a view is constant on them.
        """
        usable = UsableRows(fewest_views, passes.confounds)
        columns = cls(passes, usable, column_moments(passes, usable, None).parts)
        refuse_constant_views(passes.views, columns.deviations.values(), passes.confounds)
        return columns

    def products(
        self, weights: Mapping[str, Array], targets: Sequence[str], *, same_view: bool
    ) -> dict[str, Array]:
        """Return, from one pass, the covariances of each target view's columns with some scores.

        Those are the scores that `weights` give the `same_view`, or else the sum of the others'.
        """
        confounding = None
        if name := self.passes.confounds:
            parts = {
                view: Projection(self._moments[view].means[1], self._slopes[view] @ weights[view])
                for view in weights
            }
            confounding = Confounding(name, parts)
        maps = {view: Projection(self.means[view], weights[view]) for view in weights}
        means = {view: self.means[view] for view in targets}
        products: Any = After(Sketch(means, Scorer(maps, confounding), same_view), self.usable)
        if self._fold_seed is not None:
            products = WithoutFold(products, self._fold_seed, self.passes.confounds)
        sums, covariances = self.passes.uncached().run(products, "Products"), {}
        for view in targets:
            covariances[view], uncentred_total = sums[view][:-1], sums[view][-1]
            if uncentred_total.any():
                covariances[view] -= np.outer(means[view], uncentred_total)
            covariances[view] /= self.n_rows[view] - 1
        return covariances


@dataclass(frozen=True)
class Sketch:
    """(X - mean)'S, for each view in `means`, over the rows that have it.

    S is the scores of the `same_view`, or else the sum of the other views' scores, which count as
    0 where a row lacks them. Centring would make a sparse X dense, so it adds X'S instead, and the
    sum of S to one further row of the result, by which the caller can centre it.
    """

    means: Mapping[str, Array]
    scorer: Scorer
    same_view: bool

    @property
    def summary_bytes(self) -> int:
        return 8 * self.scorer.n_components * sum(map(len, self.means.values()))

    @property
    def scratch_bytes(self) -> int:
        return self.summary_bytes

    def summarise(self, block: Block) -> dict[str, Array]:
        count = self.scorer.n_components
        sums = {view: np.zeros((len(mean) + 1, count)) for view, mean in self.means.items()}
        for rows in bounded_slices(block.take(count_views(block) > 0), count):
            scores = {view: self.scorer.scores(view, rows) for view in self.scorer.maps}
            for view, values in scores.items():
                values[~rows.present[view]] = 0
            for view, mean in self.means.items():
                present = rows.present[view]
                partners = sum(scores[v] for v in scores if (v == view) == self.same_view)
                values = rows.values[view] if present.all() else rows.values[view][present]
                partners = np.asarray(partners)[present]
                if sparse.issparse(values):
                    sums[view][:-1] += values.T @ partners
                    sums[view][-1] += partners.sum(axis=0)
                else:
                    sums[view][:-1] += (values - mean).T @ partners
        return sums

    def merge(self, first: Mapping[str, Array], second: Mapping[str, Array]) -> dict[str, Array]:
        return {view: sums + second[view] for view, sums in first.items()}
