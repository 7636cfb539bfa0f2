"""Choose how many components to fit, and how many columns each keeps, by held-out error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from mvdist.arrays import Array, Mask, Positions, reciprocal
from mvdist.linalg.scaling import column_factors
from mvdist.methods.sparse.deflation import RegressTarget
from mvdist.methods.sparse.held_out_errors import added_variance
from mvdist.methods.sparse.keep import TO_CHOOSE
from mvdist.methods.sparse.penalised import Component
from mvdist.methods.sparse.problems import Covariances, Problems, Rows, Training
from mvdist.methods.sparse.targets import TargetSolver
from mvdist.selection.folds import FoldSet, ScoredFolds
from mvdist.selection.search import best

_COUNTS = np.array([1, 2, 4, 6, 10, 15, 25, 40, 70, 150, 400])
# What e times as many columns must add to R², in units of √(R² / rows), the size of its error.
_PRICE_OF_COLUMNS = 0.4
# Over the root of the rows, the share of the held-out error that a component must save.
_PRICE_OF_COMPONENTS = 0.15
# The search ends once this many further components have not helped.
_PATIENCE = 2


class KeepChoice(NamedTuple):
    """The `counts` (components, views) of columns, for as many components as were tried.

    `n_components` of those help.
    """

    counts: Positions
    n_components: int


@dataclass(frozen=True)
class KeepSearch:
    """Adds a component at a time. Each view takes the count that gives its own scores least error.

    A trial gives every view the same place in one list of counts, so the work grows with the number
    of views and not with its power, and their order plays no part. The nested searches advance
    together, so that one pass over the rows serves them all.

    Attributes
    ----------
    covariances : of the solver's groups of views
    solver : fits the trials
    scales : whether each group's columns are standardised
    batch : the most trials to fit at once
    n_classes : the target's width, if its columns are the indicators of classes
    """

    covariances: Covariances
    all_rows: Rows
    folds: ScoredFolds
    solver: TargetSolver
    scales: tuple[bool, ...]
    batch: int
    n_classes: int | None

    def run(self, asked: Positions, stops_early: bool) -> dict[FoldSet, KeepChoice]:
        """Return each search's choice, by the folds that were hidden from it.

        `asked` (components, views) has a count or `TO_CHOOSE`. If the search `stops_early`, it may
        try fewer components.
        """
        if not (stops_early or TO_CHOOSE in asked):
            return dict.fromkeys(self.folds.searches, KeepChoice(asked, len(asked)))
        trainings = [Training(rows, self.scales) for _, rows, _ in self._splits]
        deflation = RegressTarget(Problems(self.covariances, trainings), self.solver.target)
        searches, counts, path = self.folds.searches, [], []
        search_of = np.array([searches.index(hidden) for hidden, _, _ in self._splits])
        slopes, splits = self._no_slopes(len(trainings)), np.arange(len(trainings))
        r2 = np.zeros((len(searches), len(self.solver.predictors)))
        for of_component in asked:
            start = self.solver.start(deflation)
            counts.append(self._choose_counts(deflation, start, slopes, r2, of_component))
            component = self.solver.component(deflation, start, counts[-1][search_of])
            added, slopes = self._added(_unscaled(deflation, component), slopes, splits)
            r2 += self._pooling @ added
            path.append(r2.mean(axis=1))
            by_search = np.transpose(path)
            helpful = [self._n_helpful(r) if stops_early else len(r) for r in by_search]
            if stops_early and all(
                len(path) >= count + _PATIENCE or self._separates(r).any()
                for r, count in zip(by_search, helpful, strict=True)
            ):
                break
            deflation.remove(*component[:2])
        choices = map(KeepChoice, np.swapaxes(counts, 0, 1), helpful)
        return dict(zip(searches, choices, strict=True))

    def r2(self, weights: Sequence[Array]) -> Array:
        """Return the held-out R² of the first so many components, averaged over the predictors.

        `weights` (folds, components, width) are each group's in the fits without each fold.
        """
        # The first splits are those of the search that sees every fold.
        splits, gains = np.arange(len(self.folds.sizes)), []
        slopes = self._no_slopes(len(splits))
        for count in range(1, weights[0].shape[1] + 1):
            added, slopes = self._added([w[:, :count] for w in weights], slopes, splits)
            gains.append(self._pooling[0, splits] @ added.mean(axis=1))
        return np.cumsum(gains)

    @cached_property
    def _splits(self) -> list[tuple[FoldSet, Rows, int]]:
        """Each search's hidden folds, with each fold that it scores on and the rows left to fit."""
        return [
            (hidden, self.all_rows - hidden - {fold}, fold)
            for hidden in self.folds.searches
            for fold in self.folds.visible(hidden)
        ]

    @cached_property
    def _target_factors(self) -> Array:
        target = self.solver.target
        deviations = self.covariances.deviations(self.all_rows, target)
        return column_factors(deviations, self.scales[target])

    @cached_property
    def _pooling(self) -> Array:
        """(searches, splits): from the variances that the splits explain to each search's R²."""
        degrees, variances = np.zeros((len(self.folds.searches), len(self._splits))), []
        for split, (hidden, _, fold) in enumerate(self._splits):
            degrees[self.folds.searches.index(hidden), split] = self.folds.sizes[fold] - 1
            deviations = self.covariances.deviations(frozenset([fold]), self.solver.target)
            variances.append(np.sum((deviations * self._target_factors) ** 2))
        return degrees * reciprocal(degrees @ variances)[:, None]

    def _choose_counts(
        self,
        deflation: RegressTarget,
        start: Sequence[Array],
        slopes: Array,
        r2: Array,
        asked: Positions,
    ) -> Positions:
        """Return (searches, views), the columns that the next component keeps.

        `slopes` and `r2` (searches, predictors) are those of the earlier components.
        """
        chosen = np.tile(asked, (len(self.folds.searches), 1))
        if TO_CHOOSE not in asked:
            return chosen
        allowed = np.minimum(_COUNTS[:, None], self.solver.groups.widths)
        candidates = np.unique(np.where(asked == TO_CHOOSE, allowed, asked), axis=0)
        # One step from the start ranks the counts as a whole fit would, at a fraction of the work.
        solver = replace(self.solver, stop=(0.0, 1))
        trials, added = np.arange(len(self._splits) * len(candidates)), []
        for at in range(0, len(trials), self.batch):
            splits, tried = np.divmod(trials[at : at + self.batch], len(candidates))
            copies, starts = deflation.take(splits), [weights[splits] for weights in start]
            weights = _unscaled(copies, solver.component(copies, starts, candidates[tried]))
            added.append(self._added(weights, slopes[:, splits], splits)[0])
        by_split = np.vstack(added).reshape(len(self._splits), len(candidates), -1)
        reached, n_rows = (
            r2[:, None] + np.tensordot(self._pooling, by_split, 1),
            self.folds.n_scored(),
        )
        for of_search, by_candidate in zip(chosen, reached, strict=True):
            for group, of_group in zip(self.solver.predictors, by_candidate.T, strict=True):
                views = list(self.solver.groups.members[group])
                price = _PRICE_OF_COLUMNS * np.sqrt(max(of_group.max(), 1 / n_rows) / n_rows)
                merits = of_group - price * np.log(candidates[:, views].sum(axis=1))
                of_search[views] = candidates[best(range(len(merits)), merits.item), views]
        return chosen

    def _no_slopes(self, n_problems: int) -> Array:
        return np.zeros((len(self.solver.predictors), n_problems, 0, len(self._target_factors)))

    def _added(
        self, weights: Sequence[Array], slopes: Array, splits: Positions
    ) -> tuple[Array, Array]:
        """Return `added_variance` (problems, predictors), and each predictor's slopes."""
        trained = [self._splits[split][1] for split in splits]
        rows = trained, [frozenset([self._splits[split][2]]) for split in splits]
        target, factors = self.solver.target, self._target_factors
        found = [
            added_variance(self.covariances, view, target, weights[view], of_view, rows, factors)
            for view, of_view in zip(self.solver.predictors, slopes, strict=True)
        ]
        added, extended = map(np.array, zip(*found, strict=True))
        return added.T, extended

    def _n_helpful(self, r2: Array) -> int:
        """Return the number of components with the least held-out error, less their price."""
        if (separates := self._separates(r2)).any():
            r2 = r2[: 1 + separates.argmax()]
        price = _PRICE_OF_COMPONENTS / np.sqrt(self.folds.n_scored()) * (1 - r2.max())
        return 1 + best(range(len(r2)), (r2 - price * np.arange(len(r2))).item)

    def _separates(self, r2: Array) -> Mask:
        """Return whether the first so many components, with these R², tell the classes apart.

        More of them would still lower the squared error, but change no prediction. Each of k evenly
        spread normal classes lies √(k R² / 2(1 - R²)) deviations from its k - 1 boundaries. They
        are apart if less than one row is expected to cross any, which takes k - 1 components.
        """
        if (k := self.n_classes) is None:
            return np.zeros(len(r2), bool)
        odds = 2 / k * ndtri(1 / ((k - 1) * self.folds.n_scored())) ** 2
        return np.logical_and(np.arange(1, len(r2) + 1) >= k - 1, r2 >= odds / (1 + odds))


def _unscaled(deflation: RegressTarget, component: Component) -> list[Array]:
    return [deflation.unscaled(*of_view) for of_view in enumerate(component.weights)]
