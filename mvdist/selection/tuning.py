"""Choose each view's shrinkage and scale by the correlations of held-out rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil, floor, log10
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mvdist.arrays import Array
from mvdist.linalg.ridge import Setting
from mvdist.linalg.scaling import Scale
from mvdist.selection.folds import NO_FOLDS, FoldSet
from mvdist.selection.leads import FAR_AHEAD, error_of_correlation, error_of_lead
from mvdist.selection.search import best, climb
from mvdist.selection.validation import RidgeValidation, Settings

_SMOOTH_EXPONENTS = (-7, 3)

# Columns of a table: the shrinkage c, the ridge c / (1 - c), the correlation, and which was chosen.
ShrinkagePath = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class RidgeRequest:
    """What the user fixed for one view.

    Attributes
    ----------
    scale : Scale or None
        How its columns are scaled. None leaves that to the held-out rows.
    shrinkage : float or None
        From 0 to 1. None leaves it to the held-out rows.
    smooth : bool
        Whether its spectrum has no gap, as with kernel features, so that the search need not scan.
    block : bool
        Whether the scaled view is then brought to a total variance of 1.
    """

    scale: Scale | None
    shrinkage: float | None
    smooth: bool = False
    block: bool = False

    @property
    def scales(self) -> tuple[Scale, ...]:
        """The scales to try."""
        if self.block:
            return tuple("block" if scale is True else "inertia" for scale in self._column_scales)
        return self._column_scales

    @property
    def _column_scales(self) -> tuple[Scale, ...]:
        if self.shrinkage == 0:
            # Without shrinkage the scale cannot matter, and standardised columns round least.
            return (True,)
        if self.scale is not None:
            return (self.scale,)
        # A shrinkage that is given applies to the columns' own units. One that is chosen can be
        # free of units, so that no view outweighs another by them.
        return (True, "view" if self.shrinkage is None else False)

    @property
    def is_open(self) -> bool:
        """Whether anything is left to choose."""
        return self.shrinkage is None or len(self.scales) > 1


class Validated(NamedTuple):
    """The held-out correlations that a way of choosing reaches.

    Attributes
    ----------
    correlations : (components,), averaged over the linked pairs of views
    by_pair : (pairs, components), for every pair of views, in the order of `combinations`
    """

    correlations: Array
    by_pair: Array


def tune_among(
    validations: Sequence[RidgeValidation], requests: Sequence[RidgeRequest]
) -> tuple[int, Settings, Validated]:
    """Choose among several sets of features for the same folds, and the settings for the best.

    Returns
    -------
    position : int
        Which of `validations` won.
    settings : tuple of Setting
        One for each view.
    validated : Validated
        The held-out correlations that choosing both in this way reaches.
    """

    searches = [RidgeSearch(validation, requests) for validation in validations]

    def search(hidden: FoldSet) -> tuple[int, Settings]:
        choices = [on_features.choose_without(hidden) for on_features in searches]
        return best(enumerate(choices), lambda pair: validations[pair[0]].total(pair[1], hidden))

    folds, pairs_by_fold = validations[0].folds, {}

    def score(choice: tuple[int, Settings], fold: int) -> Array:
        validation, settings = validations[choice[0]], choice[1]
        pairs_by_fold[fold] = validation.pairs_on_fold(settings, fold)
        return validation.on_fold(settings, fold)

    choice, cv_correlations = folds.select(search, score)
    return *choice, Validated(cv_correlations, folds.combine_pairs(pairs_by_fold))


def shrinkage_paths(
    validation: RidgeValidation, requests: Sequence[RidgeRequest]
) -> dict[int, ShrinkagePath]:
    """Return, by position, a table for each view whose shrinkage is open.

    It has the mean held-out correlation at each strength that all views tried together, and last
    at the choice. After `tune`, this fits nothing.
    """
    search = RidgeSearch(validation, requests)
    scales = [choice.scale for choice in search.common_point()]
    points = sorted(point for point in search.tried if [view.scale for view in point] == scales)
    rows = [*map(search.settings, points), search.choose()]
    correlations = np.array(
        [validation.total(row) / max(1, len(validation.scores(row))) for row in rows]
    )
    return {
        view: {
            "shrinkage": np.array([row[view].shrinkage for row in rows]),
            "ridge": np.array([row[view].shrinkage / row[view].retained for row in rows]),
            "correlation": correlations,
            "chosen": np.arange(len(rows)) == len(points),
        }
        for view, request in enumerate(requests)
        if request.shrinkage is None
    }


def clear_gain(n_components: int, n_rows: int) -> float:
    """Return the gain in summed held-out correlation that is worth one more degree of freedom."""
    return 0.1 * np.sqrt(n_components / n_rows)


class _Choice(NamedTuple):
    """A scale, and the ridge as a power of ten of the view's typical variance."""

    scale: Scale
    exponent: float


_Point = tuple[_Choice, ...]
Step = TypeVar("Step")


class RidgeSearch:
    """The search for each view's shrinkage and scale, on a grid of powers of ten.

    Parameters
    ----------
    validation : RidgeValidation
        Gives the held-out correlations.
    requests : sequence of RidgeRequest
        What is fixed for each view.
    hidden : frozenset of int
        Folds that the search neither trains on nor scores on.
    """

    def __init__(
        self,
        validation: RidgeValidation,
        requests: Sequence[RidgeRequest],
        hidden: FoldSet = NO_FOLDS,
    ) -> None:
        self.validation = validation
        self.requests = requests
        self.hidden = hidden
        self.reference = validation.problem(hidden | {validation.folds.visible(hidden)[0]})
        self.tried: set[_Point] = set()
        self._totals: dict[Settings, float] = {}
        self._outer: RidgeSearch | None = None

    def choose(self) -> Settings:
        """Return the best settings: one strength for all views, then adjusted view by view."""
        point = self.common_point()
        # Views part ways only for a clear gain: on few rows, more freedom mostly fits the folds.
        n_rows = self.validation.folds.n_scored(self.hidden)
        margin = clear_gain(self.validation.n_components, n_rows)
        for view in range(len(self.requests)):
            point = climb(point, partial(self._changes_to, view), self.score, margin)
        return self.settings(point)

    def choose_without(self, hidden: FoldSet) -> Settings:
        """Return the choice of a nested search, from which these folds are hidden too.

        Of the settings that it compares in any one step, it does not fit those that this search
        found to be far behind another of them.
        """
        if not hidden:
            return self._choice
        nested = RidgeSearch(self.validation, self.requests, self.hidden | hidden)
        nested._outer = self
        return nested.choose()

    def common_point(self) -> _Point:
        """Return the best point of the grid at which all views have the same strength."""
        options = range(max(len(request.scales) for request in self.requests))
        return best(map(self._best_common_strength, options), self.score)

    def score(self, point: _Point) -> float:
        """Return the sum of the held-out correlations at a point of the grid."""
        settings = self.settings(point)
        if settings not in self._totals:
            self._totals[settings] = self.validation.total(settings, self.hidden)
        return self._totals[settings]

    @cached_property
    def _choice(self) -> Settings:
        return self.choose()

    @cached_property
    def _fold_totals(self) -> dict[Settings, list[float]]:
        """The summed correlation on each fold of every setting that `choose` tries."""
        validation, hidden = self.validation, self.hidden
        folds = validation.folds.visible(hidden)
        return {
            settings: [validation.on_fold(settings, fold, hidden).sum() for fold in folds]
            for settings in (self._choice, *self._totals)
        }

    def _far_behind(self, compared: Iterable[Settings]) -> set[Settings]:
        """Return the settings that this search found to trail the best of `compared` by far."""
        by_fold, count = self._fold_totals, self.validation.n_components
        totals = {settings: self._totals[settings] for settings in compared if settings in by_fold}
        if not totals:
            return set()
        leader = max(totals, key=totals.__getitem__)
        n_values = self.validation.folds.n_scored(self.hidden) * count
        error = count * error_of_correlation(totals[leader] / count, n_values)
        return {
            settings
            for settings, total in totals.items()
            if totals[leader] - total
            > FAR_AHEAD * error_of_lead(by_fold[leader], by_fold[settings], error)
        }

    def _contenders(self, compared: Iterable[Step], point: Callable[[Step], _Point]) -> list[Step]:
        """Return the steps of one comparison that may win it. `point` gives each step's point."""
        if self._outer is None:
            return list(compared)
        settings = {step: self.settings(point(step)) for step in compared}
        behind = self._outer._far_behind(settings.values())
        return [step for step in settings if settings[step] not in behind]

    def _best_common_strength(self, option: int) -> _Point:
        scales = [request.scales[min(option, len(request.scales) - 1)] for request in self.requests]
        ranges = [self._exponent_range(view, scale) for view, scale in enumerate(scales)]

        def point(exponent: float) -> _Point:
            return tuple(
                _Choice(scale, min(max(exponent, lowest), highest))
                for scale, (lowest, highest) in zip(scales, ranges, strict=True)
            )

        def score(exponent: float) -> float:
            self.tried.add(point(exponent))
            return self.score(point(exponent))

        def contenders(*exponents: float) -> list[float]:
            return self._contenders(exponents, point)

        exponent = -1.0
        if not all(request.smooth for request in self.requests):
            highest, lowest = max(high for _, high in ranges), min(low for low, _ in ranges)
            exponent = best(contenders(*range(highest, lowest - 2, -2)), score)
        exponent = climb(exponent, lambda start: contenders(start, start + 1, start - 1), score)
        return point(best(contenders(exponent, exponent + 0.5, exponent - 0.5), score))

    def _changes_to(self, view: int, point: _Point) -> Iterable[_Point]:
        scale, exponent = point[view]
        choices = [_Choice(other, exponent) for other in self.requests[view].scales]
        lowest, highest = self._exponent_range(view, scale)
        steps = (exponent + 1, exponent - 1)
        choices += [_Choice(scale, step) for step in steps if lowest <= step <= highest]
        changed = [(*point[:view], choice, *point[view + 1 :]) for choice in choices]
        return self._contenders(changed, lambda same: same)

    def _unit(self, view: int, scale: Scale) -> float:
        # A power of ten, so that searches on different folds try the same settings.
        typical = self.reference.typical_variance(view) if scale is False else 1.0
        return 10.0 ** round(log10(typical))

    def _exponent_range(self, view: int, scale: Scale) -> tuple[int, int]:
        """Return the exponents of a ridge far below every variance and of one above them all."""
        variances = self.reference.spectrum(view, scale).variances / self._unit(view, scale)
        if self.requests[view].smooth or not len(variances):
            return _SMOOTH_EXPONENTS
        # Rounded, because a lone standardised column's variance is 1 give or take an ulp.
        return floor(round(log10(variances[-1]), 3)) - 3, ceil(round(log10(variances[0]), 3)) + 1

    def settings(self, point: _Point) -> Settings:
        """Return each view's setting at a point of the grid."""
        return tuple(
            Setting.additive(scale, self._unit(view, scale) * 10.0**exponent)
            if request.shrinkage is None
            else Setting.fixed(scale, request.shrinkage)
            for view, (request, (scale, exponent)) in enumerate(
                zip(self.requests, point, strict=True)
            )
        )
