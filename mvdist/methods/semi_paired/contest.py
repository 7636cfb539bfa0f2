"""Recipes compared on held-out pairs, whose rows the graphs know only as unpaired."""

from collections.abc import Callable, Collection
from functools import partial
from math import log10

import numpy as np

from mvdist.linalg.covariance import Array, Covariance
from mvdist.linalg.criteria import sum_of_covariances
from mvdist.linalg.ridge import Setting
from mvdist.linalg.scaling import typical_variance
from mvdist.methods.semi_paired.links import link_correlations, of_folds, pool
from mvdist.methods.semi_paired.recipes import Recipe, Scales, Terms
from mvdist.methods.semi_paired.study import Study
from mvdist.selection.cross_validation import CrossValidator
from mvdist.selection.folds import ENOUGH_HELD_OUT, ScoredFolds, choose_folds, spread
from mvdist.selection.search import best, climb
from mvdist.selection.validation import Validation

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
        folds = self._folds_to_score()
        held_out = {fold: self._pooled([fold]) for fold in folds.sizes}
        self.validation = Validation(
            folds, held_out, self._without, sum_of_covariances, self.n_components
        )
        self._validator = CrossValidator[Recipe](
            folds,
            lambda recipe, left_out: study.fit(recipe, left_out)[0],
            lambda weights, fold: link_correlations(of_folds(evidence.pairs, [fold]), weights),
        )
        self.correlations, self.decide = self._validator.on_fold, self._validator.select
        self.folds = folds.visible

    def correlation(self, recipe: Recipe, hidden: Hidden) -> float:
        return self.mean_of(self._validator.scores(recipe, hidden))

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

    def _folds_to_score(self) -> ScoredFolds:
        pairs = self._evidence.pairs.values()
        sizes = np.array([[link.n_rows for link in by_fold] for by_fold in pairs])
        totals = sizes.sum(axis=1)
        return choose_folds(
            sizes.max(axis=0).tolist(),
            np.max([[spread(link) for link in by_fold] for by_fold in pairs], axis=0).tolist(),
            self._evidence.n_independent,
            enough=ENOUGH_HELD_OUT * totals.max() / totals.min(),
            remedy="use a method such as I2SCCA with nothing left to choose, as in "
            "shrinkage=0.1, scale=True",
        )

    def _pooled(self, parts: Collection[int]) -> Covariance:
        return pool(of_folds(self._evidence.pairs, parts), self._evidence.widths)[0]

    def _without(self, folds: Collection[int]) -> Covariance:
        return self._pooled(sorted(set(range(self._evidence.n_folds)) - set(folds)))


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
