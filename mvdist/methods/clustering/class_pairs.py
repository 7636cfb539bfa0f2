"""The moments of every pair of rows, one from each view, that share a class. No pair is formed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from mvdist.arrays import Array
from mvdist.compute.products import centred_products
from mvdist.engine.memory import require_local_memory
from mvdist.engine.runner import PassRunner
from mvdist.errors import InputError
from mvdist.fitting.objective import Objective
from mvdist.linalg.confounds import ColumnRegression, Regression, scatter_of_last_view
from mvdist.linalg.covariance import Covariance
from mvdist.linalg.moments import BlockMoments, Moments, spans_of
from mvdist.reductions.appended_confounds import AppendConfounds
from mvdist.reductions.classes import ClassCounts, ClassMoments
from mvdist.reductions.combined import After, OnViews, Together
from mvdist.reductions.cross_moments import beside_confounds
from mvdist.reductions.folds import ByFold, Folds
from mvdist.reductions.usable_rows import UsableRows
from mvdist.selection.folds import NO_FOLDS, FoldSet, choose_folds
from mvdist.selection.validation import RidgeValidation


@dataclass(frozen=True)
class SharedClasses:
    """The classes that have rows in both views.

    Attributes
    ----------
    labels : one for each class
    n_partners : (2, classes), how many rows of the other view a row of each view is paired with
    n_rows : how many rows they have in either view
    """

    labels: list[Any]
    n_partners: Array
    n_rows: int

    @classmethod
    def count(cls, passes: PassRunner, views: Sequence[str]) -> "SharedClasses":
        """Count the rows of these two views that have any confounds, in one pass."""
        counting = After(ClassCounts(views), UsableRows(1, passes.confounds))
        counts = passes.run(counting, "Counting classes")
        shared = {label: sizes for label, sizes in counts.items() if sizes[:2].all()}
        if len(shared) < 2:
            raise InputError(
                f"ClusterCCA needs two or more classes that have rows in both views, but found "
                f"{len(shared)}; check that the views name their classes alike"
            )
        sizes = np.array(list(shared.values())).T
        return cls(list(shared), sizes[1::-1], int(sizes[2].sum()))

    def covariance(self, by_class: Sequence[Moments]) -> Covariance:
        """The pairs' covariance, from each view's `ClassMoments` of any of the rows.

        Its `n_rows` counts the rows of the view with fewer.
        """
        counts = np.array([moments.weight for moments in by_class]) / self.n_partners
        pairs, widths = counts[0] * counts[1], [len(moments.scatter) for moments in by_class]
        if not pairs.any():
            return Moments().covariance(widths)
        means = [moments.mean for moments in by_class]
        between = centred_products(means, np.flatnonzero(pairs), weights=pairs)
        for span, within in zip(spans_of(widths), by_class, strict=True):
            # The factor is 1 for all rows. A fold keeps the classes' overall proportions here.
            between.scatter[span, span] += within.scatter * (pairs.sum() / within.weight.sum())
        covariance = replace(between, n_rows=int(pairs.sum())).covariance(widths)
        return replace(covariance, n_rows=int(min(counts @ (pairs > 0))))


@dataclass(frozen=True)
class PairsByFold:
    """Each view's moments by fold, from which the pairs' covariance on any folds follows.

    Each view has folds of its own. In shared folds a row would always meet its own partner, among
    a fifth as many others, and their correlation would pass for that of the class.
    """

    classes: SharedClasses
    widths: Sequence[int]
    folds: Sequence[Folds]

    @classmethod
    def read(
        cls,
        run: Callable[[Any], Mapping[str, Folds]],
        classes: SharedClasses,
        widths: Mapping[str, int],
        confounds: str | None,
        seed: int,
        n_folds: int,
    ) -> "PairsByFold":
        """Summarise the rows that `run` reduces. `widths` includes that of any confounds."""
        views, by_view = [view for view in widths if view != confounds], {}
        for index, view in enumerate(views):
            read = {name: widths[name] for name in (view, confounds) if name is not None}
            partners = classes.n_partners[index : index + 1]
            by_class = ClassMoments({view: sum(read.values())}, classes.labels, partners)
            parts: dict[str, Any] = {"classes": by_class}
            if confounds:
                parts["classes"] = After(by_class, AppendConfounds(confounds, keep_folds=False))
                parts["regression"] = beside_confounds(widths, view, confounds)
            by_fold = ByFold(Together(parts), seed + index, n_folds, confounds)
            by_view[view] = OnViews(by_fold, tuple(read))
        require_local_memory(3 * Together(by_view).summary_bytes)
        return cls(classes, [widths[view] for view in views], [*run(Together(by_view)).values()])

    def mean(self, view: int) -> Array:
        """Over all pairs, the mean of a view's columns and then of any confounds."""
        moments = self._by_class(view, self._without(NO_FOLDS))
        return np.average(moments.mean, axis=0, weights=moments.weight)

    def slopes(self, view: int) -> Array:
        """A view's slopes on the confounds, in a regression where all rows weigh the same."""
        rows = self._with_confounds(view, self._without(NO_FOLDS))
        return ColumnRegression.on_last_view(rows, 0).slopes

    def covariance(self, left_out: FoldSet = NO_FOLDS) -> Covariance:
        """Of the pairs outside these folds, less the confounds."""
        return self._covariance(self._without(left_out), self._without(left_out))

    def validation(self, objective: Objective) -> RidgeValidation:
        """Return what scores the objective's settings on held-out pairs."""
        folds = self._without(NO_FOLDS)
        held_out = {f: self._covariance([f], self._without(frozenset([f]))) for f in folds}
        usable = [
            float(held_out[f].block(0, 1).any() and self.covariance(frozenset([f])).n_rows > 2)
            for f in range(self.folds[0].n_apart)
        ]
        n_rows = int(self.classes.n_partners.sum(axis=1).min())
        n_independent = min(n_rows, *(of_view.n_independent for of_view in self.folds))
        scored = choose_folds([held_out[f].n_rows for f in folds], usable, n_independent)
        criterion, count = objective.criterion, objective.n_components
        return RidgeValidation(scored, held_out, self.covariance, criterion, count)

    def _without(self, left_out: FoldSet) -> list[int]:
        return [fold for fold in range(len(self.folds[0].parts)) if fold not in left_out]

    def _by_class(self, view: int, folds: Sequence[int]) -> Moments:
        return reduce(add, (self.folds[view].parts[fold]["classes"][0] for fold in folds))

    def _with_confounds(self, view: int, folds: Sequence[int]) -> BlockMoments:
        return reduce(add, (self.folds[view].parts[fold]["regression"] for fold in folds))

    def _covariance(self, folds: Sequence[int], trained: Sequence[int]) -> Covariance:
        """Of the pairs in `folds`, less the confounds' part, after training on `trained`."""
        by_class = [self._by_class(view, folds) for view in (0, 1)]
        if "regression" not in self.folds[0].parts[0]:
            return self.classes.covariance(by_class)
        for view, moments in enumerate(by_class):
            rows, training = self._with_confounds(view, folds), self._with_confounds(view, trained)
            if not (rows.n_rows and training.n_rows):
                return Moments().covariance(self.widths)
            slopes, deviations = ColumnRegression.on_last_view(training, 0)
            scatters = scatter_of_last_view(training), scatter_of_last_view(rows)
            slopes = (
                Regression(slopes, 0).extended(*scatters, rows.blocks[1, 0], rows.n_rows).slopes
            )
            # Only rounding would be left of a column that is all confound.
            to_residuals = np.vstack([np.eye(len(deviations)), -slopes]) * (deviations > 0)
            by_class[view] = moments.times(to_residuals)
        return self.classes.covariance(by_class)
