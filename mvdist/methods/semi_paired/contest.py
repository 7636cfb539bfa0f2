"""Recipes compared on held-out pairs, whose rows the graphs know only as unpaired."""

from collections.abc import Callable, Collection
from functools import cache, partial
from math import log10

import numpy as np

from mvdist.errors import InputError
from mvdist.fitting.fold_moments import ENOUGH_HELD_OUT
from mvdist.linalg.covariance import Array, Covariance
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.linalg.ridge import Setting
from mvdist.linalg.scaling import typical_variance
from mvdist.methods.semi_paired.links import link_correlations, of_folds, pool
from mvdist.methods.semi_paired.recipes import Recipe, Scales, Terms
from mvdist.methods.semi_paired.study import Study
from mvdist.reductions.folds import COUNTED_KEYS
from mvdist.selection.search import best, climb
from mvdist.selection.validation import Validation, decide

Hidden = frozenset[int]
NONE: Hidden = frozenset()

# Ridges are powers of √10, in units of the view's typical variance.
_STEPS = range(-12, 7)
_FIRST_STEP, _FIRST_PCA_STEP = -2, -4


class Contest:
    """Folds are numbered as in `validation`. No search sees the pairings of its `hidden` folds."""

    def __init__(self, study: Study) -> None:
        self.study, self.plan = study, study.plan
        self._evidence = evidence = study.evidence
        self.n_components = min(self.plan.n_components, sorted(study.ranks)[-2])
        self._folds = self._folds_to_score()
        self.validation = Validation(
            [self._pooled([fold]) for fold in self._folds],
            self._without,
            sum_of_covariances,
            self.n_components,
            evidence.n_independent,
        )
        self.correlations = cache(self._correlate)

    def decide(self, choose: Callable[[Hidden], Recipe]) -> tuple[Recipe, Array]:
        return decide(self.validation, choose, lambda own, fold: self.correlations(own, fold, NONE))

    def folds(self, hidden: Hidden) -> list[int]:
        return [fold for fold in range(len(self._folds)) if fold not in hidden]

    def parts(self, folds: Collection[int]) -> list[int]:
        """The evidence's numbers for these folds."""
        return [self._folds[fold] for fold in folds]

    def correlation(self, recipe: Recipe, hidden: Hidden) -> float:
        by_fold = {fold: self.correlations(recipe, fold, hidden) for fold in self.folds(hidden)}
        return self.mean_of(self.validation.combined(by_fold))

    def mean_of(self, correlations: Array) -> float:
        """Over the components that the views have the rank for. One that is lacking counts as 0."""
        return float(correlations.sum()) / self.n_components

    def tuned(self, terms: Terms, score: Callable[[Recipe], float]) -> Recipe:
        """With each view's scale, and then one strength of shrinkage, chosen if they are open."""
        options, first = self.study.scale_options, _FIRST_PCA_STEP if terms.pca else _FIRST_STEP

        def rescaled(scales: Scales) -> list[Scales]:
            return [
                (*scales[:view], scale, *scales[view + 1 :])
                for view, own in enumerate(options)
                for scale in own
            ]

        def at(scales: Scales, step: int = first) -> float:
            return score(recipe_at(self.study, terms, scales, step))

        scales = best([tuple(own[end] for own in options) for end in (0, -1)], at)
        scales = climb(scales, rescaled, at)
        step = climb(first, _adjacent, partial(at, scales))
        return recipe_at(self.study, terms, scales, step)

    def _correlate(self, recipe: Recipe, fold: int, hidden: Hidden) -> Array:
        weights, _ = self.study.fit(recipe, self.parts(hidden | {fold}))
        held_out = of_folds(self._evidence.pairs, self.parts([fold]))
        return link_correlations(held_out, weights)

    def _folds_to_score(self) -> list[int]:
        evidence = self._evidence
        sizes = np.array([[link.n_rows for link in own] for own in evidence.pairs.values()])
        folds: list[int] = []
        for fold in range(evidence.n_folds):
            varies = any(own[fold].scatter.any() for own in evidence.pairs.values())
            if varies and (sizes.sum(axis=1) - sizes[:, fold]).max() > 2:
                folds.append(fold)
            held_out = sizes[:, folds].sum(axis=1).min()
            if held_out >= ENOUGH_HELD_OUT and evidence.n_independent >= COUNTED_KEYS:
                break
        if (sizes[:, folds].max(axis=0, initial=0) - 1).sum() < 2:
            raise InputError(
                "there are too few different pairs or groups to hold some out; use a method such "
                "as I2SCCA with nothing left to choose, as in shrinkage=0.1, scale=True"
            )
        return folds

    def _pooled(self, parts: Collection[int]) -> Covariance:
        return pool(of_folds(self._evidence.pairs, parts), self._evidence.widths)[0]

    def _without(self, folds: Collection[int]) -> Covariance:
        return self._pooled(sorted(set(range(self._evidence.n_folds)) - set(self.parts(folds))))


def recipe_at(study: Study, terms: Terms, scales: Scales, step: int = 0) -> Recipe:
    """With the shrinkage that the user gave each view, or else with a ridge of √10 to the step."""
    settings = []
    for view, (request, scale) in enumerate(zip(study.plan.requests, scales, strict=True)):
        unit = 1.0
        if scale is False and not (terms.pca or study.evidence.maps):
            variances = np.diag(study.evidence.covariances[view].matrix)
            unit = 10.0 ** round(log10(typical_variance(variances)))
        ridge = Setting.additive(scale, unit * 10 ** (step / 2))
        settings.append(
            ridge if request.shrinkage is None else Setting.fixed(scale, request.shrinkage)
        )
    return Recipe(terms, tuple(settings))


def _adjacent(step: int) -> list[int]:
    return [own for own in (step + 1, step - 1) if own in _STEPS]
